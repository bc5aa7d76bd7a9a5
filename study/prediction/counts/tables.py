"""The decayed counts, and how an event changes them.

A count is stored as its *level*, `log(sum(exp(s / tau)))` over the times s of its events, and read at
time t as `exp(level - t / tau)`. One float per key thus decays lazily and cannot overflow.
"""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import lean
from study.prediction.sparse import EMPTY, PairTable, expect, insert, new_table, reserve, size
from study.prefetch import prefetch

# Columns of `Tables.nodes`: c(z), last(z) and N(z), then the totals of the node's row in the three tables.
RECEIVED, LAST_RECEIVED, PREDECESSORS, SENT, TRANSITIONS, COOCCURRENCES = range(6)
LEVEL, LAST = range(2)


class Tables(NamedTuple):
    """All that the predictor remembers of a stream.

    Attributes:
        nodes: shape (nodes, 6).
        totals: the sums over nodes of its first three columns; that of LAST_RECEIVED is unused.
        history: each source's latest destinations, newest first, then EMPTY; shape (nodes, depth).
        pairs: c(u, z) and last(u, z).
        cooccurring: whether `cooccurrences`, by far the largest table, is filled.
    """

    nodes: Floats
    totals: Floats
    history: Codes
    pairs: PairTable
    transitions: PairTable
    cooccurrences: PairTable
    cooccurring: bool
    tau: float


def new_tables(nodes: int, depth: int, tau: float, cooccurring: bool) -> Tables:
    never = -np.inf
    blank = np.array([never, never, 0.0, never, never, never])
    history = np.full((nodes, depth), EMPTY, np.int32)
    sparse = new_table(nodes, (never, never)), new_table(nodes, (never,)), new_table(nodes, (never,))
    return Tables(np.tile(blank, (nodes, 1)), blank[:3], history, *sparse, cooccurring, float(tau))


def reserve_tables(tables: Tables, src: Codes, dst: Codes) -> None:
    """Make room for these events, which must be the next to be absorbed."""
    contexts = histories_before(tables.history, src, dst)
    reserve(tables.pairs, src)
    reserve(tables.transitions, contexts[:, 0])
    if tables.cooccurring:
        reserve(tables.cooccurrences, contexts.ravel())


def histories_before(history: Codes, src: Codes, dst: Codes) -> Codes:
    """The source's history just before each event, shape (events, depth). `history` is left as it was."""
    contexts = np.empty((len(src), history.shape[1]), np.int32)
    _rehearse(history, src, dst, contexts)
    return contexts


@lean
def _rehearse(history: Codes, src: Codes, dst: Codes, contexts: Codes) -> None:
    for event in range(len(src)):
        for k in range(history.shape[1]):
            contexts[event, k] = history[src[event], k]
        push(history, src[event], dst[event])
    for event in range(len(src) - 1, -1, -1):
        for k in range(history.shape[1]):
            history[src[event], k] = contexts[event, k]


@lean
def push(history: np.ndarray, row: int, newest: float) -> None:
    """Put `newest` at the front of the row and drop its oldest entry."""
    for k in range(history.shape[1] - 1, 0, -1):
        history[row, k] = history[row, k - 1]
    history[row, 0] = newest


@lean
def fade(exponent: float) -> float:
    """`exp`, cut to zero where it could change no score and would only be slow."""
    return math.exp(exponent) if exponent > -60.0 else 0.0


@lean
def raised(level: float, now: float) -> float:
    """The level after one more event at `now`, which is time over tau."""
    return now + math.log(1.0 + math.exp(level - now)) if level - now > -40.0 else now


@lean
def _count(table: PairTable, row: int, key: int, now: float) -> int:
    slot = insert(table, row, key)
    table.values[slot, LEVEL] = raised(table.values[slot, LEVEL], now)
    return slot


@lean
def absorb(tables: Tables, u: int, z: int, time: float) -> None:
    """Add one event, for which room is reserved."""
    nodes, now = tables.nodes, time / tables.tau
    expect(tables.pairs, u, z, True)
    for k, v in enumerate(tables.history[u]):
        if v != EMPTY:
            prefetch(nodes, v * nodes.shape[1] + COOCCURRENCES)
            expect(tables.cooccurrences, v, z, True)
            if k == 0:
                expect(tables.transitions, v, z, True)
    tables.totals[RECEIVED] = raised(tables.totals[RECEIVED], now)
    nodes[z, RECEIVED] = raised(nodes[z, RECEIVED], now)
    nodes[z, LAST_RECEIVED] = time
    nodes[u, SENT] = raised(nodes[u, SENT], now)
    tables.pairs.values[_count(tables.pairs, u, z, now), LAST] = time
    for k in range(tables.history.shape[1]):
        v = tables.history[u, k]
        if v != EMPTY and k == 0:
            known = size(tables.transitions, v)
            _count(tables.transitions, v, z, now)
            nodes[v, TRANSITIONS] = raised(nodes[v, TRANSITIONS], now)
            if size(tables.transitions, v) > known:
                nodes[z, PREDECESSORS] += 1
                tables.totals[PREDECESSORS] += 1
        if v != EMPTY and tables.cooccurring:
            _count(tables.cooccurrences, v, z, now)
            nodes[v, COOCCURRENCES] = raised(nodes[v, COOCCURRENCES], now)
    push(tables.history, u, z)
