"""A history reduced to what an estimator may see: one regression problem for each edge, and no truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from study.arrays import Bools, Codes, Floats, Ints
from study.compiled import lean
from study.estimation.algebra import States
from study.estimation.likelihood import EdgeData

TABLED_EDGES = 12
"""Up to here a history reduces to counts for each of the 2**edges states."""
SNAPSHOT_BYTES = 64_000_000
"""How much of the edges' packed designs is held at once."""

Packed = NDArray[np.uint32]
"""Graph states with shape (words, rows): edge j is bit j % 32 of word j // 32."""
Log = NDArray[np.uint16]
"""Twice the edge plus its new state, for each trigger or flip in time order."""

_NO_SIGN = np.empty(0)


class Design(NamedTuple):
    """One edge's `EdgeData`, with the states of all edges still packed. Its rows may be a `log` of flips."""

    packed: Packed
    events: Floats
    exposure: Floats
    sign: Floats = _NO_SIGN
    log: Log | None = None

    def rows(self, columns: Ints) -> EdgeData:
        changes = None
        if self.log is not None:
            places = np.full(32 * len(self.packed), len(columns), np.int32)
            places[columns] = np.arange(len(columns))
            changes = np.empty(len(self.log) + 1, np.int32)
            changes[0] = 2 * len(columns)
            np.column_stack([2 * places, 2 * places + 1]).take(self.log, out=changes[1:], mode="clip")
        _unpack(self.packed, columns, states := np.empty((len(columns), len(self.events)), np.uint8))
        return EdgeData(states, self.events, self.exposure, self.sign, changes)

    def logits(self, theta: Floats) -> Floats:
        """Each row's log-odds under one coefficient per edge, in time that grows with the non-zero ones."""
        _add_logits(self.packed, np.array(theta), logits := np.zeros(len(self.events)))
        return logits


@dataclass(frozen=True)
class Problems:
    """The regression problems of `edges` edges, from a history of `triggers` triggers."""

    edges: int
    triggers: int

    def designs(self, edges: range) -> Iterator[Design]:
        """The design of each of `edges` in turn, built only when asked for."""
        raise NotImplementedError


@dataclass(frozen=True)
class TriggerTable(Problems):
    """`counts[edge, state, outcome]`, for graphs with few enough states to list."""

    counts: Codes

    def designs(self, edges: range) -> Iterator[Design]:
        size = self.counts.shape[1]
        for edge in edges:
            states, events, exposure = np.empty(size, np.uint32), np.empty(size), np.empty(size)
            seen = _list_seen(self.counts[edge], states, events, exposure)
            yield Design(states[None, :seen], events[:seen], exposure[:seen])


@dataclass(frozen=True)
class TriggerLog(Problems):
    """The triggers in order, and how many each edge had. Replaying them gives any edge's design."""

    log: Log
    counts: Ints

    def designs(self, edges: range) -> Iterator[Design]:
        words = _words(self.edges)
        # One replay serves as many edges as fit in memory.
        per_replay = max(1, SNAPSHOT_BYTES // (4 * words * int(self.counts.max()) + 1))
        for first in range(0, len(edges), per_replay):
            chosen = np.array(edges[first : first + per_replay])
            counts = self.counts[chosen]
            ends = np.cumsum(counts)
            cursor = np.full(self.edges, -1)
            cursor[chosen] = ends - counts
            snapshots, outcomes = np.empty((ends[-1], words), np.uint32), np.empty(ends[-1])
            _replay(self.log, cursor, np.zeros(words, np.uint32), snapshots, outcomes)
            for start, end in zip(ends - counts, ends, strict=True):
                yield Design(snapshots[start:end].T.copy(), outcomes[start:end], np.ones(end - start))


@dataclass(frozen=True)
class FlipTable(Problems):
    """`flips[edge, state]` and the time spent in each state."""

    flips: Codes
    dwell: Floats

    def designs(self, edges: range) -> Iterator[Design]:
        seen = np.flatnonzero(self.dwell)
        packed, dwell = seen.astype(np.uint32)[None], self.dwell[seen]
        for edge in edges:
            yield Design(packed, self.flips[edge, seen].astype(np.float64), dwell, signs(packed, edge))


@dataclass(frozen=True)
class FlipLog(Problems):
    """The flips in order, and the time spent before each and after the last."""

    log: Log
    dwell: Floats

    def designs(self, edges: range) -> Iterator[Design]:
        flipped = np.append(self.log >> 1, -1)
        packed, dwell = np.zeros((_words(self.edges), len(flipped)), np.uint32), self.dwell.copy()
        _follow_flips(self.log, packed)
        for edge in edges:
            yield Design(packed, (flipped == edge).astype(np.float64), dwell, signs(packed, edge), self.log)


def reduce_triggers(edge: Codes, outcome: Bools, edges: int) -> Problems:
    """The problems posed by every trigger's edge and new state, in time order."""
    if edges <= TABLED_EDGES:
        _count_triggers(edge, outcome, counts := np.zeros((edges, 1 << edges, 2), np.int32))
        return TriggerTable(edges, len(edge), counts)
    return TriggerLog(edges, len(edge), _log(edge, outcome), np.bincount(edge, minlength=edges))


def reduce_flips(edge: Codes, outcome: Bools, dwell: Floats, edges: int, triggers: int) -> Problems:
    """The problems posed by changes of state alone. `dwell` is the time before each and after the last."""
    if edges <= TABLED_EDGES:
        flips, spent = np.zeros((edges, 1 << edges), np.int32), np.zeros(1 << edges)
        _count_flips(edge, dwell, flips, spent)
        return FlipTable(edges, triggers, flips, spent)
    return FlipLog(edges, triggers, _log(edge, outcome), dwell)


def signs(packed: Packed, edge: int) -> Floats:
    """+1 in the rows where `edge` is off, and -1 where it is on."""
    return 1.0 - 2.0 * (packed[edge >> 5] >> (edge & 31) & 1)


def _words(edges: int) -> int:
    return (edges + 31) // 32


def _log(edge: Codes, outcome: Bools) -> Log:
    return np.bitwise_or(edge.astype(np.uint16) << 1, outcome)


@lean
def _unpack(packed: Packed, columns: Ints, states: States) -> None:
    for index in range(len(columns)):
        word, bit, target = packed[columns[index] >> 5], np.uint32(1 << (columns[index] & 31)), states[index]
        for row in range(len(word)):
            target[row] = word[row] & bit != 0


@lean
def _add_logits(packed: Packed, theta: Floats, logits: Floats) -> None:
    for column in range(len(theta)):
        weight = theta[column]
        if weight != 0:
            word, bit = packed[column >> 5], np.uint32(1 << (column & 31))
            for row in range(len(word)):
                logits[row] += weight if word[row] & bit else 0.0


@lean
def _count_triggers(edge: Codes, outcome: Bools, counts: Codes) -> None:
    state = np.int64(0)
    for trigger in range(len(edge)):
        # Unsigned indices spare the check for negative ones.
        child, on = np.uint32(edge[trigger]), np.uint32(outcome[trigger])
        counts[child, np.uint32(state), on] += 1
        state = (state & ~(1 << np.int64(child))) | (np.int64(on) << np.int64(child))


@lean
def _list_seen(counts: Codes, states: Packed, events: Floats, exposure: Floats) -> int:
    """Write the states in which one edge had triggers, and give their number."""
    seen = 0
    for state in range(len(counts)):
        total = counts[state, 0] + counts[state, 1]
        states[seen], events[seen], exposure[seen] = state, counts[state, 1], total
        seen += total > 0
    return seen


@lean
def _count_flips(edge: Codes, dwell: Floats, flips: Codes, spent: Floats) -> None:
    state = 0
    for flip in range(len(edge)):
        flips[edge[flip], state] += 1
        spent[state] += dwell[flip]
        state ^= 1 << edge[flip]
    spent[state] += dwell[-1]


@lean
def _replay(log: Log, cursor: Ints, state: Packed, snapshots: Packed, outcomes: Floats) -> None:
    """Write the state before, and the outcome of, each trigger of the edges that have a `cursor`."""
    for entry in log:
        edge, on = np.int64(entry) >> 1, np.int64(entry) & 1
        row = cursor[edge]
        if row >= 0:
            for word in range(len(state)):
                snapshots[row, word] = state[word]
            outcomes[row] = on
            cursor[edge] += 1
        state[edge >> 5] = (state[edge >> 5] & ~(1 << (edge & 31))) | (on << (edge & 31))


@lean
def _follow_flips(log: Log, packed: Packed) -> None:
    for flip in range(len(log)):
        edge = np.int64(log[flip]) >> 1
        for word in range(len(packed)):
            packed[word, flip + 1] = packed[word, flip]
        packed[edge >> 5, flip + 1] ^= 1 << (edge & 31)
