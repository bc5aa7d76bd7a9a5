"""Drawing a stream. Every random number is a function of the seed and the event's position."""

from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import lean
from study.mechanisms.copying.contexts import Clock, context
from study.mechanisms.copying.lists import (
    FOLLOWERS,
    NO_SOURCE,
    PARTNERS,
    RECEIVED,
    SENT,
    SOURCES,
    Past,
    entry,
    expect_entry,
    expect_list,
    expect_node,
    inlined,
    length,
    list_of,
    record,
    side,
)
from study.mechanisms.copying.rules import (
    FIRST,
    SECOND,
    TRIES,
    UNIFORM,
    any_node,
    knows_everyone,
    pick,
    propose,
    random_share,
    rule_at,
)
from study.streams.draws import substream

_LEAD = 3
"""Events between a fetch and the step that needs it."""


class Choice(NamedTuple):
    """A mixture's table of rules, and for each context the running sums of their weights."""

    table: Floats
    cumulative: Floats


@lean
def draw_events(
    past: Past,
    clock: Clock,
    sources: Choice,
    destinations: Choice,
    never_repeats: bool,
    key: np.uint64,
    src: Codes,
    dst: Codes,
    used: np.ndarray,
) -> None:
    """Fill `src` and `dst`, which are all -1, and a row of `used` for each with the rules that gave them.

    Where pairs never repeat, a source that has sent to everyone gives way to another.
    """
    for event in range(len(src)):
        if len(clock.gaps) == 0 and event < len(src) - 4 * _LEAD:
            _look_ahead(past, sources, destinations, key, event, src, dst)
        source_key, own_key = substream(key, 2 * event), substream(key, 2 * event + 1)
        used[0, event] = index = _rule_index(sources, context(past, clock, event, NO_SOURCE), source_key)
        rule = rule_at(sources.table, index)
        source, attempt = pick(past, rule, NO_SOURCE, substream(source_key, SECOND)), SECOND + 1
        while never_repeats and knows_everyone(past, source):
            source, attempt = any_node(past, NO_SOURCE, source_key, attempt), attempt + 1
        used[1, event] = index = _rule_index(destinations, context(past, clock, event, source), own_key)
        rule = rule_at(destinations.table, index)
        destination = pick(past, rule, source, substream(own_key, SECOND))
        src[event], dst[event] = source, destination
        record(past, event, source, destination)


@inlined
def _rule_index(choice: Choice, row: int, key: np.uint64) -> int:
    share, index = random_share(key, FIRST), np.int64(0)
    for rule in range(len(choice.table) - 1):
        index += choice.cumulative[row, rule] <= share
    return int(index)


@inlined
def _look_ahead(
    past: Past, sources: Choice, destinations: Choice, key: np.uint64, event: int, src: Codes, dst: Codes
) -> None:
    """Guess the nodes of coming events and start fetching them, which changes nothing that is drawn.

    Among a million nodes, an event whose source is not a recent one would otherwise wait on a chain of cache
    misses. Each step follows one link of that chain. Guesses wait in the unfilled part of `src` and `dst`.
    """
    everyone, ahead = list_of(past, SOURCES, NO_SOURCE), event + 4 * _LEAD
    source_key = substream(key, 2 * ahead)
    rule = rule_at(sources.table, _rule_index(sources, FIRST, source_key))
    share = random_share(substream(substream(source_key, SECOND), FIRST), FIRST)
    if rule.kind == SOURCES and rule.log_memory == 0:
        dst[ahead] = place = ahead - 1 - int(share * ahead)
        expect_entry(past, everyone, place)
    elif rule.kind == UNIFORM:
        src[ahead] = int(share * side(past, NO_SOURCE)[1])

    ahead -= _LEAD
    if 0 <= dst[ahead] < event:
        src[ahead] = entry(past, everyone, event - 1 - dst[ahead])
    expect_node(past, max(src[ahead], 0))

    source = np.int64(max(src[ahead - _LEAD], 0))
    for kind in (SENT, RECEIVED, PARTNERS):
        row = list_of(past, kind, source)
        expect_entry(past, row, length(past, row) - 1)
    expect_list(past, list_of(past, FOLLOWERS, source))

    ahead -= 2 * _LEAD
    source, own_key, destination = np.int64(src[ahead]), substream(key, 2 * ahead + 1), -1
    rule = rule_at(destinations.table, _rule_index(destinations, FIRST, own_key))
    if source >= 0:
        row = list_of(past, FOLLOWERS, source)
        expect_entry(past, row, length(past, row))
    if source >= 0 or rule.kind == UNIFORM:
        destination = propose(past, rule, max(source, 0), substream(substream(own_key, SECOND), FIRST))
    if destination < 0:
        destination = any_node(past, max(source, 0), substream(own_key, SECOND), TRIES)
    dst[ahead] = destination
    expect_node(past, destination)

    destination = max(dst[event + 1], 0)
    for kind in (RECEIVED, PARTNERS):
        row = list_of(past, kind, destination)
        expect_entry(past, row, length(past, row))
