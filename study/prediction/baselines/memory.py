"""What the baselines share: following a stream, and reading a source's row for a list of candidates."""

import inspect
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean_subroutine
from study.prediction.protocol import Predictor
from study.prediction.sparse import EMPTY, PairTable, find, span
from study.streams.events import Events
from study.streams.queries import Queries

_CATCH_UP = 1 << 20


class Step(NamedTuple):
    """A chunk of queries for a kernel, whose memory holds the first `seen` events.

    The event arrays end where the last query's history does, so a kernel cannot read past it.
    """

    seen: int
    src: Codes
    dst: Codes
    elapsed: Floats
    query_src: Codes
    query_elapsed: Floats
    visible: Ints
    offsets: Ints
    candidates: Codes


class Baseline(Predictor):
    """A predictor whose one kernel takes in events and answers queries by turns."""

    ignores_lists = True
    _nodes = 0
    _seen = 0

    @abstractmethod
    def _forget(self, nodes: int) -> None:
        """Start an empty memory."""

    @abstractmethod
    def _run(self, step: Step) -> np.ndarray:
        """Take in the step's new events, and give a value or a row of values per candidate."""

    def replay(self, events: Events, queries: Queries) -> Floats:
        return self._answer(events, queries)

    def restore(self, parameters: dict[str, Any]) -> None:
        # The constructor refuses the settings that would take a kernel out of bounds.
        type(self)(**{name: parameters[name] for name in inspect.signature(type(self)).parameters})
        for name in self.parameters():
            setattr(self, name, parameters[name])
        self._nodes = 0

    def _answer(self, events: Events, queries: Queries) -> np.ndarray:
        first = int(queries.visible[0]) if len(queries) else self._seen
        if first < self._seen or events.nodes != self._nodes:
            self._forget(events.nodes)
            self._nodes, self._seen = events.nodes, 0
        # Tables reserve room as if every event were a new pair, so a long history goes in by parts.
        for stop in range(self._seen + _CATCH_UP, first, _CATCH_UP):
            nothing = np.zeros(2, np.int64), queries.candidates[:0]
            self._step(events, Queries(queries.src[:1], queries.elapsed[:1], np.array([stop]), *nothing))
        return self._step(events, queries)

    def _step(self, events: Events, queries: Queries) -> np.ndarray:
        stop = int(queries.visible[-1]) if len(queries) else self._seen
        history: tuple[np.ndarray, ...] = (events.src[:stop], events.dst[:stop], events.elapsed[:stop])
        asked: tuple[np.ndarray, ...] = (
            queries.src,
            queries.elapsed,
            queries.visible,
            queries.offsets,
            queries.candidates,
        )
        values = self._run(Step(self._seen, *map(_read_only, (*history, *asked))))
        self._seen = stop
        return values


def _read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles anew for each mix of read-only and writable arrays, and Ray and Polars give both."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@lean_subroutine
def look_up(table: PairTable, row: int, listed: Codes, slots: Ints) -> None:
    """Set `slots[z]`, EMPTY until now, for each listed z that the row holds; a short row is set whole."""
    start, stop = span(table, row)
    if stop - start > 4 * len(listed):
        for key in listed:
            slots[key] = find(table, row, key)
    else:
        for slot in range(start, stop):
            if table.keys[slot] != EMPTY:
                slots[table.keys[slot]] = slot


@lean_subroutine
def release(table: PairTable, row: int, listed: Codes, slots: Ints) -> None:
    """Undo `look_up`."""
    start, stop = span(table, row)
    for key in listed if stop - start > 4 * len(listed) else table.keys[start:stop]:
        if key != EMPTY:
            slots[key] = EMPTY
