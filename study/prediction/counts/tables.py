"""The decayed counts, and how an event changes them.

A count is stored as its *level*, `log(sum(exp(s / tau)))` over the times s of its events, and read at
time t as `exp(level - t / tau)`. One float per key thus decays lazily and cannot overflow.
"""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import lean_subroutine
from study.prediction.sparse import EMPTY, PairTable, expect, expect_row, insert, new_table, reserve, size
from study.prefetch import prefetch

# Columns of `Tables.nodes`: c(z), last(z) and N(z), then the totals of the node's row in the two tables.
RECEIVED, LAST_RECEIVED, PREDECESSORS, SENT, TRANSITIONS = range(5)
LEVEL, LAST = range(2)
FADED = 60.0
"""A count whose level is this far below now could change no score, and would only be slow."""
LOOK_AHEAD = 3
"""How many events it takes to fetch from memory."""


class Tables(NamedTuple):
    """The counts of a stream, apart from its co-occurrences.

    Attributes:
        nodes: shape (nodes, 5).
        totals: the sums over nodes of its first three columns; that of LAST_RECEIVED is unused.
        pairs: c(u, z) and last(u, z).
    """

    nodes: Floats
    totals: Floats
    pairs: PairTable
    transitions: PairTable
    tau: float


def new_tables(nodes: int, tau: float) -> Tables:
    never = -np.inf
    blank = np.array([never, never, 0.0, never, never])
    pairs, transitions = new_table(nodes, (never, never)), new_table(nodes, (never,))
    return Tables(np.tile(blank, (nodes, 1)), blank[:3], pairs, transitions, float(tau))


def reserve_tables(tables: Tables, src: Codes, contexts: Codes) -> None:
    """Make room for the events with these sources and contexts."""
    reserve(tables.pairs, src, len(tables.nodes))
    reserve(tables.transitions, contexts[:, 0], len(tables.nodes))


@lean_subroutine
def fade(exponent: float) -> float:
    """`exp`, cut to zero past FADED."""
    return math.exp(exponent) if exponent > -FADED else 0.0


@lean_subroutine
def raised(level: float, now: float) -> float:
    """The level after one more event at `now`, which is time over tau."""
    return now + math.log(1.0 + math.exp(level - now)) if level - now > -40.0 else now


@lean_subroutine
def absorb(tables: Tables, src: Codes, dst: Codes, contexts: Codes, event: int, time: float) -> None:
    """Add the event at this position, for which room is reserved, and start fetching for later ones."""
    nodes, totals, pairs, transitions, tau = tables
    if event + 2 * LOOK_AHEAD < len(src):
        # First where the rows lie, and then, once that has arrived, the slots in them.
        far, near = event + 2 * LOOK_AHEAD, event + LOOK_AHEAD
        expect_row(pairs, np.int64(src[far]))
        expect_row(transitions, np.int64(contexts[far, 0]))
        u, v, z = np.int64(src[near]), np.int64(contexts[near, 0]), np.int64(dst[near])
        expect(pairs, u, z)
        expect(transitions, v, z)
        prefetch(nodes, u * nodes.shape[1] + SENT)
        prefetch(nodes, v * nodes.shape[1] + TRANSITIONS)
        prefetch(nodes, z * nodes.shape[1])

    u, v, z, now = np.int64(src[event]), np.int64(contexts[event, 0]), np.int64(dst[event]), time / tau
    receive(nodes, totals, z, time, now)
    nodes[u, SENT] = raised(nodes[u, SENT], now)
    pairs.values[count_pair(pairs, u, z, now), LAST] = time
    if v != EMPTY:
        known = size(transitions, v)
        count_pair(transitions, v, z, now)
        nodes[v, TRANSITIONS] = raised(nodes[v, TRANSITIONS], now)
        new = size(transitions, v) - known
        nodes[z, PREDECESSORS] += new
        totals[PREDECESSORS] += new


@lean_subroutine
def receive(nodes: Floats, totals: Floats, z: int, time: float, now: float) -> None:
    """Count an event for its destination's popularity."""
    totals[RECEIVED] = raised(totals[RECEIVED], now)
    nodes[z, RECEIVED], nodes[z, LAST_RECEIVED] = raised(nodes[z, RECEIVED], now), time


@lean_subroutine
def count_pair(table: PairTable, row: int, key: int, now: float) -> int:
    """Raise the pair's level, and return its slot."""
    slot = insert(table, row, key)
    table.values[slot, LEVEL] = raised(table.values[slot, LEVEL], now)
    return slot
