"""One source's part of the tables, which answers for it exactly as a replay of the whole stream would.

A query reads the source's row, the rows of its context, and each candidate's popularity. Few events touch
those rows, and popularity needs no table of pairs.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from study.arrays import Bools, Codes, Floats
from study.compiled import lean
from study.prediction.counts.block import take_contexts
from study.prediction.counts.tables import LAST_RECEIVED, PREDECESSORS, RECEIVED, Tables, new_tables, receive
from study.prediction.sparse import EMPTY
from study.streams.events import Events
from study.streams.queries import Queries

MIN_EVENTS = 200_000
# What a pass over the stream costs, as a share of replaying it.
_SELECTING, _COUNTING = 0.01, 0.05


class Shortcut:
    """For one stream, which may grow. It counts its work, so as to give way once that equals a replay."""

    def __init__(self) -> None:
        self._work = 0.0
        self._counted: tuple[int, Tables] | None = None

    def pays(self, events: Events, queries: Queries) -> bool:
        after_all = len(queries) == 1 and queries.visible[0] == len(events)
        return bool(after_all) and len(events) >= max(MIN_EVENTS, self._work)

    def events_for(self, events: Events, source: int, depth: int) -> Events:
        """The source's events, and those that go to a node of its context or come within `depth` after."""
        kept = events.src == source
        in_context = np.zeros(events.nodes, np.bool_)
        in_context[events.dst[kept][-depth:]] = True
        _keep_followers(events.src, events.dst, in_context, depth, np.zeros(events.nodes, np.int32), kept)
        kept[0] = True  # Elapsed time counts from it.
        few = Events(events.src[kept], events.dst[kept], events.time[kept], events.ids, events.pool)
        self._work += len(few) + _SELECTING * len(events)
        return few

    def correct_popularity(self, tables: Tables, events: Events, continuing: bool) -> None:
        """Give tables that hold only some events each node's counts as a destination in all of them."""
        if self._counted is None or self._counted[0] != len(events):
            whole = new_tables(events.nodes, tables.tau)
            with ThreadPoolExecutor(1) as pool:
                receipts = pool.submit(
                    _receive_all, whole.nodes, whole.totals, whole.tau, events.dst, events.elapsed
                )
                if continuing:
                    _count_predecessors(whole, events)
                receipts.result()
            self._counted = len(events), whole
            self._work += _COUNTING * len(events)
        whole, columns = self._counted[1], [RECEIVED, LAST_RECEIVED, PREDECESSORS]
        tables.nodes[:, columns], tables.totals[:] = whole.nodes[:, columns], whole.totals


@lean
def _keep_followers(src: Codes, dst: Codes, wanted: Bools, depth: int, due: Codes, kept: Bools) -> None:
    for event in range(len(src)):
        if wanted[dst[event]]:
            kept[event], due[src[event]] = True, depth
        elif due[src[event]]:
            kept[event] = True
            due[src[event]] -= 1


@lean
def _receive_all(nodes: Floats, totals: Floats, tau: float, dst: Codes, times: Floats) -> None:
    for event in range(len(dst)):
        receive(nodes, totals, np.int64(dst[event]), times[event], times[event] / tau)


def _count_predecessors(tables: Tables, events: Events) -> None:
    """Fill in how many different destinations each one has followed."""
    history = np.full((events.nodes, 1), EMPTY, np.int32)
    before = take_contexts(history, events.src, events.dst, events.src[:0], np.empty(0, np.int64))[0][:, 0]
    transitions = (before.astype(np.int64) << 32 | events.dst)[before != EMPTY]
    transitions.sort()
    distinct = transitions[np.diff(transitions, prepend=EMPTY) != 0]
    tables.nodes[:, PREDECESSORS] = np.bincount(distinct & 0xFFFFFFFF, minlength=events.nodes)
    tables.totals[PREDECESSORS] = len(distinct)
