"""From a design to stored rows: every check first, then a runner."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.prediction.registry import make_predictor
from study.progress import Progress
from study.results.folder import read_manifest
from study.results.schema import MANIFEST
from study.results.store import Store, stored_keys, widened
from study.results.tracking import is_server
from study.streams.events import Events
from study.sweep.capacity import affordable_cpus, check_driver, check_machine
from study.sweep.cluster import is_private
from study.sweep.compatibility import check_compatible, pinned_settings
from study.sweep.design import Design, DesignSource, load_design
from study.sweep.environment import inside_job
from study.sweep.in_process import run_in_process
from study.sweep.plan import Plan
from study.sweep.streams import fingerprint, read_streams
from study.sweep.usage import Usage
from study.sweep.warming import warming

JOB_RESULTS = "~/study-results"


@dataclass(frozen=True)
class Launch:
    """A design that has passed every check. Making one writes nothing."""

    design: Design
    folder: Path
    streams: dict[str, Events]
    ray: bool
    address: str | None
    cpus: int | None

    @classmethod
    def checked(
        cls, source: DesignSource, folder: Path, *, ray: bool, address: str | None, cpus: int | None
    ) -> "Launch":
        """With no design, a folder that holds a study goes on with its own."""
        resumed = source is None and (folder / MANIFEST).exists()
        design = load_design(read_manifest(folder)["design"] if resumed else source)
        if cpus is not None and cpus < 1:
            raise StudyError(f"--cpus must be 1 or more, not {cpus}")
        if address and not ray:
            raise StudyError("--no-ray runs in this process, so it takes no --address")
        check_driver(design)
        for part in (*design.predictors, *design.stream_predictors):
            if part.own or part.settings:
                make_predictor(part)
        launch = cls(design, folder, read_streams(design.streams), ray, address, cpus)
        check_compatible(folder, design, launch._fingerprints)
        check_machine(launch.plan(), cpus, here=not ray or is_private(address), ray=ray)
        return launch

    def plan(self) -> Plan:
        layout = widened(self.design.layout, self.folder)
        return Plan(
            self.design, self.streams, lambda table: stored_keys(self.folder, table, layout), self.folder
        )

    def run(self, store: Store, progress: Progress) -> Usage:
        """Compute and store what is missing. With nothing missing, Ray is not started."""
        # Another run may have used the folder between the first check and the lock.
        check_compatible(self.folder, self.design, self._fingerprints)
        store.merge()
        plan = self.plan()
        store.begin(self._record(plan), widened(self.design.layout, self.folder))
        if not plan.units:
            return Usage()
        try:
            if self.ray:
                return self._run_on_ray(plan, store, progress)
            return run_in_process(plan, store, self.streams, progress)
        finally:
            store.merge()

    def _run_on_ray(self, plan: Plan, store: Store, progress: Progress) -> Usage:
        from study.sweep.cluster import check_cluster, connect

        progress("starting Ray", 0, plan.units)
        private = is_private(self.address)
        cpus = affordable_cpus(plan, self.cpus) if private else self.cpus
        gpus = any(lane.needs.gpus for lane in plan.lanes)
        with (
            warming(plan) if private else nullcontext(),
            connect(self.address, cpus, gpus, self.design.parts()) as runtime_env,
        ):
            from study.sweep.on_ray import RayRunner

            check_cluster(plan, private)
            return RayRunner(
                plan, store, self.streams, progress, cpus=cpus, runtime_env=runtime_env, shared=not private
            ).run()

    def _record(self, plan: Plan) -> dict[str, Any]:
        design = self.design
        methods = {
            "estimation": design.estimators,
            "prediction": design.predictors,
            "evaluation": design.stream_predictors,
        }
        return {
            "design": design.resolved(),
            "methods": {table: [part.label for part in parts] for table, parts in methods.items()},
            "planned": plan.planned,
            "missing": plan.units,
            "unplanned": {
                table: len(stored_keys(self.folder, table, widened(design.layout, self.folder)))
                - planned
                + sum(queue.units for queue in plan.queues if queue.table == table)
                for table, planned in plan.planned.items()
            },
            "pinned": pinned_settings(design),
            "data": self._fingerprints,
        }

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
