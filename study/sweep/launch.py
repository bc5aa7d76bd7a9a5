"""From a design to stored rows: every check first, then a runner."""

import tomllib
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from study.errors import StudyError
from study.files import digest
from study.prediction.registry import make_predictor
from study.progress import Progress
from study.results.contents import DESIGN_FILE, ChangedCode, made_by, stored_keys
from study.results.folder import holds_study, read_manifest
from study.results.schema import STREAM_TABLES
from study.results.store import Store
from study.streams.events import Events
from study.sweep.capacity import affordable_cpus, check_driver, check_machine
from study.sweep.cluster import check_cluster, connect, is_private
from study.sweep.compatibility import (
    Continuation,
    Provenance,
    check_loaded_code,
    code_fingerprints,
    continuation,
    parts_by_role,
)
from study.sweep.design import Design, DesignSource, load_design
from study.sweep.in_process import run_in_process
from study.sweep.plan import Plan, log
from study.sweep.streams import read_streams, stream_runs
from study.sweep.usage import Usage
from study.sweep.warming import warming

_UNITS = ("estimation", "prediction", "evaluation", "diagnosis")
"""The tables whose keys tell which units are done."""


@dataclass(frozen=True)
class Launch:
    """A design that has passed every check. Making one writes nothing.

    Attributes:
        from_file: whether the design is the folder's own design.toml.
        found: the folder's manifest at the time of the checks, if it had one.
    """

    design: Design
    folder: Path
    streams: dict[str, Events]
    ray: bool
    address: str | None
    cpus: int | None
    from_file: bool
    provenance: Provenance
    changed_code: ChangedCode
    found: dict[str, Any] | None

    @classmethod
    def checked(
        cls,
        source: DesignSource,
        folder: Path,
        *,
        ray: bool = False,
        address: str | None = None,
        cpus: int | None = None,
        changed_code: ChangedCode = "refuse",
    ) -> "Launch":
        """With no design, a folder that holds a study goes on with its own."""
        found = _manifest_in(folder)
        design, from_file = _design_for(source, folder, found)
        if cpus is not None and cpus < 1:
            raise StudyError(f"--cpus must be 1 or more, not {cpus}")
        if address and not ray:
            raise StudyError("--no-ray runs in this process, so it takes no --address")
        check_driver(design)
        streams = read_streams(design.streams)
        # Before any constructor runs, since one may change the state of its module.
        made = Provenance.of(design, streams)
        if ray:
            check_loaded_code(design.parts())
        for part in (*design.predictors, *design.stream_predictors):
            if part.own or part.settings:
                make_predictor(part)
        launch = cls(design, folder, streams, ray, address, cpus, from_file, made, changed_code, found)
        check_machine(launch.plan, cpus, here=not ray or is_private(address), ray=ray)
        return launch

    @cached_property
    def plan(self) -> Plan:
        """Units whose rows in a lesser table were lost run again, though their main rows are stored."""
        lost = self.found["lost_tables"] if self.found else []

        def complete(table: str) -> pl.DataFrame:
            keys = self._kept_keys[table]
            if table == "estimation" and "coefficients" in lost:
                return keys.clear()
            if table == "diagnosis" and "queries" in lost:
                return keys.filter(pl.col("run") > 0)
            if table not in STREAM_TABLES and set(lost) - {"coefficients", *STREAM_TABLES}:
                return keys.filter(pl.col("model") + pl.col("replicate") > 0)
            return keys

        return Plan(self.design, self.streams, {table: complete(table) for table in _UNITS}, self.folder)

    def begin(self, store: Store) -> Plan:
        """Record the design, and give what is left to do."""
        store.merge()
        # The merge may have found parts or damage, and another run may have come between checks and lock.
        if (now := _manifest_in(self.folder)) != self.found:
            return replace(self, found=now).begin(store)
        going_on, record = self._continuation, self._record()
        for label in going_on.unverified:
            log.warning("The rows of %s have no fingerprint, and are taken to come from today's code", label)
        if going_on.discarded:
            store.discard(going_on.discarded)
        store.begin(record, going_on.layout, going_on.discarded, from_file=self.from_file)
        return self.plan

    def compute(self, plan: Plan, store: Store, progress: Progress) -> Usage:
        """Compute and store what is missing. With nothing missing, Ray is not started."""
        try:
            if not plan.units:
                usage = Usage()
            elif self.ray:
                usage = self._run_on_ray(plan, store, progress)
            else:
                usage = run_in_process(plan, store, self.streams, progress)
        finally:
            store.merge()
            self._accept_state(store)
        if not (self.folder / "failures.parquet").exists():
            store.amend(lost_tables=[])
        return usage

    def _run_on_ray(self, plan: Plan, store: Store, progress: Progress) -> Usage:
        progress("starting Ray", 0, plan.units)
        private = is_private(self.address)
        cpus = affordable_cpus(plan, self.cpus) if private else self.cpus
        gpus = any(lane.needs.gpus for lane in plan.lanes)
        with (
            warming(plan.queues if private else []) as wait_for_kernels,
            connect(self.address, cpus, gpus, self.design.parts()),
        ):
            from study.sweep.on_ray import RayRunner

            check_cluster(plan, private)
            wait_for_kernels(progress)
            return RayRunner(plan, store, self.streams, progress, cpus=cpus, private=private).run()

    @cached_property
    def _continuation(self) -> Continuation:
        return continuation(self.folder, self.design, self.provenance, self.changed_code)

    @cached_property
    def _kept_keys(self) -> dict[str, pl.DataFrame]:
        layout, kept = self._continuation.layout, {}
        for table in _UNITS:
            kept[table] = empty = pl.DataFrame(schema=layout.schema(table)).select(layout.keys(table))
            if self.found:
                keys = stored_keys(self.folder, table).filter(~made_by(self._continuation.discarded, table))
                kept[table] = keys.cast(empty.schema) if len(keys) else empty
        return kept

    def _record(self) -> dict[str, Any]:
        design, roles, kept, plan = self.design, parts_by_role(self.design), self._kept_keys, self.plan
        if self.found and self.found["lost_tables"]:
            # Units that run again for a lesser table do not count as missing.
            plan = Plan(design, self.streams, kept, self.folder)
        # A run that only lacks its diagnosis is missing, but adds no row to its own table.
        scored = set(kept["evaluation"].rows()) - set(kept["diagnosis"].rows())
        runs = stream_runs(design.streams, design.stream_predictors, design.seed, self.streams)
        undiagnosed = [key for run in runs if run.diagnosed and (key := tuple(run.keys.values())) in scored]
        unplanned = {table: len(kept[table]) - planned for table, planned in plan.planned.items()}
        for queue in plan.queues:
            unplanned[queue.table] += queue.units
        unplanned["evaluation"] -= len(undiagnosed)
        return {
            "design": design.resolved(),
            "methods": {table: [part.label for part in roles[table]] for table in plan.planned},
            "planned": plan.planned,
            "missing": plan.units,
            "unplanned": unplanned,
            "undiagnosed": undiagnosed,
            **asdict(self.provenance),
            "code": self._continuation.code,
        }

    def _accept_state(self, store: Store) -> None:
        """Code that fills a cache or counts its calls as it runs here is still the same code afterwards."""
        code = read_manifest(self.folder)["code"]
        with suppress(StudyError):
            for role, fingerprints in code_fingerprints(self.design).items():
                for label, now in fingerprints.items():
                    code[role][label] = list(dict.fromkeys([*code[role][label], now]))
        store.amend(code=code)


def _manifest_in(folder: Path) -> dict[str, Any] | None:
    return read_manifest(folder) if holds_study(folder) else None


def _design_for(source: DesignSource, folder: Path, manifest: dict[str, Any] | None) -> tuple[Design, bool]:
    """The design, and whether it is that of the folder's design.toml, as the user has edited it."""
    file = folder / DESIGN_FILE
    named = isinstance(source, str | Path) and Path(source).resolve() == file.resolve()
    if manifest is None or not (named or source is None):
        return load_design(source), False
    if not file.is_file() or digest(file.read_bytes()) == manifest.get("design_file"):
        return load_design(manifest["design"]), False
    design = load_design(file)
    if "name" not in tomllib.loads(file.read_text(encoding="utf-8-sig")):
        design = replace(design, name=manifest["design"]["name"])
    return design, True
