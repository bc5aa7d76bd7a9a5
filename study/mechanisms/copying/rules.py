"""What each rule does: `pick` draws from it, and `chance` is the exact probability of that draw.

A rule proposes a node from its list. A proposal that is not allowed is made again, and after `TRIES` of
them, or if the list is empty, the rule takes any allowed node. So each rule is a distribution by itself,
and a mixture of rules is linear in its weights.
"""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Floats
from study.compiled import compiled
from study.mechanisms.copying.lists import (
    KINDS,
    KNOWN,
    PARTNERS,
    PLACE,
    SENT,
    Past,
    decay,
    decayed_count,
    entry,
    field,
    inlined,
    knows,
    length,
    list_of,
    numbered,
    side,
)
from study.streams.draws import substream

ARRIVED, NEW, UNIFORM, SELF = range(KINDS, KINDS + 4)
"""Rules of a kind below `KINDS` read that list. These read the nodes seen, the others, all, or the source."""
(NO_SOURCE,) = numbered(-1, 0)
"""In place of the source, while that is what is being chosen."""
CLOSURE_PARTNERS = 8
TRIES = 32


class Rule(NamedTuple):
    """A `fresh` rule leaves out the source's earlier destinations.

    `column` is the place of the rule's memory among those of its kind of list.
    """

    kind: int
    fresh: bool
    column: int
    log_memory: float


@inlined
def rule_at(table: Floats, index: int) -> Rule:
    return Rule(int(table[index, 0]), table[index, 1] != 0, int(table[index, 2]), table[index, 3])


@compiled(inline="always")
def random_share(key: np.uint64, index: int) -> float:
    """The key's `index`th uniform number, from 0 up to 1."""
    return np.int64(substream(key, index) >> np.uint64(11)) * 2.0**-53


@inlined
def pick(past: Past, rule: Rule, source: int, key: np.uint64) -> int:
    """The destination of an event from `source`, or with `NO_SOURCE` its source."""
    fresh = _is_fresh(past, rule, source)
    for attempt in range(TRIES):
        node = propose(past, rule, source, substream(key, attempt))
        if node < 0:
            break
        if _allows(past, fresh, source, node) or (node == source and _may_loop(rule)):
            return node
    attempt = TRIES
    while True:
        node = any_node(past, source != NO_SOURCE, key, attempt)
        if _allows(past, fresh, source, node):
            return node
        attempt += 1


@inlined
def any_node(past: Past, receiving: bool, key: np.uint64, attempt: int) -> int:
    first, size, _ = side(past, receiving)
    return first + int(random_share(key, attempt) * size)


@inlined
def outlook(past: Past, rule: Rule, source: int) -> tuple[float, float]:
    """What `chance` needs that is the same for all nodes.

    That is the factor on a proposal's chance, and each allowed node's chance of being the last resort.
    """
    fresh, (_, allowed, _) = _is_fresh(past, rule, source), side(past, source != NO_SOURCE)
    total = _total(past, rule, source)
    kept = total
    if source != NO_SOURCE and past.sources == 0:
        allowed -= 1
        if total and not _may_loop(rule):
            kept -= _mass(past, rule, source, source)
    if fresh:
        row = list_of(past, KNOWN, source)
        for age in range(length(past, row) if total else 0):
            kept -= _mass(past, rule, source, entry(past, row, age))
        allowed -= length(past, row)
    if kept <= 0:
        return 0.0, 1 / allowed
    if kept >= total:
        return 1 / total, 0.0
    log_failure = TRIES * math.log1p(-kept / total)
    return -math.expm1(log_failure) / kept, math.exp(log_failure) / allowed


@inlined
def chance(past: Past, rule: Rule, source: int, node: int, factor: float, last_resort: float) -> float:
    """The probability that `pick` gives the node, which is on the right side, from the rule's `outlook`."""
    if not _allows(past, _is_fresh(past, rule, source), source, node):
        if node != source or not _may_loop(rule):
            return 0.0
        last_resort = 0.0
    return last_resort + (factor * _mass(past, rule, source, node) if factor else 0.0)


@inlined
def _may_loop(rule: Rule) -> bool:
    """Only `SELF` starts a self-loop, and only a repeat copies one."""
    return not rule.fresh and (rule.kind == SELF or rule.kind == SENT)


@inlined
def knows_everyone(past: Past, source: int) -> bool:
    return length(past, list_of(past, KNOWN, source)) == past.nodes - (past.sources if past.sources else 1)


@inlined
def _is_fresh(past: Past, rule: Rule, source: int) -> bool:
    return rule.fresh and not knows_everyone(past, source)


@inlined
def _allows(past: Past, fresh: bool, source: int, node: int) -> bool:
    return node != source and not (fresh and knows(past, source, node))


@inlined
def _age(log_memory: float, size: int, share: float) -> int:
    """A truncated geometric number. Having no memory, an untruncated one can just be wrapped around."""
    if log_memory == 0:
        return int(share * size)
    age = int(math.log(1 - share) / log_memory)
    return age if age < size else age % size


@inlined
def propose(past: Past, rule: Rule, source: int, key: np.uint64) -> int:
    """A node with probability `_mass / _total`, or -1 if the total is 0."""
    share = random_share(key, 0)
    if rule.kind < KINDS:
        row = list_of(past, rule.kind, source)
        size = length(past, row)
        if size == 0:
            return -1
        if rule.kind == PARTNERS:
            partner = entry(past, row, int(random_share(key, 1) * min(size, CLOSURE_PARTNERS)))
            row = list_of(past, rule.kind, partner)
        return entry(past, row, _age(rule.log_memory, length(past, row), share))
    first, size, seen = side(past, source != NO_SOURCE)
    if rule.kind == ARRIVED:
        return past.order[first + seen - 1 - _age(rule.log_memory, seen, share)] if seen else -1
    if rule.kind == NEW:
        return past.order[first + seen + int(share * (size - seen))] if seen < size else -1
    return source if rule.kind == SELF else first + int(share * size)


@inlined
def _decayed_size(log_memory: float, size: int) -> float:
    if size == 0 or log_memory == 0:
        return float(size)
    return math.expm1(log_memory * size) / math.expm1(log_memory)


@inlined
def _total(past: Past, rule: Rule, source: int) -> float:
    if rule.kind < KINDS:
        size = length(past, list_of(past, rule.kind, source))
        return min(size, CLOSURE_PARTNERS) if rule.kind == PARTNERS else _decayed_size(rule.log_memory, size)
    _, size, seen = side(past, source != NO_SOURCE)
    if rule.kind == ARRIVED:
        return _decayed_size(rule.log_memory, seen)
    return 1 if rule.kind == SELF else size - (seen if rule.kind == NEW else 0)


@inlined
def _mass(past: Past, rule: Rule, source: int, node: int) -> float:
    if rule.kind < KINDS:
        row = list_of(past, rule.kind, source)
        if rule.kind != PARTNERS:
            return decayed_count(past, row, node, rule.column, rule.log_memory)
        mass = 0.0
        for age in range(min(length(past, row), CLOSURE_PARTNERS)):
            theirs = list_of(past, rule.kind, entry(past, row, age))
            count = decayed_count(past, theirs, node, rule.column, rule.log_memory)
            if count > 0:
                mass += count / _decayed_size(rule.log_memory, length(past, theirs))
        return mass
    if rule.kind == UNIFORM or rule.kind == SELF:
        return 1.0 if rule.kind == UNIFORM or node == source else 0.0
    first, _, seen = side(past, source != NO_SOURCE)
    age = first + seen - 1 - field(past, node, PLACE)
    if rule.kind == NEW:
        return 1.0 if age < 0 else 0.0
    return decay(rule.log_memory, age) if age >= 0 else 0.0
