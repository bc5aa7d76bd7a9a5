"""The memory of `counts-plus`, which gives shortlists for scoring and drawn lists for training."""

from collections.abc import Iterator

import numpy as np

from study.arrays import Floats, Ints
from study.prediction.counts.block import Block
from study.prediction.counts.cooccurrences import new_cooccurrences
from study.prediction.counts.features import Smoothing, new_scratch
from study.prediction.counts.following import Memory
from study.prediction.counts.matching import new_matches
from study.prediction.counts.tables import new_tables, reserve_tables
from study.prediction.plus.features import FEATURES, TAIL
from study.prediction.plus.negatives import MAX_LIST, Proposer, idle_proposer
from study.prediction.plus.paths import new_paths
from study.prediction.plus.traces import DEPTH, new_traces, reserve_traces
from study.prediction.plus.walk import Lists, PlusState, Screening, walk
from study.prediction.sparse import EMPTY, reserve
from study.progress import Progress
from study.streams.events import Events
from study.streams.queries import Queries

# A block's shortlists and scores fit the processor's cache.
_BLOCK_QUERIES, _BLOCK_CANDIDATES = 128, 50_000
_NOTHING = np.empty(0)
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
        self,
        events: Events,
        queries: Queries,
        weights: Floats,
        tail_weights: Floats,
        limits: Ints,
        explained: bool = False,
    ) -> Iterator[tuple[int, Ints, Screening, Lists]]:
        """For each block: its first candidate's position, its offsets, its screening, and its shortlists.

        The screening has every candidate's features only if `explained`.
        """
        proposer, typical = idle_proposer(), len(queries.candidates) // (len(queries) or 1)
        with self.walking(events, queries, min(_BLOCK_QUERIES * (1 + typical), _BLOCK_CANDIDATES)) as blocks:
            for first, block in blocks:
                count, own = len(block.candidates), limits[first : first + len(block.visible)]
                width = count if explained else block.longest
                screening = self._screening(events, weights, tail_weights, own, width, count)
                lists = self._walk(block, screening, proposer, min(count, own.sum()))
                yield queries.offsets[first], block.offsets, screening, lists

    def samples(
        self, events: Events, queries: Queries, proposer: Proposer, weights: Floats, progress: Progress
    ) -> Iterator[Lists]:
        """Each block's training lists, for the proposer's next queries. Each lists its true one alone."""
        screening = self._screening(events, weights, _NOTHING, np.empty(0, np.int64), MAX_LIST, MAX_LIST)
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

    def _screening(
        self, events: Events, weights: Floats, tail_weights: Floats, limits: Ints, width: int, scored: int
    ) -> Screening:
        return Screening(
            Smoothing(1.0, len(events.pool), 0.01 * self._duration, 1, 1),
            weights,
            tail_weights,
            limits,
            np.empty((len(TAIL), width)),
            np.empty(scored),
            np.empty(scored),
            new_scratch(width),
            np.empty(width),
            np.empty(width, np.int64),
            np.empty(width, np.int64),
        )
