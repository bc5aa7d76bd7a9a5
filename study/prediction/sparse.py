"""A sparse table of node pairs: one small hash table per row, all in one arena of flat arrays.

A row can be probed for one key and walked for all of them. Outside compiled code::

    table = new_table(nodes, blank=(-np.inf, 0.0))  # two values per key: a last time and a count
    reserve(table, events.src[start:stop])  # before the kernel that inserts into these rows

and inside it::

    slot = insert(table, u, z)
    table.values[slot, 1] += 1
    slot = find(table, u, z)  # EMPTY if absent
    for slot in range(*span(table, u)):
        if table.keys[slot] != EMPTY: ...

A slot number holds until the next `insert` into its row or the next `reserve`.
"""

from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean, lean_subroutine
from study.prefetch import WINDOW, prefetch, scan_window

EMPTY = -1
_START, _CAPACITY, _SIZE, _PENDING = range(4)
_END, _ABANDONED = range(2)
MIN_ABANDONED = 1 << 18
"""Fewer slots are a few megabytes, and not worth compiling the kernel that reclaims them."""


class PairTable(NamedTuple):
    """A row for each node, keyed by int32 from zero up. Keep no view of the arrays: `reserve` resizes them.

    Attributes:
        rows: each row's first slot, capacity, number of keys, and a scratch count, shape (nodes, 4).
        keys: the column that each slot holds, or EMPTY, shape (slots,).
        values: shape (slots, width).
        blank: the values of a new key, shape (width,).
        usage: the end of the last row, and how many slots before it belong to no row.
    """

    rows: Ints
    keys: Codes
    values: Floats
    blank: Floats
    usage: Ints


def new_table(nodes: int, blank: tuple[float, ...]) -> PairTable:
    """An empty table whose keys each carry `len(blank)` values."""
    rows, usage = np.zeros((nodes, 4), np.int64), np.zeros(2, np.int64)
    return PairTable(
        rows, np.empty(0, np.int32), np.empty((0, len(blank))), np.array(blank, np.float64), usage
    )


def reserve(table: PairTable, rows: Codes, key_limit: int = 1 << 31) -> None:
    """Make room for one `insert` per entry of `rows`; negative entries are skipped.

    The room assumes that every key is new, so reserve for up to about a million inserts at a time.
    No row gets room for more than `key_limit` keys.
    """
    room = _room_needed(table.rows, np.require(rows, np.int32, ["C", "W"]), key_limit)
    if table.usage[_END] + room <= len(table.keys):
        return
    if table.usage[_ABANDONED] > max(table.usage[_END] // 8, len(table.rows), MIN_ABANDONED):
        _compact(table)
    if table.usage[_END] + room > len(table.keys):
        slots = (table.usage[_END] + room) * 17 // 16
        # The allocator remaps a large block's pages, so the old and new arena never exist side by side.
        table.keys.resize(slots, refcheck=False)
        table.values.resize((slots, len(table.blank)), refcheck=False)


def packed_copy(table: PairTable) -> PairTable:
    """A copy with no slot outside its rows."""
    _compact(table)
    end = table.usage[_END]
    arrays: tuple[np.ndarray, ...] = (
        table.rows,
        table.keys[:end],
        table.values[:end],
        table.blank,
        table.usage,
    )
    return PairTable(*(array.copy() for array in arrays))


def is_sound(table: PairTable, key_limit: int) -> bool:
    """Whether a `packed_copy` from outside, of the right types and shapes, keeps every probe in bounds."""
    slots, (start, capacity, held, pending) = len(table.keys), table.rows.T
    if table.usage.tolist() != [slots, 0] or pending.any() or (held > key_limit).any():
        return False
    if table.rows.min(initial=0) < 0 or table.rows.max(initial=0) > slots or _overfull(held, capacity).any():
        return False
    used = np.flatnonzero(capacity)
    used = used[np.argsort(start[used])]
    if not np.array_equal(np.append(start[used], slots), np.append(0, np.cumsum(capacity[used]))):
        return False
    if table.keys.min(initial=EMPTY) < EMPTY or table.keys.max(initial=EMPTY) >= key_limit:
        return False
    return np.array_equal(np.add.reduceat(table.keys != EMPTY, start[used], dtype=np.int32), held[used])


@lean_subroutine
def size(table: PairTable, row: int) -> int:
    """How many keys the row holds."""
    return table.rows[row, _SIZE]


@lean_subroutine
def span(table: PairTable, row: int) -> tuple[int, int]:
    """The row's first slot and the one after its last. Some slots between them are EMPTY."""
    return table.rows[row, _START], table.rows[row, _START] + table.rows[row, _CAPACITY]


@lean_subroutine
def find(table: PairTable, row: int, key: int) -> int:
    """The key's slot, or EMPTY."""
    start, stop = span(table, row)
    if start == stop:
        return EMPTY
    slot = probe(table.keys, start, stop, home(start, stop, key), key)
    return slot if table.keys[slot] == key else EMPTY


@lean_subroutine
def insert(table: PairTable, row: int, key: int) -> int:
    """The key's slot, which is made and filled with `blank` if the key is new."""
    slot = find(table, row, key)
    return _add(table, row, key) if slot == EMPTY else slot


@lean_subroutine
def _add(table: PairTable, row: int, key: int) -> int:
    start, stop = span(table, row)
    if _overfull(table.rows[row, _SIZE] + 1, stop - start):
        # Rehash the row into a larger block at the arena's end.
        old_start, old_stop, start = start, stop, table.usage[_END]
        stop = start + _larger(old_stop - old_start)
        if stop > len(table.keys):
            raise IndexError("an insert was not reserved")
        for slot in range(start, stop):
            table.keys[slot] = EMPTY
        for slot in range(old_start, old_stop):
            moved = np.int64(table.keys[slot])
            if moved != EMPTY:
                # One slot at a time: a window that was just written to is slow to load.
                target = home(start, stop, moved)
                while table.keys[target] != EMPTY:
                    target = target + 1 if target + 1 < stop else start
                table.keys[target] = moved
                for column in range(len(table.blank)):
                    table.values[target, column] = table.values[slot, column]
        table.usage[_END] = stop
        table.usage[_ABANDONED] += old_stop - old_start
        table.rows[row, _START], table.rows[row, _CAPACITY] = start, stop - start
    slot = probe(table.keys, start, stop, home(start, stop, key), key)
    table.rows[row, _SIZE] += 1
    table.keys[slot] = key
    for column in range(len(table.blank)):
        table.values[slot, column] = table.blank[column]
    return slot


@lean_subroutine
def expect_row(table: PairTable, row: int) -> None:
    """Start fetching where the row lies, which `expect` has to read."""
    prefetch(table.rows, row * table.rows.shape[1])


@lean_subroutine
def expect(table: PairTable, row: int, key: int) -> None:
    """Start fetching what an `insert` of this key will touch. The row may be EMPTY."""
    start, stop = span(table, row)
    slot = home(start, stop, key)
    prefetch(table.keys, slot)
    prefetch(table.keys, slot + WINDOW - 1)
    prefetch(table.values, slot * len(table.blank))


@lean_subroutine
def home(start: int, stop: int, key: int) -> int:
    """The first slot to try for a key. Fibonacci hashing spreads consecutive codes evenly."""
    return start + (((key * 0x9E3779B1) & 0xFFFFFFFF) * (stop - start) >> 32)


@lean
def probe(keys: Codes, start: int, stop: int, slot: int, key: int) -> int:
    """The slot of a row that holds the key or would take it, by linear probing from its `home` slot."""
    while True:
        # Comparing a window at once spares a branch that the processor cannot predict.
        if slot + WINDOW <= stop:
            passed = scan_window(keys, slot, key)
            slot += passed
            if passed < WINDOW:
                return slot
        elif slot == stop:
            slot = start
        elif keys[slot] == key or keys[slot] == EMPTY:
            return slot
        else:
            slot += 1


@lean_subroutine
def _overfull(keys: int, capacity: int) -> bool:
    return 6 * keys > 5 * capacity


@lean_subroutine
def _larger(capacity: int) -> int:
    # Growing by half keeps rows two thirds full on average.
    return capacity + capacity // 2 + 2


@lean
def _room_needed(layout: Ints, rows: Codes, key_limit: int) -> int:
    for row in rows:
        if row >= 0:
            layout[row, _PENDING] += 1
    room = 0
    for row in rows:
        if row >= 0 and layout[row, _PENDING] > 0:
            keys, capacity = layout[row, _SIZE] + layout[row, _PENDING], layout[row, _CAPACITY]
            while _overfull(keys if keys < key_limit else key_limit, capacity):
                capacity = _larger(capacity)
                room += capacity
            layout[row, _PENDING] = 0
    return room


def _compact(table: PairTable) -> None:
    """Slide the rows down over the blocks that growing rows left behind."""
    order = np.argsort(table.rows[:, _START])
    starts, capacities = table.rows[order, _START], table.rows[order, _CAPACITY]
    _slide(table.keys, starts, capacities)
    # As pairs of int32, so that one compiled copy moves both.
    width = 2 * len(table.blank)
    _slide(table.values.reshape(-1).view(np.int32), starts * width, capacities * width)
    table.rows[order, _START] = np.cumsum(capacities) - capacities
    table.usage[_END], table.usage[_ABANDONED] = capacities.sum(), 0


@lean
def _slide(arena: Codes, starts: Ints, lengths: Ints) -> None:
    end = 0
    for block in range(len(starts)):
        source, target = arena[starts[block] :], arena[end:]
        for offset in range(lengths[block] if starts[block] > end else 0):
            target[offset] = source[offset]
        end += lengths[block]
