"""The softmax loss over ragged lists, and the linear model that minimises it."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import compiled, lean
from study.prediction.counts.fitting import Singles
from study.prediction.counts.tables import fade

_NEWTON_STEPS = 30
_LISTS_AT_ONCE = 256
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
    offsets, true = sample.offsets, sample.offsets[:-1]
    gaps = np.empty((len(sample.features), len(columns)), np.float32)
    _take_gaps(sample.features, columns, offsets, gaps)

    def loss_and_shares(weights: Floats) -> tuple[float, Floats]:
        logs = log_softmax(gaps @ weights.astype(np.float32) - sample.log_chances, offsets)
        return weights @ weights / 2 - sample.weights @ logs[true], np.exp(logs)

    weights, (loss, shares) = start, loss_and_shares(start)
    for _ in range(_NEWTON_STEPS):
        hessian, gradient = np.eye(len(weights)), weights.copy()
        for first in range(0, len(true), _LISTS_AT_ONCE):
            bounds = offsets[first : first + _LISTS_AT_ONCE + 1]
            root = np.empty((bounds[-1] - bounds[0] + 1, len(weights)), np.float32)
            _centre(gaps, bounds, shares, sample.weights[first:], root, gradient)
            hessian += root[:-1].T @ root[:-1]
        step = np.linalg.solve(hessian, gradient)
        while (
            gradient @ step > _TOLERANCE * len(true) and (trial := loss_and_shares(weights - step))[0] > loss
        ):
            step /= 2
        if gradient @ step <= _TOLERANCE * len(true):
            break
        weights, (loss, shares) = weights - step, trial
    return weights


@lean
def _take_gaps(features: Singles, columns: Ints, offsets: Ints, gaps: Singles) -> None:
    """Centring on the true destination changes no softmax and keeps single precision adequate."""
    for query in range(len(offsets) - 1):
        true = features[offsets[query]]
        for row in range(offsets[query], offsets[query + 1]):
            for f in range(len(columns)):
                gaps[row, f] = features[row, np.uint64(columns[f])] - true[np.uint64(columns[f])]


@lean
def _centre(
    gaps: Singles, offsets: Ints, shares: Floats, weights: Floats, root: Singles, gradient: Floats
) -> None:
    """Add these lists' gradient, and write a square root of their Hessian. `root` has a row to spare."""
    width, mean = gaps.shape[1], root[-1]
    for query in range(len(offsets) - 1):
        for f in range(width):
            mean[f] = 0
        for row in range(offsets[query], offsets[query + 1]):
            share, own = np.float32(shares[row]), gaps[row]
            for f in range(width):
                mean[f] += share * own[f]
        for row in range(offsets[query], offsets[query + 1]):
            scale, own = np.float32(math.sqrt(weights[query] * shares[row])), gaps[row]
            centred = root[row - offsets[0]]
            for f in range(width):
                centred[f] = scale * (own[f] - mean[f])
        for f in range(width):
            gradient[f] += weights[query] * mean[f]
