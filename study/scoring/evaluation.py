"""Fit on the first 70% of a stream, choose on the next 15%, and rank the last 15%."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile

import numpy as np

from study.arrays import Floats
from study.errors import StudyError
from study.prediction.plugins import columns_for
from study.prediction.protocol import Predictor, Training
from study.prediction.registry import PREDICTOR, make_predictor
from study.progress import Progress, silent
from study.resolver import PartSource
from study.scoring.blocks import block_means, mean_and_error, time_blocks
from study.scoring.precision import BatchMetrics, OverPool
from study.scoring.protocols import choose_protocol
from study.scoring.records import Evaluation, Run
from study.scoring.scorer import Columns, Ties, score_queries
from study.streams.events import Events, Split
from study.streams.negatives import Sampler
from study.streams.queries import Chunk
from study.streams.reading.events import EventSource, read_events
from study.streams.schedules import check_schedule
from study.streams.splits import split_events
from study.threads import read_ahead, thread_count

TIES: Ties = "midrank"
VALIDATION_QUERIES = 200_000
"""A larger validation split is subsampled to this size, where an MRR's standard error is about 0.001."""
LONG_VALIDATION = 1_000_000
"""Past this many events a predictor chooses on the first half of validation, and is measured on the second.

Going back for the same queries would mean taking in all the training events again.
"""
# A re-ranker's thousands of weights belong in a saved predictor only, and no predictor grades itself.
_UNREPORTED = ("networks", "validation_mrr")


def evaluate(
    events: EventSource,
    predictor: PartSource = "counts",
    *,
    protocol: str | None = None,
    schedule: str | None = None,
    negatives: str | None = None,
    runs: int = 1,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
    fit_schedule: str | None = None,
    **settings: object,
) -> Evaluation:
    """Fit a predictor and rank each test event's destination among its negatives.

    Args:
        events: from `read_events` or `load_benchmark`, or a path or frame to read.
        predictor: a built-in name, "module:Class", or your own class or unfitted instance. An instance is
            copied for each run. A name may carry settings, as in "counts(depth=3)".
        protocol: "tgb" or "dyglib", for that leaderboard's schedule, negatives and metrics.
        schedule: "strict", "event" or "batch:N", which says when a scored event joins the history. By
            default the protocol's, and otherwise "strict".
        negatives: "all", "uniform:N", "historical:N", "unfiltered" or "official". By default the protocol's,
            a benchmark's official lists, and otherwise "historical:1000".
        runs: run r, from 0, fits and draws its negatives with `seed + r`.
        seed: the first run's seed.
        threads: all cores by default. The scores do not depend on it.
        progress: called with the stage's name, the work done and the work in all.
        fit_schedule: the schedule to fit and choose under, if not the one that is scored.
        **settings: passed to the predictor's constructor.

    Returns:
        The test MRR and Hits@10, from 0 to 1, with standard errors over blocks of time, the validation MRR,
        what was run, and each run's own figures. Under "dyglib" it also has `ap` and `auc`. `compare` gives
        the paired differences between several results.

    Raises:
        StudyError: for a bad option or setting, events that cannot be read or split, or a score that is not
            a finite number.

    Example:
        >>> result = evaluate("messages.csv", "heuristic", negatives="uniform:20", runs=3)
        >>> print(f"{result.mrr:.3f} ± {result.mrr_se:.3f}")
    """
    rules = choose_protocol(protocol, schedule, negatives)
    if runs < 1:
        raise StudyError(f"runs must be 1 or more, not {runs}")
    part = PREDICTOR.resolve(predictor, **settings)
    if not isinstance(events, Events):
        events = read_events(events, extra=columns_for([make_predictor(part)]))
    records = [
        evaluate_once(
            events,
            make_predictor(part),
            protocol=protocol,
            schedule=schedule,
            negatives=negatives,
            seed=seed + run,
            threads=thread_count(threads),
            progress=progress,
            fit_schedule=fit_schedule,
        )
        for run in range(runs)
    ]
    return Evaluation.from_runs(part.label, records, events, rules, fit_schedule)


def evaluate_once(
    events: Events,
    predictor: Predictor,
    *,
    protocol: str | None = None,
    schedule: str | None = None,
    negatives: str | None = None,
    seed: int = 0,
    threads: int = 1,
    progress: Progress = silent,
    fit_schedule: str | None = None,
    watch: Callable[[Chunk, Floats], None] | None = None,
) -> Run:
    """One run of `evaluate`, which leaves `predictor` fitted. `watch` is shown each chunk with its scores."""
    rules = choose_protocol(protocol, schedule, negatives)
    fit_schedule = check_schedule(fit_schedule or rules.schedule)
    split = split_events(events)
    sampler = Sampler(events, split, rules.negatives_for(events), seed)
    scored = OverPool(predictor, events, split) if rules.batch_metrics else predictor

    def score(part: str, limit: int | None = None, start: int = 0) -> tuple[Columns, BatchMetrics | None]:
        batches = BatchMetrics(events) if rules.batch_metrics else None

        def measure(chunk: Chunk, scores: Mapping[str, Floats]) -> Mapping[str, Columns]:
            if watch:
                watch(chunk, scores[""])
            return batches(chunk, scores) if batches else {}

        chunks = _drawn(sampler, part, rules.schedule, limit, threads)
        chunks = _reported(chunks, part, sampler.size(part, limit), progress)
        chunks = (chunk for chunk in chunks if chunk.start >= start)
        (rows,) = score_queries({"": scored}, events, chunks, ties=TIES, measure=measure).values()
        return rows, batches

    started = time.perf_counter()
    predictor.fit(training_for(events, split, sampler, fit_schedule, seed, threads, progress))
    validation, validation_batches = score("validation", VALIDATION_QUERIES, _halfway(split) or 0)
    fitted = time.perf_counter()
    test, test_batches = score("test")
    run = run_of(events, predictor, validation, test, seed, fitted - started, time.perf_counter() - fitted)
    if validation_batches and test_batches:
        return replace(run, **test_batches.figures(), validation_ap=validation_batches.figures()["ap"])
    return run


def run_of(
    events: Events,
    predictor: Predictor,
    validation: Columns,
    test: Columns,
    seed: int,
    fit_seconds: float,
    test_seconds: float,
) -> Run:
    """From a fitted predictor and the scorer's rows for it."""
    parameters = {name: value for name, value in predictor.parameters().items() if name not in _UNREPORTED}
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
        validation_mrr=float(validation["reciprocal_rank"].mean()),
        validation_queries=len(validation["query"]),
        fit_seconds=fit_seconds,
        test_seconds=test_seconds,
        parameters=parameters,
    )


def training_for(
    events: Events, split: Split, sampler: Sampler, schedule: str, seed: int, threads: int, progress: Progress
) -> Training:
    """The events before the test split, with the sampler's validation queries."""

    def validation() -> Iterator[Chunk]:
        stop = _halfway(split) or split.test
        chunks = _drawn(sampler, "validation", schedule, VALIDATION_QUERIES, threads)
        return takewhile(lambda chunk: chunk.start < stop, chunks)

    return Training(events.head(split.test), split.validation, validation, schedule, seed, threads, progress)


def _halfway(split: Split) -> int | None:
    return (split.validation + split.test) // 2 if split.test - split.validation > LONG_VALIDATION else None


def _drawn(sampler: Sampler, part: str, schedule: str, limit: int | None, threads: int) -> Iterator[Chunk]:
    """With a second thread, each chunk is drawn while the one before it is scored."""
    chunks = sampler.chunks(part, schedule, limit)
    return read_ahead(chunks) if threads > 1 else chunks


def _reported(chunks: Iterable[Chunk], stage: str, total: int, progress: Progress) -> Iterator[Chunk]:
    done = 0
    for chunk in chunks:
        progress(stage, done, total)
        yield chunk
        done += len(chunk.queries)
    progress(stage, done, total)
