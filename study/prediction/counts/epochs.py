"""Ranking the validation queries under every model and epoch at once."""

from collections.abc import Iterable

import numpy as np

from study.arrays import Floats, Ints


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
