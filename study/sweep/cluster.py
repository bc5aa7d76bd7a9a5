"""Reaching Ray: a private local instance, a cluster by its address, or the cluster that runs this job."""

import logging
import os
import secrets
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

import study
from study.compiled import cache_folder
from study.errors import StudyError
from study.sweep.environment import ONE_THREAD, inside_job, keep_ray_on_loopback, private_home, temporarily
from study.sweep.watchdog import guarding

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


def is_private(address: str | None) -> bool:
    """Whether a run would start a Ray of its own."""
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return address in (None, "local") and not inside_job() and not connected


@contextmanager
def connect(address: str | None, cpus: int | None, modules: Iterable[str] = ()) -> Iterator[dict[str, Any]]:
    """Be connected to Ray, and yield the runtime environment for tasks and actors.

    `modules` are users' own, already imported here. A connection that the caller made is left open.
    """
    private = is_private(address)
    if private or (address or "").startswith(("127.", "localhost")):
        keep_ray_on_loopback()
    # Under `uv run`, Ray would upload the current folder and build a second environment for its workers.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    # A failed stage also fails those that follow it, and the runner reports the first only.
    os.environ.setdefault("RAY_IGNORE_UNHANDLED_ERRORS", "1")
    import ray

    with ExitStack() as cleanup:
        # A node on the head's machine unpacks a job's upload again, replacing the folder under the driver.
        cleanup.callback(os.chdir, Path.cwd())
        if not ray.is_initialized():
            cleanup.callback(ray.shutdown)
            if private:
                cleanup.enter_context(guarding(_start_private(cpus)))
            elif inside_job():
                ray.init(**_QUIET)
            else:
                _join(address, modules)
        yield {} if private else {"env_vars": ONE_THREAD}


def _start_private(cpus: int | None) -> set[psutil.Process]:
    """Start a Ray on loopback, and give its processes."""
    import ray

    # Given a token, Ray writes none to the home folder. It keeps the first for the life of the process.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    before = set(psutil.Process().children(recursive=True))
    with temporarily(private_home(Path(cache_folder(), "ray-home")) | ONE_THREAD):
        ray.init(address="local", num_cpus=cpus, num_gpus=0, include_dashboard=False, **_QUIET)
    return set(psutil.Process().children(recursive=True)) - before


def _join(address: str | None, modules: Iterable[str]) -> None:
    import ray

    paths = {Path(study.__file__).parent}
    for module in modules:
        file = Path(sys.modules[module.partition(".")[0]].__file__ or sysconfig.get_path("purelib"))
        if not file.is_relative_to(sysconfig.get_path("purelib")):
            paths.add(file.parent if file.name == "__init__.py" else file)
    try:
        ray.init(address=address, runtime_env={"py_modules": sorted(map(str, paths))}, **_QUIET)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise StudyError(f"cannot join the Ray cluster at {address}: {str(error).splitlines()[0]}") from None
