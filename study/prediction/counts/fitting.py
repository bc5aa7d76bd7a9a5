"""The paper's optimiser and its early stopping."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from study.arrays import Bools, Codes, Floats
from study.compiled import lean, vectorised
from study.prefetch import prefetch

PATIENCE = 10
_MAX_EPOCHS = 100
_ENOUGH_SAMPLES = 12_000_000
"""Adam has long settled once it has seen this many, and further epochs differ only by its noise."""
_BATCH = 256
_RATE, _BETA_1, _BETA_2, _EPSILON = 0.01, 0.9, 0.999, 1e-8
_LOOK_AHEAD = 32

Singles = NDArray[np.float32]


def epoch_limit(samples: int) -> int:
    return min(_ENOUGH_SAMPLES // samples, _MAX_EPOCHS)


def descend(differences: Singles, used: Bools, seed: int) -> Iterator[Floats]:
    """Each model's weights after each epoch in turn, shape (models, features).

    Args:
        differences: the true destination's features minus the negative's, shape (samples, features).
        used: the features that each model has, shape (models, features). All see the same batches.
    """
    rng, order = np.random.default_rng([seed, 1]), np.arange(len(differences), dtype=np.int32)
    state, batch = np.zeros((4, *used.shape)), np.empty((used.shape[1] + 1, _BATCH), np.float32)
    for steps in itertools.count(0, math.ceil(len(order) / _BATCH)):
        _shuffle(order, rng.random(len(order)))
        _epoch(differences, order, used, state, batch, steps)
        yield state[0].copy()


def best_epoch(scores: Floats) -> int:
    """The best epoch that training reaches if it stops after PATIENCE epochs without a better score."""
    best = 0
    for epoch, score in enumerate(scores):
        if epoch - best > PATIENCE:
            break
        if score > scores[best]:
            best = epoch
    return best


@lean
def _shuffle(order: Codes, uniforms: Floats) -> None:
    """Fisher-Yates, at a third of the cost of NumPy's, which would otherwise be half of an epoch."""
    for i in range(1, len(order)):
        j = int(uniforms[i] * (i + 1))
        order[i], order[j] = order[j], order[i]


@vectorised
def _epoch(
    differences: Singles, order: Codes, used: Bools, state: Floats, batch: Singles, steps: int
) -> None:
    """One pass of Adam on `log(1 + exp(-w . d))`.

    `state` holds the weights, Adam's two moments and the gradient. `batch` has room for a batch's features,
    and a row to spare.
    """
    features = differences.shape[1]
    pull = batch[features]
    for start in range(0, len(order), _BATCH):
        count = min(_BATCH, len(order) - start)
        for i in range(count):
            coming = order[min(start + i + _LOOK_AHEAD, len(order) - 1)] * features
            prefetch(differences, coming)
            prefetch(differences, coming + features - 1)
            sample = differences[order[start + i]]
            for f in range(features):
                batch[f, i] = sample[f]
        steps += 1
        for model in range(len(used)):
            for i in range(count):
                pull[i] = 0
            for f in range(features):
                if used[model, f]:
                    weight = np.float32(state[0, model, f])
                    for i in range(count):
                        pull[i] += weight * batch[f, i]
            for i in range(count):
                pull[i] = math.exp(min(pull[i], np.float32(40)))
            for i in range(count):
                pull[i] = np.float32(-1) / (np.float32(1) + pull[i])
            for f in range(features):
                total = np.float32(0)
                if used[model, f]:
                    for i in range(count):
                        total += pull[i] * batch[f, i]
                state[3, model, f] = total / count
            adam_step(state[0, model], state[1, model], state[2, model], state[3, model], steps, _RATE)


@vectorised
def adam_step(
    weights: Floats, mean: Floats, square: Floats, gradient: Floats, step: int, rate: float
) -> None:
    """Update the weights and moments in place, with the gradient's norm clipped to 1. Steps count from 1."""
    norm = 0.0
    for f in range(len(weights)):
        norm += gradient[f] ** 2
    clip = 1 / max(1.0, math.sqrt(norm))
    rate, unbias = rate / (1 - _BETA_1 ** float(step)), 1 / (1 - _BETA_2 ** float(step))
    for f in range(len(weights)):
        mean[f] += (1 - _BETA_1) * (clip * gradient[f] - mean[f])
        square[f] += (1 - _BETA_2) * ((clip * gradient[f]) ** 2 - square[f])
        weights[f] -= rate * mean[f] / (math.sqrt(square[f] * unbias) + _EPSILON)
