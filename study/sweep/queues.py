"""The missing units of a design, in queues that cut them into batches."""

import math
import random
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from study.resolver import Part
from study.results.schema import METHOD_KEY
from study.streams.events import Events
from study.sweep.batches import Batch, HistoryBatch, Span, StreamBatch
from study.sweep.costs import history_cost, run_cost
from study.sweep.design import Design, Generation
from study.sweep.streams import stream_runs

SHORTEST_BATCH = 0.25
"""Seconds. Shorter batches spend their time in Ray."""

StoredKeys = Mapping[str, pl.DataFrame]
"""The keys of each table's stored rows."""


class Queue:
    """Work of one kind. Its `pace`, measured seconds per expected second, suits batches to this hardware."""

    def __init__(self, whole: Sequence[Batch], memory: float) -> None:
        self.table, self.memory = whole[0].table, memory
        self.own_method = any(method.own for method in whole[0].methods.values())
        self.units = self.units_left = sum(batch.units for batch in whole)
        self._expected = sum(batch.seconds for batch in whole)
        self._pace, self._measured = 1.0, False

    @property
    def seconds_left(self) -> float:
        """On one core."""
        return max(self._expected, 0) * self._pace

    def take(self, seconds: float) -> Batch:
        batch = self._cut(seconds if self._measured else min(seconds, SHORTEST_BATCH))
        self.units_left -= batch.units
        self._expected -= batch.seconds
        return batch

    def observe(self, batch: Batch, seconds: float) -> None:
        self._pace, self._measured = (self._pace + seconds / batch.seconds) / 2, True

    def sample(self) -> HistoryBatch | None:
        """The cheapest history that runs built-in code only. It stays in the queue."""
        return None

    def _cut(self, seconds: float) -> Batch:
        raise NotImplementedError


class _RunQueue(Queue):
    def __init__(self, runs: list[StreamBatch]) -> None:
        super().__init__(runs, max(run.cost.bytes for run in runs))
        self._runs = deque(runs)

    def _cut(self, seconds: float) -> Batch:
        return self._runs.popleft()


class _HistoryQueue(Queue):
    def __init__(self, work: HistoryBatch) -> None:
        super().__init__([work], max(span.cost.bytes for span in work.spans))
        self._work = work
        # Costly points go first, so that none is left to run alone at the end.
        self._spans = deque(sorted(work.spans, key=lambda span: -span.cost.seconds))

    def sample(self) -> HistoryBatch | None:
        return None if self._work.runs_own_code else replace(self._work, spans=(self._spans[-1][:1],))

    def _cut(self, seconds: float) -> Batch:
        taken: list[Span] = []
        while self._spans and seconds > 0:
            span = self._spans[0]
            alone = span.cost.shareable > 1
            if alone and taken:
                break
            each = span.cost.seconds * self._pace
            count = 1 if alone else min(len(span), math.ceil(seconds / each))
            taken.append(self._spans.popleft()[:count])
            if count < len(span):
                self._spans.appendleft(span[count:])
            seconds = 0 if alone else seconds - count * each
        return replace(self._work, spans=tuple(taken))


class _OwnCodeQueue(_HistoryQueue):
    """Nothing is known of a user's code, so each grid point is measured on one history before it is batched.

    Points take turns in a random order, so that failures at the first few say something about all, and a
    run that gave up tries others next time. No row depends on the order.
    """

    def __init__(self, work: HistoryBatch) -> None:
        super().__init__(work)
        random.Random().shuffle(self._spans)
        self._seconds_each: dict[tuple, float] = {}

    def _cut(self, seconds: float) -> Batch:
        span = self._spans.popleft()
        each = self._seconds_each.get(tuple(span.point.values()), math.inf)
        count = 1 if span.cost.shareable > 1 else max(int(seconds / each), 1)
        if count < len(span):
            self._spans.append(span[count:])
        return replace(self._work, spans=(span[:count],))

    def observe(self, batch: Batch, seconds: float) -> None:
        super().observe(batch, seconds)
        assert isinstance(batch, HistoryBatch)
        (span,) = batch.spans
        self._seconds_each[tuple(span.point.values())] = max(seconds / len(span), 1e-4)


def history_queues(design: Design, stored: StoredKeys) -> Iterator[Queue]:
    """Built-in methods share each history. Each of a user's methods has its own queue."""
    if (generation := design.generation) is None:
        return
    for table, methods in (("estimation", design.estimators), ("prediction", design.predictors)):
        keys = stored[table].filter(pl.col("model") < design.models, pl.col("replicate") < design.replicates)
        by_point = keys.partition_by([*generation.layout.grid, METHOD_KEY[table]], as_dict=True)
        for group in ([part for part in methods if not part.own], *([part] for part in methods if part.own)):
            spans = tuple(_missing_spans(design, generation, table, group, by_point)) if group else ()
            if (work := HistoryBatch(table, generation, spans)).units:
                yield _OwnCodeQueue(work) if work.runs_own_code else _HistoryQueue(work)


def _missing_spans(
    design: Design, generation: Generation, table: str, methods: list[Part], stored: dict[tuple, pl.DataFrame]
) -> Iterator[Span]:
    for point in design.points:
        missing = np.ones((design.models, design.replicates, len(methods)), bool)
        for column, method in enumerate(methods):
            if (rows := stored.get((*point.values(), method.label))) is not None:
                missing[rows["model"].to_numpy(), rows["replicate"].to_numpy(), column] = False
        while missing.any():
            pattern = missing.reshape(-1, len(methods))[missing.any(axis=2).argmax()].copy()
            alike = (missing == pattern).all(axis=2)
            missing[alike] = False
            lacking = tuple(method for method, lacks in zip(methods, pattern, strict=True) if lacks)
            models, replicates = np.nonzero(alike)
            yield Span(point, lacking, models, replicates, history_cost(generation, table, lacking, point))


def run_queues(design: Design, streams: Mapping[str, Events], stored: StoredKeys) -> tuple[list[Queue], int]:
    """A queue for each stream and predictor, and how many runs the design has in all."""
    runs = list(stream_runs(design.streams, design.stream_predictors, design.seed, streams))
    done = set(stored["evaluation"].rows())
    if design.streams and design.streams.diagnose:
        diagnosed = set(stored["diagnosis"].rows())
        done -= {tuple(run.keys.values()) for run in runs if run.diagnosed} - diagnosed
    groups: dict[tuple[str, str], list[StreamBatch]] = {}
    for run in runs:
        if tuple(run.keys.values()) not in done:
            batch = StreamBatch(run, run_cost(run, streams[run.data]))
            groups.setdefault((run.data, run.method.label), []).append(batch)
    return [_RunQueue(group) for group in sorted(groups.values(), key=lambda own: -own[0].seconds)], len(runs)
