"""The best destinations of sources, among the whole pool."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from study.arrays import Codes, Floats, Ints
from study.errors import StudyError
from study.streams.events import Events
from study.streams.negatives import MAX_CANDIDATES
from study.streams.queries import Queries

_CHUNK_CANDIDATES = 1 << 20


def whole_pool_queries(events: Events, sources: Codes, elapsed: float) -> Iterator[Queries]:
    """A query for each source after all the events. It lists itself only if the stream has self-loops."""
    pool = events.pool
    if len(sources) * len(pool) > MAX_CANDIDATES:
        raise StudyError(
            f"{len(sources):,} sources by {len(pool):,} destinations is past the limit of {MAX_CANDIDATES:,}"
            " scores: ask for single sources"
        )
    loops = bool((events.src == events.dst).any())
    step = max(1, _CHUNK_CANDIDATES // len(pool))
    for start in range(0, len(sources), step):
        src = sources[start : start + step]
        listed = (pool != src[:, None]) | loops
        offsets = np.concatenate([[0], listed.sum(axis=1).cumsum()])
        candidates = np.broadcast_to(pool, listed.shape)[listed]
        yield Queries(src, np.full(len(src), elapsed), np.full(len(src), len(events)), offsets, candidates)


def earlier_destinations(events: Events, sources: Codes) -> Iterator[Codes]:
    """The destinations that each of the sorted `sources` has had."""
    own = np.isin(events.src, sources, kind="table")
    pairs = pl.DataFrame({"src": events.src[own], "dst": events.dst[own]}).unique().sort("src")
    src, dst = pairs["src"].to_numpy(), pairs["dst"].to_numpy()
    for start, stop in zip(
        np.searchsorted(src, sources), np.searchsorted(src, sources, "right"), strict=True
    ):
        yield dst[start:stop]


def best_places(scores: Floats, k: int, candidates: Codes, barred: Codes | None = None) -> Ints:
    """The positions of the `k` highest scores whose candidates are not `barred`; of equals, the first."""
    places = np.arange(len(scores))
    if barred is not None:
        places = places[~np.isin(candidates, barred, kind="table")]
    if len(places) > k:
        allowed = scores[places]
        least = np.partition(allowed, -k)[-k]
        places = np.concatenate([places[allowed > least], places[allowed == least][:k]])
    return places[np.argsort(-scores[places], kind="stable")[:k]]
