"""Putting a second core to work, and keeping BLAS to one."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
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


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For matrices too small to gain from more threads, whose sums would depend on the number."""
    with _controller().limit(limits=1, user_api="blas"):
        yield
