"""Choosing among fitted models on the validation queries."""

from collections.abc import Iterable, Iterator

import numpy as np

from study.arrays import Floats, Ints
from study.prediction.protocol import Training
from study.streams.queries import Queries


def validation_sample(training: Training, limit: int, stage: str) -> Iterator[tuple[Queries, Ints]]:
    """At most about `limit` validation queries, evenly spread, each with its true candidate's position."""
    start, length, taken = training.validation_start, len(training.events) - training.validation_start, 0
    for chunk in training.validation():
        queries, done = chunk.queries, chunk.start + len(chunk.queries) - start
        count = min(len(queries), done * limit // length - taken)
        taken += count
        if count == len(queries):
            yield queries, chunk.positive
        elif count > 0:
            kept = np.arange(count) * len(queries) // count
            lengths = np.diff(queries.offsets)[kept]
            offsets = np.append(0, np.cumsum(lengths))
            shift = queries.offsets[kept] - offsets[:-1]
            candidates = queries.candidates[np.repeat(shift, lengths) + np.arange(offsets[-1])]
            sample = Queries(
                queries.src[kept], queries.elapsed[kept], queries.visible[kept], offsets, candidates
            )
            yield sample, chunk.positive[kept] - shift
        training.progress(stage, done, length)


def reciprocal_ranks(gaps: Floats, offsets: Ints, paths: Floats) -> Floats:
    """Of each query under each model and epoch, shape (queries, models, epochs).

    A candidate that is ahead, or behind, for all the weights that a model passes through is settled at once.

    Args:
        gaps: each candidate's features less those of its query's true one, shape (features, candidates).
        paths: the weights, shape (models, features, epochs).
    """
    low, high = paths.min(axis=2), paths.max(axis=2)
    centres, slacks = (high + low) / 2 @ gaps, (high - low) / 2 @ np.abs(gaps)
    twice = np.empty((len(offsets) - 1, len(paths), paths.shape[2]))
    for model, (centre, slack) in enumerate(zip(centres, slacks, strict=True)):
        undecided = (np.abs(centre) <= slack) & (slack > 0)
        # The true candidate ties with itself, which brings twice its rank to 2.
        settled = 1 + np.add.reduceat(_halves(centre) * ~undecided, offsets[:-1], dtype=np.int32)
        columns = np.flatnonzero(undecided)
        bounds = np.searchsorted(columns, offsets)
        open_queries = bounds[1:] > bounds[:-1]
        halves = _halves(paths[model].T @ gaps[:, columns])
        moving = np.add.reduceat(halves, bounds[:-1][open_queries], axis=1, dtype=np.int32)
        twice[:, model] = settled[:, None]
        twice[open_queries, model] += moving.T
    return 2 / twice


def mean_reciprocal_ranks(blocks: Iterable[tuple[Floats, Ints]], paths: Floats) -> Floats:
    """Over all blocks of gaps and offsets, shape (models, epochs)."""
    sums, queries = np.zeros((len(paths), paths.shape[2])), 0
    for gaps, offsets in blocks:
        # Query by query, so that where the blocks are cut cannot decide between two epochs that tie.
        terms = reciprocal_ranks(gaps, offsets, paths)
        terms[0] += sums
        sums, queries = terms.sum(axis=0), queries + len(terms)
    return sums / queries


def _halves(lead: Floats) -> np.ndarray:
    """Twice what a candidate with this lead adds to the true one's rank."""
    return (lead > 0).view(np.uint8) + (lead >= 0).view(np.uint8)
