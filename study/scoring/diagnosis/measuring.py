"""Two passes of the scorer: over validation to fit each model's forecasts, and over test to measure them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from study.arrays import Floats
from study.prediction.plus.predictor import MAX_EVENTS, CountsPlus
from study.prediction.protocol import Predictor, Training
from study.progress import Progress, silent
from study.scoring.diagnosis.forecasts import Forecasts, ValidationSample
from study.scoring.diagnosis.signals import Challenger
from study.scoring.diagnosis.task import StreamTask
from study.scoring.evaluation import TIES, VALIDATION_QUERIES, training_for
from study.scoring.scorer import Columns, score_queries
from study.streams.negatives import Sampler
from study.streams.queries import Chunk
from study.threads import one_blas_thread

FEWEST_FITTED, MOST_FITTED = 4_000, 10_000
"""How many validation queries the fits take: as many as have five million candidates, within these bounds."""
_FITTED_CANDIDATES = 5_000_000
_PIECE_QUERIES, _PIECE_CANDIDATES = 1024, 1 << 16
"""Every candidate of a piece has about 30 features, which then stay in the processor's cache."""
_CHALLENGER = ""
"""No model has this name."""

OnScores = Callable[[Chunk, Mapping[str, Floats]], None]
_Each = Callable[[Chunk, Mapping[str, Floats]], dict[str, Columns]]


@dataclass(frozen=True)
class Measured:
    """One model's forecasts, how many queries they were fitted on, and its rows from the scorer."""

    forecasts: Forecasts
    fitted_queries: int
    validation: Columns
    test: Columns


def measure_models(
    models: Mapping[str, Predictor],
    task: StreamTask,
    threads: int = 1,
    progress: Progress = silent,
    on_scores: OnScores | None = None,
) -> dict[str, Measured]:
    """Fit models and diagnose them side by side. Each scores a query once, which `on_scores` sees."""
    sampler = task.sampler
    training = training_for(task.events, sampler.split, sampler, task.schedule, task.seed, threads, progress)
    challenger = Challenger(sampler)
    _fit(models, challenger, training)

    def one_pass(part: str, limit: int | None, each: _Each) -> dict[str, Columns]:
        def measure(chunk: Chunk, scores: Mapping[str, Floats]) -> dict[str, Columns]:
            if on_scores:
                on_scores(chunk, scores)
            return each(chunk, scores)

        chunks = _pieces(sampler, part, task.schedule, limit, progress)
        everyone = {**models, _CHALLENGER: challenger}
        return score_queries(everyone, task.events, chunks, ties=TIES, measure=measure)

    samples = {name: ValidationSample(task.seed) for name in models}
    wanted = min(max(_FITTED_CANDIDATES // sampler.width("validation"), FEWEST_FITTED), MOST_FITTED)
    share, seen, taken = wanted / sampler.size("validation", VALIDATION_QUERIES), 0, 0

    def sample(chunk: Chunk, scores: Mapping[str, Floats]) -> dict[str, Columns]:
        nonlocal seen, taken
        if taken <= share * seen:
            taken += len(chunk.queries)
            for name, own in samples.items():
                own.add(chunk, scores[name], challenger.columns)
        seen += len(chunk.queries)
        return {}

    validation = one_pass("validation", VALIDATION_QUERIES, sample)
    with one_blas_thread:
        forecasts = {name: own.fit() for name, own in samples.items()}

    def losses(chunk: Chunk, scores: Mapping[str, Floats]) -> dict[str, Columns]:
        shared = {"visible": chunk.queries.visible, "candidates": np.diff(chunk.queries.offsets)}
        return {
            name: shared | own.measure(chunk, scores[name], challenger.columns)
            for name, own in forecasts.items()
        }

    test = one_pass("test", None, losses)
    return {name: Measured(forecasts[name], taken, validation[name], test[name]) for name in models}


def _fit(models: Mapping[str, Predictor], challenger: Challenger, training: Training) -> None:
    def named(name: str) -> Training:
        return replace(training, progress=lambda stage, *work: training.progress(f"{name}: {stage}", *work))

    # The challenger's limit must not be met after hours of another model's training.
    training.refuse_past(MAX_EVENTS, "a diagnosis", "use a shorter period")
    for name, model in models.items():
        model.fit(named(name))
    fitted = (model.parameters() for model in models.values() if isinstance(model, CountsPlus))
    if whole := next((parameters for parameters in fitted if not parameters["without"]), None):
        challenger.restore(whole)
    else:
        challenger.fit(named("counts-plus"))


def _pieces(
    sampler: Sampler, part: str, schedule: str, limit: int | None, progress: Progress
) -> Iterator[Chunk]:
    done, total = 0, sampler.size(part, limit)
    step = min(max(_PIECE_CANDIDATES // sampler.width(part), 1), _PIECE_QUERIES)
    for chunk in sampler.chunks(part, schedule, limit):
        for first in range(0, len(chunk.queries), step):
            progress(part, done + first, total)
            yield chunk.between(first, first + step)
        done += len(chunk.queries)
