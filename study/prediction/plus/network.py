"""The re-ranker: a perceptron with two hidden layers over a candidate's features."""

import math
from itertools import pairwise

import numpy as np

from study.arrays import Bools, Floats, Ints
from study.compiled import lean
from study.prediction.counts.fitting import Singles, adam_step
from study.prediction.plus.listwise import Sample, log_softmax
from study.progress import Progress

_HIDDEN = (64, 32)
_EPOCHS, _MIN_STEPS, _MAX_STEPS, _BATCH = 3, 200, 2400, 64
# Streams drift, so the last training list is drawn exp(_RECENCY) times as often as the first.
_RECENCY = 1.0
_RATE, _WARM_UP, _WEIGHT_DECAY = 0.005, 0.05, 0.1
# A feature that hardly varies in training must not be blown up, or it would dominate once it does vary.
_MIN_DEVIATION = 0.25

Network = list[Singles]
"""Each hidden layer's matrix and bias, then the output layer's vector."""


def standard_scale(features: Singles, used: Bools) -> tuple[Singles, Singles]:
    """Each feature's mean, and the factor that scales it, to zero if it is unused or constant."""
    some = features[:: 1 + len(features) // 5000].astype(np.float64)
    mean, deviation = some.mean(axis=0), some.std(axis=0)
    factor = (used & (deviation > 1e-6)) / np.maximum(deviation, _MIN_DEVIATION)
    return mean.astype(np.float32), factor.astype(np.float32)


def fit_network(
    sample: Sample, scale: tuple[Singles, Singles], rng: np.random.Generator, progress: Progress
) -> Network:
    """Minimise the softmax loss by Adam with weight decay, at a rate that rises briefly and falls to zero."""
    widths = (sample.features.shape[1], *_HIDDEN)
    shapes = [*(shape for pair in pairwise(widths) for shape in (pair, pair[1:])), widths[-1:]]
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    weights, gradient, mean, square = np.zeros((4, ends[-1]), np.float32)
    network, slopes = (
        [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]
        for flat in (weights, gradient)
    )
    for matrix in network[:-1:2]:
        matrix[:] = rng.normal(size=matrix.shape) / math.sqrt(len(matrix))

    # Each list appears in proportion to its weight. The squared weights count the distinct queries.
    reach = np.cumsum(sample.weights * np.exp(np.linspace(0, _RECENCY, len(sample.weights))))
    steps = int(np.clip(_EPOCHS * (sample.weights**2).sum() / _BATCH, _MIN_STEPS, _MAX_STEPS))
    order = rng.permutation(np.searchsorted(reach, np.linspace(0, reach[-1], steps * _BATCH)))
    longest = _BATCH * np.diff(sample.offsets).max()
    batch = np.empty((longest, widths[0]), np.float32), np.empty(longest), np.zeros(_BATCH + 1, np.int64)
    for step, lists in enumerate(order.reshape(steps, _BATCH)):
        rows = _gather(*sample[:3], *scale, lists, *batch)
        backpropagate(network, batch[0][:rows], batch[1][:rows], batch[2], slopes)
        rate = _RATE * min((step + 1) / (_WARM_UP * steps), 1 - step / steps)
        weights *= 1 - rate * _WEIGHT_DECAY
        adam_step(weights, mean, square, gradient, step + 1, rate)
        if step % 64 == 0 or step + 1 == steps:
            progress("fitting the re-ranker", step + 1, steps)
    # The first layer takes over the scaling.
    matrix = network[0] * scale[1][:, None]
    return [matrix, network[1] - scale[0] @ matrix, *network[2:]]


def backpropagate(
    network: Network, features: Singles, log_chances: Floats, offsets: Ints, slopes: Network
) -> None:
    """Write to `slopes` the gradient of the lists' mean loss. Each list starts with its true destination."""
    layers = _layers(network, features)
    pull = np.exp(log_softmax(layers[-1] @ network[-1] - log_chances, offsets)).astype(np.float32)
    pull[offsets[:-1]] -= 1
    pull /= len(offsets) - 1
    np.matmul(pull, layers[-1], out=slopes[-1])
    error, ones = pull[:, None] * network[-1], np.ones_like(pull)
    for depth in reversed(range(len(_HIDDEN))):
        _gate(error.ravel(), layers[depth + 1].ravel())
        np.matmul(layers[depth].T, error, out=slopes[2 * depth])
        np.matmul(ones, error, out=slopes[2 * depth + 1])
        if depth:
            error = error @ network[2 * depth].T


def predict(networks: list[Network], features: Singles) -> Floats:
    """The networks' mean score of each row."""
    scores = np.zeros(len(features))
    for network in networks:
        scores += _layers(network, features)[-1] @ network[-1]
    # BLAS's rounding depends on a row's position, and must not break a tie. Equal rows arrive side by side.
    close = 1 + np.flatnonzero(np.abs(np.diff(scores)) < 1e-3)
    origin = np.arange(len(scores))
    origin[close[(features[close] == features[close - 1]).all(axis=1)]] = 0
    return scores[np.maximum.accumulate(origin)] / len(networks)


def _layers(network: Network, features: Singles) -> list[Singles]:
    layers = [features]
    for matrix, bias in zip(network[:-1:2], network[1::2], strict=True):
        layers.append(layers[-1] @ matrix)
        _rectify(layers[-1], bias)
    return layers


@lean
def _rectify(layer: Singles, bias: Singles) -> None:
    for row in range(len(layer)):
        for unit in range(len(bias)):
            value = layer[row, unit] + bias[unit]
            layer[row, unit] = value if value > 0 else np.float32(0)


@lean
def _gate(errors: Singles, units: Singles) -> None:
    for unit in range(len(units)):
        errors[unit] *= np.float32(units[unit] > 0)


@lean
def _gather(
    all_offsets: Ints,
    all_features: Singles,
    all_chances: Floats,
    mean: Singles,
    factor: Singles,
    lists: Ints,
    features: Singles,
    log_chances: Floats,
    offsets: Ints,
) -> int:
    """Copy these lists, with their features scaled, and return the number of rows."""
    rows = 0
    for place in range(len(lists)):
        for row in range(all_offsets[lists[place]], all_offsets[lists[place] + 1]):
            source, target, log_chances[rows] = all_features[row], features[rows], all_chances[row]
            for f in range(len(mean)):
                target[f] = (source[f] - mean[f]) * factor[f]
            rows += 1
        offsets[place + 1] = rows
    return rows
