"""How often z came within K steps after v: by far the largest table, which a second thread can keep."""

from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean_subroutine
from study.prediction.counts.matching import Matches, match
from study.prediction.counts.tables import LEVEL, LOOK_AHEAD, count_pair, fade, raised
from study.prediction.sparse import EMPTY, PairTable, expect, expect_row, new_table
from study.prefetch import prefetch


class Cooccurrences(NamedTuple):
    """The level of each pair (v, z), and that of each row's total."""

    table: PairTable
    totals: Floats


def new_cooccurrences(nodes: int) -> Cooccurrences:
    return Cooccurrences(new_table(nodes, (-np.inf,)), np.full(nodes, -np.inf))


@lean_subroutine
def absorb_cooccurrences(
    cooccurrences: Cooccurrences, contexts: Codes, dst: Codes, event: int, now: float
) -> None:
    """Add the event at this position, for which room is reserved, and start fetching for later ones."""
    table, totals = cooccurrences
    for k in range(contexts.shape[1]):
        if event + 2 * LOOK_AHEAD < len(dst):
            # First where the row lies, and then, once that has arrived, the slot in it.
            expect_row(table, np.int64(contexts[event + 2 * LOOK_AHEAD, k]))
            v = np.int64(contexts[event + LOOK_AHEAD, k])
            prefetch(totals, v)
            expect(table, v, np.int64(dst[event + LOOK_AHEAD]))
        v = np.int64(contexts[event, k])
        if v != EMPTY:
            count_pair(table, v, np.int64(dst[event]), now)
            totals[v] = raised(totals[v], now)


@lean_subroutine
def read_cooccurrences(
    cooccurrences: Cooccurrences,
    matches: Matches,
    context: Codes,
    now: float,
    candidates: Codes,
    distinct: Ints,
    together: Floats,
    follows: Ints,
) -> float:
    """Return the total count of the context's rows, and write for each `distinct` candidate j:

    `together[j]`, its count summed over those rows, and `follows[j]`, in which bit k says that it has ever
    come after `context[k]`. A node that the context repeats has the bit of its first place only.
    """
    (table, totals), total = cooccurrences, 0.0
    for j in distinct:
        together[j], follows[j] = 0.0, 0
    for k in range(len(context)):
        v, (first, repeats) = np.int64(context[k]), occurrences(context, k)
        if v != EMPTY and first == k:
            total += repeats * fade(totals[v] - now)
            for hit in range(match(matches, table, v, candidates, distinct)):
                j = matches.hits[hit]
                together[j] += repeats * fade(table.values[matches.slots[hit], LEVEL] - now)
                follows[j] |= 1 << k
    return total


@lean_subroutine
def occurrences(context: Codes, k: int) -> tuple[int, int]:
    """The first place of `context[k]`, and how many it has."""
    first, repeats = 0, 0
    for other in range(len(context)):
        repeats += context[other] == context[k]
        first += repeats == 0
    return first, repeats
