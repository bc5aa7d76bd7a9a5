"""Ends a private Ray's processes if their driver is killed.

Left alone, Ray's agents linger for a minute. Its idle workers stay for good wherever orphans go to another
process than the first, as in a desktop session.
"""

import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def guarding(processes: Iterable[psutil.Process]) -> Iterator[None]:
    """Until the block ends, the death of this process takes `processes` and their children with it."""
    command = [sys.executable, "-P", __file__, *(str(process.pid) for process in processes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _watch(pids: Iterable[str]) -> None:
    # Taken now, a handle refuses to signal another process that later gets the same id.
    parents = set()
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            parents.add(psutil.Process(int(pid)))
    processes, driver = set(parents), threading.Thread(target=sys.stdin.read)
    driver.start()
    # The parents die with the driver, and their children can then no longer be told.
    while driver.is_alive():
        for parent in parents:
            with suppress(psutil.NoSuchProcess):
                processes.update(parent.children())
        driver.join(1)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


if __name__ == "__main__":
    _watch(sys.argv[1:])
