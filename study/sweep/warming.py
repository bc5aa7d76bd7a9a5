"""Compiling kernels while a private Ray starts, so that its workers find them in the cache."""

import hashlib
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from study.compiled import cache_folder
from study.sweep import work
from study.sweep.plan import Plan

_QUICK_SECONDS = 0.2


@contextmanager
def warming(plan: Plan) -> Iterator[None]:
    """Beside the block, run one quick history of each kind of built-in work, and throw the rows away.

    A mark in the cache spares later runs of the same code and methods.
    """
    samples = [batch for queue in plan.queues if (batch := queue.sample()) and batch.seconds < _QUICK_SECONDS]
    digest = hashlib.sha256(
        repr([(batch.generation.source.name, list(batch.methods)) for batch in samples]).encode()
    )
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    mark = Path(cache_folder(), f"warmed-{digest.hexdigest()[:24]}")
    if not samples or mark.exists():
        yield
        return
    with tempfile.TemporaryFile() as request:
        pickle.dump(samples, request)
        request.seek(0)
        # A failure here happens again in the run, which records it.
        command = [sys.executable, "-m", __name__]
        with subprocess.Popen(command, stdin=request, stderr=subprocess.DEVNULL) as process:
            try:
                yield
            finally:
                process.kill()
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


if __name__ == "__main__":
    for sample in pickle.load(sys.stdin.buffer):
        work.compute(sample)
