"""A diagnosis from end to end: the stream and the models in, the rows and the page out."""

import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import polars as pl

from study.errors import StudyError
from study.files import parquet_bytes
from study.mechanisms.copying.evaluation import TWIN_NEGATIVES, load_with_oracle
from study.mechanisms.copying.twin_folder import is_twin
from study.mechanisms.exports import Export, is_export
from study.prediction.plugins import columns_for
from study.prediction.registry import make_predictor
from study.progress import Progress, silent
from study.resolver import PartSource
from study.results.folder import read_table
from study.scoring.diagnosis.candidates import candidate_count, keeping_scores, write_candidates
from study.scoring.diagnosis.folder import STREAM, check_free, drafting, publish, read_task_manifest
from study.scoring.diagnosis.measuring import measure_models
from study.scoring.diagnosis.models import (
    Entry,
    ScoreSources,
    describe_models,
    kept_file,
    list_models,
    recorded_models,
)
from study.scoring.diagnosis.records import Diagnosis
from study.scoring.diagnosis.summaries import summarise_queries
from study.scoring.diagnosis.task import StreamTask
from study.scoring.event_table import check_format
from study.scoring.protocols import choose_protocol
from study.streams.events import Events
from study.streams.negatives import default_negatives
from study.streams.reading.benchmarks import load_stream
from study.streams.reading.events import EventSource
from study.streams.reading.table import MAX_ROWS
from study.threads import thread_count

_EXPORTED = ("events", "nodes", "candidates")

log = logging.getLogger("study")


def diagnose(
    events: EventSource,
    predictors: PartSource | Sequence[PartSource] | None = None,
    *,
    scores: ScoreSources | None = None,
    out: str | os.PathLike[str] | None = None,
    protocol: str | None = None,
    schedule: str | None = None,
    negatives: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Diagnosis:
    """Measure how much of each model's loss on a stream was avoidable, which signals it misses, and where.

    Everything is fitted on the validation queries and measured on the test queries.

    Args:
        events: as for `evaluate`, or the folder of a twin or a generated export. A folder from
            `export_candidates` or `diagnose` also fixes the schedule, negatives and seed, and brings the
            models that were diagnosed in it.
        predictors: one or a list, each as for `evaluate`. With no model at all, "counts".
        scores: of models trained elsewhere, for the rows of an export: files or frames with `query`,
            `candidate` and `score`, on any scale, higher for likelier. Give a list of files, or a
            dictionary by label.
        out: a folder for `report.html`, `queries.parquet`, the figures, the tables and the kept scores.
        protocol, schedule, negatives, seed, threads, progress: as for `evaluate`. The seed is 0 by default.

    Returns:
        `models`, with each one's `mrr`, `log_loss`, `avoidable_at_least` and `signals`; `queries`, with a row
        for each model and test query; and the page's `tables`.

    Raises:
        StudyError: for a bad option, events that cannot be read or split, scores that are missing, repeated
            or not finite, or an `out` in which someone else's file or a kept score would be lost.

    Example:
        >>> counts = diagnose("messages.csv", ["counts", "edgebank"], out="diagnosis").models["counts"]
        >>> print(counts.avoidable_at_least, counts.signals["replies"].gain)
    """
    choose_protocol(protocol, schedule, negatives)
    threads, entries = thread_count(threads), list_models(predictors, scores, task_folder(events))
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        check_diagnosis_folder(folder, entries)
    extra = columns_for([make_predictor(entry.part) for entry in entries.values() if entry.part])
    task = _task(events, protocol, schedule, negatives, seed, extra)

    with ExitStack() as stack:
        draft = None if folder is None else stack.enter_context(drafting(folder))
        spool = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=".spool-", dir=folder)))
        models = {
            label: entry.predictor(task, spool / str(place))
            for place, (label, entry) in enumerate(entries.items())
        }
        kept = {} if draft is None else _files_to_keep(entries, task, draft)
        with keeping_scores(kept, task.numbers) as keep:
            diagnosis = Diagnosis.of(task, measure_models(models, task, threads, progress, keep))
        if folder is not None and draft is not None:
            (draft / "queries.parquet").write_bytes(parquet_bytes(diagnosis.queries))
            publish(draft, folder, task.save(draft / STREAM) | {"models": describe_models(entries, kept)})
    if folder is not None:
        progress("drawing the report", 0, 1)
        _write_page(folder, diagnosis.tables, task.name, task.schedule, task.negatives)
    return diagnosis


def write_study_diagnoses(folder: Path) -> None:
    """A page for each stream that a study diagnosed, from the rows of its first run."""
    if len(queries := read_table(folder, "queries")):
        from study.report.diagnosis.streams import by_page, page_folder

        for conditions, rows in by_page(queries).items():
            _write_page(folder / page_folder(*conditions), summarise_queries(rows), *conditions[:3])


def _write_page(folder: Path, tables: Mapping[str, pl.DataFrame], *about: str) -> None:
    # Matplotlib is slow to import.
    from study.report.diagnosis.page import write_diagnosis

    write_diagnosis(folder, tables, *about)


def export_candidates(
    events: EventSource,
    out: str | os.PathLike[str],
    *,
    protocol: str | None = None,
    schedule: str | None = None,
    negatives: str | None = None,
    seed: int | None = None,
    format: str = "parquet",
    progress: Progress = silent,
) -> dict[str, int]:
    """Write a stream's split and candidates, for a model that is trained elsewhere.

    Args:
        events: as for `diagnose`.
        out: a folder for the tables `events`, `nodes` and `candidates`.
        protocol, schedule, negatives, seed, progress: as for `evaluate`. The seed is 0 by default.
        format: "parquet" or "csv".

    Returns:
        The number of events in "train", "validation" and "test".

    Raises:
        StudyError: for a bad option, events that cannot be read or split, more than 200 million
            candidates, or an `out` in which a file would be overwritten.

    Example:
        >>> export_candidates("messages.csv", "task", negatives="uniform:100")
        >>> diagnose("task", scores={"mine": "scores.csv"})
    """
    check_format(format)
    folder = Path(out).expanduser()
    if read_task_manifest(folder):
        raise StudyError(f"{folder} already holds an export or a diagnosis: choose another --out")
    check_free(folder, [STREAM, *(f"{name}.{format}" for name in _EXPORTED)])
    task = _task(events, protocol, schedule, negatives, seed, extra=False)
    with drafting(folder) as draft:
        sizes = write_candidates(task, draft, format, progress)
        publish(draft, folder, task.save(draft / STREAM))
    return sizes


def task_folder(data: object) -> Path | None:
    """`data` as a path, if it is the folder of an export or a diagnosis."""
    if isinstance(data, str | os.PathLike) and read_task_manifest(folder := Path(data).expanduser()):
        return folder
    return None


def is_data_folder(data: str) -> bool:
    """Whether it is one of our folders, which fix their own columns and ids."""
    return bool(task_folder(data)) or is_export(Path(data)) or is_twin(Path(data))


def check_diagnosis_folder(out: Path, entries: Mapping[str, Entry]) -> None:
    """Refuse before any work what could not be written afterwards."""
    manifest = read_task_manifest(out)
    # The page's writer looks after its own files, but would take another command's page for its own.
    page = [] if manifest else ["report.html"]
    kept = [kept_file(place) for place, entry in enumerate(entries.values()) if not entry.is_built_in]
    check_free(out, [*page, "queries.parquet", STREAM, *kept])
    if manifest and "models" not in manifest:
        raise StudyError(f"{out} holds an export: choose another --out")
    for model in recorded_models(out):
        if model["scores"] and (model["label"] not in entries or entries[model["label"]].is_built_in):
            raise StudyError(
                f"{out} keeps the scores of {model['label']}, which would be lost: choose another --out, or "
                "add to that diagnosis by giving its folder as the data"
            )


def _task(
    data: EventSource,
    protocol: str | None,
    schedule: str | None,
    negatives: str | None,
    seed: int | None,
    extra: bool | list[str],
) -> StreamTask:
    rules = choose_protocol(protocol, schedule, negatives)
    if (folder := task_folder(data)) is None:
        events, usual = _stream(data, extra)
        return StreamTask(events, rules.schedule, rules.negatives or usual, seed or 0)
    task = StreamTask.load(folder / STREAM, read_task_manifest(folder) or {})
    asked = {"schedule": rules.schedule if protocol else schedule, "negatives": rules.negatives, "seed": seed}
    for option, value in asked.items():
        if value not in (None, fixed := getattr(task, option)):
            raise StudyError(f"{folder} fixes the {option} at {fixed}, not {value}: leave the option out")
    return task


def _stream(data: EventSource, extra: bool | list[str]) -> tuple[Events, str]:
    """The events, and the negatives that `study evaluate` would give them."""
    if isinstance(data, str | os.PathLike) and is_export(Path(data)):
        events = Export(Path(data)).events()
        # Its files count nodes from 1.
        return replace(events, ids=events.ids + 1), "official"
    if isinstance(data, str | os.PathLike) and is_twin(Path(data)):
        return load_with_oracle(str(data))[0], TWIN_NEGATIVES
    events = data if isinstance(data, Events) else load_stream(data, extra=extra)
    return events, default_negatives(events)


def _files_to_keep(entries: Mapping[str, Entry], task: StreamTask, draft: Path) -> dict[str, Path]:
    places = enumerate(entries.items())
    files = {label: draft / kept_file(place) for place, (label, entry) in places if not entry.is_built_in}
    if files and candidate_count(task) > MAX_ROWS:
        log.warning("No scores are kept past %s candidates: ask for fewer negatives", f"{MAX_ROWS:,}")
        return {}
    (draft / "scores").mkdir()
    return files
