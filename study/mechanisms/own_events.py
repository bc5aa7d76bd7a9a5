"""A user's event stream, with its oracle."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from study.arrays import Floats, Ints
from study.errors import NoRowsError, StudyError
from study.mechanisms.protocol import Cell, Realisation, TooFewEventsError, candidates_for
from study.prediction.plugins import Adapter, require_methods
from study.scoring.optimum import RankingTask
from study.streams.events import Events
from study.streams.queries import Queries
from study.streams.reading.events import read_events

MAX_ID = 100_000_000


def is_event_model(model: object) -> bool:
    return all(callable(getattr(model, method, None)) for method in ("simulate", "oracle"))


class _Oracle(Adapter):
    """Gets the stream's own ids and times, since those are what the model's law is about."""

    rules_out = True

    def __init__(self, name: str, new_model: Callable[[], Any], events: Events) -> None:
        super().__init__(name, new_model, {})
        self._stream = events

    def replay(self, events: Events, queries: Queries) -> Floats:
        scores = super().replay(events, queries)
        query = queries.positions()
        for wrong, fault in (
            (~(scores < np.inf), "gave NaN or plus infinity"),
            ((scores == -np.inf) & (queries.candidates == events.dst[query]), "ruled out what happened"),
        ):
            if wrong.any():
                raise StudyError(
                    f"{self._name} {fault} at event {query[wrong.argmax()]} (from 0, in time order): "
                    "its scores must be the logarithms of the probabilities that simulate draws with"
                )
        return scores

    def _renumbered(self, events: Events) -> Ints:
        if not events.ids.dtype.is_integer() or not events.ids.is_between(0, MAX_ID).all():
            raise StudyError(f"{self._name}: src and dst must be whole numbers from 0 to {MAX_ID:,}")
        return events.ids.to_numpy().astype(np.int64)

    def _times(self, events: Events, elapsed: Floats) -> Floats:
        # Adding the first time back can change the last digit.
        times = self._stream.time[self._stream.elapsed.searchsorted(elapsed)]
        return super()._times(events, times.astype(np.float64))


def _with_absent_nodes(events: Events, nodes: object) -> Events:
    """All of a model's `nodes`, if it numbers them from 0. A pool of those that occur tells of the future."""
    if (
        not isinstance(nodes, int | np.integer)
        or events.pool_rule != "nodes"
        or not events.ids.dtype.is_integer()
    ):
        return events
    if not events.ids.is_between(0, nodes - 1).all():
        return events
    absent = pl.Series(np.setdiff1d(np.arange(nodes), events.ids.to_numpy()))
    ids = pl.concat([events.ids.cast(pl.Int64), absent])
    return replace(events, ids=ids, pool=np.arange(nodes, dtype=np.int32))


class EventRealisation(Realisation):
    """The oracle reads past events only, so nothing is hidden and it is also the best forecast."""

    def __init__(self, cell: Cell, model: Any, name: str) -> None:
        super().__init__(cell)
        self._model, self._name = model, name

    @cached_property
    def _frame(self) -> Any:
        frame = self._model.simulate(np.random.default_rng(self.seed("history")))
        frame = pl.DataFrame(frame) if isinstance(frame, dict) else frame
        if not {"src", "dst", "time"} <= set(getattr(frame, "columns", ())):
            raise StudyError(f"{self._name}: simulate must return a frame with the columns src, dst and time")
        return frame

    @cached_property
    def _events(self) -> Events:
        try:
            events = read_events(self._frame, columns="src,dst,time", bipartite=False, extra=True)
        except NoRowsError as error:
            raise TooFewEventsError(str(error)) from None
        return _with_absent_nodes(events, getattr(self._model, "nodes", None))

    @property
    def columns(self) -> dict[str, Any]:
        return {"nodes": self._events.nodes if len(self._frame) else 0}

    def replayed(self) -> Events:
        return self._events

    def task(self, negatives: str) -> RankingTask:
        events = self._events
        sampler = candidates_for(
            events, negatives, self.seed("negatives"), bool((events.src == events.dst).any())
        )
        oracle = _Oracle(f"{self._name}: oracle()", self._new_oracle, events)
        task = RankingTask(sampler, oracle, oracle)
        oracle.fit(task.training(self.seed("oracle") % 2**31))
        return task

    def _new_oracle(self) -> Any:
        oracle = self._model.oracle()
        require_methods(oracle, f"{self._name}: oracle()")
        return oracle
