"""Scores for the candidates beyond the shortlist, from a linear model that imitates the networks there.

The screening model is fitted to tell a source's likeliest destinations apart, and orders the unlikely ones
badly. Yet they are most of any list, and on sparse streams a quarter of the answers.
"""

from collections.abc import Callable

import numpy as np

from study.arrays import Bools, Floats, Ints
from study.prediction.counts.fitting import Singles
from study.prediction.plus.features import FEATURES, SCREENED, TAIL
from study.prediction.plus.listwise import Sample, log_softmax

_COLUMNS = np.array([list(FEATURES).index(name) for name in TAIL])
_QUERIES, _LISTS_AT_ONCE = 6000, 256
_UNLIKELY = -5.0
"""The tail is learned from negatives whose log-probability under the screening model is below this."""
_PULL = 10.0
"""The ridge penalty on straying from the screening weights."""


def fit_tail(sample: Sample, screening: Floats, used: Bools, opinion: Callable[[Singles], Floats]) -> Floats:
    """The TAIL weights that come closest to `opinion` in least squares, up to a constant for each list."""
    offsets, features, log_chances, _ = sample.latest(_QUERIES)
    weights, products = np.append(screening, np.zeros(len(TAIL) - SCREENED)), np.zeros((len(TAIL) + 1,) * 2)
    for first in range(0, len(offsets) - 1, _LISTS_AT_ONCE):
        bounds = offsets[first : first + _LISTS_AT_ONCE + 1]
        own, bounds = slice(bounds[0], bounds[-1]), bounds - bounds[0]
        scores = features[own, :SCREENED] @ screening
        unlikely = log_softmax(scores - log_chances[own], bounds) + log_chances[own] < _UNLIKELY
        unlikely[bounds[:-1]] = False
        kept, counts = features[own][unlikely], np.add.reduceat(unlikely, bounds[:-1], dtype=np.int64)
        counts = counts[counts > 0]
        table = np.column_stack([kept[:, _COLUMNS] * used[_COLUMNS], opinion(kept) - scores[unlikely]])
        sums = np.add.reduceat(table, np.cumsum(counts) - counts)
        products += table.T @ table - sums.T @ (sums / counts[:, None])
    return weights + np.linalg.solve(products[:-1, :-1] + _PULL * np.eye(len(TAIL)), products[:-1, -1])


def extend_opinion(
    opinion: Floats, origin: Ints, bounds: Ints, screened: Floats, tail: Floats, offsets: Ints
) -> Floats:
    """The networks' `opinion` on each query's shortlist, and the `tail` scores for its other candidates.

    The tail scores are shifted to meet the opinion, on average, over the lower half of the shortlist.

    Args:
        origin, bounds: query j's shortlist is at `origin[bounds[j]:bounds[j + 1]]`, best first.
        offsets: where each query's candidates start.
    """
    queries, lengths = len(offsets) - 1, np.diff(bounds)
    query = np.repeat(np.arange(queries), lengths)
    lower = screened[origin] <= screened[origin[(bounds[:-1] + lengths // 2)[query]]]
    gaps, counts = (np.bincount(query, terms, queries) for terms in ((opinion - tail[origin]) * lower, lower))
    extended = tail + np.repeat(gaps / np.maximum(counts, 1), np.diff(offsets))
    extended[origin] = opinion
    return extended
