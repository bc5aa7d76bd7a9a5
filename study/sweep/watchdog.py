"""Ends a private Ray's processes if their driver is killed. Left alone, Ray's agents linger for a minute."""

import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def guarding(processes: Iterable[psutil.Process]) -> Iterator[None]:
    """Until the block ends, the death of this process takes `processes` with it."""
    command = [sys.executable, "-P", __file__, *(str(process.pid) for process in processes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _watch(pids: Iterable[str]) -> None:
    # Taken now, a handle refuses to signal another process that later gets the same id.
    processes = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


if __name__ == "__main__":
    _watch(sys.argv[1:])
