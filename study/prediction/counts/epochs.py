"""Ranking the validation queries under every model and epoch at once."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import compiled


class Described(NamedTuple):
    """Queries with their candidates' features, which queries of one source and time may share.

    Attributes:
        features: shape (features, columns).
        columns, starts, stops: query j's candidates have the columns `columns[starts[j]:stops[j]] - first`.
        true: the place in `columns` of each query's true destination.
    """

    features: Floats
    first: int
    columns: Ints
    starts: Ints
    stops: Ints
    true: Ints


def mean_reciprocal_ranks(blocks: Iterable[Described], paths: Floats) -> Floats:
    """Under each model and epoch, for weights `paths` of shape (models, features, epochs)."""
    models, width, epochs = paths.shape
    low, high = paths.min(axis=2), paths.max(axis=2)
    middle, reach = (high + low) / 2, (high - low) / 2
    sums, queries = np.zeros((models, epochs)), 0
    for block in blocks:
        scratch = np.empty((width + 4, max(epochs, (block.stops - block.starts).max())))
        _add_reciprocal_ranks(*block, paths, middle, reach, scratch, sums)
        queries += len(block.true)
    return sums / queries


@compiled(_nrt=False, fastmath={"contract"})
def _add_reciprocal_ranks(
    features: Floats,
    first: int,
    columns: Ints,
    starts: Ints,
    stops: Ints,
    true: Ints,
    paths: Floats,
    middle: Floats,
    reach: Floats,
    scratch: Floats,
    sums: Floats,
) -> None:
    """A candidate that is ahead, or behind, for all weights within `reach` of `middle` is settled at once.

    Its lead comes from its features less the true destination's, so that equal candidates tie exactly.
    """
    models, width, epochs = paths.shape
    centre, slack, lead, twice = scratch[width], scratch[width + 1], scratch[width + 2], scratch[width + 3]
    for query in range(len(true)):
        listed = columns[starts[query] : stops[query]]
        for f in range(width):
            gaps, own = scratch[f], features[f, columns[true[query]] - first]
            for j in range(len(listed)):
                gaps[j] = features[f, np.uint64(listed[j] - first)] - own
        for model in range(models):
            for j in range(len(listed)):
                centre[j] = slack[j] = 0.0
            for f in range(width):
                gaps, weight, spread = scratch[f], middle[model, f], reach[model, f]
                for j in range(len(listed) if weight or spread else 0):
                    centre[j] += weight * gaps[j]
                    slack[j] += spread * abs(gaps[j])
            # Twice the rank, to which the true destination adds one as it ties with itself.
            settled = 1
            for epoch in range(epochs):
                twice[epoch] = 0.0
            for j in range(len(listed)):
                if abs(centre[j]) > slack[j] or slack[j] == 0:
                    settled += (centre[j] > 0) + (centre[j] >= 0)
                    continue
                for epoch in range(epochs):
                    lead[epoch] = 0.0
                for f in range(width):
                    gap, weights = scratch[f, j], paths[model, f]
                    for epoch in range(epochs if gap and reach[model, f] + abs(middle[model, f]) else 0):
                        lead[epoch] += gap * weights[epoch]
                for epoch in range(epochs):
                    twice[epoch] += (lead[epoch] > 0) + (lead[epoch] >= 0)
            for epoch in range(epochs):
                sums[model, epoch] += 2 / (settled + twice[epoch])
