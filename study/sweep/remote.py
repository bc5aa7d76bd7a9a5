"""The Ray task and the Ray actor. Each call returns its result and, apart from it, the seconds it took.

The driver waits on the seconds alone, so bulk results go from worker to worker by reference.
"""

import os
import time
from collections.abc import Callable
from typing import Any

import ray

from study.sweep import work
from study.sweep.environment import USER_HOME


class StageError(Exception):
    """What a stage raised, as text. Users' exceptions may not unpickle, and an exit would end the worker."""


def _timed(stage: Callable, *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    try:
        return stage(*arguments), time.perf_counter() - started
    except (Exception, SystemExit) as error:
        raise StageError(f"{type(error).__name__}: {error}") from None


# The driver does the retrying, because it also has to replace the lost slot.
@ray.remote(num_cpus=1, num_returns=2, max_retries=0)
def run_stage(stage: Callable, *arguments: Any) -> tuple[Any, float]:
    """Run one of the stages in `study.sweep.work`."""
    # A private Ray starts under a stand-in home folder, and users' predictors need the real one.
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ.pop(USER_HOME)
    return _timed(stage, *arguments)


# It shares its slot's CPU with the tasks, which would starve if it held that CPU.
@ray.remote(num_cpus=0)
class Estimator:
    """Fits per-edge problems. It keeps its kernels loaded, and no other state."""

    @ray.method(num_returns=2)
    def fit(self, fittings: list[work.Fitting], part: int, parts: int) -> tuple[Any, float]:
        return _timed(work.fit_batch, fittings, part, parts)
