"""MLflow as a view of a study: one parent run, and a child for each grid point and method.

The Parquet tables are the record. Logging can be repeated at any time, and only brings the view up to date.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from study.results.artifacts import Artifacts
from study.results.folder import read_manifest, read_table
from study.results.local_mlflow import Notes
from study.results.migration import format_1_params
from study.results.schema import METHOD_KEY, Layout
from study.results.tracking import digest_of, experiment_for, find_runs, shortened, update_run

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_PARENT = "parent"


class View:
    """One folder's runs in one store. Making it finds or creates the parent.

    Args:
        home: where a new experiment keeps its artifacts, if the store is no server.
        among_others: for a database that only shows several folders together. They share an experiment, and
            copies of one study stay apart.
        notes: tags for the runs that have to be created.
    """

    def __init__(
        self, client: "MlflowClient", folder: Path, home: Path, among_others: bool, notes: Notes
    ) -> None:
        self._client, self.folder, self._notes = client, folder, notes
        manifest = read_manifest(folder)
        self._id = digest_of([manifest["id"], str(folder)]) if among_others else manifest["id"]
        self._name = manifest["design"]["name"]
        # The oldest of a kind is the one that users may have written notes on.
        self._runs = find_runs(client, "study.id", self._id)[::-1]
        parent = next((run for run in self._runs if run.data.tags.get("study.key") == _PARENT), None)
        if parent is None:
            experiment = experiment_for(client, "studies" if among_others else self._name, home)
            suffix = self._free_suffix(experiment, among_others)
            tags = {"study.suffix": suffix, **self._naming(None, self._name + suffix)}
            parent = self._create(experiment, _PARENT, tags)
        self.parent, self._suffix = parent, parent.data.tags.get("study.suffix", "")
        self.artifacts = Artifacts(client, parent)

    def log_children(self, summaries: dict[str, pl.DataFrame]) -> None:
        """`summaries` has, for each result table, one row per child: its key columns, then its metrics."""
        layout = Layout(**read_manifest(self.folder)["layout"])
        children = [run for run in self._runs if run.data.tags.get("study.key") != _PARENT]
        known = {run.data.tags.get("study.key"): run for run in reversed(children)}
        deleted = find_runs(self._client, "study.withdrawn", self._id, deleted=True)
        withdrawn = {run.data.tags["study.key"]: run for run in reversed(deleted)}
        unused = {run.info.run_id for run in children}
        for table, summary in summaries.items():
            keys = [key for key in layout.keys(table) if key in summary.columns]
            method = METHOD_KEY[table]
            others = {
                label for other in summaries.keys() - {table} for label in summaries[other][METHOD_KEY[other]]
            }
            varied = [key for key in keys if key != method and summary[key].n_unique() > 1]
            free = [key for key in varied if key not in layout.derived]
            varied = free if summary.n_unique([method, *free]) == len(summary) else varied
            for row in summary.iter_rows(named=True):
                values = {key: value for key in keys if (value := row.pop(key)) is not None}
                params = {key: str(value) for key, value in values.items()}
                name = " ".join(
                    [params[method], *(f"{key}={params[key]}" for key in varied if key in params)]
                )
                if params[method] in others:
                    name += f" ({table})"
                key, earlier_key = _key(values), digest_of(format_1_params(table, params))
                child = known.get(key) or known.get(earlier_key)
                if child is None and (child := withdrawn.get(key)):
                    self._client.restore_run(child.info.run_id)
                self._notes.setdefault(key, self._notes.get(earlier_key, {}))
                tags = {"mlflow.parentRunId": self.parent.info.run_id, "table": table, "study.key": key}
                tags |= self._naming(child, name + self._suffix)
                child = child or self._create(self.parent.info.experiment_id, key, tags)
                update_run(self._client, child, params, row, tags)
                unused.discard(child.info.run_id)
        # Their rows were set aside. MLflow keeps a deleted run, notes and all, for when they are back.
        for run_id in unused:
            self._client.set_tag(run_id, "study.withdrawn", self._id)
            self._client.delete_run(run_id)

    def log_parent(self, headline: dict[str, float]) -> None:
        """Give the parent the study's files, design, versions and headline figures."""
        self.artifacts.upload(self.folder)
        self.artifacts.delete_parts()
        manifest = read_manifest(self.folder)
        design, failed = manifest["design"], len(read_table(self.folder, "failures"))
        # Tags, not parameters: extending a study changes its design, and MLflow's parameters cannot change.
        tags = {f"version.{name}": version for name, version in manifest["versions"].items()}
        tags |= {"study.design": json.dumps(design)[:8000], "study.name": self._name}
        tags |= self._naming(self.parent, self._name + self._suffix)
        params = {"seed": str(design["seed"]), "format": str(manifest["format"])}
        metrics = {**headline, "failed_units": failed, "missing_units": manifest["missing"]}
        status = "FAILED" if failed else "KILLED" if manifest["missing"] else "FINISHED"
        update_run(self._client, self._client.get_run(self.parent.info.run_id), params, metrics, tags, status)

    def announce(self) -> None:
        """Show that a job is running, and give a new head all that it needs to go on."""
        self._client.update_run(self.parent.info.run_id, status="RUNNING")
        self.artifacts.upload(self.folder)

    def _create(self, experiment: str, key: str, tags: dict[str, str]) -> "Run":
        identity = {"study.id": self._id, "study.key": key, "study.name": self._name}
        return self._client.create_run(experiment, tags=self._notes.get(key, {}) | identity | tags)

    def _free_suffix(self, experiment: str, always: bool) -> str:
        """What tells this study's runs from those of the others in its experiment."""
        parents = find_runs(self._client, "study.key", _PARENT)
        taken = {
            run.data.tags.get("study.suffix", "") for run in parents if run.info.experiment_id == experiment
        }
        plain = [] if always else [""]
        suffixes = [*plain, f" [{self.folder.name}]", f" [{self.folder.name} {self._id[:6]}]"]
        return next((suffix for suffix in suffixes if suffix not in taken), suffixes[-1])

    def _naming(self, run: "Run | None", name: str) -> dict[str, str]:
        """The tags that name a run, unless a user has renamed it."""
        if run is not None:
            # Format 1 did not record the name, which began with the study's or with a parameter.
            starts = (self._name, *run.data.params.values())
            given = run.data.tags.get("study.run_name")
            if not (run.info.run_name == given if given else run.info.run_name.startswith(starts)):
                return {}
        return dict.fromkeys(("mlflow.runName", "study.run_name"), shortened(name))


def _key(keys: dict[str, Any]) -> str:
    """The same for 1 and 1.0, since a grid key turns from whole numbers to fractions when one is added."""
    return digest_of(
        {
            name: int(value) if isinstance(value, float) and value.is_integer() else value
            for name, value in keys.items()
        }
    )
