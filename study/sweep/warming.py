"""Compiling kernels while a private Ray starts, so that its workers find them in the cache."""

import hashlib
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from study.collector import collect_rarely
from study.compiled import cache_folder
from study.progress import Progress
from study.sweep import work
from study.sweep.batches import HistoryBatch
from study.sweep.queues import Queue

_QUICK_SECONDS = 0.2


@contextmanager
def warming(queues: Iterable[Queue]) -> Iterator[Callable[[Progress], None]]:
    """Beside the block, run one quick history of each kind of built-in work, and throw the rows away.

    Yields `wait(progress)`. Workers that began before it returned would each compile the same kernels.
    A mark in the cache spares later runs of the same code and methods.
    """
    samples = [batch for queue in queues if (batch := queue.sample()) and batch.seconds < _QUICK_SECONDS]
    processes: dict[Path, subprocess.Popen] = {}

    def wait(progress: Progress) -> None:
        for done, (mark, process) in enumerate(processes.items()):
            progress("compiling", done, len(processes))
            # A failure here happens again in the run, which records it.
            if process.wait() == 0:
                mark.touch()

    with ExitStack() as cleanup:
        for sample in samples:
            if not (mark := _mark_of(sample)).exists():
                processes[mark] = process = cleanup.enter_context(_start(sample))
                cleanup.callback(process.kill)
        yield wait


def _mark_of(sample: HistoryBatch) -> Path:
    digest = hashlib.sha256(repr([sample.generation.source.name, *sample.methods]).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return Path(cache_folder(), f"warmed-{digest.hexdigest()[:24]}")


def _start(sample: HistoryBatch) -> subprocess.Popen:
    with tempfile.TemporaryFile() as request:
        pickle.dump(sample, request)
        request.seek(0)
        return subprocess.Popen([sys.executable, "-m", __name__], stdin=request, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    collect_rarely()
    work.compute(pickle.load(sys.stdin.buffer))
