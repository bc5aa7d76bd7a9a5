"""Walking a stream: screen each query's candidates, then describe in detail those that are kept."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean
from study.prediction.counts.features import SCRATCH_ROWS, Smoothing, add_scaled, describe
from study.prediction.counts.fitting import Singles
from study.prediction.counts.matching import Matches, copy_repeats, mark, new_matches, unmark
from study.prediction.counts.memory import Block, blocks, can_continue
from study.prediction.plus.features import FEATURES, SCREENED, detail, screen
from study.prediction.plus.negatives import MAX_LIST, Proposer, propose, slide, thin
from study.prediction.plus.paths import Paths, new_paths, spread
from study.prediction.plus.traces import Traces, absorb_event, new_traces, reserve_traces
from study.progress import Progress, silent
from study.streams.events import Events
from study.streams.queries import Queries

SHORTLIST = 32


class Lists(NamedTuple):
    """The candidates that each query kept: list j is the rows from `offsets[j]` to `offsets[j + 1]`.

    Attributes:
        features: shape (rows, FEATURES).
        origin: each row's position among the candidates that were screened.
    """

    offsets: Ints
    features: Singles
    origin: Ints


class Screening(NamedTuple):
    """The linear model that screens, and room for its features (SCREENING, candidates) and scores."""

    smoothing: Smoothing
    weights: Floats
    matches: Matches
    paths: Paths
    scratch: Floats
    features: Floats
    scores: Floats
    kept: Ints
    kept_codes: Codes


class PlusMemory:
    """The traces after the first events of one stream."""

    def __init__(self, nodes: int, tau: float, duration: float, tick: float) -> None:
        self._traces = new_traces(nodes, tau, duration, tick)
        self._matches, self._paths, self._recency = new_matches(nodes), new_paths(nodes), 0.01 * duration
        self._held = 0

    def serves(self, events: Events, queries: Queries) -> bool:
        return can_continue(self._traces.tables, self._held, events, queries)

    def shortlists(
        self, events: Events, queries: Queries, weights: Floats
    ) -> Iterator[tuple[slice, Floats, Floats, Lists]]:
        """For each block: its candidates' positions, screening features and scores, and the shortlists."""
        for first, block in self._blocks(events, queries, silent):
            screening = self._screening(events, weights, len(block.candidates))
            lists = _new_lists(len(block.visible), min(len(block.candidates), SHORTLIST * len(block.visible)))
            _shortlist_block(self._traces, screening, block, lists)
            start = queries.offsets[first]
            yield (
                slice(start, start + len(block.candidates)),
                screening.features,
                screening.scores,
                _filled(lists),
            )

    def samples(
        self,
        events: Events,
        queries: Queries,
        first_query: int,
        proposer: Proposer,
        weights: Floats,
        rng: np.random.Generator,
        progress: Progress,
    ) -> Iterator[tuple[int, Lists, Floats]]:
        """For each block: its first query's number, training lists, and the log of each row's chance.

        A query's only candidate is its true destination. `first_query` is the proposer's number of the first.
        """
        screening = self._screening(events, weights, MAX_LIST)
        for first, block in self._blocks(events, queries, progress):
            lists = _new_lists(len(block.visible), MAX_LIST * len(block.visible))
            log_chances = np.empty(len(lists.origin))
            drawn = np.empty(MAX_LIST + 1, np.int32), np.empty(MAX_LIST)
            number, seed = first_query + first, rng.integers(1 << 32)
            _sample_block(self._traces, screening, block, lists, proposer, number, seed, *drawn, log_chances)
            yield number, _filled(lists), log_chances[: lists.offsets[-1]]

    def _blocks(self, events: Events, queries: Queries, progress: Progress) -> Iterator[tuple[int, Block]]:
        for first, block in blocks(events, queries, self._held, progress):
            reserve_traces(self._traces, block.src, block.dst)
            self._held += len(block.src)
            yield first, block

    def _screening(self, events: Events, weights: Floats, width: int) -> Screening:
        return Screening(
            Smoothing(1.0, len(events.pool), self._recency, 1, 1),
            weights,
            self._matches,
            self._paths,
            np.empty((SCRATCH_ROWS, width)),
            np.empty((SCREENED, width)),
            np.empty(width),
            np.empty(width, np.int64),
            np.empty(width, np.int32),
        )


def _new_lists(queries: int, rows: int) -> Lists:
    return Lists(
        np.zeros(queries + 1, np.int64), np.empty((rows, len(FEATURES)), np.float32), np.empty(rows, np.int64)
    )


def _filled(lists: Lists) -> Lists:
    return Lists(lists.offsets, lists.features[: lists.offsets[-1]], lists.origin[: lists.offsets[-1]])


@lean
def _score(traces: Traces, screening: Screening, u: int, time: float, candidates: Codes, at: int) -> None:
    matches, features = screening.matches, screening.features
    mark(matches, candidates)
    describe(
        traces.tables, screening.smoothing, matches, screening.scratch, u, time, candidates, features, at
    )
    screen(traces, screening.paths, matches, u, time, candidates, features, at)
    copy_repeats(matches, candidates, features, at)
    unmark(matches, candidates)
    scores = screening.scores[at : at + len(candidates)]
    for j in range(len(scores)):
        scores[j] = 0.0
    for f in range(SCREENED):
        add_scaled(scores, screening.weights[f], features[f, at : at + len(candidates)])


@lean
def _keep(
    traces: Traces,
    screening: Screening,
    u: int,
    time: float,
    candidates: Codes,
    at: int,
    count: int,
    lists: Lists,
    query: int,
) -> None:
    """Make the first `count` of `screening.kept` the query's list."""
    start = lists.offsets[query]
    lists.offsets[query + 1] = start + count
    for i in range(count):
        j = screening.kept[i]
        lists.origin[start + i], screening.kept_codes[i] = at + j, candidates[j]
        for f in range(SCREENED):
            lists.features[start + i, f] = screening.features[f, at + j]
    detail(
        traces, screening.paths, u, time, screening.kept_codes[:count], lists.features[start : start + count]
    )


@lean
def _best(scores: Floats, kept: Ints) -> int:
    """Up to SHORTLIST best positions. Ties across the cut all stay out, so order does not matter."""
    count = 0
    for j in range(len(scores)):
        if count <= SHORTLIST or scores[j] > scores[kept[SHORTLIST]]:
            place, count = min(count, SHORTLIST), min(count + 1, SHORTLIST + 1)
            while place > 0 and scores[kept[place - 1]] < scores[j]:
                kept[place] = kept[place - 1]
                place -= 1
            kept[place] = j
    if count > SHORTLIST:
        while count > 0 and scores[kept[count - 1]] == scores[kept[SHORTLIST]]:
            count -= 1
    return count


@lean
def _shortlist_block(traces: Traces, screening: Screening, block: Block, lists: Lists) -> None:
    query = 0
    for event in range(len(block.src) + 1):
        while query < len(block.visible) and block.visible[query] == event:
            u, time = block.query_src[query], block.query_time[query]
            at, stop = block.offsets[query], block.offsets[query + 1]
            spread(traces, screening.paths, u)
            _score(traces, screening, u, time, block.candidates[at:stop], at)
            count = _best(screening.scores[at:stop], screening.kept)
            _keep(traces, screening, u, time, block.candidates[at:stop], at, count, lists, query)
            query += 1
        if event < len(block.src):
            absorb_event(traces, block.src[event], block.dst[event], block.time[event])


@lean
def _sample_block(
    traces: Traces,
    screening: Screening,
    block: Block,
    lists: Lists,
    proposer: Proposer,
    first_query: int,
    seed: int,
    candidates: Codes,
    chances: Floats,
    log_chances: Floats,
) -> None:
    np.random.seed(seed)
    query, at = 0, np.int64(0)
    for event in range(len(block.src) + 1):
        while query < len(block.visible) and block.visible[query] == event:
            u, time, candidates[0] = block.query_src[query], block.query_time[query], block.candidates[query]
            spread(traces, screening.paths, u)
            count = propose(proposer, traces, screening.paths, first_query + query, u, candidates, chances)
            _score(traces, screening, u, time, candidates[:count], at)
            count = thin(screening.scores[:count], chances, screening.kept)
            # A list without a negative teaches nothing.
            count = count if count > 1 else 0
            _keep(traces, screening, u, time, candidates, at, count, lists, query)
            for i in range(count):
                log_chances[lists.offsets[query] + i] = math.log(chances[screening.kept[i]])
            query += 1
        if event < len(block.src):
            slide(proposer, int(traces.length[0]))
            absorb_event(traces, block.src[event], block.dst[event], block.time[event])
