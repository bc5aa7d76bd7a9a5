"""The memory of `counts`, whose co-occurrences run a block ahead of its other tables on a second thread."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.prediction.counts.block import Block
from study.prediction.counts.cooccurrences import Cooccurrences, new_cooccurrences
from study.prediction.counts.features import BACKOFFS, Smoothing, feature_rows, new_scratch
from study.prediction.counts.following import Memory
from study.prediction.counts.matching import Matches, new_matches
from study.prediction.counts.shortcut import Shortcut
from study.prediction.counts.tables import Tables, new_tables, reserve_tables
from study.prediction.counts.walks import Readings, walk_cooccurrences, walk_tables
from study.prediction.sparse import EMPTY, reserve
from study.progress import Progress, silent
from study.streams.events import Events
from study.streams.queries import Queries
from study.threads import map_ahead

# Blocks fit the processor's cache, with every feature of their candidates or with the scores alone.
_DESCRIBED_CANDIDATES, _SCORED_CANDIDATES = 12_000, 60_000
_NOTHING = np.empty(0)


class CountsState(NamedTuple):
    """All that `counts` remembers. `history` holds each node's context, shape (nodes, depth)."""

    history: Codes
    tables: Tables
    cooccurrences: Cooccurrences


class CountsMemory(Memory):
    """The paper's tables. The co-occurrences stay empty unless `cooccurring`."""

    def __init__(self, depth: int, tau: float, cooccurring: bool, threads: int = 1) -> None:
        self._depth, self._tau, self._cooccurring, self._threads = depth, float(tau), cooccurring, threads
        self._shortcut = Shortcut()
        super().__init__()

    def _blank(self, nodes: int) -> CountsState:
        history = np.full((nodes, self._depth), EMPTY, np.int32)
        return CountsState(history, new_tables(nodes, self._tau), new_cooccurrences(nodes))

    def _make_room(self, nodes: int) -> None:
        self._matches, self._matches_ahead = new_matches(nodes), new_matches(nodes)

    def width(self, smoothing: Smoothing) -> int:
        """How many features a candidate has."""
        return max(feature_rows(self._depth, smoothing.backoffs - 1).values()) + 1

    def features(
        self, events: Events, queries: Queries, smoothing: Smoothing, progress: Progress = silent
    ) -> Iterator[tuple[int, Ints, Floats]]:
        """For each block: its first query, its offsets, and its features, shape (features, candidates).

        Single questions after a long stream are answered without replaying it, for as long as that pays.
        """
        if not self.held and self._shortcut.pays(events, queries):
            yield from self._shortcut_features(events, queries, smoothing)
            return
        with self.walking(events, queries, _DESCRIBED_CANDIDATES, progress) as blocks:
            for first, block, readings in self._with_readings(blocks):
                features = np.empty((self.width(smoothing), len(block.candidates)))
                self._walk(block, readings, smoothing, features, _NOTHING, _NOTHING)
                if len(block.visible):
                    yield first, block.offsets, features

    def _shortcut_features(
        self, events: Events, query: Queries, smoothing: Smoothing
    ) -> Iterator[tuple[int, Ints, Floats]]:
        continuing = "continuation" in BACKOFFS[smoothing.first_backoff :][: smoothing.backoffs]
        part = CountsMemory(self._depth, self._tau, self._cooccurring)
        few = self._shortcut.events_for(events, int(query.src[0]), self._depth)
        query = replace(query, visible=np.array([len(few)]))
        no_candidates = replace(query, offsets=np.zeros(2, np.int64), candidates=query.candidates[:0])
        part.scores(few, no_candidates, smoothing, np.zeros(self.width(smoothing)))
        self._shortcut.correct_popularity(part.state.tables, events, continuing)
        return part.features(few, query, smoothing)

    def scores(self, events: Events, queries: Queries, smoothing: Smoothing, weights: Floats) -> Floats:
        """`weights @ features`, with one query's features kept at a time."""
        scores = np.empty(len(queries.candidates))
        with self.walking(events, queries, _SCORED_CANDIDATES) as blocks:
            for first, block, readings in self._with_readings(blocks):
                features = np.empty((len(weights), block.longest))
                self._walk(block, readings, smoothing, features, weights, scores[queries.offsets[first] :])
        return scores

    def _with_readings(self, blocks: Iterator[tuple[int, Block]]) -> Iterator[tuple[int, Block, Readings]]:
        # Blocks are cut on this thread, as that reports progress.
        read = partial(self._read, self.state.cooccurrences, self._matches_ahead)
        return map_ahead(read, blocks) if self._threads > 1 and self._cooccurring else map(read, blocks)

    def _read(
        self, cooccurrences: Cooccurrences, matches: Matches, numbered: tuple[int, Block]
    ) -> tuple[int, Block, Readings]:
        first, block = numbered
        # With every bit set, any candidate may have a transition.
        count = len(block.candidates)
        readings = Readings(np.zeros(count), np.full(count, -1), np.zeros(len(block.visible)))
        if self._cooccurring:
            reserve(cooccurrences.table, block.contexts.ravel(), len(cooccurrences.totals))
            walk_cooccurrences(cooccurrences, self._tau, matches, block, readings)
        return first, block, readings

    def _walk(
        self,
        block: Block,
        readings: Readings,
        smoothing: Smoothing,
        features: Floats,
        weights: Floats,
        scores: Floats,
    ) -> None:
        tables, scratch = self.state.tables, new_scratch(block.longest)
        reserve_tables(tables, block.src, block.contexts)
        walk_tables(tables, smoothing, self._matches, scratch, block, readings, features, weights, scores)
