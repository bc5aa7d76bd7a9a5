"""One source's part of the tables, which answers for it exactly as a replay of the whole stream would.

A query reads the source's row, the rows of its context, and each candidate's popularity. Few events touch
those rows, and popularity needs no table of pairs.
"""

import numpy as np

from study.arrays import Bools, Codes, Floats
from study.compiled import lean
from study.prediction.counts.block import take_contexts
from study.prediction.counts.tables import LAST_RECEIVED, PREDECESSORS, RECEIVED, Tables, raised
from study.prediction.sparse import EMPTY
from study.streams.events import Events


def events_for(events: Events, source: int, depth: int) -> Events:
    """The source's events, and those that put a node of its context into any context or follow it there."""
    kept = events.src == source
    in_context = np.zeros(events.nodes, np.bool_)
    in_context[events.dst[kept][-depth:]] = True
    _keep_followers(events.src, events.dst, in_context, depth, np.zeros(events.nodes, np.int32), kept)
    kept[0] = True  # Elapsed time counts from it.
    return Events(events.src[kept], events.dst[kept], events.time[kept], events.ids, events.pool)


@lean
def _keep_followers(src: Codes, dst: Codes, wanted: Bools, depth: int, due: Codes, kept: Bools) -> None:
    for event in range(len(src)):
        if wanted[dst[event]]:
            kept[event], due[src[event]] = True, depth
        elif due[src[event]]:
            kept[event] = True
            due[src[event]] -= 1


def count_receipts(tables: Tables, events: Events) -> None:
    """Fill in the blank tables' count and last time of each destination."""
    _receive(tables.nodes, tables.totals, tables.tau, events.dst, events.elapsed)


@lean
def _receive(nodes: Floats, totals: Floats, tau: float, dst: Codes, times: Floats) -> None:
    for event in range(len(dst)):
        z, now = dst[event], times[event] / tau
        totals[RECEIVED] = raised(totals[RECEIVED], now)
        nodes[z, RECEIVED], nodes[z, LAST_RECEIVED] = raised(nodes[z, RECEIVED], now), times[event]


def count_predecessors(tables: Tables, events: Events) -> None:
    """Fill in how many different destinations each one has followed."""
    history = np.full((events.nodes, 1), EMPTY, np.int32)
    before = take_contexts(history, events.src, events.dst, events.src[:0], np.empty(0, np.int64))[0][:, 0]
    transitions = (before.astype(np.int64) << 32 | events.dst)[before != EMPTY]
    transitions.sort()
    distinct = transitions[np.diff(transitions, prepend=EMPTY) != 0]
    tables.nodes[:, PREDECESSORS] = np.bincount(distinct & 0xFFFFFFFF, minlength=events.nodes)
    tables.totals[PREDECESSORS] = len(distinct)


def take_popularity(tables: Tables, counted: Tables) -> None:
    """Overwrite what the two counts above fill in."""
    columns = [RECEIVED, LAST_RECEIVED, PREDECESSORS]
    tables.nodes[:, columns], tables.totals[:] = counted.nodes[:, columns], counted.totals
