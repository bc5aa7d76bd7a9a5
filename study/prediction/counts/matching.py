"""Which of a query's candidates a table's row holds."""

from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean
from study.prediction.sparse import EMPTY, PairTable, expect, find, span


class Matches(NamedTuple):
    """Scratch space for one query at a time.

    Attributes:
        place: each node's first position among the candidates, or EMPTY. A spare last entry serves EMPTY.
        candidate, slot: the positions and slots that `match` found.
    """

    place: Codes
    candidate: Ints
    slot: Ints


def new_matches(nodes: int) -> Matches:
    return Matches(np.full(nodes + 1, EMPTY, np.int32), *np.empty((2, nodes + 1), np.int64))


@lean
def mark(matches: Matches, candidates: Codes) -> None:
    for j in range(len(candidates) - 1, -1, -1):
        matches.place[candidates[j]] = j


@lean
def unmark(matches: Matches, candidates: Codes) -> None:
    for z in candidates:
        matches.place[z] = EMPTY


@lean
def copy_repeats(matches: Matches, candidates: Codes, out: Floats, at: int) -> None:
    """Give a repeated candidate's column of `out[:, at:]` the values of its first, which `match` lists."""
    for j in range(len(candidates)):
        first = matches.place[candidates[j]]
        if first != j:
            for row in range(len(out)):
                out[row, at + j] = out[row, at + first]


@lean
def match(matches: Matches, table: PairTable, row: int, candidates: Codes) -> int:
    """List the marked candidates that the row holds and return their number. A repeat is listed once."""
    start, stop = span(table, row)
    found = 0
    # A step of the walk costs about an eighth of a probe. Writing before testing spares it a branch.
    if stop - start <= 8 * len(candidates):
        for slot in range(start, stop):
            j = matches.place[table.keys[slot]]
            matches.candidate[found], matches.slot[found] = j, slot
            found += j != EMPTY
    else:
        for z in candidates:
            expect(table, row, z, False)
        for j in range(len(candidates)):
            slot = find(table, row, candidates[j])
            if slot != EMPTY and matches.place[candidates[j]] == j:
                matches.candidate[found], matches.slot[found] = j, slot
                found += 1
    return found
