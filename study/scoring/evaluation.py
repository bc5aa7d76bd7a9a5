"""Fit on the first 70% of a stream, choose on the next 15%, and rank the last 15%."""

import os
import statistics
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from study.errors import StudyError
from study.prediction.protocol import Predictor, Training
from study.prediction.registry import PREDICTOR, make_predictor
from study.progress import Progress, silent
from study.scoring.blocks import block_means, mean_and_error, time_blocks
from study.scoring.scorer import Ties, mean_reciprocal_rank, score_queries
from study.streams.events import Events, Split
from study.streams.negatives import Sampler, default_negatives
from study.streams.queries import Chunk
from study.streams.reading.events import read_events
from study.streams.schedules import check_schedule
from study.streams.splits import split_events

TIES: Ties = "midrank"
VALIDATION_QUERIES = 200_000
"""A larger validation split is subsampled to this size, where an MRR's standard error is about 0.001."""


@dataclass(frozen=True)
class Run:
    """One fit and one pass over the test split. Standard errors are over blocks of time.

    Attributes:
        block_mrr, block_queries: the MRR and the size of each block, for paired comparisons.
    """

    seed: int
    queries: int
    mrr: float
    mrr_se: float
    hits10: float
    hits10_se: float
    block_mrr: list[float]
    block_queries: list[int]
    ties: str
    validation_mrr: float
    validation_queries: int
    fit_seconds: float
    test_seconds: float
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Evaluation:
    """A predictor's test scores, from 0 to 1, as means over runs.

    Attributes:
        mrr_se, hits10_se: standard errors over 20 blocks of time. All runs share
            the test queries, so more runs do not shrink these.
        mrr_deviation, hits10_deviation: standard deviations over runs; None for a single run.
        events: how many events the stream has.
        queries: how many of them were ranked in the test split.
    """

    predictor: str
    mrr: float
    mrr_se: float
    mrr_deviation: float | None
    hits10: float
    hits10_se: float
    hits10_deviation: float | None
    validation_mrr: float
    events: int
    queries: int
    schedule: str
    fit_schedule: str
    negatives: str
    runs: tuple[Run, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def thread_count(threads: int | None) -> int:
    """As many as were asked for, or one for each core that this process may use."""
    if threads is not None:
        if threads < 1:
            raise StudyError(f"threads must be 1 or more, not {threads}")
        return threads
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def evaluate(
    events: Any,
    predictor: Any = "counts",
    *,
    schedule: str = "strict",
    negatives: str | None = None,
    runs: int = 1,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
    fit_schedule: str | None = None,
    **settings: Any,
) -> Evaluation:
    """Fit a predictor and rank each test event's destination among its negatives.

    Args:
        events: from `read_events` or `load_benchmark`, or a path or frame to read.
        predictor: a built-in name, "module:Class", or your own class or unfitted instance. An instance is
            copied for each run.
        schedule: "strict", "event" or "batch:N", which says when a scored event joins the history.
        negatives: "all", "uniform:N", "historical:N" or "official". By default a benchmark's official
            lists, and otherwise "historical:1000".
        runs: run r fits and draws its negatives with `seed + r`.
        threads: all cores by default. The scores do not depend on it.
        fit_schedule: the schedule to fit and choose under, if not the one that is scored.
        settings: passed to the predictor's constructor.
    """
    events = read_events(events)
    if runs < 1:
        raise StudyError(f"runs must be 1 or more, not {runs}")
    part, negatives = PREDICTOR.resolve(predictor, **settings), negatives or default_negatives(events)
    records = tuple(
        evaluate_once(
            events,
            make_predictor(part),
            schedule=schedule,
            negatives=negatives,
            seed=seed + run,
            threads=thread_count(threads),
            progress=progress,
            fit_schedule=fit_schedule,
        )
        for run in range(runs)
    )

    def mean(field: str) -> float:
        return statistics.fmean(getattr(record, field) for record in records)

    def deviation(field: str) -> float | None:
        return statistics.stdev(getattr(record, field) for record in records) if runs > 1 else None

    return Evaluation(
        predictor=part.label,
        mrr=mean("mrr"),
        mrr_se=mean("mrr_se"),
        mrr_deviation=deviation("mrr"),
        hits10=mean("hits10"),
        hits10_se=mean("hits10_se"),
        hits10_deviation=deviation("hits10"),
        validation_mrr=mean("validation_mrr"),
        events=len(events),
        queries=records[0].queries,
        schedule=schedule,
        fit_schedule=fit_schedule or schedule,
        negatives=negatives,
        runs=records,
    )


def evaluate_once(
    events: Events,
    predictor: Predictor,
    *,
    schedule: str = "strict",
    negatives: str | None = None,
    seed: int = 0,
    threads: int = 1,
    progress: Progress = silent,
    fit_schedule: str | None = None,
) -> Run:
    """One run of `evaluate`, which leaves `predictor` fitted."""
    check_schedule(schedule)
    fit_schedule = check_schedule(fit_schedule or schedule)
    split = split_events(events)
    sampler = Sampler(events, split, negatives or default_negatives(events), seed)

    def reported(part: str, limit: int | None = None) -> Iterator[Chunk]:
        done, total = 0, sampler.size(part, limit)
        for chunk in sampler.chunks(part, schedule, limit):
            progress(part, done, total)
            yield chunk
            done += len(chunk.queries)
        progress(part, done, total)

    started = time.perf_counter()
    predictor.fit(training_for(events, split, sampler, fit_schedule, seed, threads, progress))
    # Results show what was chosen. A re-ranker's thousands of weights belong in a saved predictor only.
    parameters = {name: value for name, value in predictor.parameters().items() if name != "networks"}
    validation_mrr = mean_reciprocal_rank(predictor, events, reported("validation", VALIDATION_QUERIES))
    fitted = time.perf_counter()
    (test,) = score_queries({"": predictor}, events, reported("test"), ties=TIES).values()
    blocks = time_blocks(events.time[test["query"]])
    mrr, mrr_se = mean_and_error(test["reciprocal_rank"], blocks)
    hits10, hits10_se = mean_and_error(test["rank"] <= 10, blocks)
    return Run(
        seed=seed,
        queries=len(blocks),
        mrr=mrr,
        mrr_se=mrr_se,
        hits10=hits10,
        hits10_se=hits10_se,
        block_mrr=block_means(test["reciprocal_rank"], blocks).tolist(),
        block_queries=np.bincount(blocks).tolist(),
        ties=TIES,
        validation_mrr=validation_mrr,
        validation_queries=sampler.size("validation", VALIDATION_QUERIES),
        fit_seconds=fitted - started,
        test_seconds=time.perf_counter() - fitted,
        parameters=parameters,
    )


def training_for(
    events: Events, split: Split, sampler: Sampler, schedule: str, seed: int, threads: int, progress: Progress
) -> Training:
    """The events before the test split, with the sampler's validation queries."""
    return Training(
        events.head(split.test),
        split.validation,
        lambda: sampler.chunks("validation", schedule, VALIDATION_QUERIES),
        schedule,
        seed,
        threads,
        progress,
    )
