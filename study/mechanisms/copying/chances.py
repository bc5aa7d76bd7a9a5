"""The exact probability that `rules.pick` gives each of a query's candidates."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean
from study.mechanisms.copying.contexts import Clock, context
from study.mechanisms.copying.lists import (
    KINDS,
    KNOWN,
    NO_SOURCE,
    PARTNERS,
    PLACE,
    Past,
    decay,
    decayed_count,
    entry,
    field,
    inlined,
    length,
    list_of,
    pair_of,
    record,
    side,
)
from study.mechanisms.copying.rules import (
    ARRIVED,
    CLOSURE_PARTNERS,
    NEW,
    SELF,
    TRIES,
    Rule,
    is_fresh,
    may_loop,
    rule_at,
)

_ENTRIES_PER_LOOKUP = 4
"""Reading so many of a list's entries takes as long as looking up one node's count."""
_NEGLIGIBLE = 1e-300


class Sheet(NamedTuple):
    """The nodes that one query is about, a line each. The rules of one kind share what is worked out here.

    Line 0 stands for all other nodes. The source has line 1, and the nodes that a fresh rule leaves out
    have the next ones.

    Attributes:
        line_of, node_at: each node's line, and each line's node.
        proposals: for each memory and line, the chance that a rule of the kind at hand proposes the node.
    """

    line_of: Codes
    node_at: Codes
    proposals: Floats


class Asked(NamedTuple):
    """As in `Queries`. With `NO_SOURCE` as a query's `src`, its candidates are for the source."""

    src: Codes
    visible: Ints
    offsets: Ints
    candidates: Codes


@lean
def add_chances(
    past: Past,
    clock: Clock,
    sheet: Sheet,
    table: Floats,
    by_kind: Ints,
    weights: Floats,
    src: Codes,
    dst: Codes,
    recorded: int,
    asked: Asked,
    contexts: Ints,
    chances: Floats,
) -> None:
    """Add each rule's weighted chance of each candidate to its own column of `chances`, or to the only one.

    `past` holds `recorded` events, and `by_kind` orders the rules. Each query's context is noted too.
    """
    for query in range(len(asked.src)):
        while recorded < asked.visible[query]:
            record(past, recorded, np.int64(src[recorded]), np.int64(dst[recorded]))
            recorded += 1
        source, start, stop = np.int64(asked.src[query]), asked.offsets[query], asked.offsets[query + 1]
        contexts[query] = row = context(past, clock, min(recorded, len(clock.times) - 1), source)

        lines = np.int64(1)
        if source != NO_SOURCE:
            lines = _enter(sheet, lines, source)
            known = list_of(past, KNOWN, source)
            for age in range(length(past, known)):
                lines = _enter(sheet, lines, entry(past, known, age))
        first_fresh, (first, size, _) = lines, side(past, source)
        for place in range(start, stop):
            if first <= asked.candidates[place] < first + size:
                lines = _enter(sheet, lines, np.int64(asked.candidates[place]))

        kind, total = -1, 0.0
        for index in by_kind:
            rule, column = rule_at(table, index), min(index, chances.shape[1] - 1)
            if rule.kind != kind:
                kind, total = rule.kind, _propose(past, sheet, lines, rule.kind, source)
            first_allowed = first_fresh if is_fresh(past, rule, source) else 1 + (source != NO_SOURCE)
            factor, last_resort = _retries(past, sheet, rule, source, first_allowed, total)
            factor, last_resort = factor * weights[row, index], last_resort * weights[row, index]
            for place in range(start, stop):
                line = sheet.line_of[asked.candidates[place]]
                if line >= first_allowed:
                    chances[place, column] += last_resort + factor * sheet.proposals[rule.column, line]
                elif line == 1 and may_loop(rule):
                    chances[place, column] += factor * sheet.proposals[rule.column, line]
        for line in range(1, lines):
            sheet.line_of[sheet.node_at[line]] = 0


@inlined
def _enter(sheet: Sheet, lines: int, node: int) -> int:
    """Give the node a line, unless it has one. Returns the number of lines."""
    if sheet.line_of[node]:
        return lines
    sheet.line_of[node], sheet.node_at[lines] = lines, node
    return lines + 1


@inlined
def _retries(
    past: Past, sheet: Sheet, rule: Rule, source: int, first_allowed: int, total: float
) -> tuple[float, float]:
    """The factor that trying again puts on a proposal, and each allowed node's chance as the last resort."""
    refused = 1 - total
    for line in range(2 if past.sources or may_loop(rule) else 1, first_allowed):
        refused += sheet.proposals[rule.column, line]
    allowed = side(past, source)[1] - max(first_allowed - (2 if past.sources else 1), 0)
    if refused >= 1:
        return 0.0, 1 / allowed
    if refused == 0:
        return 1.0, 0.0
    log_failure = TRIES * math.log(refused)
    return -math.expm1(log_failure) / (1 - refused), math.exp(log_failure) / allowed


@inlined
def _propose(past: Past, sheet: Sheet, lines: int, kind: int, source: int) -> float:
    """Fill `sheet.proposals`. Returns their sum over all nodes: 1, or 0 if there is nothing to propose."""
    if kind >= KINDS:
        return _propose_unlisted(past, sheet, lines, kind, source)
    for column in range(past.widths[kind]):
        for line in range(lines):
            sheet.proposals[column, line] = 0
    own = list_of(past, kind, source)
    count = min(length(past, own), CLOSURE_PARTNERS if kind == PARTNERS else 1)
    for age in range(count):
        row, times = own, 1
        if kind == PARTNERS:
            row, times = list_of(past, kind, entry(past, own, age)), _times_from_newest(past, own, age, count)
        if times:
            _add_list(past, sheet, lines, kind, row, times / count)
    return 1.0 if count else 0.0


@inlined
def _times_from_newest(past: Past, row: int, age: int, count: int) -> int:
    """How often an entry's node is among the list's newest `count`, or 0 if a newer entry has it."""
    times = 0
    for other in range(count):
        if entry(past, row, other) == entry(past, row, age):
            if other < age:
                return 0
            times += 1
    return times


@inlined
def _add_list(past: Past, sheet: Sheet, lines: int, kind: int, row: int, share: float) -> None:
    """Spread `share` over a list's entries, by reading them all or by looking up each line's count."""
    size = length(past, row)
    if size <= _ENTRIES_PER_LOOKUP * lines:
        for column in range(past.widths[kind]):
            log_memory = past.log_memories[kind, column]
            weight, memory = share / _decayed_size(log_memory, size), math.exp(log_memory)
            for age in range(size):
                sheet.proposals[column, sheet.line_of[entry(past, row, age)]] += weight
                weight *= memory
                if weight < _NEGLIGIBLE:
                    break
        return
    # Line 0 is never read, so it has room for each memory's weight.
    for column in range(past.widths[kind]):
        sheet.proposals[column, 0] = share / _decayed_size(past.log_memories[kind, column], size)
    for line in range(1, lines):
        pair = pair_of(past, kind, row, np.int64(sheet.node_at[line]))
        for column in range(past.widths[kind] if pair >= 0 else 0):
            count = decayed_count(past, kind, pair, column, size)
            sheet.proposals[column, line] += sheet.proposals[column, 0] * count


@inlined
def _propose_unlisted(past: Past, sheet: Sheet, lines: int, kind: int, source: int) -> float:
    first, size, seen = side(past, source)
    count = seen if kind == ARRIVED else size - seen if kind == NEW else 1 if kind == SELF else size
    for column in range(past.widths[kind]):
        log_memory = past.log_memories[kind, column] if kind == ARRIVED else 0.0
        weight = 1 / _decayed_size(log_memory, count) if count else 0.0
        for line in range(1, lines):
            if kind in (ARRIVED, NEW):
                age = first + seen - 1 - field(past, np.int64(sheet.node_at[line]), PLACE)
                own = decay(log_memory, age) if (age >= 0) == (kind == ARRIVED) else 0.0
            else:
                own = 1.0 if kind != SELF or line == 1 else 0.0
            sheet.proposals[column, line] = weight * own
    return 1.0 if count else 0.0


@inlined
def _decayed_size(log_memory: float, size: int) -> float:
    """The sum of `memory ** age` over a list that is not empty."""
    return math.expm1(log_memory * size) / math.expm1(log_memory) if log_memory else float(size)
