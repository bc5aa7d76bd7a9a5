"""The progress bar that long commands share."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from study.progress import silent

_LINE_SECONDS, _SETTLE_SECONDS = 20, 3


class _PlainLines:
    """A line for each stage that lasts, and then one every so often."""

    def __init__(self) -> None:
        self._stage, self._due = "", 0.0
        self._started = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._due = stage, now + _SETTLE_SECONDS if stage.startswith("waiting") else now
        if now >= self._due:
            print(
                f"[{now - self._started:5.0f} s] {stage}: {done:,} of {total:,}", file=sys.stderr, flush=True
            )
            self._due = now + _LINE_SECONDS


@contextmanager
def progress_bar(lines: bool = False) -> Iterator[Callable[[str, int, int], None]]:
    """Yield `report(stage, done, total)`, which draws on standard error.

    With no terminal it is silent or, with `lines`, prints plain lines for a log.
    """
    if not sys.stderr.isatty():
        yield _PlainLines() if lines else silent
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)

        def report(stage: str, done: int, total: int) -> None:
            if stage != bar.tasks[0].description:
                bar.reset(task, description=stage, total=total, completed=done)
            bar.update(task, completed=done, total=total)

        yield report
