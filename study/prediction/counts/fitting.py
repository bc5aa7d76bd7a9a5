"""The paper's optimiser and its early stopping.

Validation does not steer Adam, it only picks an epoch. So every epoch is run first, and one pass over
the validation queries then ranks them under all the epochs' weights, with no features kept.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from study.arrays import Bools, Floats, Ints
from study.compiled import compiled, vectorised
from study.prefetch import prefetch
from study.progress import Progress, silent

EPOCHS = 100
PATIENCE = 10
_BATCH = 256
_RATE, _BETA_1, _BETA_2, _EPSILON = 0.01, 0.9, 0.999, 1e-8
_LOOK_AHEAD = 32
_THREADED_SAMPLES = 20_000

Singles = NDArray[np.float32]


def descend(differences: Singles, used: Bools, seed: int, threads: int, progress: Progress) -> Floats:
    """Each model's weights after each epoch, shape (models, features, EPOCHS).

    Args:
        differences: the true destination's features minus the negative's, shape (samples, features).
        used: the features that each model has, shape (models, features). All see the same batches.
    """

    def run(group: Bools, report: Progress) -> Floats:
        rng, order = np.random.default_rng([seed, 1]), np.arange(len(differences), dtype=np.int32)
        state, path = np.zeros((3, *group.shape)), np.empty((*group.shape, EPOCHS))
        for epoch in range(EPOCHS):
            _shuffle(order, rng.random(len(order)))
            _epoch(differences, order, group, state, epoch * math.ceil(len(order) / _BATCH))
            path[..., epoch] = state[0]
            report("fitting weights", epoch + 1, EPOCHS)
        return path

    groups = np.array_split(used, min(threads, len(used)) if len(differences) > _THREADED_SAMPLES else 1)
    with ThreadPoolExecutor(len(groups)) as pool:
        others = [pool.submit(run, group, silent) for group in groups[1:]]
        return np.concatenate([run(groups[0], progress), *(other.result() for other in others)])


def best_epoch(scores: Floats) -> int:
    """The best epoch that training reaches if it stops after PATIENCE epochs without a better score."""
    best = 0
    for epoch, score in enumerate(scores):
        if epoch - best > PATIENCE:
            break
        if score > scores[best]:
            best = epoch
    return best


@compiled
def _shuffle(order: np.ndarray, uniforms: Floats) -> None:
    """Fisher-Yates, at a third of the cost of NumPy's, which would otherwise be half of an epoch."""
    for i in range(1, len(order)):
        j = int(uniforms[i] * (i + 1))
        order[i], order[j] = order[j], order[i]


@vectorised
def _epoch(differences: Singles, order: np.ndarray, used: Bools, state: Floats, steps: int) -> None:
    """One pass of Adam on `log(1 + exp(-w . d))`. `state` holds the weights and Adam's two moments."""
    features = differences.shape[1]
    batch, pull = np.empty((features, _BATCH), np.float32), np.empty(_BATCH, np.float32)
    gradient = np.empty(features)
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
                gradient[f] = total / count
            adam_step(state[0, model], state[1, model], state[2, model], gradient, steps, _RATE)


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


class EpochRanking:
    """The MRR of every model at every epoch, gathered block by block."""

    def __init__(self, paths: Floats) -> None:
        self._paths, self._low, self._high = paths, paths.min(axis=2), paths.max(axis=2)
        self._sums = np.zeros((len(paths), EPOCHS))
        self.queries = 0

    def add(self, features: Floats, offsets: Ints, positive: Ints) -> None:
        """`positive` gives each query's true candidate, as a column of `features`."""
        _add_reciprocal_ranks(features, offsets, positive, self._paths, self._low, self._high, self._sums)
        self.queries += len(positive)

    def mrr(self) -> Floats:
        """Shape (models, EPOCHS)."""
        return self._sums / self.queries


@vectorised
def _add_reciprocal_ranks(
    features: Floats, offsets: Ints, positive: Ints, paths: Floats, low: Floats, high: Floats, sums: Floats
) -> None:
    """A candidate that is ahead, or behind, for all weights between `low` and `high` is settled at once."""
    least, most = np.empty(features.shape[1]), np.empty(features.shape[1])
    lead, rank = np.empty(EPOCHS), np.empty(EPOCHS)
    for query in range(len(positive)):
        start, count = offsets[query], offsets[query + 1] - offsets[query]
        for model in range(len(paths)):
            for j in range(count):
                least[j] = most[j] = 0.0
            for f in range(len(features)):
                lower, upper = low[model, f], high[model, f]
                if lower != 0 or upper != 0:
                    row, true = features[f, start : start + count], features[f, positive[query]]
                    for j in range(count):
                        gap = row[j] - true
                        least[j] += gap * (lower if gap > 0 else upper)
                        most[j] += gap * (upper if gap > 0 else lower)
            # The true candidate ties with itself, which brings this to 1.
            settled = 0.5
            for epoch in range(EPOCHS):
                rank[epoch] = 0.0
            for j in range(count):
                if most[j] < 0:
                    continue
                if least[j] > 0 or least[j] == most[j]:
                    settled += 1.0 if least[j] > 0 else 0.5
                    continue
                for epoch in range(EPOCHS):
                    lead[epoch] = 0.0
                for f in range(len(features)):
                    gap = features[f, start + j] - features[f, positive[query]]
                    if gap != 0 and (low[model, f] != 0 or high[model, f] != 0):
                        for epoch in range(EPOCHS):
                            lead[epoch] += gap * paths[model, f, epoch]
                for epoch in range(EPOCHS):
                    rank[epoch] += 0.5 * (lead[epoch] > 0) + 0.5 * (lead[epoch] >= 0)
            for epoch in range(EPOCHS):
                sums[model, epoch] += 1 / (settled + rank[epoch])
