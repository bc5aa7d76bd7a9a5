"""TGB's ranking metrics."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import compiled
from study.errors import StudyError
from study.prediction.protocol import Predictor
from study.streams.events import Events
from study.streams.queries import Chunk


@compiled
def _midranks(offsets: Ints, positive: Ints, scores: Floats) -> Floats:
    """NaN marks a query with a score that is not finite."""
    ranks = np.empty(len(positive))
    for query in range(len(positive)):
        listed, true = scores[offsets[query] : offsets[query + 1]], scores[positive[query]]
        halves, finite = 0, 0
        for index in range(len(listed)):
            halves += np.int64(listed[index] > true) + np.int64(listed[index] >= true)  # type: ignore[assignment]
            finite += abs(listed[index]) < np.inf
        ranks[query] = 0.5 * (halves + 1) if finite == len(listed) else np.nan
    return ranks


def midranks(chunk: Chunk, scores: Floats) -> Floats:
    """Each true destination's rank: 1, plus the negatives above it, plus half of those that tie with it."""
    if scores.shape != chunk.queries.candidates.shape:
        raise StudyError(f"got scores of shape {scores.shape} for {len(chunk.queries.candidates)} candidates")
    ranks = _midranks(chunk.queries.offsets, chunk.positive, scores)
    if np.isnan(ranks).any():
        event = chunk.start + int(np.isnan(ranks).argmax())
        raise StudyError(
            f"the query for event {event} (from 0, in time order) got a NaN or infinite score: "
            "give every candidate a finite one"
        )
    return ranks


@dataclass(frozen=True)
class Metrics:
    """Means over queries, from 0 to 1. The standard errors treat queries as independent."""

    queries: int
    mrr: float
    mrr_se: float
    hits10: float
    hits10_se: float


def measure(predictor: Predictor, events: Events, chunks: Iterable[Chunk]) -> Metrics:
    """Rank every query of `chunks`."""
    ranks = np.concatenate([midranks(chunk, predictor.replay(events, chunk.queries)) for chunk in chunks])
    return Metrics(len(ranks), *_mean_and_error(1 / ranks), *_mean_and_error(ranks <= 10))


def mean_reciprocal_rank(predictor: Predictor, events: Events, chunks: Iterable[Chunk]) -> float:
    return measure(predictor, events, chunks).mrr


def _mean_and_error(values: np.ndarray) -> tuple[float, float]:
    return float(values.mean()), float(np.sqrt(values.var() / max(len(values) - 1, 1)))
