"""Which of a query's candidates a table's row holds."""

from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean_subroutine
from study.prediction.sparse import EMPTY, PairTable, home, probe, span
from study.prefetch import WINDOW, prefetch

_STEPS_PER_PROBE = 4
"""Walking this many of a row's slots costs about as much as probing for one key."""


class Matches(NamedTuple):
    """Scratch space for one query at a time.

    Attributes:
        place: each node's first position among the candidates, or EMPTY. A spare last entry serves EMPTY.
        distinct: the positions that are some node's first.
        hits, slots: the positions and slots that `match` found.
    """

    place: Codes
    distinct: Ints
    hits: Ints
    slots: Ints


def new_matches(nodes: int) -> Matches:
    # Twice the nodes, as a row of a damaged table could hold each key twice.
    return Matches(np.full(nodes + 1, EMPTY, np.int32), *np.empty((3, 2 * nodes + 1), np.int64))


@lean_subroutine
def mark(place: Codes, distinct: Ints, candidates: Codes) -> int:
    """Begin a query, and return how many of its candidates are distinct."""
    count = 0
    for j in range(len(candidates)):
        z = np.uint32(candidates[j])
        if place[z] == EMPTY:
            place[z], distinct[count] = j, j
            count += 1
    return count


@lean_subroutine
def unmark(place: Codes, candidates: Codes) -> None:
    for z in candidates:
        place[np.uint32(z)] = EMPTY


@lean_subroutine
def copy_repeats(place: Codes, candidates: Codes, out: Floats, at: int) -> None:
    """Give a repeated candidate's column of `out[:, at:]` the values of its first."""
    for row in range(len(out)):
        for j in range(len(candidates)):
            out[row, at + j] = out[row, at + place[candidates[j]]]


@lean_subroutine
def match(matches: Matches, table: PairTable, row: int, candidates: Codes, among: Ints) -> int:
    """List the marked candidates that the row holds, and return their number.

    `among` has every position that could be one, and may be the `hits` of the last call.
    """
    place, _, hits, slots = matches
    keys, (start, stop), found = table.keys, span(table, row), np.uint64(0)
    # Writing before testing spares each loop a branch, and unsigned indices the check for negative ones.
    if stop - start <= _STEPS_PER_PROBE * len(among):
        for slot in range(start, stop):
            j = place[keys[np.uint64(slot)]]
            hits[found], slots[found] = j, slot
            found += np.uint64(j != EMPTY)
        return np.int64(found)  # type: ignore[return-value]
    for i in range(len(among)):
        slots[i] = home(start, stop, np.int64(candidates[np.uint64(among[i])]))
        prefetch(keys, slots[i])
        prefetch(keys, slots[i] + WINDOW - 1)
    for i in range(len(among)):
        j = among[i]
        z = np.int64(candidates[np.uint64(j)])
        slot = probe(keys, start, stop, slots[i], z)
        hits[found], slots[found] = j, slot
        found += np.uint64(keys[np.uint64(slot)] == z)
    for slot in slots[:found]:
        prefetch(table.values, slot * len(table.blank))
    return np.int64(found)  # type: ignore[return-value]
