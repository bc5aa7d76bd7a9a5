"""What each rule does: `pick` draws from it, and `chances` has the exact probability of that draw.

A rule proposes a node from its list. A proposal that is not allowed is made again, and after `TRIES` of
them, or if the list is empty, the rule takes any allowed node. So each rule is a distribution by itself,
and a mixture of rules is linear in its weights.
"""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Floats
from study.mechanisms.copying.lists import (
    KINDS,
    KNOWN,
    PARTNERS,
    SENT,
    Past,
    entry,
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
FIRST, SECOND = numbered(0, 2)
"""Among a key's random numbers, or its substreams."""
CLOSURE_PARTNERS = 8
(TRIES,) = numbered(32, 33)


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


@inlined
def random_share(key: np.uint64, index: int) -> float:
    """The key's `index`th uniform number, from 0 up to 1."""
    return np.int64(substream(key, index) >> np.uint64(11)) * 2.0**-53


@inlined
def pick(past: Past, rule: Rule, source: int, key: np.uint64) -> int:
    """The destination of an event from `source`, or with `NO_SOURCE` its source."""
    fresh = is_fresh(past, rule, source)
    for attempt in range(TRIES):
        node = propose(past, rule, source, substream(key, attempt))
        if node < 0:
            break
        if _allows(past, fresh, source, node) or (node == source and may_loop(rule)):
            return node
    attempt = TRIES
    while True:
        node = any_node(past, source, key, attempt)
        if _allows(past, fresh, source, node):
            return node
        attempt += 1


@inlined
def any_node(past: Past, source: int, key: np.uint64, attempt: int) -> int:
    first, size, _ = side(past, source)
    return first + int(random_share(key, attempt) * size)


@inlined
def may_loop(rule: Rule) -> bool:
    """Only `SELF` starts a self-loop, and only a repeat copies one."""
    return not rule.fresh and (rule.kind == SELF or rule.kind == SENT)


@inlined
def knows_everyone(past: Past, source: int) -> bool:
    return length(past, list_of(past, KNOWN, source)) == past.nodes - (past.sources if past.sources else 1)


@inlined
def is_fresh(past: Past, rule: Rule, source: int) -> bool:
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
    """A node, or -1 if the rule has none to propose."""
    share = random_share(key, FIRST)
    if rule.kind < KINDS:
        row = list_of(past, rule.kind, source)
        size = length(past, row)
        if size == 0:
            return -1
        if rule.kind == PARTNERS:
            partner = entry(past, row, int(random_share(key, SECOND) * min(size, CLOSURE_PARTNERS)))
            row = list_of(past, rule.kind, partner)
        return entry(past, row, _age(rule.log_memory, length(past, row), share))
    first, size, seen = side(past, source)
    if rule.kind == ARRIVED:
        return past.order[first + seen - 1 - _age(rule.log_memory, seen, share)] if seen else -1
    if rule.kind == NEW:
        return past.order[first + seen + int(share * (size - seen))] if seen < size else -1
    return source if rule.kind == SELF else first + int(share * size)
