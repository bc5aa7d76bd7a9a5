"""The lists of past nodes that the rules copy from, and the decayed count of each node in each list."""

import math
from typing import Any, NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean_subroutine, subroutine
from study.prefetch import prefetch

inlined = subroutine(_nrt=False, forceinline=True)
"""A call would copy every array's header in a `Past`, which takes longer than most of these functions."""


def numbered(start: int, stop: int) -> Any:
    """Constants as NumPy's integers. For each of Python's, Numba would compile the function that takes it."""
    return np.arange(start, stop)


SENT, RECEIVED, FOLLOWERS, PARTNERS, KNOWN, DESTINATIONS, SOURCES = numbered(0, 7)
"""The kinds of list. A node has one of each of the first five, and the stream one of each of the last two.

A node's `FOLLOWERS` are what any source chose next after it. `KNOWN` has each of its destinations once,
and never the node itself.
"""
KINDS = 7
(NO_SOURCE,) = numbered(-1, 0)
"""In place of the source, while that is what is being chosen."""
LATEST, SENT_AT, RECEIVED_AT, PLACE, REPEATED = numbered(10, 15)
"""A node's latest destination, its latest events, its place in `order`, and whether it just repeated a pair.

The first three count from 1, so that 0 is none.
"""
_FIELDS = 16
"""One cache line a node: where each list starts, its length, and the fields above."""
_CACHE_LINE = 64
_MIN_CAPACITY = 4
_ARENA_END, _PAIRS, _SEEN, _FREE = 0, 1, 2, 4
_SIZE_CLASSES = 37
"""Each power of two up to 2**35 leaves its own remainder by this."""
_UNDERFLOW = -700
"""Below this `exp` is slow, and as good as 0."""
_unsigned = np.uint64
"""Numba tests each signed index for being negative, which takes a good part of the time of a draw."""
_SCATTER = np.uint64(0x9E3779B97F4A7C15)


class Past(NamedTuple):
    """All that the rules may know of the events so far. A list is named by its offset in `fields`.

    Attributes:
        nodes, sources: the first `sources` nodes only send and the others only receive, unless it is 0.
        listed, counted: a bit for each kind of list that is kept, and for each whose nodes are counted.
        arena: the lists' entries, oldest first. It begins with all the room that the stream's two lists need.
        order: each side's nodes, those that have been seen first, in order of arrival.
        totals: the arena's end, the number of pairs, the nodes seen on each side, and for each size the first
            free block or 0. A free block's first entry leads to the next.
        slots: a hash table of 1 + the row in `pairs`, or 0.
        pairs: a list, a node in it, and the list's length when that node last joined it. The stream's two
            lists need no hashing: the first rows are theirs, one for each node.
        counts: for each pair, the node's count at that moment under each memory.
        log_memories, widths: for each kind of rule, the logarithms of the memories that `counts` is kept
            under, and their number.
    """

    nodes: int
    sources: int
    listed: int
    counted: int
    fields: Codes
    arena: Codes
    order: Codes
    totals: Ints
    slots: Codes
    pairs: Codes
    counts: Floats
    log_memories: Floats
    widths: Ints


def empty_past(
    nodes: int,
    sources: int,
    events: int,
    listed: set[int],
    counted: set[int],
    log_memories: Floats,
    widths: Ints,
) -> Past:
    """With room for `events` events. Most of that room is never touched, and so costs no memory."""
    entries = {kind: 2 * events if kind == PARTNERS else events for kind in listed}
    growing = [count for kind, count in entries.items() if kind < DESTINATIONS]
    blocks = 2 * events + sum(4 * count + _MIN_CAPACITY * min(count, nodes) for count in growing)
    hashed = sum(min(entries[kind], nodes**2) for kind in counted if kind < DESTINATIONS)
    unaligned = np.zeros((nodes + 2) * _FIELDS, np.int32)
    fields = unaligned[-unaligned.ctypes.data % _CACHE_LINE // unaligned.itemsize :]
    order = np.arange(nodes, dtype=np.int32)
    fields[PLACE : nodes * _FIELDS : _FIELDS] = order
    totals = np.zeros(_FREE + _SIZE_CLASSES, np.int64)
    fields[nodes * _FIELDS + 2 * (SOURCES - DESTINATIONS)], totals[_ARENA_END] = events, 2 * events
    totals[_PAIRS] = 2 * nodes
    return Past(
        nodes,
        sources,
        sum(1 << int(kind) for kind in listed),
        sum(1 << int(kind) for kind in counted),
        fields,
        np.empty(blocks, np.int32),
        order,
        totals,
        np.zeros(2 * hashed + 1, np.int32),
        np.zeros((2 * nodes + hashed, 3), np.int32),
        np.zeros((2 * nodes + hashed, widths.max())),
        log_memories,
        widths,
    )


@inlined
def field(past: Past, node: int, name: int) -> int:
    """Adding 0, here and below, widens to 64 bits, so that each function is compiled for one width."""
    return past.fields[_unsigned(node * _FIELDS + name)] + 0


@inlined
def list_of(past: Past, kind: int, node: int) -> int:
    """The list of that kind for an event from `node`."""
    if kind == FOLLOWERS:
        # A source without a latest destination gets a list that stays empty.
        latest = field(past, node, LATEST)
        node = latest - 1 if latest else past.nodes
    elif kind >= DESTINATIONS:
        return past.nodes * _FIELDS + 2 * (kind - DESTINATIONS)
    return node * _FIELDS + 2 * kind


@inlined
def length(past: Past, row: int) -> int:
    return past.fields[_unsigned(row + 1)] + 0


@inlined
def _start(past: Past, row: int) -> int:
    return past.fields[_unsigned(row)] + 0


@inlined
def entry(past: Past, row: int, age: int) -> int:
    """The newest entry has age 0."""
    return past.arena[_unsigned(_start(past, row) + length(past, row) - 1 - age)] + 0


@inlined
def side(past: Past, source: int) -> tuple[int, int, int]:
    """Among the destinations, or with `NO_SOURCE` the sources: the first, their number, and those seen."""
    if past.sources and source != NO_SOURCE:
        return past.sources, past.nodes - past.sources, past.totals[_SEEN + 1]
    return 0, past.sources if past.sources else past.nodes, past.totals[_SEEN]


@inlined
def decay(log_memory: float, age: int) -> float:
    if age == 0 or log_memory == 0:
        return 1.0
    return math.exp(log_memory * age) if log_memory * age > _UNDERFLOW else 0.0


@inlined
def pair_of(past: Past, kind: int, row: int, node: int) -> int:
    """The node's row in `pairs` for a counted list, or -1 if it is not in that list."""
    if kind < DESTINATIONS:
        return past.slots[_slot(past, row, node)] - 1
    pair = _unhashed(past, kind, node)
    return pair if past.pairs[pair, 2] else -1


@inlined
def decayed_count(past: Past, kind: int, pair: int, column: int, size: int) -> float:
    """The sum of `memory ** age` over a node's entries in a list that now has this size."""
    return past.counts[pair, column] * decay(past.log_memories[kind, column], size - past.pairs[pair, 2])


@inlined
def knows(past: Past, source: int, node: int) -> bool:
    return past.slots[_slot(past, source * _FIELDS + 2 * KNOWN, node)] != 0


@inlined
def record(past: Past, event: int, src: int, dst: int) -> None:
    repeated = src == dst or (past.listed >> KNOWN & 1 != 0 and knows(past, src, dst))
    _join(past, SENT, src, dst)
    _join(past, RECEIVED, dst, src)
    _join(past, DESTINATIONS, src, dst)
    _join(past, SOURCES, dst, src)
    if field(past, src, LATEST):
        _join(past, FOLLOWERS, src, dst)
    if src != dst:
        _join(past, PARTNERS, src, dst)
        _join(past, PARTNERS, dst, src)
    if not repeated:
        _join(past, KNOWN, src, dst)
    for node in (src, dst):
        if field(past, node, SENT_AT) == 0 and field(past, node, RECEIVED_AT) == 0:
            _arrive(past, node)
        past.fields[node * _FIELDS + (SENT_AT if node == src else RECEIVED_AT)] = event + 1
    past.fields[src * _FIELDS + LATEST] = dst + 1
    past.fields[src * _FIELDS + REPEATED] = repeated


@inlined
def expect_node(past: Past, node: int) -> None:
    prefetch(past.fields, node * _FIELDS)


@inlined
def expect_list(past: Past, row: int) -> None:
    prefetch(past.fields, row)


@inlined
def expect_entry(past: Past, row: int, place: int) -> None:
    """Start fetching the entry that is so many places after the list's oldest."""
    prefetch(past.arena, _start(past, row) + place)


@inlined
def _join(past: Past, kind: int, owner: int, node: int) -> None:
    if past.listed >> kind & 1:
        row = list_of(past, kind, owner)
        if kind < DESTINATIONS:
            _make_room(past, row)
        size = length(past, row)
        past.arena[_unsigned(_start(past, row) + size)] = node
        past.fields[_unsigned(row + 1)] = size + 1
        if past.counted >> kind & 1:
            _count(past, kind, row, node)


@inlined
def _make_room(past: Past, row: int) -> None:
    """Move a full list to a block of twice the size, and keep its old block for another list."""
    start, size = _start(past, row), length(past, row)
    if size and (size < _MIN_CAPACITY or size & (size - 1)):
        return
    capacity = 2 * size if size else _MIN_CAPACITY
    free = _FREE + capacity % _SIZE_CLASSES
    block = past.totals[free]
    if block:
        past.totals[free] = past.arena[block]
    else:
        block = past.totals[_ARENA_END]
        past.totals[_ARENA_END] += capacity
    for offset in range(size):
        past.arena[_unsigned(block + offset)] = past.arena[_unsigned(start + offset)]
    if size:
        free = _FREE + size % _SIZE_CLASSES
        past.arena[start], past.totals[free] = past.totals[free], start
    past.fields[row] = block


@inlined
def _slot(past: Past, row: int, node: int) -> int:
    """The slot that holds the pair or would take it, by Fibonacci hashing and linear probing."""
    scattered = (np.uint64(row) * _SCATTER + np.uint64(node)) * _SCATTER >> np.uint64(32)
    slot: Any = np.int64(scattered) * len(past.slots) >> 32
    while past.slots[slot]:
        pair = past.slots[slot] - 1
        if past.pairs[pair, 0] == row and past.pairs[pair, 1] == node:
            break
        slot = slot + 1 if slot + 1 < len(past.slots) else 0
    return slot


@lean_subroutine
def _count(past: Past, kind: int, row: int, node: int) -> None:
    if kind < DESTINATIONS:
        slot = _slot(past, row, node)
        if not past.slots[slot]:
            past.totals[_PAIRS] = past.slots[slot] = past.totals[_PAIRS] + 1
        pair = past.slots[slot] - 1
    else:
        pair = _unhashed(past, kind, node)
    size = length(past, row)
    for column in range(past.widths[kind]):
        past.counts[pair, column] = decayed_count(past, kind, pair, column, size) + 1
    past.pairs[pair, 0], past.pairs[pair, 1], past.pairs[pair, 2] = row, node, size


@inlined
def _unhashed(past: Past, kind: int, node: int) -> int:
    return (kind - DESTINATIONS) * past.nodes + node


@inlined
def _arrive(past: Past, node: int) -> None:
    receiving = 0 < past.sources <= node
    first, _, seen = side(past, node if receiving else NO_SOURCE)
    place, displaced = field(past, node, PLACE), past.order[first + seen]
    past.order[place], past.order[first + seen] = displaced, node
    past.fields[displaced * _FIELDS + PLACE] = place
    past.fields[node * _FIELDS + PLACE] = first + seen
    past.totals[_SEEN + receiving] += 1
