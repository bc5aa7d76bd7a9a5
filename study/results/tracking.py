"""MLflow as a view of a study: one parent run, and a child for each grid point and method.

The Parquet tables are the record. Logging can be repeated at any time, and only brings the view up to date.
"""

import hashlib
import json
import logging
import math
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from study.errors import StudyError
from study.results.folder import read_layout, read_manifest, read_table
from study.results.local_mlflow import artifact_root
from study.results.schema import MANIFEST
from study.results.store import result_files

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

MLFLOW_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
"""Apply these before importing MLflow, and it sends nothing out."""
_OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}
"""Without this tag the UI opens an experiment on its pages for language models."""


def open_client(uri: str) -> "MlflowClient":
    os.environ.update(MLFLOW_QUIET)
    # MLflow's default is minutes of retries against a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    from mlflow import MlflowClient

    for chatty in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    return MlflowClient(uri)


def explain(error: Exception) -> str:
    """One line about a failure, without the password that a URI may hold."""
    return re.sub(r"://\S*@", "://", f"{type(error).__name__}: {error}".splitlines()[0])


def is_server(uri: str) -> bool:
    """Whether the store behind `uri` keeps artifacts itself, which a bare database does not."""
    return uri.startswith(("http", "databricks"))


def _database_file(uri: str) -> Path | None:
    from sqlalchemy import make_url

    return Path(make_url(uri).database or "") if uri.startswith("sqlite:") else None


def experiment_for(client: "MlflowClient", name: str, folder: Path) -> str:
    """The id of the experiment called `name`. Without a server, its artifacts go beside the database."""
    # A deleted experiment keeps its name taken.
    while (experiment := client.get_experiment_by_name(name)) and experiment.lifecycle_stage != "active":
        name += "+"
    if experiment:
        return experiment.experiment_id
    served = is_server(client.tracking_uri)
    home = database.parent if (database := _database_file(client.tracking_uri)) else folder
    return client.create_experiment(name, None if served else artifact_root(home), _OPENS_ON_RUNS)


def log_children(client: "MlflowClient", folder: Path, summaries: dict[str, pl.DataFrame]) -> "Run":
    """Bring the study's child runs up to date, and give their parent.

    `summaries` has, for each result table, one row per child: its key columns, then its metrics.
    """
    manifest = read_manifest(folder)
    design, study_tag = manifest["design"], {"study.id": manifest["id"]}
    runs = {
        run.data.tags.get("study.key"): run
        for run in _search(client, f"tags.`study.id` = '{manifest['id']}'")
    }
    parent = runs.get("parent") or client.create_run(
        experiment_for(client, design["name"], folder),
        tags={**study_tag, "study.key": "parent"},
        run_name=design["name"],
    )
    for table, summary in summaries.items():
        keys = [key for key in read_layout(folder).keys(table) if key in summary.columns]
        varied = [key for key in keys[:-1] if summary[key].n_unique() > 1]
        for row in summary.iter_rows(named=True):
            params = {key: str(value) for key in keys if (value := row.pop(key)) is not None}
            key = _digest(params)
            named = [params[keys[-1]], *(f"{name}={params[name]}" for name in varied if name in params)]
            tags = {
                "mlflow.parentRunId": parent.info.run_id,
                "mlflow.runName": " ".join(named),
                "table": table,
            }
            identity = {**study_tag, "study.key": key, **tags}
            child = runs.get(key) or client.create_run(parent.info.experiment_id, tags=identity)
            update_run(client, child, params, row, tags)
    return parent


def log_parent(client: "MlflowClient", folder: Path, parent: "Run", headline: dict[str, float]) -> None:
    """Give the parent the study's files, design, versions and headline figures."""
    manifest = read_manifest(folder)
    design = manifest["design"]
    for path in (folder / name for name in result_files(read_layout(folder))):
        if path.is_dir():
            client.log_artifacts(parent.info.run_id, str(path), path.name)
        elif path.exists():
            client.log_artifact(parent.info.run_id, str(path))
    # Tags, not parameters: extending a study changes its design, and MLflow's parameters cannot change.
    tags = {f"version.{name}": version for name, version in manifest["versions"].items()}
    tags |= {"mlflow.runName": design["name"], "study.design": json.dumps(design)[:8000]}
    failed = len(read_table(folder, "failures"))
    params = {"seed": str(design["seed"]), "format": str(manifest["format"])}
    update_run(
        client, parent, params, {**headline, "failed_units": failed}, tags, "FAILED" if failed else "FINISHED"
    )


def update_run(
    client: "MlflowClient",
    run: "Run",
    params: dict[str, str],
    metrics: dict[str, Any],
    tags: dict[str, str] | None = None,
    status: str = "FINISHED",
) -> None:
    """Log to a run and end it, unless it already says the same."""
    from mlflow.entities import Metric, Param, RunTag

    # MLflow would show an infinity as 1.8e308, so it is left out; NaN withdraws a value logged earlier.
    finite = {
        name: float(value) for name, value in metrics.items() if value is not None and math.isfinite(value)
    }
    digest = _digest([finite, tags])
    if run.data.tags.get("study.digest") == digest and run.info.status == status:
        return
    values, now = dict.fromkeys(run.data.metrics, math.nan) | finite, int(time.time() * 1000)
    new_tags = {**(tags or {}), "study.digest": digest}.items() - run.data.tags.items()
    client.log_batch(
        run.info.run_id,
        [Metric(name, value, now, 0) for name, value in values.items()],
        [Param(name, value) for name, value in params.items()],
        [RunTag(name, value) for name, value in new_tags],
    )
    client.set_terminated(run.info.run_id, status)


def fetch_study(run: str, uri: str, folder: Path) -> None:
    """Download a study from its parent run, given by id or, for the latest of that name, by name."""
    if folder.exists() and any(folder.iterdir()):
        raise StudyError(f"{folder} is not empty: choose another --out")
    if "://" not in uri or ((database := _database_file(uri)) and not database.is_file()):
        raise StudyError("--tracking-uri must be a server's address, or sqlite:/// and an existing database")
    try:
        _download(open_client(uri), run, folder)
    except StudyError:
        raise
    except Exception as error:
        raise StudyError(f"could not fetch from MLflow: {explain(error)}") from None


def _download(client: "MlflowClient", run: str, folder: Path) -> None:
    parents = _search(client, "tags.`study.key` = 'parent'")
    found = next((parent for parent in parents if run in (parent.info.run_id, parent.info.run_name)), None)
    if found is None or MANIFEST not in {file.path for file in client.list_artifacts(found.info.run_id)}:
        raise StudyError(f"that tracking server has no study with the id or name {run!r}")
    folder.mkdir(parents=True, exist_ok=True)
    client.download_artifacts(found.info.run_id, "", str(folder))
    # Artifacts cannot be deleted, so the failures of an earlier attempt may still be there.
    if found.info.status == "FINISHED":
        (folder / "failures.parquet").unlink(missing_ok=True)


def _search(client: "MlflowClient", condition: str) -> Iterator["Run"]:
    """Matching runs of every experiment, newest first."""
    experiments = [experiment.experiment_id for experiment in client.search_experiments(max_results=50_000)]
    page = client.search_runs(experiments, condition)
    yield from page
    while page.token:
        page = client.search_runs(experiments, condition, page_token=page.token)
        yield from page


def _digest(value: object) -> str:
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=12).hexdigest()
