"""The smoothed-count predictor: a linear score over decayed, smoothed counts and recencies."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from study.arrays import Floats
from study.errors import StudyError
from study.prediction.choosing import MAX_VALIDATION_QUERIES, validation_sample
from study.prediction.counts.epochs import Described, mean_reciprocal_ranks
from study.prediction.counts.features import ADDITIONS, BACKOFFS, Smoothing, feature_rows
from study.prediction.counts.fitting import PATIENCE, Singles, best_epoch, descend, epoch_limit
from study.prediction.counts.memory import CountsMemory
from study.prediction.protocol import Predictor, Training
from study.streams.events import Events
from study.streams.queries import Queries
from study.streams.schedules import visible_history

MAX_DEPTH = 64
# A dozen weights gain nothing from more samples, which are spread over the latest training events.
MAX_SAMPLES, _SAMPLED_EVENTS = 300_000, 4_000_000
_KEPT_COLUMNS = 1_000_000
_EXTRA_EPOCHS = 8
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

    softmax = ignores_lists = True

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
        self._memory: CountsMemory | None = None

    def fit(self, training: Training) -> None:
        training.refuse_past(MAX_EVENTS, "counts", "use a shorter period")
        tau, duration = time_scales(training)
        self._fitted = {"tau": tau, "recency_scale": _RECENCY_SHARE * duration}
        cooccurring = any("cooccurrence" in features for features in self._feature_sets)
        memory = self._memory = CountsMemory(self._depth, tau, cooccurring, training.threads)
        smoothing = self._smoothing(training.events, self._backoffs)
        differences = _training_differences(memory, smoothing, training)
        memory.bookmark()

        models = [(backoff, features) for features in self._feature_sets for backoff in self._backoffs]
        rows = [self._rows(self._backoffs.index(backoff), features) for backoff, features in models]
        used = np.array([np.isin(np.arange(differences.shape[1]), list(row.values())) for row in rows])
        weights = descend(differences, used, training.seed)
        paths, mrr = _rank_epochs(weights, _described_validation(memory, smoothing, training), training)
        epochs = [best_epoch(scores) for scores in mrr]
        best = int(np.argmax(mrr[np.arange(len(models)), epochs]))
        self._fitted |= {
            "backoff": models[best][0],
            "features": list(models[best][1]),
            "weights": {name: float(paths[best, row, epochs[best]]) for name, row in rows[best].items()},
            "epoch": epochs[best] + 1,
        }

    def replay(self, events: Events, queries: Queries) -> Floats:
        memory, smoothing = self._fitted_memory(), self._smoothing(events, [self._fitted["backoff"]])
        weights = np.array([self._fitted["weights"].get(name, 0) for name in feature_rows(self._depth, 0)])
        return memory.scores(events, queries, smoothing, weights.astype(np.float64))

    def contributions(self, events: Events, queries: Queries) -> dict[str, Floats]:
        memory, smoothing = self._fitted_memory(), self._smoothing(events, [self._fitted["backoff"]])
        rows, weights = feature_rows(self._depth, 0), self._fitted["weights"]
        shares = {name: np.empty(len(queries.candidates)) for name in weights}
        for first, offsets, features in memory.features(events, queries, smoothing):
            for name, share in shares.items():
                share[queries.offsets[first] :][: offsets[-1]] = weights[name] * features[rows[name]]
        return shares

    def parameters(self) -> dict[str, Any]:
        return {"depth": self._depth, "alpha": self._alpha, **self._fitted}

    def restore(self, parameters: dict[str, Any]) -> None:
        settings = [parameters[name] for name in ("depth", "alpha", "backoff", "features")]
        Counts.__init__(self, *settings)
        self._fitted = dict(parameters)
        if unknown := set(parameters["weights"]) - set(feature_rows(self._depth, 0)):
            raise StudyError(f"counts has no feature {min(unknown)!r} at depth {self._depth}")
        self._memory = CountsMemory(self._depth, parameters["tau"], "cooccurrence" in parameters["features"])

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

    def _fitted_memory(self) -> CountsMemory:
        if self._memory is None or "weights" not in self._fitted:
            raise StudyError("the predictor has no weights yet: fit or restore it first")
        return self._memory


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


def _training_differences(memory: CountsMemory, smoothing: Smoothing, training: Training) -> Singles:
    """For each sampled training event, the destination's features minus those of one uniform negative."""
    events, stop = training.events, training.validation_start
    start, count = max(0, stop - _SAMPLED_EVENTS), min(stop, MAX_SAMPLES)
    # Counted back from the last, which leaves the memory where validation starts.
    chosen = stop - 1 - np.arange(count)[::-1] * (stop - start) // count
    negatives = np.random.default_rng([training.seed, 0]).choice(events.pool, count)
    queries = Queries(
        events.src[chosen],
        events.elapsed[chosen],
        visible_history(events, training.schedule, start, stop, 0)[chosen - start],
        2 * np.arange(count + 1),
        np.column_stack([events.dst[chosen], negatives]).ravel(),
    )
    differences = np.empty((len(queries), memory.width(smoothing)), np.float32)
    for first, offsets, features in memory.features(events, queries, smoothing, training.progress):
        done = first + len(offsets) - 1
        np.subtract(features[:, ::2], features[:, 1::2], out=differences[first:done].T, casting="same_kind")
        training.progress("describing training events", done, len(queries))
    return differences


def _described_validation(
    memory: CountsMemory, smoothing: Smoothing, training: Training
) -> Iterator[Described]:
    for chunk in validation_sample(training, MAX_VALIDATION_QUERIES, "choosing the epoch"):
        united, lists = chunk.queries.united(training.events) or chunk.queries.apart(), chunk.queries.offsets
        bounds = np.append(0, np.cumsum(united.sizes))
        for first, offsets, features in memory.features(training.events, united.queries, smoothing):
            own = united.members[bounds[first] : bounds[first + len(offsets) - 1]]
            start = int(united.queries.offsets[first])
            yield Described(features, start, united.places, lists[own], lists[own + 1], chunk.positive[own])


def _rank_epochs(
    weights: Iterator[Floats], blocks: Iterator[Described], training: Training
) -> tuple[Floats, Floats]:
    """The weights, shape (models, features, epochs), and their validation MRR, (models, epochs).

    Where the validation features are few enough to keep, epochs stop once every model's patience has run
    out. Otherwise all epochs come first, since validation does not steer Adam, and one pass ranks them.
    """
    kept, columns = [], 0
    while columns <= _KEPT_COLUMNS and (block := next(blocks, None)):
        kept.append(block)
        columns += block.features.shape[1]
    samples = min(training.validation_start, MAX_SAMPLES)
    limit = epoch_limit(samples)
    # Ranking a candidate costs about as much as a sample does in an epoch, so a round is worth this many.
    extra = max(_EXTRA_EPOCHS, sum(int((own.stops - own.starts).sum()) for own in kept) // samples)
    path: list[Floats] = []
    mrr, wanted = [], PATIENCE + extra if columns <= _KEPT_COLUMNS else limit
    while (done := len(path)) < min(wanted, limit):
        for step in islice(weights, min(max(wanted, done + extra), limit) - done):
            path.append(step)
            training.progress("fitting weights", len(path), limit)
        latest = np.stack(path[done:], axis=2)
        mrr.append(mean_reciprocal_ranks(chain(kept, blocks), latest))
        wanted = max(map(best_epoch, np.hstack(mrr))) + PATIENCE + 1
    training.progress("fitting weights", limit, limit)
    return np.stack(path, axis=2), np.hstack(mrr)
