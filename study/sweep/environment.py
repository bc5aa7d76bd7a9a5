"""Settings that keep a local Ray on loopback, silent and small."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

RAY_LOOPBACK = {
    # Despite its name this works on Linux too: without it Ray binds every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Not a URL, so the one report that a head sends with statistics off fails before a socket opens.
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
}
_NO_METRICS = {"RAY_enable_metrics_collection": "0", "RAY_task_events_report_interval_ms": "0"}
HOME = "USERPROFILE" if os.name == "nt" else "HOME"
"""The variable that says where `~` is."""
USER_HOME = "STUDY_USER_HOME"
_LOOKS, _LOOK_SECONDS = 500, 0.02


def thread_limits(threads: int) -> dict[str, str]:
    """Without these, Polars and Numba take every core of the node in each worker."""
    names = ("POLARS_MAX_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    return dict.fromkeys(names, str(threads))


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
    return {HOME: str(folder), **kept}


@contextmanager
def on_loopback() -> Iterator[None]:
    """Keep the Ray that starts or connects within this block on 127.0.0.1."""
    from unittest.mock import patch

    # Ray reads the first of the settings on import.
    with patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False), temporarily(RAY_LOOPBACK):
        yield


@contextmanager
def lean_head() -> Iterator[None]:
    """A Ray that starts within this block has no dashboard, autoscaler or log monitor, and minimal agents.

    A private Ray uses none of them, but `ray.init` has no options for this, and they double its start.
    """
    from unittest.mock import patch

    from ray._private import services

    def skip(*_: object, **__: object) -> None:
        pass

    with (
        temporarily(_NO_METRICS),
        patch.multiple(
            "ray._private.node.Node", start_api_server=skip, start_monitor=skip, start_log_monitor=skip
        ),
        patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
        patch.object(services, "get_node", partial(_once_a_node_is_up, services.get_node)),
    ):
        yield


def _once_a_node_is_up(get_node: Callable[[str, str], dict], address: str, node_id: str) -> dict:
    """Ray looks for its new node only once a second."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    cluster = GcsClient(address=address)
    for _ in range(_LOOKS):
        if cluster.get_all_node_info():
            break
        time.sleep(_LOOK_SECONDS)
    return get_node(address, node_id)


@contextmanager
def temporarily(variables: dict[str, str]) -> Iterator[None]:
    """Set variables for a block. Afterwards the whole environment is as before, whatever the block set."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
