"""What both count predictors do with their memory: follow a stream, go back, grow, and be saved."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from study.errors import StudyError
from study.prediction.counts.block import Block, take_contexts
from study.prediction.counts.state import byte_count, from_arrays, grown, to_arrays
from study.progress import Progress, silent
from study.streams.events import Events
from study.streams.queries import Queries

_BLOCK_EVENTS = 1 << 15
_BOOKMARK_BYTES = 512_000_000
_STATE = "state"
_UNFINISHED = 1 << 62
"""As the number of events held, it is more than any query may see."""


class Memory(ABC):
    """A `state` that holds the first `held` events of one stream."""

    def __init__(self) -> None:
        self._start_from(self._blank(0), 0, 0)

    def _start_from(self, state: Any, nodes: int, held: int) -> None:
        self.state, self.nodes, self.held = state, nodes, held
        self._bookmark: tuple[Any, int, int] | None = None
        self._room = 0

    @abstractmethod
    def _blank(self, nodes: int) -> Any:
        """The state before the first event, as nested named tuples of arrays. It has `history`."""

    @abstractmethod
    def _make_room(self, nodes: int) -> None:
        """Set up the scratch space that depends on the number of nodes."""

    def arrays(self) -> dict[str, np.ndarray]:
        """A copy, as `Predictor.memory` gives it."""
        if self.held in (0, _UNFINISHED):
            return {}
        return {"held": np.array([self.held]), **to_arrays(self.state, _STATE)}

    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Take over `arrays()`, as `Predictor.remember` does."""
        if not arrays:
            self._start_from(self._blank(0), 0, 0)
            return
        try:
            held = np.asarray(arrays.get("held"))
            if held.dtype != np.int64 or held.shape != (1,) or held[0] < 0:
                raise ValueError("held is not a number of events")
            nodes = max((len(array) for name, array in arrays.items() if name.endswith(".rows")), default=0)
            state = from_arrays(self._blank(nodes), _STATE, arrays, nodes)
        except (TypeError, ValueError) as error:
            raise StudyError(f"the memory is damaged or is another predictor's: {error}") from None
        self._start_from(state, nodes, int(held[0]))

    def bookmark(self) -> None:
        """Keep a copy if the state is small, so that the next step back need not start from nothing."""
        is_small = byte_count(self.state) <= _BOOKMARK_BYTES
        self._bookmark = (deepcopy(self.state), self.nodes, self.held) if is_small else None

    @contextmanager
    def walking(
        self, events: Events, queries: Queries, candidates: int, progress: Progress = silent
    ) -> Iterator[Iterator[tuple[int, Block]]]:
        """Gives blocks of about this many candidates, each with the position of its first query.

        The caller absorbs every block's events. If it stops short, the next walk starts over, since the
        tables disagree on what they hold. A long run of events comes as blocks without queries.
        """
        if len(queries):
            self._prepare(events.nodes, int(queries.visible[0]))
        held, self.held = self.held, _UNFINISHED
        yield self._blocks(events, queries, held, candidates, progress)
        self.held = int(queries.visible[-1]) if len(queries) else held

    def _blocks(
        self, events: Events, queries: Queries, held: int, candidates: int, progress: Progress
    ) -> Iterator[tuple[int, Block]]:
        history = self.state.history
        first = 0
        while first < len(queries):
            stop = int(np.searchsorted(queries.visible, held + _BLOCK_EVENTS, side="right"))
            stop = min(stop, int(np.searchsorted(queries.offsets, queries.offsets[first] + candidates)))
            end = int(queries.visible[stop - 1]) if stop > first else held + _BLOCK_EVENTS
            if stop == first:
                progress("counting events", end, int(queries.visible[first]))
            offsets = queries.offsets[first : stop + 1]
            src, dst = _plain(events.src[held:end], np.int32), _plain(events.dst[held:end], np.int32)
            query_src = _plain(queries.src[first:stop], np.int32)
            visible = _plain(queries.visible[first:stop] - held, np.int64)
            contexts, query_contexts = take_contexts(history, src, dst, query_src, visible)
            block = Block(
                src,
                dst,
                _plain(events.elapsed[held:end], np.float64),
                contexts,
                query_src,
                _plain(queries.elapsed[first:stop], np.float64),
                query_contexts,
                visible,
                _plain(offsets - offsets[0], np.int64),
                _plain(queries.candidates[offsets[0] : offsets[-1]], np.int32),
            )
            yield first, block
            first, held = stop, end

    def _prepare(self, nodes: int, visible: int) -> None:
        """Have this many nodes, and hold no more than `visible` events."""
        if visible < self.held and self._bookmark:
            self._start_from(*self._bookmark)
        if visible < self.held or nodes < self.nodes:
            self._start_from(self._blank(0), 0, 0)
        if nodes > self.nodes:
            self.state, self.nodes = grown(self.state, self._blank(nodes)), nodes
        if nodes != self._room:
            self._make_room(nodes)
            self._room = nodes


def _plain(array: np.ndarray, kind: type) -> Any:
    """Writable and of one type, so that each kernel is compiled once."""
    return np.ascontiguousarray(array, kind) if array.flags.writeable else np.array(array, kind)
