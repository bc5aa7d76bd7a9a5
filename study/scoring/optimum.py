"""Predictors on a stream whose law is known: expected log loss as entropy + hidden + avoidable.

The entropy is the oracle's. The hidden part is the KL from the oracle to the best forecast that past events
allow. The avoidable part is the KL from that forecast to the predictor, and it alone is what the predictor
failed to learn. The last two add up to the KL from oracle to predictor in expectation, not query by query.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from study.arrays import Floats
from study.prediction.protocol import Predictor, Reference, Training
from study.scoring.blocks import mean_and_error, time_blocks
from study.scoring.losses import Distribution, calibrate, log_softmax
from study.scoring.scorer import Columns, Ties, score_queries, walk
from study.streams.events import Events
from study.streams.negatives import Sampler
from study.streams.queries import Chunk, Queries
from study.threads import one_blas_thread

SCHEDULE = "event"
"""Generated events come one at a time, and each may depend on all before it."""
TIES: Ties = "expected"
VALIDATION_CANDIDATES = 4_000_000
"""Their scores are held while a temperature is chosen, so a larger validation split is subsampled."""
_ORACLE, _BEST, _RUNG, _PREDICTOR = "oracle", "best", "rung ", "predictor "
_CHANCE = f"{_RUNG}chance"


class Chance(Reference):
    """Ties every candidate."""

    def replay(self, events: Events, queries: Queries) -> Floats:
        return np.zeros(len(queries.candidates))


@dataclass(frozen=True)
class RankingTask:
    """A stream's queries, with the predictors that know its law. Their scores are log-probabilities.

    Attributes:
        sampler: the stream, its split and each query's candidates.
        oracle: knows everything.
        best: the best forecast from past events alone. It is `oracle` itself where nothing is hidden, and
            None where it is not known.
        rungs: further forecasts to compare with. Each gives the columns `NAME_mrr` and `NAME_kl`.
        columns: what else every row about this stream holds.
    """

    sampler: Sampler
    oracle: Predictor
    best: Predictor | None
    rungs: Mapping[str, Predictor] = field(default_factory=dict)
    columns: Mapping[str, Any] = field(default_factory=dict)

    def validation(self) -> Iterator[Chunk]:
        limit = max(VALIDATION_CANDIDATES // self.sampler.width("validation"), 1)
        return self.sampler.chunks("validation", SCHEDULE, limit)

    def training(self, seed: int, threads: int = 1) -> Training:
        events, split = self.sampler.events, self.sampler.split
        return Training(events.head(split.test), split.validation, self.validation, SCHEDULE, seed, threads)


def fit_and_score(
    task: RankingTask, predictors: Mapping[str, Predictor], seed: int
) -> dict[str, dict[str, Any]]:
    """Fit each predictor, calibrate it on validation, and give its row of the prediction table."""
    for predictor in predictors.values():
        predictor.fit(task.training(seed))
    return split_losses(task, predictors, temperatures(task, predictors))


def temperatures(task: RankingTask, predictors: Mapping[str, Predictor]) -> dict[str, float]:
    """For each fitted predictor, the softmax temperature with the least expected loss on validation."""
    named = {_PREDICTOR + name: predictor for name, predictor in predictors.items()}
    chunks, scores = zip(
        *walk({_ORACLE: task.oracle, **named}, task.sampler.events, task.validation()), strict=True
    )
    queries, best = [chunk.queries for chunk in chunks], [own[_ORACLE] for own in scores]
    calibrated = calibrator(queries, best)
    return {name: calibrated([own[_PREDICTOR + name] for own in scores]) for name in predictors}


def calibrator(queries: Sequence[Queries], oracle: Sequence[Floats]) -> Callable[[Sequence[Floats]], float]:
    """Given the oracle's scores for some chunks, a function from a predictor's to its temperature."""
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(own.offsets) for own in queries)]))
    truth = Distribution(np.concatenate(oracle), offsets).probability
    # A score that is not finite is refused by name on the test queries, or does no harm.
    return lambda scores: calibrate(truth, np.nan_to_num(np.concatenate(scores), copy=False), offsets)


def split_losses(
    task: RankingTask, predictors: Mapping[str, Predictor], temperature: Mapping[str, float]
) -> dict[str, dict[str, Any]]:
    """Each fitted predictor's MRR and loss on the test queries, beside those of the task's references."""
    shared, own = _on_test(task, predictors, temperature)
    return {name: shared | row for name, row in own.items()}


def reference_columns(task: RankingTask) -> dict[str, Any]:
    """The columns that all predictors on a task share."""
    return _on_test(task, {}, {})[0]


@one_blas_thread
def pair_entropy(events: Events) -> float:
    """The entropy of the destination given the source, in nats, by the whole stream's plain frequencies."""
    _, pairs = np.unique(events.src.astype(np.int64) * events.nodes + events.dst, return_counts=True)
    _, sources = np.unique(events.src, return_counts=True)
    return float(sources @ np.log(sources) - pairs @ np.log(pairs)) / len(events)


def _on_test(
    task: RankingTask, predictors: Mapping[str, Predictor], temperature: Mapping[str, float]
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    references = {_ORACLE: task.oracle}
    if task.best is not None and task.best is not task.oracle:
        references[_BEST] = task.best
    rungs = {_RUNG + name: rung for name, rung in task.rungs.items()}
    named = {_PREDICTOR + name: predictor for name, predictor in predictors.items()}

    def losses(chunk: Chunk, scores: Mapping[str, Floats]) -> dict[str, Columns]:
        offsets = chunk.queries.offsets
        laws = {name: Distribution(scores[name], offsets) for name in references}
        columns: dict[str, Columns] = {_ORACLE: {"entropy": laws[_ORACLE].entropy}}
        if _BEST in laws:
            columns[_BEST] = {"hidden": laws[_ORACLE].divergence(laws[_BEST].log)}
        columns[_CHANCE] = {f"from_{law}": laws[law].divergence_to_chance() for law in laws}
        for name in (*rungs, *named):
            scale = temperature[name.removeprefix(_PREDICTOR)] if name in named else 1.0
            forecast = log_softmax(scores[name], offsets, scale)
            columns[name] = {f"from_{law}": laws[law].divergence(forecast) for law in laws}
        return columns

    events, chunks = task.sampler.events, task.sampler.chunks("test", SCHEDULE)
    everyone = references | {_CHANCE: Chance()} | rungs | named
    rows = score_queries(everyone, events, chunks, ties=TIES, measure=losses)
    oracle = rows[_ORACLE]
    blocks = time_blocks(events.time[oracle["query"]])
    best = _BEST if _BEST in rows else _ORACLE

    def means(**values: np.ndarray) -> dict[str, float]:
        figures = {}
        for name, column in values.items():
            figures[name], figures[f"{name}_se"] = mean_and_error(column, blocks)
        return figures

    shared = {"queries": len(blocks), "blocks": int(blocks[-1]) + 1, "ties": TIES, **task.columns}
    shared |= means(oracle_mrr=oracle["reciprocal_rank"], entropy=oracle["entropy"])
    shared["pair_entropy"] = pair_entropy(events)
    if task.best is not None:
        hidden = rows[best].get("hidden", np.zeros(len(blocks)))
        shared |= means(best_mrr=rows[best]["reciprocal_rank"], hidden=hidden)
        shared["chance_avoidable"] = float(rows[_CHANCE][f"from_{best}"].mean())
    for name in (_CHANCE, *rungs):
        for measure, column in (("mrr", "reciprocal_rank"), ("kl", "from_oracle")):
            shared[f"{name.removeprefix(_RUNG)}_{measure}"] = float(rows[name][column].mean())

    def row(name: str) -> dict[str, Any]:
        own = rows[_PREDICTOR + name]
        figures = means(mrr=own["reciprocal_rank"], kl=own["from_oracle"])
        if task.best is not None:
            figures |= means(avoidable=own[f"from_{best}"])
        return {**figures, "temperature": temperature[name]}

    return shared, {name: row(name) for name in predictors}
