"""A whole study, one way: design, rows, report, MLflow."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from study.mechanisms.causal.simulation import History
from study.progress import Progress, silent
from study.results.folder import read_manifest, read_table
from study.results.store import locked
from study.results.summaries import summarise
from study.results.tables import Results
from study.results.tracker import Tracker, tracking
from study.streams.events import Events
from study.sweep.design import DesignSource
from study.sweep.launch import Launch, results_folder
from study.sweep.replaying import realisation_of
from study.sweep.usage import Usage


@dataclass(frozen=True)
class Outcome:
    """What a study found and where it went.

    Attributes:
        failures: the units that kept failing, with `error` and a `replay` command.
        run_id: MLflow's parent run, or None with the reason in `tracking_error`.
    """

    folder: Path
    findings: list[str]
    failures: pl.DataFrame
    run_id: str | None
    tracking_error: str | None
    usage: Usage


def run_study(
    design: DesignSource = None,
    *,
    out: str | Path,
    ray: bool = True,
    cpus: int | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Run, resume or extend a study in the folder `out`, as `study run` does.

    `design` is a TOML file or a dictionary like one; with none, the folder's own or the first paper's.
    """
    launch = Launch.checked(design, results_folder(out, tracking_uri), ray=ray, address=address, cpus=cpus)
    with locked(launch.folder) as store, tracking(launch.folder, tracking_uri) as tracker:
        return _publish(launch.folder, tracker, progress, launch.run(store, progress))


def report_study(
    folder: str | Path, *, tracking_uri: str | None = None, progress: Progress = silent
) -> Outcome:
    """Redraw summaries, figures and report from the stored rows, and bring MLflow up to date."""
    folder = Path(folder)
    read_manifest(folder)
    with locked(folder) as store, tracking(folder, tracking_uri) as tracker:
        store.merge()
        return _publish(folder, tracker, progress, Usage())


def replay(folder: str | Path, row: Mapping[str, Any]) -> History | Events:
    """Generate again the history behind a row of one of a study's tables.

    Args:
        folder: the study's.
        row: with the grid's keys, `model` and `replicate`, as from `table.row(0, named=True)`.

    Returns:
        A `History` for a causal model, and the `Events` for a mechanism that generates a stream.

    Raises:
        StudyError: if the folder holds no study, or the row lacks a key.

    Example:
        >>> study.replay(outcome.folder, outcome.tables["prediction"].row(0, named=True))
    """
    return realisation_of(Path(folder), row).replayed()


def _publish(folder: Path, tracker: Tracker, progress: Progress, usage: Usage) -> Outcome:
    progress("drawing the report", 0, 2)
    tracker.log_children(summarise(Results.read(folder)))
    from study.report.page import write_report

    report = write_report(folder)
    progress("logging to MLflow", 1, 2)
    run_id, problem = tracker.finish(report.headline)
    return Outcome(folder, report.findings, read_table(folder, "failures"), run_id, problem, usage)
