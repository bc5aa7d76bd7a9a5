"""A whole study, one way: design, rows, report, MLflow."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from platformdirs import user_data_path

from study.errors import StudyError
from study.progress import Progress, silent
from study.report.contents import conclusions
from study.report.reading import Study
from study.results.contents import ChangedCode, check_unclaimed
from study.results.folder import holds_study, read_manifest
from study.results.local_mlflow import ARTIFACTS, DATABASE, local_uri
from study.results.mlflow_process import MlflowProcess, TrackingError, mlflow_process
from study.results.schema import Layout
from study.results.store import FolderBusyError, locked
from study.results.summaries import summarise
from study.results.tables import Results
from study.results.tracking import digest_of, study_experiments
from study.sweep.homes import home_is_mlflow, results_folder
from study.sweep.usage import Usage

log = logging.getLogger("study")


@dataclass(frozen=True)
class Outcome(Study):
    """What a study found and where it went. `run_study` and `report_study` give one.

    Attributes:
        folder: the study's.
        tables: every result table by name, as Polars frames.
        findings: the caveats and main findings, as plain sentences.
        figures: the names that `figure` takes, which gives a Matplotlib figure.
        failures: the units that kept failing, with `error` and a `replay` command.
        run_id, experiment_id: of MLflow's parent run, or None with the reason in `tracking_error`.
        usage: how many `units` this call computed, and where its time went.

    Example:
        >>> outcome = study.run_study("jobs/smoke.toml", out="results/smoke", ray=False)
        >>> outcome.tables["prediction"]["mrr"].mean()
        >>> outcome.figure(outcome.figures[0])
    """

    run_id: str | None
    experiment_id: str | None
    tracking_error: str | None
    usage: Usage

    @property
    def failures(self) -> pl.DataFrame:
        return self.results.failures


def run_study(
    design: str | Path | Mapping[str, Any] | None = None,
    *,
    out: str | Path,
    ray: bool = True,
    cpus: int | None = None,
    address: str | None = None,
    tracking_uri: str | None = None,
    changed_code: ChangedCode = "refuse",
    progress: Progress = silent,
) -> Outcome:
    """Run, resume or extend a study, as `study run` does, then draw its report and log it to MLflow.

    Only the units that the folder lacks are computed. An interrupt keeps those that are done, and reports
    on them before it is raised again. The environment, logging and MLflow state of the caller do not change.

    Args:
        design: a TOML file, or a dictionary like one, which may also hold arrays, frames, functions, classes
            and instances. With none, the folder's design.toml, or for a new folder the first paper's.
        out: the study's folder.
        ray: False runs the same plan in this process, with the same results.
        cpus: the most CPUs to use.
        address: a Ray cluster to join. By default a private one is started, on loopback.
        tracking_uri: an MLflow server or database. By default, mlflow.db in the folder.
        changed_code: what to do if the code of one's own method or mechanism changed since its rows were
            made: "refuse", "recompute" its rows, or "keep" them because the change is harmless.
        progress: called with a stage, the units done and their total.

    Returns:
        The tables, figures and findings. Units that keep failing are in `failures`, and the reason why
        MLflow could not be updated is in `tracking_error`; neither raises.

    Raises:
        StudyError: if the design is wrong or too large, would change the meaning of stored rows, or would
            overwrite files that are not a study's, or if another run is writing to the folder.

    Example:
        >>> design = {"models": 3, "grid": {"nodes": 4, "p": 0.5, "sigma": [1, 3]}}
        >>> outcome = study.run_study(design, out="results/first", ray=False)
        >>> outcome.tables["estimation"].height
        6
    """
    folder, through_mlflow = results_folder(out, tracking_uri), home_is_mlflow(tracking_uri)
    if not tracking_uri and not holds_study(folder):
        check_unclaimed(folder, Layout(), DATABASE, ARTIFACTS)
    with mlflow_process(folder, tracking_uri) as mlflow:
        # Only now, so that MLflow loads in its process while Numba and the readers load in this one.
        from study.sweep.design import load_design
        from study.sweep.launch import Launch

        if through_mlflow:
            _restore(mlflow, folder, out, None if design is None else load_design(design).name)
        launch = Launch.checked(
            design, folder, ray=ray, address=address, cpus=cpus, changed_code=changed_code
        )
        with locked(folder) as store:
            plan = launch.begin(store)
            if through_mlflow:
                mlflow.start("send_parts", str(Path(out)))
            try:
                usage = launch.compute(plan, store, progress)
            except (KeyboardInterrupt, Exception) as error:
                if through_mlflow or isinstance(error, KeyboardInterrupt):
                    with suppress(Exception):
                        _publish(folder, mlflow, progress, Usage())
                raise
            return _publish(folder, mlflow, progress, usage)


def report_study(
    folder: str | Path, *, tracking_uri: str | None = None, progress: Progress = silent
) -> Outcome:
    """Redraw a study's report from its stored rows and bring MLflow up to date, as `study report` does.

    The batches that a killed run left are merged first. Nothing is computed.

    Args:
        folder: the study's.
        tracking_uri: an MLflow server or database. By default, mlflow.db in the folder.
        progress: called with a stage, the steps done and their total.

    Returns:
        The tables, figures and findings. If MLflow cannot be reached, or holds rows of this study that the
        folder lacks, it is left as it is and `tracking_error` says why.

    Raises:
        StudyError: if the folder holds no study, or a run is writing to it.

    Example:
        >>> study.report_study("results/first", tracking_uri="sqlite:///all.db").tracking_error is None
        True
    """
    folder = Path(folder).expanduser()
    read_manifest(folder)
    with mlflow_process(folder, tracking_uri) as mlflow:
        return _report(folder, mlflow, progress)


def refresh_view(folders: list[Path]) -> tuple[str, list[str]]:
    """A database that shows the folders as they are now, and the ids of their experiments in it.

    Several folders share one that is kept with the user's data, so that notes made there last.
    """
    folders = list(dict.fromkeys(folder.resolve() for folder in folders))
    for folder in folders:
        read_manifest(folder)
    home, experiments = folders[0], set()
    if len(folders) > 1:
        home = user_data_path("temporal-tradeoff") / "views" / digest_of(sorted(map(str, folders)))
        home.mkdir(parents=True, exist_ok=True)
    with mlflow_process(home, None) as mlflow:
        for folder in folders:
            try:
                outcome = _report(folder, mlflow, silent)
            except FolderBusyError:
                if not (home / DATABASE).exists():
                    raise
                log.warning("A run is writing to %s, so MLflow shows it as it was before", folder)
                experiments.update(study_experiments(local_uri(home)))
                continue
            if outcome.experiment_id is None:
                raise StudyError(f"could not log {folder} to MLflow: {outcome.tracking_error}")
            experiments.add(outcome.experiment_id)
    return local_uri(home), sorted(experiments)


def _restore(mlflow: MlflowProcess, folder: Path, out: str | Path, name: str | None) -> None:
    """Take in what earlier heads of this job sent."""
    with locked(folder):
        try:
            mlflow.call("restore", str(Path(out)), name)
        except TrackingError as error:
            # Starting afresh would hide the study that the server may hold behind a second one.
            if not holds_study(folder) and not Path(out).expanduser().is_absolute():
                raise StudyError(f"this job's results go to MLflow, which failed: {error}") from None
            log.warning("Nothing was taken from MLflow: %s", error)


def _report(folder: Path, mlflow: MlflowProcess, progress: Progress) -> Outcome:
    with locked(folder) as store:
        store.merge()
        return _publish(folder, mlflow, progress, Usage())


def _publish(folder: Path, mlflow: MlflowProcess, progress: Progress, usage: Usage) -> Outcome:
    progress("drawing the report", 0, 2)
    results = Results.read(folder)
    mlflow.start("log_children", folder.resolve(), summarise(results))
    from study.report.page import write_report

    write_report(results)
    if (folder / "queries.parquet").exists():
        from study.diagnosing import write_study_diagnoses

        write_study_diagnoses(folder)
    progress("logging to MLflow", 1, 2)
    try:
        (run_id, experiment_id), problem = mlflow.call("log_parent", conclusions(results).headline), None
    except TrackingError as error:
        run_id, experiment_id, problem = None, None, str(error)
    return Outcome(results, run_id, experiment_id, problem, usage)
