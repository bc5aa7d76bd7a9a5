"""Log losses in nats per query.

Arrays have one entry per candidate, and query j owns those from `offsets[j]` to `offsets[j + 1]`.
"""

import math

import numpy as np

from study.arrays import Floats, Ints

_DEEPEST = 40.0
"""Nats below the first candidate at which a tempered score is held.

A temperature that suits validation can be tiny, and one miss on test would then cost millions of nats.
"""


def log_softmax(scores: Floats, offsets: Ints, temperature: float = 1.0) -> Floats:
    """The log-probabilities of a softmax over each query's scores. An infinite temperature makes it flat."""
    with np.errstate(over="ignore"):
        shifted = -_gaps(scores, offsets)
        if temperature != 1:
            shifted = (shifted.clip(min=-1e300) / temperature).clip(min=-_DEEPEST)
    return shifted - _spread(np.log(_sums(np.exp(shifted), offsets)), offsets)


class Distribution:
    """A known law of each query's destination, from its log-probabilities up to a constant per query."""

    def __init__(self, scores: Floats, offsets: Ints) -> None:
        self.offsets, self.log = offsets, log_softmax(scores, offsets)
        self.probability = np.exp(self.log)
        self.entropy = self.cross_entropy(self.log)

    def cross_entropy(self, log_forecast: Floats) -> Floats:
        """Each query's expected log loss."""
        return -_sums(self.probability * np.where(self.probability > 0, log_forecast, 0), self.offsets)

    def divergence(self, log_forecast: Floats) -> Floats:
        """Each query's KL from this law to the forecast."""
        return np.maximum(self.cross_entropy(log_forecast) - self.entropy, 0)


def calibrate(truth: Floats, scores: Floats, offsets: Ints) -> float:
    """The softmax temperature with the least expected loss under the probabilities `truth`.

    It is infinite if the scores are no help. The loss is convex in 1 / temperature. Its slope is searched on
    a log scale, because scores may span any range, as when impossible candidates are masked with -1e38.
    """
    from scipy.optimize import brentq

    with np.errstate(over="ignore"):
        gaps = _gaps(scores, offsets).clip(max=1e300)
    if not gaps.any():
        return math.inf
    expected = float(truth @ gaps)

    def excess_gap(log_temperature: float) -> float:
        with np.errstate(over="ignore"):
            weights = np.exp(gaps * -math.exp(-log_temperature))
        return float((_sums(weights * gaps, offsets) / _sums(weights, offsets)).sum()) - expected

    # Below the first the softmax is an argmax, and above the second it is flat.
    coldest, hottest = max(math.log(gaps[gaps > 0].min()) - 4, -700), math.log(gaps.max()) + 14
    if excess_gap(hottest) <= 0:
        return math.inf
    return math.exp(coldest if excess_gap(coldest) >= 0 else brentq(excess_gap, coldest, hottest, xtol=1e-9))


def _gaps(scores: Floats, offsets: Ints) -> Floats:
    """How far each score lies below its query's highest."""
    return _spread(np.maximum.reduceat(scores, offsets[:-1]), offsets) - scores


def _sums(values: Floats, offsets: Ints) -> Floats:
    return np.add.reduceat(values, offsets[:-1])


def _spread(per_query: Floats, offsets: Ints) -> Floats:
    return np.repeat(per_query, np.diff(offsets))
