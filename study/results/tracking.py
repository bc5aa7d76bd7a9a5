"""Talking to MLflow: a client that neither waits for ever nor gives up on a busy server, and its runs."""

import json
import logging
import math
import os
import posixpath
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from study.errors import StudyError
from study.files import digest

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
_BOUNDED = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "PGCONNECT_TIMEOUT": "30",
}
"""MLflow's defaults wait for many minutes on a server that is down. The user's own values are kept."""
_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_FIRST_ANSWER, _LATER_ANSWERS, _BUSY_SECONDS = 10, 30, 120
_BUSY = re.compile(
    r"(too many|error code) (429|503) "
    r"|^(REQUEST_LIMIT_EXCEEDED|RESOURCE_EXHAUSTED|TEMPORARILY_UNAVAILABLE|INTERNAL_ERROR)"
)
"""MLflow drops the status of an answer in JSON, and calls a gateway's an internal error."""
_OPENS_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}
"""Without this tag the UI opens an experiment on its pages for language models."""
_LONGEST_NAME = 250

Result = TypeVar("Result")


class _PatientClient:
    def __init__(self, client: "MlflowClient") -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._client, name)
        return partial(patiently, found) if callable(found) else found


def patiently(call: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Repeat a call for as long as a rate limit may last. MLflow has one count for these and for silence."""
    deadline, pause = time.monotonic() + _BUSY_SECONDS, 1
    while True:
        try:
            return call(*arguments, **options)
        except Exception as error:
            if not _BUSY.search(str(error)) or time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 15)


def open_client(uri: str) -> "MlflowClient":
    """This sets up the process's environment and logging for MLflow, so a study does it in another."""
    os.environ.update(_BOUNDED | dict(os.environ) | MLFLOW_QUIET)
    from mlflow import MlflowClient

    for chatty in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    client = cast(MlflowClient, _PatientClient(MlflowClient(uri)))
    if is_server(uri) and _TIMEOUT not in os.environ:
        os.environ[_TIMEOUT] = str(_FIRST_ANSWER)
        try:
            client.search_experiments(max_results=1)
        finally:
            del os.environ[_TIMEOUT]
        os.environ[_TIMEOUT] = str(_LATER_ANSWERS)
    return client


@contextmanager
def consulting(uri: str) -> Iterator["MlflowClient"]:
    """A client for reading from an existing store, whose failures are one line."""
    try:
        if (database := database_file(uri)) and not database.is_file():
            raise StudyError(f"there is no database {database}")
        yield open_client(uri)
    except StudyError:
        raise
    except Exception as error:
        raise StudyError(f"could not read from MLflow: {explain(error)}") from None


def study_experiments(uri: str) -> list[str]:
    """The ids of the experiments that hold studies."""
    with consulting(uri) as client:
        found = sorted({run.info.experiment_id for run in find_runs(client, "study.key", "parent")})
    if not found:
        raise StudyError("that database holds no study: add one with `study report DIR --tracking-uri URI`")
    return found


def explain(error: Exception) -> str:
    """One line about a failure, without the password that a URI may hold."""
    return re.sub(r"://\S*@", "://", f"{type(error).__name__}: {error}".splitlines()[0])


def is_server(uri: str | None) -> bool:
    """Whether the store behind `uri` keeps artifacts itself, which a bare database does not."""
    return uri is not None and uri.startswith(("http", "databricks"))


def database_file(uri: str) -> Path | None:
    if not uri.startswith("sqlite:"):
        return None
    from sqlalchemy import make_url

    return Path(make_url(uri).database or "")


def artifact_root(folder: Path) -> str:
    return (folder.resolve() / "mlartifacts").as_uri()


def experiment_for(client: "MlflowClient", name: str, folder: Path) -> str:
    """The id of the experiment called `name`. Without a server, a new one keeps its artifacts in `folder`."""
    # A deleted experiment keeps its name taken.
    while (experiment := client.get_experiment_by_name(name)) and experiment.lifecycle_stage != "active":
        name += "+"
    if experiment:
        return experiment.experiment_id
    root = None if is_server(client.tracking_uri) else artifact_root(folder)
    return client.create_experiment(name, root, _OPENS_ON_RUNS)


def find_runs(client: "MlflowClient", key: str, value: str, deleted: bool = False) -> list["Run"]:
    """The runs of every experiment that have a tag, newest first."""
    from mlflow.entities import ViewType

    kinds = ViewType.DELETED_ONLY if deleted else ViewType.ACTIVE_ONLY
    experiments = [experiment.experiment_id for experiment in _pages(client.search_experiments)]
    search = partial(client.search_runs, experiments, f"tags.`{key}` = '{value}'", kinds)
    return list(_pages(search)) if experiments else []


def _pages(search: Callable[..., Any]) -> Iterator[Any]:
    yield from (page := search())
    while page.token:
        yield from (page := search(page_token=page.token))


def update_run(
    client: "MlflowClient",
    run: "Run",
    params: dict[str, str],
    metrics: dict[str, Any],
    tags: dict[str, str] | None = None,
    status: str = "FINISHED",
) -> None:
    """Log to a run and set its status, unless it already says the same. What users added to it stays."""
    from mlflow.entities import Metric, Param, RunTag

    # MLflow would show an infinity as 1.8e308, so it is left out; NaN withdraws a value logged earlier.
    named = {_as_key(name): value for name, value in metrics.items()}
    finite = {
        name: float(value) for name, value in named.items() if value is not None and math.isfinite(value)
    }
    stamp = digest_of([finite, params, tags])
    if run.data.tags.get("study.digest") == stamp and run.info.status == status:
        return
    ours = {*named, *run.data.tags.get("study.metrics", "").split(",")}
    values, now = dict.fromkeys(ours & run.data.metrics.keys(), math.nan) | finite, int(time.time() * 1000)
    record = {"study.digest": stamp, "study.metrics": ",".join(finite)[:5000]}
    client.log_batch(
        run.info.run_id,
        [Metric(name, value, now, 0) for name, value in values.items()],
        # A parameter cannot change, not even from 1 to 1.0.
        [
            Param(_as_key(name), value)
            for name, value in params.items()
            if _as_key(name) not in run.data.params
        ],
        [RunTag(name, value) for name, value in ((tags or {}) | record).items() - run.data.tags.items()],
    )
    client.set_terminated(run.info.run_id, status)


def _as_key(name: str) -> str:
    """MLflow's keys are paths of letters, digits, spaces and `_-.:`, which a label need not be."""
    key = re.sub(r"[^\w\-.:/ ]", "_", name)
    if posixpath.normpath(key) != key or key.startswith(("/", "..")) or key == ".":
        key = re.sub(r"[./]", "_", key)
    return shortened(key)


def shortened(name: str) -> str:
    """A name that MLflow takes, and that still differs from others."""
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 9]} {digest_of(name)[:8]}"


def digest_of(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True).encode())
