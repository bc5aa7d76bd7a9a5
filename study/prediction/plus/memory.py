"""The memory of `counts-plus`, which gives shortlists for scoring and drawn lists for training."""

from collections.abc import Iterator

import numpy as np

from study.arrays import Floats
from study.prediction.counts.block import Block
from study.prediction.counts.cooccurrences import new_cooccurrences
from study.prediction.counts.features import Smoothing, new_scratch
from study.prediction.counts.following import Memory
from study.prediction.counts.matching import new_matches
from study.prediction.counts.tables import new_tables, reserve_tables
from study.prediction.plus.features import FEATURES, SCREENED
from study.prediction.plus.negatives import MAX_LIST, Proposer, idle_proposer
from study.prediction.plus.paths import new_paths
from study.prediction.plus.traces import DEPTH, new_traces, reserve_traces
from study.prediction.plus.walk import SHORTLIST, Lists, PlusState, Screening, walk
from study.prediction.sparse import EMPTY, reserve
from study.progress import Progress
from study.streams.events import Events
from study.streams.queries import Queries

# A block's shortlists fit the processor's cache.
_BLOCK_QUERIES = 128
_DRAWN_AT_ONCE = 512


class PlusMemory(Memory):
    """The paper's tables and the traces."""

    def __init__(self, tau: float, duration: float, tick: float) -> None:
        self._tau, self._duration, self._tick = tau, duration, tick
        super().__init__()

    def _blank(self, nodes: int) -> PlusState:
        history, traces = (
            np.full((nodes, DEPTH), EMPTY, np.int32),
            new_traces(nodes, self._duration, self._tick),
        )
        return PlusState(history, new_tables(nodes, self._tau), new_cooccurrences(nodes), traces)

    def _make_room(self, nodes: int) -> None:
        self._matches, self._paths = new_matches(nodes), new_paths(nodes)

    def shortlists(
        self, events: Events, queries: Queries, weights: Floats, explained: bool = False
    ) -> Iterator[tuple[slice, Screening, Lists]]:
        """For each block: its candidates' positions, their screening, and the shortlists.

        The screening has every candidate's features only if `explained`.
        """
        proposer, candidates = (
            idle_proposer(),
            1 + _BLOCK_QUERIES * len(queries.candidates) // (len(queries) or 1),
        )
        with self.walking(events, queries, candidates) as blocks:
            for first, block in blocks:
                start, count = queries.offsets[first], len(block.candidates)
                screening = self._screening(events, weights, count if explained else block.longest, count)
                lists = self._walk(block, screening, proposer, min(count, SHORTLIST * len(block.visible)))
                yield slice(start, start + count), screening, lists

    def samples(
        self, events: Events, queries: Queries, proposer: Proposer, weights: Floats, progress: Progress
    ) -> Iterator[Lists]:
        """Each block's training lists, for the proposer's next queries. Each lists its true one alone."""
        screening = self._screening(events, weights, MAX_LIST, MAX_LIST)
        with self.walking(events, queries, _DRAWN_AT_ONCE, progress) as blocks:
            for _, block in blocks:
                yield self._walk(block, screening, proposer, MAX_LIST * len(block.visible))

    def _walk(self, block: Block, screening: Screening, proposer: Proposer, rows: int) -> Lists:
        state = self.state
        reserve_tables(state.tables, block.src, block.contexts)
        reserve(state.cooccurrences.table, block.contexts.ravel(), self.nodes)
        reserve_traces(state.traces, block.src, block.dst, block.contexts)
        offsets, features = (
            np.zeros(len(block.visible) + 1, np.int64),
            np.empty((rows, len(FEATURES)), np.float32),
        )
        lists = Lists(offsets, features, np.empty(rows, np.int64), np.empty(rows))
        walk(state, screening, self._matches, self._paths, block, proposer, lists)
        return Lists(
            offsets, features[: offsets[-1]], lists.origin[: offsets[-1]], lists.log_chances[: offsets[-1]]
        )

    def _screening(self, events: Events, weights: Floats, width: int, scored: int) -> Screening:
        return Screening(
            Smoothing(1.0, len(events.pool), 0.01 * self._duration, 1, 1),
            weights,
            np.empty((SCREENED, width)),
            np.empty(scored),
            new_scratch(width),
            np.empty(width),
            np.empty(width, np.int64),
            np.empty(width, np.int64),
        )
