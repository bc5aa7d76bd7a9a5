"""Timing a command with all that it starts, and a job on a Ray head of its own."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
RAY = [sys.executable, "-m", "ray.scripts.scripts"]
_START_SECONDS = 120


def run(command: list[str], **options: object) -> tuple[float, int]:
    """Seconds, and the peak bytes of the command's processes together."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, stdout=log, stderr=log, cwd=ROOT, **options)
        while True:
            with suppress(psutil.TimeoutExpired):
                # Reading proportional sizes is slow, so it is done less often as the command goes on.
                if process.wait(min(0.1 + (time.perf_counter() - started) / 15, 1)):
                    log.seek(0)
                    raise SystemExit(f"{' '.join(command)} failed:\n{log.read()}")
                return time.perf_counter() - started, peak
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until_listening(port: int, head: psutil.Popen) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while head.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise SystemExit("Ray's head did not start")


@contextmanager
def ray_head() -> Iterator[Callable[..., float]]:
    """A head on loopback, as a function that submits Python with its arguments and times it."""
    from study.compiled import cache_folder
    from study.results.tracking import MLFLOW_QUIET
    from study.sweep.environment import RAY_LOOPBACK, private_home

    names = ("port", "dashboard-port", "dashboard-agent-listen-port", "ray-client-server-port")
    ports = {name: free_port() for name in names}
    start = [*RAY, "start", "--head", "--block", "--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1"]
    start += [f"--{name}={port}" for name, port in ports.items()]
    submit = [*RAY, "job", "submit", f"--address=http://127.0.0.1:{ports['dashboard-port']}"]
    submit += ["--working-dir", ".", "--", sys.executable]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        env = os.environ | RAY_LOOPBACK | MLFLOW_QUIET | private_home(Path(cache_folder(), "ray-home"))
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_TMPDIR": scratch}
        with psutil.Popen(start, env=env, stdout=subprocess.DEVNULL) as head:
            try:
                wait_until_listening(ports["dashboard-port"], head)
                wait_until_listening(ports["dashboard-agent-listen-port"], head)
                yield lambda *arguments: run([*submit, *map(str, arguments)], env=env)[0]
            finally:
                for process in [*head.children(recursive=True), head] if head.poll() is None else []:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
