"""Walking a stream and its queries together, in blocks that fit the processor's cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean
from study.prediction.counts.features import SCRATCH_ROWS, Smoothing, describe, feature_rows
from study.prediction.counts.matching import Matches, copy_repeats, mark, new_matches, unmark
from study.prediction.counts.tables import Tables, absorb, new_tables, reserve_tables
from study.progress import Progress, silent
from study.streams.events import Events
from study.streams.queries import Queries

_BLOCK_EVENTS = 1 << 16
_BLOCK_CANDIDATES = 12_000


class Block(NamedTuple):
    """Consecutive queries and the events to absorb among them. Positions count from the block's start."""

    src: Codes
    dst: Codes
    time: Floats
    query_src: Codes
    query_time: Floats
    visible: Ints
    offsets: Ints
    candidates: Codes


def blocks(events: Events, queries: Queries, held: int, progress: Progress) -> Iterator[tuple[int, Block]]:
    """Each block and the position of its first query, for a memory that holds `held` events.

    A long run of events without queries comes as blocks without queries.
    """
    first = 0
    while first < len(queries):
        stop = int(np.searchsorted(queries.visible, held + _BLOCK_EVENTS, side="right"))
        full = int(np.searchsorted(queries.offsets, queries.offsets[first] + _BLOCK_CANDIDATES))
        stop = min(stop, full)
        end = int(queries.visible[stop - 1]) if stop > first else held + _BLOCK_EVENTS
        if stop == first:
            progress("counting events", end, int(queries.visible[first]))
        offsets = queries.offsets[first : stop + 1]
        # Copies are writable and of one type, so each kernel is compiled once.
        block = Block(
            events.src[held:end].astype(np.int32),
            events.dst[held:end].astype(np.int32),
            events.elapsed[held:end].astype(np.float64),
            queries.src[first:stop].astype(np.int32),
            queries.elapsed[first:stop].astype(np.float64),
            queries.visible[first:stop].astype(np.int64) - held,
            offsets.astype(np.int64) - offsets[0],
            queries.candidates[offsets[0] : offsets[-1]].astype(np.int32),
        )
        yield first, block
        first, held = stop, end


def can_continue(tables: Tables, held: int, events: Events, queries: Queries) -> bool:
    """Whether tables that hold `held` events can answer the queries by going forward."""
    return events.nodes == len(tables.nodes) and bool(np.all(queries.visible[:1] >= held))


class Memory:
    """The tables after the first `held` events of one stream."""

    def __init__(self, nodes: int, depth: int, tau: float, cooccurring: bool) -> None:
        self.tables = new_tables(nodes, depth, tau, cooccurring)
        self.matches = new_matches(nodes)
        self.held = 0

    def serves(self, events: Events, queries: Queries) -> bool:
        return can_continue(self.tables, self.held, events, queries)

    def width(self, smoothing: Smoothing) -> int:
        """How many features a candidate has."""
        return max(feature_rows(self.tables.history.shape[1], smoothing.backoffs - 1).values()) + 1

    def features(
        self, events: Events, queries: Queries, smoothing: Smoothing, progress: Progress = silent
    ) -> Iterator[tuple[int, Ints, Floats]]:
        """For each block: its first query, its offsets, and its features, shape (features, candidates)."""
        rows = self.width(smoothing)
        for first, block in blocks(events, queries, self.held, progress):
            out, scratch = (np.empty((height, len(block.candidates))) for height in (rows, SCRATCH_ROWS))
            reserve_tables(self.tables, block.src, block.dst)
            self.held += len(block.src)
            _describe_block(self.tables, smoothing, self.matches, scratch, block, out)
            if len(block.visible):
                yield first, block.offsets, out


@lean
def _describe_block(
    tables: Tables, smoothing: Smoothing, matches: Matches, scratch: Floats, block: Block, out: Floats
) -> None:
    query = 0
    for event in range(len(block.src) + 1):
        while query < len(block.visible) and block.visible[query] == event:
            at, u, time = block.offsets[query], block.query_src[query], block.query_time[query]
            candidates = block.candidates[at : block.offsets[query + 1]]
            mark(matches, candidates)
            describe(tables, smoothing, matches, scratch, u, time, candidates, out, at)
            copy_repeats(matches, candidates, out, at)
            unmark(matches, candidates)
            query += 1
        if event < len(block.src):
            absorb(tables, block.src[event], block.dst[event], block.time[event])
