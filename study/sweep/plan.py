"""What a design asks for and the store lacks, handed out in batches."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from study.results.schema import GRID, KEYS
from study.sweep.batches import Batch, HistoryBatch, Span, StreamRun
from study.sweep.design import Design
from study.sweep.points import Point

SHORTEST_BATCH, LONGEST_BATCH = 0.25, 3.0
"""Seconds. Shorter batches spend their time in Ray; longer ones lose more to a fault."""
CPUS_PER_STRETCH, MOST_STRETCH = 64, 4
"""The driver's work is mostly per batch, so on a large cluster batches are up to this many times longer."""
SPREAD_EDGES = 45
"""A graph with more edges travels alone, and its edges spread over the actors."""


class _HistoryQueue:
    def __init__(self, work: HistoryBatch) -> None:
        self._work = work
        self._spans = deque(work.spans)
        self.units = self.units_left = work.units
        self.seconds_left = work.seconds

    def take(self, seconds: float) -> Batch:
        taken: list[Span] = []
        while self._spans and seconds > 0:
            span = self._spans[0]
            alone = span.point.edges > SPREAD_EDGES
            if alone and taken:
                break
            each = self._work.seconds_per_history(span)
            count = 1 if alone else min(len(span), math.ceil(seconds / each))
            taken.append(self._spans.popleft()[:count])
            if count < len(span):
                self._spans.appendleft(span[count:])
            seconds = 0 if alone else seconds - count * each
        return replace(self._work, spans=tuple(taken))


class _RunQueue:
    def __init__(self, runs: list[StreamRun]) -> None:
        self._runs = deque(sorted(runs, key=lambda run: -run.seconds))
        self.units = self.units_left = len(runs)
        self.seconds_left = sum(run.seconds for run in runs)

    def take(self, seconds: float) -> Batch:
        return self._runs.popleft()


class Plan:
    """The missing units of a design. `stored(table)` gives the keys of the rows that exist."""

    def __init__(
        self, design: Design, runs: Iterable[StreamRun], stored: Callable[[str], pl.DataFrame]
    ) -> None:
        runs, done = list(runs), set(stored("evaluation").rows())
        missing = [run for run in runs if tuple(next(run.unit_keys()).values()) not in done]
        self._queues: dict[str, _HistoryQueue | _RunQueue] = {"evaluation": _RunQueue(missing)}
        self.planned = {"evaluation": len(runs)}
        for table, methods in (
            ("estimation", design.methods.estimators),
            ("prediction", design.methods.predictors),
        ):
            spans = tuple(_missing_spans(design, methods, stored(table), KEYS[table][-1]))
            self._queues[table] = _HistoryQueue(
                HistoryBatch(table, design.seed, design.methods.counterfactual, spans)
            )
            self.planned[table] = design.histories * len(methods)
        self.units = self.units_left
        # Measured seconds per expected second, so that batches suit this hardware and users' own predictors.
        self._pace = dict.fromkeys(self._queues, 1.0)
        self._measured: set[str] = set()

    @property
    def units_left(self) -> int:
        return sum(queue.units_left for queue in self._queues.values())

    @property
    def seconds_left(self) -> float:
        """On one core."""
        return sum(queue.seconds_left * self._pace[table] for table, queue in self._queues.items())

    def take(self, cpus: int) -> Batch:
        """The next batch. Tables advance together, and batches shrink so that all CPUs finish together."""
        waiting = {table: queue for table, queue in self._queues.items() if queue.units_left}
        table = max(waiting, key=lambda name: waiting[name].units_left / waiting[name].units)
        longest = LONGEST_BATCH if table in self._measured else SHORTEST_BATCH
        stretch = min(max(cpus / CPUS_PER_STRETCH, 1), MOST_STRETCH)
        seconds = min(max(self.seconds_left / (8 * cpus), stretch * SHORTEST_BATCH), stretch * longest)
        batch = waiting[table].take(seconds / self._pace[table])
        waiting[table].units_left -= batch.units
        waiting[table].seconds_left -= batch.seconds
        return batch

    def observe(self, batch: Batch, seconds: float) -> None:
        self._pace[batch.table] = (self._pace[batch.table] + seconds / batch.seconds) / 2
        self._measured.add(batch.table)


def _missing_spans(
    design: Design, methods: list[str], stored: pl.DataFrame, method_key: str
) -> Iterator[Span]:
    if design.grid is None or not methods:
        return
    in_design = stored.filter(pl.col("model") < design.models, pl.col("replicate") < design.replicates)
    by_point = in_design.partition_by([*GRID, method_key], as_dict=True)
    # Large graphs go first, so that none is left to run alone at the end.
    for point in sorted(design.grid.points(), key=_size, reverse=True):
        missing = np.ones((design.models, design.replicates, len(methods)), bool)
        for column, method in enumerate(methods):
            if (rows := by_point.get((*point, method))) is not None:
                missing[rows["model"].to_numpy(), rows["replicate"].to_numpy(), column] = False
        while missing.any():
            pattern = missing.reshape(-1, len(methods))[missing.any(axis=2).argmax()].copy()
            alike = (missing == pattern).all(axis=2)
            missing[alike] = False
            yield Span(point, tuple(np.compress(pattern, methods).tolist()), *np.nonzero(alike))


def _size(point: Point) -> tuple[int, float]:
    return point.edges, point.triggers
