"""The smoothed-count predictor: a linear score over decayed, smoothed counts and recencies."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from study.arrays import Floats, Ints
from study.errors import StudyError
from study.prediction.counts.features import ADDITIONS, BACKOFFS, Smoothing, add_weighted, feature_rows
from study.prediction.counts.fitting import EpochRanking, Singles, best_epoch, descend
from study.prediction.counts.memory import Memory
from study.prediction.protocol import Predictor, Training
from study.streams.events import Events
from study.streams.queries import Queries
from study.streams.schedules import visible_history

MAX_DEPTH = 64
# A dozen weights gain nothing from more training events than this. tgbl-review has 3.4 million.
MAX_SAMPLES = 4_000_000
_RECENCY_SHARE = 0.01
MAX_EVENTS = 100_000_000
"""Their tables take up to about 20 GB."""


class Counts(Predictor):
    """Qarkaxhija and Scholtes's predictor (arXiv 2609.35364, sections 4 and 5), less the bias, which cancels.

    Args:
        depth: how many of the source's latest destinations are read (K).
        alpha: the strength of smoothing.
        backoff: "marginal", "continuation", or "auto" to choose on validation.
        features: additions to the reference set, out of "cooccurrence", "global_recency" and "multiscale";
            or "auto" to choose on validation among none, each alone, and all.
    """

    def __init__(
        self,
        depth: int = 5,
        alpha: float = 1.0,
        backoff: str = "auto",
        features: Sequence[str] | str = tuple(ADDITIONS),
    ) -> None:
        if not isinstance(depth, int | np.integer) or not 1 <= depth <= MAX_DEPTH:
            raise StudyError(f"depth must be a whole number from 1 to {MAX_DEPTH}, not {depth!r}")
        if not isinstance(alpha, int | float | np.number) or not 1e-9 <= alpha <= 1e9:
            raise StudyError(f"alpha must be a number from 1e-9 to 1e9, not {alpha!r}")
        if backoff not in ("auto", *BACKOFFS):
            raise StudyError(f"unknown backoff {backoff!r}: use auto, {' or '.join(BACKOFFS)}")
        self._depth, self._alpha = int(depth), float(alpha)
        self._backoffs = BACKOFFS if backoff == "auto" else (backoff,)
        self._feature_sets = _feature_sets(features)
        self._fitted: dict[str, Any] = {}
        self._memory: Memory | None = None

    def fit(self, training: Training) -> None:
        training.refuse_past(MAX_EVENTS, "counts", "use a shorter period")
        tau, duration = time_scales(training)
        self._fitted = {"tau": tau, "recency_scale": _RECENCY_SHARE * duration}
        cooccurring = any("cooccurrence" in features for features in self._feature_sets)
        memory = self._memory = Memory(training.events.nodes, self._depth, tau, cooccurring)
        smoothing = self._smoothing(training.events, self._backoffs)
        differences = _training_differences(memory, smoothing, training)

        models = [(backoff, features) for features in self._feature_sets for backoff in self._backoffs]
        rows = [self._rows(self._backoffs.index(backoff), features) for backoff, features in models]
        used = np.array([np.isin(np.arange(differences.shape[1]), list(row.values())) for row in rows])
        paths = descend(differences, used, training.seed, training.threads, training.progress)
        mrr = _validation_mrr(memory, smoothing, training, paths)
        epochs = [best_epoch(scores) for scores in mrr]
        best = int(np.argmax(mrr[np.arange(len(models)), epochs]))
        self._fitted |= {
            "backoff": models[best][0],
            "features": list(models[best][1]),
            "weights": {name: float(paths[best, row, epochs[best]]) for name, row in rows[best].items()},
            "epoch": epochs[best] + 1,
            "validation_mrr": float(mrr[best, epochs[best]]),
        }

    def replay(self, events: Events, queries: Queries) -> Floats:
        rows, weights = self._weights()
        scores = np.zeros(len(queries.candidates))
        for columns, features in self._features(events, queries):
            add_weighted(features, rows, weights, scores[columns])
        return scores

    def contributions(self, events: Events, queries: Queries) -> dict[str, Floats]:
        rows, weights = self._weights()
        shares = np.zeros((len(rows), len(queries.candidates)))
        for columns, features in self._features(events, queries):
            shares[:, columns] = weights[:, None] * features[rows]
        return dict(zip(self._fitted["weights"], shares, strict=True))

    def parameters(self) -> dict[str, Any]:
        return {"depth": self._depth, "alpha": self._alpha, **self._fitted}

    def restore(self, parameters: dict[str, Any]) -> None:
        settings = [parameters[name] for name in ("depth", "alpha", "backoff", "features")]
        Counts.__init__(self, *settings)
        self._fitted = dict(parameters)

    def _rows(self, nth_backoff: int, features: Sequence[str]) -> dict[str, int]:
        left_out = {
            name for addition, names in ADDITIONS.items() if addition not in features for name in names
        }
        return {
            name: row for name, row in feature_rows(self._depth, nth_backoff).items() if name not in left_out
        }

    def _smoothing(self, events: Events, backoffs: Sequence[str]) -> Smoothing:
        recency = float(self._fitted["recency_scale"])
        return Smoothing(self._alpha, len(events.pool), recency, BACKOFFS.index(backoffs[0]), len(backoffs))

    def _weights(self) -> tuple[Ints, Floats]:
        if "weights" not in self._fitted:
            raise StudyError("the predictor has no weights yet: fit or restore it first")
        rows, weights = feature_rows(self._depth, 0), self._fitted["weights"]
        return np.array([rows[name] for name in weights]), np.array(list(weights.values()), np.float64)

    def _features(self, events: Events, queries: Queries) -> Iterator[tuple[slice, Floats]]:
        if self._memory is None or not self._memory.serves(events, queries):
            cooccurring = "cooccurrence" in self._fitted["features"]
            self._memory = Memory(events.nodes, self._depth, self._fitted["tau"], cooccurring)
        smoothing = self._smoothing(events, [self._fitted["backoff"]])
        for first, offsets, features in self._memory.features(events, queries, smoothing):
            yield slice(queries.offsets[first], queries.offsets[first] + offsets[-1]), features


def time_scales(training: Training) -> tuple[float, float]:
    """The durations of the validation and of the training events."""
    elapsed, start = training.events.elapsed, training.validation_start
    if not 0 < start < len(elapsed) or elapsed[start - 1] == 0 or elapsed[start] == elapsed[-1]:
        raise StudyError(
            "the training and validation splits set the time scales, so each needs two distinct times"
        )
    return float(elapsed[-1] - elapsed[start]), float(elapsed[start - 1])


def _feature_sets(features: Sequence[str] | str) -> list[tuple[str, ...]]:
    if features == "auto":
        return [(), *((addition,) for addition in ADDITIONS), tuple(ADDITIONS)]
    if not isinstance(features, list | tuple) or any(name not in tuple(ADDITIONS) for name in features):
        raise StudyError(f"features must be auto or a list out of {', '.join(ADDITIONS)}, not {features!r}")
    return [tuple(addition for addition in ADDITIONS if addition in features)]


def _training_differences(memory: Memory, smoothing: Smoothing, training: Training) -> Singles:
    """For the latest training events, the destination's features minus those of one uniform negative."""
    events, stop = training.events, training.validation_start
    start = max(0, stop - MAX_SAMPLES)
    negatives = np.random.default_rng([training.seed, 0]).choice(events.pool, stop - start)
    queries = Queries(
        events.src[start:stop],
        events.elapsed[start:stop],
        visible_history(events, training.schedule, start, stop, 0),
        2 * np.arange(stop - start + 1),
        np.column_stack([events.dst[start:stop], negatives]).ravel(),
    )
    differences = np.empty((len(queries), memory.width(smoothing)), np.float32)
    for first, offsets, features in memory.features(events, queries, smoothing, training.progress):
        done = first + len(offsets) - 1
        differences[first:done] = (features[:, ::2] - features[:, 1::2]).T
        training.progress("describing training events", done, len(queries))
    return differences


def _validation_mrr(memory: Memory, smoothing: Smoothing, training: Training, paths: Floats) -> Floats:
    """Shape (models, epochs)."""
    ranking, events, start = EpochRanking(paths), training.events, training.validation_start
    for chunk in training.validation():
        for first, offsets, features in memory.features(events, chunk.queries, smoothing):
            positive = chunk.positive[first : first + len(offsets) - 1] - chunk.queries.offsets[first]
            ranking.add(features, offsets, positive)
        training.progress("choosing the epoch", chunk.start + len(chunk.queries) - start, len(events) - start)
    return ranking.mrr()
