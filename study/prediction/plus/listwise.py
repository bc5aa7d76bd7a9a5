"""The softmax loss over ragged lists, and the linear model that minimises it."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import compiled
from study.prediction.counts.fitting import Singles
from study.prediction.counts.tables import fade

_NEWTON_STEPS = 30
# A step that promises less than this, in nats per list, is not worth taking.
_TOLERANCE = 2e-4


class Sample(NamedTuple):
    """Training lists. List j is the rows from `offsets[j]` to `offsets[j + 1]`, the true destination first.

    Attributes:
        features: shape (rows, features).
        log_chances: the logarithm of each row's chance of being drawn as a negative.
        weights: each list's weight in the loss.
    """

    offsets: Ints
    features: Singles
    log_chances: Floats
    weights: Floats

    def latest(self, distinct: int) -> "Sample":
        """The last lists, without a copy of their features. The squared weights count distinct queries."""
        lists = 1 + int(np.searchsorted(np.cumsum(self.weights[::-1] ** 2), distinct))
        offsets = self.offsets[-lists - 1 :]
        rows = slice(offsets[0], offsets[-1])
        return Sample(
            offsets - offsets[0], self.features[rows], self.log_chances[rows], self.weights[-lists:]
        )


@compiled
def log_softmax(scores: Floats, offsets: Ints) -> Floats:
    """Log probabilities within each list."""
    logs = np.empty(len(scores))
    for query in range(len(offsets) - 1):
        highest, total = -np.inf, 0.0
        for row in range(offsets[query], offsets[query + 1]):
            highest = max(highest, scores[row])
        for row in range(offsets[query], offsets[query + 1]):
            total += fade(scores[row] - highest)
        normaliser = highest + math.log(total)
        for row in range(offsets[query], offsets[query + 1]):
            logs[row] = scores[row] - normaliser
    return logs


def fit_linear(sample: Sample, columns: Ints, start: Floats) -> Floats:
    """Weights of these columns by damped Newton steps from `start`, under a standard normal prior."""
    offsets, true, lengths = sample.offsets, sample.offsets[:-1], np.diff(sample.offsets)
    # Centring on the true destination changes no softmax and keeps single precision adequate.
    gaps = np.take(sample.features, columns, axis=1)
    gaps -= np.repeat(gaps[true], lengths, axis=0)

    def loss_and_shares(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(gaps @ weights.astype(np.float32) - sample.log_chances, offsets)
        return weights @ weights / 2 - sample.weights @ logs[true], np.exp(logs)

    weights, (loss, shares) = start, loss_and_shares(start)
    for _ in range(_NEWTON_STEPS):
        centred, gradient = _centre(gaps, offsets, shares, sample.weights)
        gradient += weights
        step = np.linalg.solve(centred.T @ centred + np.eye(len(weights)), gradient)
        while (
            gradient @ step > _TOLERANCE * len(true) and (trial := loss_and_shares(weights - step))[0] > loss
        ):
            step /= 2
        if gradient @ step <= _TOLERANCE * len(true):
            break
        weights, (loss, shares) = weights - step, trial
    return weights


@compiled
def _centre(gaps: Singles, offsets: Ints, shares: Floats, weights: Floats) -> tuple[Singles, Floats]:
    """A square root of the loss's Hessian, shape (rows, columns), and the loss's gradient."""
    width = gaps.shape[1]
    centred, gradient, mean = np.empty_like(gaps), np.zeros(width), np.empty(width, np.float32)
    for query in range(len(weights)):
        for f in range(width):
            mean[f] = 0
        for row in range(offsets[query], offsets[query + 1]):
            for f in range(width):
                mean[f] += np.float32(shares[row]) * gaps[row, f]
        for row in range(offsets[query], offsets[query + 1]):
            scale = np.float32(math.sqrt(weights[query] * shares[row]))
            for f in range(width):
                centred[row, f] = scale * (gaps[row, f] - mean[f])
        for f in range(width):
            gradient[f] += weights[query] * mean[f]
    return centred, gradient
