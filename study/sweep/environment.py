"""Settings that keep a local Ray and MLflow on loopback and silent. Apply them before importing either."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RAY_LOOPBACK = {
    # Despite its name this works on Linux too: without it Ray binds every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Not a URL, so the one report that a head sends with statistics off fails before a socket opens.
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
MLFLOW_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
ONE_THREAD = dict.fromkeys(
    ("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"
)
USER_HOME = "STUDY_USER_HOME"


def inside_job() -> bool:
    """Whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def private_home(folder: Path) -> dict[str, str]:
    """Variables under which a Ray head does not probe the cloud providers' metadata addresses.

    It skips the probe only if the home folder holds a launched cluster's configuration. Ray Tune reads
    the same file, so it must not go in the user's own home.
    """
    import site

    from study.compiled import cache_folder

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    kept = {
        USER_HOME: str(Path.home()),
        "NUMBA_CACHE_DIR": cache_folder(),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    return {"HOME": str(folder), **kept}


def keep_ray_on_loopback() -> None:
    os.environ.update(RAY_LOOPBACK)
    # Ray reads the first setting on import, which the caller may have done already.
    if constants := sys.modules.get("ray._private.ray_constants"):
        constants.ENABLE_RAY_CLUSTER = False  # type: ignore[attr-defined]


@contextmanager
def temporarily(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
