"""Log losses in nats per query.

Arrays have one entry per candidate, and query j owns those from `offsets[j]` to `offsets[j + 1]`.
"""

import math
from functools import cache, cached_property

import numpy as np

from study.arrays import Floats, Ints
from study.threads import one_blas_thread

_DEEPEST = 40.0
"""Nats below the first candidate at which a tempered score is held.

A temperature that suits validation can be tiny, and one miss on test would then cost millions of nats.
"""


def log_softmax(scores: Floats, offsets: Ints, temperature: float = 1.0) -> Floats:
    """The log-probabilities of a softmax over each query's scores. An infinite temperature makes it flat."""
    shifted = _shifted(scores, offsets)
    if temperature != 1:
        with np.errstate(over="ignore"):
            np.maximum(shifted, -1e300, out=shifted)
            np.maximum(np.divide(shifted, temperature, out=shifted), -_DEEPEST, out=shifted)
    shifted -= _spread(np.log(_sums(np.exp(shifted), offsets)), offsets)
    return shifted


class Distribution:
    """A known law of each query's destination, from its log-probabilities up to a constant per query."""

    def __init__(self, scores: Floats, offsets: Ints) -> None:
        self._offsets, self._shifted = offsets, _shifted(scores, offsets)
        self.probability = np.exp(self._shifted)
        self._totals = _sums(self.probability, offsets)
        self.probability /= _spread(self._totals, offsets)

    @cached_property
    def log(self) -> Floats:
        return self._shifted - _spread(np.log(self._totals), self._offsets)

    @cached_property
    def entropy(self) -> Floats:
        return self._cross_entropy(self.log)

    def divergence(self, log_forecast: Floats) -> Floats:
        """Each query's KL from this law to the forecast."""
        return np.maximum(self._cross_entropy(log_forecast) - self.entropy, 0)

    def divergence_to_chance(self) -> Floats:
        """The same, to the forecast that ties every candidate."""
        return np.maximum(np.log(np.diff(self._offsets)) - self.entropy, 0)

    def _cross_entropy(self, log_forecast: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            terms = self.probability * log_forecast
        terms[self.probability == 0] = 0
        return -_sums(terms, self._offsets)


@one_blas_thread
def calibrate(truth: Floats, scores: Floats, offsets: Ints) -> float:
    """The softmax temperature with the least expected loss under the probabilities `truth`.

    It is infinite if the scores are no help. The loss is convex in 1 / temperature. Its slope is searched on
    a log scale, because scores may span any range, as when impossible candidates are masked with -1e38.
    """
    from scipy.optimize import brentq

    gaps = -_shifted(scores, offsets).clip(min=-1e300)
    if not gaps.any():
        return math.inf
    expected, weights = float(truth @ gaps), np.empty(len(gaps))

    @cache
    def excess_gap(log_temperature: float) -> float:
        with np.errstate(over="ignore"):
            np.exp(np.multiply(gaps, -math.exp(-log_temperature), out=weights), out=weights)
        totals = _sums(weights, offsets)
        return float((_sums(np.multiply(weights, gaps, out=weights), offsets) / totals).sum()) - expected

    # Below the first the softmax is an argmax, and above the second it is flat.
    coldest, hottest = max(math.log(gaps[gaps > 0].min()) - 4, -700), math.log(gaps.max()) + 14
    if excess_gap(hottest) <= 0:
        return math.inf
    return math.exp(coldest if excess_gap(coldest) >= 0 else brentq(excess_gap, coldest, hottest, xtol=1e-9))


def _shifted(scores: Floats, offsets: Ints) -> Floats:
    """A new array of each score less its query's highest."""
    highest = _spread(np.maximum.reduceat(scores, offsets[:-1]), offsets)
    with np.errstate(over="ignore"):
        return np.subtract(scores, highest, out=highest)


def _sums(values: Floats, offsets: Ints) -> Floats:
    return np.add.reduceat(values, offsets[:-1])


def _spread(per_query: Floats, offsets: Ints) -> Floats:
    return np.repeat(per_query, np.diff(offsets))
