"""Reaching Ray: a private local instance, a cluster by its address, or the cluster that runs this job.

Several of Ray's private names are used here and in `environment`, which is why its version is bounded.
"""

import logging
import os
import re
import secrets
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

import study
from study.compiled import cache_folder
from study.errors import StudyError
from study.resolver import Part, first_line
from study.sweep.environment import (
    inside_job,
    lean_head,
    on_loopback,
    private_home,
    temporarily,
    thread_limits,
)
from study.sweep.fingerprints import Reach
from study.sweep.plan import Plan
from study.sweep.watchdog import guarding

_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_CLIENT_ATTEMPTS = 3
_DRIVER = {
    # Under `uv run`, Ray would upload the current folder and build a second environment for its workers.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # A failed stage also fails those that follow it, and the runner reports the first only.
    "RAY_IGNORE_UNHANDLED_ERRORS": "1",
}


def is_private(address: str | None) -> bool:
    """Whether a run would start a Ray of its own."""
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return address in (None, "local") and not inside_job() and not connected


@contextmanager
def connect(
    address: str | None, cpus: int | None = None, gpus: bool = False, parts: Iterable[Part] = ()
) -> Iterator[None]:
    """Be connected to Ray.

    A private Ray takes `cpus`, and the machine's GPUs if `gpus`. Workers are given the modules that
    `parts` use. A connection that the caller made is left open, and the environment is left as it was.
    """
    private, parts = is_private(address), list(parts)
    with ExitStack() as cleanup:
        cleanup.enter_context(temporarily(_DRIVER | dict(os.environ)))
        import ray

        check_sendable(parts)
        if private or re.match(r"(ray://)?(127\.|localhost)", address or ""):
            cleanup.enter_context(on_loopback())
        # A node on the head's machine unpacks a job's upload again, replacing the folder under the driver.
        cleanup.callback(os.chdir, Path.cwd())
        if not ray.is_initialized():
            if private:
                cleanup.enter_context(_own_token())
            cleanup.callback(ray.shutdown)
            if private:
                cleanup.enter_context(guarding(_start_private(cpus, gpus, users_modules(parts))))
            elif inside_job():
                _init("connect to this job's cluster")
            else:
                modules = {Path(study.__file__).parent, *users_modules(parts)}
                _join(str(address), {"py_modules": sorted(map(str, modules))})
        yield


def check_cluster(plan: Plan, private: bool) -> int:
    """Refuse work that no node can take, now or after autoscaling. Gives the cluster's present CPUs."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    workers = [node for node in nodes if node.get("CPU")]
    # A cluster with no workers may yet be given any.
    if kinds := workers if private else _autoscaled_kinds(workers):
        for needs in (lane.needs for lane in plan.lanes):
            asked = {"CPU": needs.cpus, "GPU": needs.gpus, "memory": needs.memory}
            # The autoscaler learns a kind's memory only once a node of it is up.
            unknown = {"memory": needs.memory}
            if not any(all((unknown | kind).get(key, 0) >= asked[key] for key in asked) for kind in kinds):
                place = "this machine does not have" if private else "no node of the cluster has"
                raise StudyError(
                    f"one unit needs {needs}, which {place}: make the design's sizes or [resources] smaller"
                )
    return int(sum(node["CPU"] for node in workers))


def _autoscaled_kinds(workers: list[dict[str, float]]) -> list[dict[str, float]]:
    """The present workers, and the kinds that the autoscaler may add. Empty if those cannot be known."""
    from ray._private.state import state
    from ray.util.client import ray as client

    if client.is_connected():
        return []
    config = state.get_cluster_config()
    kinds = [dict(group.resources) for group in config.node_group_configs] if config else []
    return workers + [kind for kind in kinds if kind.get("CPU")]


@contextmanager
def _own_token() -> Iterator[None]:
    """Given a token, Ray writes none to the home folder. It keeps the first that it reads unless told."""
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    forget = AuthenticationTokenLoader.instance().reset_cache
    try:
        with temporarily({"RAY_AUTH_TOKEN": secrets.token_hex(32)}):
            forget()
            yield
    finally:
        forget()


def _start_private(cpus: int | None, gpus: bool, modules: set[Path]) -> set[psutil.Process]:
    """Start a Ray on loopback, and give the processes that run it."""
    before = set(psutil.Process().children())
    variables = private_home(Path(cache_folder(), "ray-home")) | thread_limits(1)
    # Of the driver's `sys.path`, Ray gives its workers only the current folder and the script's.
    inherited = {Path.cwd(), Path(sys.argv[0]).absolute().parent}
    if folders := sorted(map(str, {path.parent for path in modules} - inherited)):
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), *folders]))
    with temporarily(variables), lean_head():
        options = {"num_cpus": cpus, "num_gpus": None if gpus else 0, "include_dashboard": False}
        _init("start a local Ray (--no-ray runs without it)", address="local", **options)
    return set(psutil.Process().children()) - before


def check_sendable(parts: Sequence[Part]) -> None:
    from ray import cloudpickle

    for part in parts:
        try:
            cloudpickle.dumps(part)
        except Exception as error:  # An object's own pickling may raise anything.
            raise StudyError(
                f"{part.label} cannot be sent to Ray's workers ({first_line(error)}): "
                "make that object inside your function or class, or run with ray=False"
            ) from None


def users_modules(parts: Sequence[Part]) -> set[Path]:
    """The files and packages that parts use and that are not installed, with the loaded files beside them.

    A module may import one of those without the part's ever using it.
    """
    installed = [sysconfig.get_path(kind) for kind in ("purelib", "stdlib")]

    def paths(name: str) -> list[Path]:
        members = getattr(sys.modules.get(name), "__dict__", {})
        places = members.get("__path__") or [members.get("__file__")]
        found = [Path(place).absolute() for place in places if place and name != "__main__"]
        return [path for path in found if not any(map(path.is_relative_to, installed))]

    names = {module.partition(".")[0] for part in parts if part.own for module in Reach(part).modules}
    used = {path for name in names for path in paths(name)}
    folders = {path.parent for path in used}
    loaded = (path for name in list(sys.modules) if "." not in name for path in paths(name))
    return used | {path for path in loaded if path.suffix == ".py" and path.parent in folders}


def _join(address: str, runtime_env: dict[str, Any]) -> None:
    """Ray's client server now and then fails to start a client's session, and then starts the next."""
    import ray

    for attempts_left in reversed(range(_CLIENT_ATTEMPTS)):
        try:
            _init(f"join the Ray cluster at {address}", address=address, runtime_env=runtime_env)
            return
        except StudyError as error:
            if not (attempts_left and isinstance(error.__context__, ConnectionAbortedError)):
                raise
            ray.shutdown()


def _init(purpose: str, **options: Any) -> None:
    import ray

    try:
        ray.init(**options, **_QUIET)
    except Exception as error:  # Ray raises plain exceptions for much that can go wrong here.
        lines = str(error).strip().splitlines() or [type(error).__name__]
        # A line that ends in a colon introduces another process's traceback.
        raise StudyError(f"cannot {purpose}: {lines[-1] if lines[0].endswith(':') else lines[0]}") from None
