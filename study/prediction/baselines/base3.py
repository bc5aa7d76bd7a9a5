"""Base3 (arXiv 2506.12764): EdgeBank, PopTrack's most popular destinations and t-CoMem, blended.

The defaults and weights are those of its authors' code. There are three departures, so that one definition
serves every schedule: popularity decays after each event of the history too, where that code takes the
history as one batch; the most popular are always current; and a node that was never a destination is not
among them.
"""

from typing import Any, NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean, lean_subroutine
from study.errors import StudyError
from study.prediction.baselines.memory import Baseline, Step, look_up, release
from study.prediction.protocol import Training
from study.prediction.sparse import EMPTY, PairTable, insert, new_table, reserve

# By [in EdgeBank, among the most popular]: the two indicators' weighted sum, and t-CoMem's weight.
_INDICATORS = np.array([[0.0, 0.70], [0.45, 0.35 + 0.45]])
_COMEM_WEIGHTS = np.array([[0.35, 0.15], [0.30, 0.20]])
_RECENT_EVENTS = 100
_WINDOW = 1e6
_LAST_TIME, _COUNT = range(2)


class _Popularity(NamedTuple):
    """Decayed counts, and the largest of them.

    Attributes:
        levels: the log of a node's count plus `rate` times the number of events, which time leaves alone.
        heap: a min-heap by level of the most popular nodes; EMPTY entries come first.
        places: each node's place in the heap, or EMPTY.
    """

    rate: float
    levels: Floats
    heap: Codes
    places: Codes


class _Memory(NamedTuple):
    """`latest` is each source's last event, and `previous` links each event to its source's one before."""

    pairs: PairTable
    slots: Ints
    popularity: _Popularity
    latest: Codes
    previous: Codes


class Base3(Baseline):
    """Base3 with its confidence-dependent weights.

    Args:
        top: how many destinations count as popular.
        memory_span: EdgeBank starts each split with this share of the events before it, then only grows.
        decay: of popularity, per event.
    """

    def __init__(self, top: int = 1000, memory_span: float = 0.1, decay: float = 0.95) -> None:
        if not (top >= 1 and 0 < memory_span <= 1 and 0 < decay <= 1):
            raise StudyError("base3 needs top of 1 or more, and memory_span and decay above 0 and at most 1")
        self.top, self.memory_span, self.decay = int(top), memory_span, decay
        self.window, self.test_start, self.bank_starts = _WINDOW, 0, [0.0, 0.0]

    def fit(self, training: Training) -> None:
        events = training.events
        self.window = _WINDOW * (1e9 if events.dated else 1)
        self.test_start = len(events)
        histories = (events.elapsed[: training.validation_start], events.elapsed)
        self.bank_starts = [float(np.quantile(times, 1 - self.memory_span)) for times in histories]
        self._nodes = 0

    def parameters(self) -> dict[str, Any]:
        names = ("top", "memory_span", "decay", "window", "test_start", "bank_starts")
        return {name: getattr(self, name) for name in names}

    def _forget(self, nodes: int) -> None:
        heap, places, latest = (
            np.full(size, EMPTY, np.int32) for size in (min(self.top, nodes), nodes, nodes)
        )
        popularity = _Popularity(-np.log(self.decay), np.full(nodes, -np.inf), heap, places)
        pairs = new_table(nodes, blank=(-np.inf, 0.0))
        self._memory = _Memory(pairs, np.full(nodes, EMPTY), popularity, latest, np.empty(0, np.int32))

    def _run(self, step: Step) -> Floats:
        if len(self._memory.previous) < len(step.src):
            self._memory.previous.resize(len(step.src) * 5 // 4, refcheck=False)
        reserve(self._memory.pairs, np.concatenate((step.src[step.seen :], step.dst[step.seen :])))
        bank_starts = np.where(step.visible < self.test_start, *self.bank_starts)
        scores = np.empty(len(step.candidates))
        _replay(step, self._memory, bank_starts, self.window, scores)
        return scores


@lean_subroutine
def _level(popularity: _Popularity, place: int) -> float:
    node = popularity.heap[place]
    return -np.inf if node == EMPTY else popularity.levels[node]


@lean_subroutine
def _raise(popularity: _Popularity, node: int, event: int) -> None:
    """Count one event for the node. Levels only rise, so the node can only sink in the min-heap."""
    rate, levels, heap, places = popularity
    levels[node] = event * rate + np.log1p(np.exp(levels[node] - event * rate))
    place = places[node]
    if place == EMPTY:
        if levels[node] <= _level(popularity, 0):
            return
        if heap[0] != EMPTY:
            places[heap[0]] = EMPTY
        place = 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap) and _level(popularity, child + 1) < _level(popularity, child):
            child += 1
        if _level(popularity, child) >= levels[node]:
            break
        heap[place] = heap[child]
        if heap[place] != EMPTY:
            places[heap[place]] = place
        place = child
    heap[place], places[node] = node, place


@lean_subroutine
def _activity(step: Step, memory: _Memory, query: int, window: float) -> float:
    """t-CoMem's sum over the source's recent events of their destinations' popularity, discounted by age."""
    total, event = 0.0, memory.latest[step.query_src[query]]
    now = step.visible[query] * memory.popularity.rate
    for _ in range(_RECENT_EVENTS):
        if event == EMPTY or step.query_elapsed[query] - step.elapsed[event] > window:
            break
        age = step.query_elapsed[query] - step.elapsed[event]
        total += np.exp(memory.popularity.levels[step.dst[event]] - now - age / window)
        event = memory.previous[event]
    return total


@lean
def _replay(step: Step, memory: _Memory, bank_starts: Floats, window: float, scores: Floats) -> None:
    pairs, slots, popularity, latest, previous = memory
    seen = step.seen
    for query, source in enumerate(step.query_src):
        for event in range(seen, step.visible[query]):
            src, dst = step.src[event], step.dst[event]
            slot = insert(pairs, src, dst)
            pairs.values[slot, _LAST_TIME] = step.elapsed[event]
            pairs.values[slot, _COUNT] += 1
            pairs.values[insert(pairs, dst, src), _COUNT] += 1
            previous[event], latest[src] = latest[src], event
            _raise(popularity, dst, event)
        seen = step.visible[query]
        activity = _activity(step, memory, query, window)
        start, stop = step.offsets[query], step.offsets[query + 1]
        listed = step.candidates[start:stop]
        look_up(pairs, source, listed, slots)
        for index, node in enumerate(listed):
            banked, evidence, slot = 0, activity, slots[node]
            if slot != EMPTY:
                banked = int(pairs.values[slot, _LAST_TIME] >= bank_starts[query])
                evidence += pairs.values[slot, _COUNT] / (1 + pairs.values[slot, _COUNT])
            popular = int(popularity.places[node] != EMPTY)
            comem = evidence / (1 + evidence)
            scores[start + index] = _INDICATORS[banked, popular] + _COMEM_WEIGHTS[banked, popular] * comem
        release(pairs, source, listed, slots)
