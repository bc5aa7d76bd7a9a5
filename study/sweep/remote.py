"""The Ray task and the Ray actors. Each call returns its result and, apart from it, a small receipt.

The driver waits on the receipts alone, so bulk results go from worker to worker by reference.
"""

import logging
import os
import threading
import time
import warnings
from collections.abc import Callable
from logging.handlers import BufferingHandler
from typing import Any, NamedTuple

import psutil
import ray

from study.sweep import work
from study.sweep.environment import HOME, USER_HOME

_MOST_WARNINGS = 20
_STAY_SECONDS = 30
_stays: list[threading.Timer] = []


class StageError(Exception):
    """What a stage raised, as text. Users' exceptions may not unpickle, and an exit would end the worker."""


class Receipt(NamedTuple):
    """A call's time and, for users' code, what it warned of and the worker's memory afterwards."""

    seconds: float
    warnings: tuple[str, ...] = ()
    memory: int = 0


def _timed(stage: Callable, *arguments: Any) -> tuple[Any, Receipt]:
    started = time.perf_counter()
    try:
        return stage(*arguments), Receipt(time.perf_counter() - started)
    except (Exception, SystemExit) as error:
        raise StageError(f"{type(error).__name__}: {error}") from None


def _stay() -> None:
    """Keep this worker while its slot's actor fits, since the next would have to import everything again.

    Ray ends a worker that has been idle for a second, unless it owns an object. One that it owned for good
    would keep its node from being scaled down.
    """
    if _stays:
        _stays.pop().cancel()
    owned = [ray.put(None)]
    _stays.append(timer := threading.Timer(_STAY_SECONDS, owned.clear))
    timer.daemon = True
    timer.start()


# The driver does the retrying, because it also has to replace the lost slot.
@ray.remote(num_cpus=1, num_returns=2, max_retries=0)
def run_stage(stage: Callable, *arguments: Any) -> tuple[Any, Receipt]:
    """Run one of the stages in `study.sweep.work`."""
    result = _timed(stage, *arguments)
    _stay()
    return result


# An actor shares its slot's CPU with the tasks, which would starve if it held that CPU.
@ray.remote(num_cpus=0)
class Estimator:
    """Fits problems with the built-in estimators. It keeps its kernels loaded, and no other state."""

    @ray.method(num_returns=2)
    def fit(self, problems: list, piece: int, pieces: int) -> tuple[Any, Receipt]:
        return _timed(work.fit_problems, problems, piece, pieces)


@ray.remote(num_cpus=0)
class OwnCode:
    """Runs the stages that call a user's code, in a process that can be given a GPU, and be replaced."""

    def __init__(self) -> None:
        # A private Ray starts under a stand-in home folder, and users' code needs the real one.
        if USER_HOME in os.environ:
            os.environ[HOME] = os.environ.pop(USER_HOME)
        self._log = BufferingHandler(10_000)
        self._log.setLevel(logging.WARNING)
        logging.getLogger().addHandler(self._log)

    def ready(self) -> None:
        """Returns once the process has started."""

    @ray.method(num_returns=2)
    def run(self, stage: Callable, *arguments: Any) -> tuple[Any, Receipt]:
        self._log.flush()
        with warnings.catch_warnings(record=True) as caught:
            result, receipt = _timed(stage, *arguments)
        said = [f"{own.category.__name__}: {own.message}" for own in caught]
        said += [record.getMessage() for record in self._log.buffer]
        heard = tuple(dict.fromkeys(said))[:_MOST_WARNINGS]
        # Shared memory holds the streams, which are no leak.
        memory = psutil.Process().memory_info()
        return result, Receipt(receipt.seconds, heard, memory.rss - getattr(memory, "shared", 0))
