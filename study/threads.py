"""Putting a second core to work, and keeping BLAS to one."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from study.errors import StudyError

T = TypeVar("T")
R = TypeVar("R")
_AHEAD = 2

_controller = cache(ThreadpoolController)


def thread_count(threads: int | None) -> int:
    """As many as were asked for, or one for each core that this process may use."""
    if threads is not None:
        if threads < 1:
            raise StudyError(f"threads must be 1 or more, not {threads}")
        return threads
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Make each item on a second thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` in order on one other thread, which keeps a few results ahead. Items are made on this thread."""
    coming: deque[Future[R]] = deque()
    with ThreadPoolExecutor(1) as pool:
        for item in items:
            coming.append(pool.submit(function, item))
            if len(coming) > _AHEAD:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


class _OneBlasThread(ContextDecorator):
    """The limit is the whole process's, so the first block to begin sets it and the last to end lifts it."""

    def __init__(self) -> None:
        # The garbage collector may end an abandoned generator's block at any point.
        self._lock, self._blocks, self._limit = threading.RLock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._limit.close()


one_blas_thread = _OneBlasThread()
"""For NumPy's matrices that gain nothing from more threads, whose sums would depend on the number."""
