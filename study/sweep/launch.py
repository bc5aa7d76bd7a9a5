"""From a design to stored rows: every check first, then Ray."""

import io
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from study.errors import StudyError
from study.prediction.registry import make_predictor
from study.progress import Progress
from study.results.parts import unpack
from study.results.schema import MANIFEST, read_manifest
from study.results.store import Store, check_compatible, stored_keys
from study.results.tracking import is_server
from study.streams.events import Events
from study.sweep.analyses import fingerprint, read_streams, stream_runs
from study.sweep.batches import HistoryBatch
from study.sweep.cluster import connect, is_private
from study.sweep.costs import affordable_cpus, check_feasible
from study.sweep.design import Design, DesignSource, load_design
from study.sweep.environment import inside_job
from study.sweep.plan import Plan
from study.sweep.usage import Usage

JOB_RESULTS = "~/study-results"


@dataclass(frozen=True)
class Launch:
    """A design that has passed every check. Making one writes nothing."""

    design: Design
    folder: Path
    streams: dict[str, Events]
    address: str | None
    cpus: int | None

    @classmethod
    def checked(cls, source: DesignSource, folder: Path, address: str | None, cpus: int | None) -> "Launch":
        """With no design, a folder that holds a study goes on with its own."""
        resumed = source is None and (folder / MANIFEST).exists()
        design = load_design(read_manifest(folder)["design"] if resumed else source)
        if cpus is not None and cpus < 1:
            raise StudyError(f"--cpus must be 1 or more, not {cpus}")
        check_feasible(design, local=is_private(address))
        for name in _users_predictors(design):
            make_predictor(name)
        if is_private(address):
            cpus = affordable_cpus(design, cpus)
        launch = cls(design, folder, read_streams(design), address, cpus)
        check_compatible(folder, design, launch._fingerprints)
        return launch

    def plan(self) -> Plan:
        return Plan(
            self.design, stream_runs(self.design, self.streams), lambda table: stored_keys(self.folder, table)
        )

    def run(self, store: Store, progress: Progress) -> Usage:
        """Compute and store what is missing. With nothing missing, Ray is not started."""
        # Another run may have used the folder between the first check and the lock.
        check_compatible(self.folder, self.design, self._fingerprints)
        store.merge()
        plan = self.plan()
        store.begin(self.design, self._fingerprints, plan.planned)
        if not plan.units:
            return Usage()
        progress("starting Ray", 0, plan.units)
        modules = [name.partition(":")[0] for name in _users_predictors(self.design)]
        try:
            with connect(self.address, self.cpus, modules) as runtime_env:
                from study.sweep.runner import Runner

                return Runner(plan, store, self.streams, self.cpus, runtime_env, progress).run()
        finally:
            store.merge()

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        return {label: fingerprint(events) for label, events in self.streams.items()}


def results_folder(out: str | Path, tracking_uri: str | None) -> Path:
    """Where results go. A job runs in Ray's temporary copy of the upload, where they would be lost."""
    if ":/" in str(out)[2:]:
        raise StudyError(
            "--out must be a folder; to reach an object store, give an MLflow server as --tracking-uri"
        )
    folder = Path(out).expanduser()
    if not inside_job():
        return folder
    if tracking_uri and tracking_uri.startswith("sqlite:") and not tracking_uri.startswith("sqlite:////"):
        raise StudyError(
            "this job's MLflow database would be lost with Ray's copy of the upload: give its absolute path"
        )
    if tracking_uri and is_server(tracking_uri):
        folder = Path(JOB_RESULTS).expanduser() / folder
    if not folder.is_absolute() or "runtime_resources" in folder.resolve().parts:
        raise StudyError(
            "this job's results would be lost with Ray's copy of the upload: "
            "give --out an absolute path, or an MLflow server as --tracking-uri"
        )
    return folder


def replay_unit(folder: Path, unit: str) -> pl.DataFrame:
    """Compute one unit in this process, so that a failure shows its traceback. Nothing is stored."""
    from study.sweep import work

    design = load_design(read_manifest(folder)["design"])
    try:
        keys = json.loads(unit)
        table = keys.pop("table")
        if table != "evaluation":
            batch = HistoryBatch.of_unit(table, design.seed, design.methods.counterfactual, keys)
    except (ValueError, KeyError, AttributeError, TypeError):
        raise StudyError(
            "that is not a unit: copy one from the `replay` column of failures.parquet"
        ) from None
    if table == "evaluation":
        streams = read_streams(design)
        run = next((run for run in stream_runs(design, streams) if next(run.unit_keys()) == keys), None)
        if run is None:
            raise StudyError(f"the design in {folder} has no such unit")
        part = work.evaluate_run(run, streams[run.data])
    else:
        part = work.compute_batch(batch)
    return unpack(io.BytesIO(part), table)


def _users_predictors(design: Design) -> list[str]:
    names = (design.methods.predictors if design.grid else []) + (
        design.streams.predictors if design.streams else []
    )
    return [name for name in names if ":" in name]
