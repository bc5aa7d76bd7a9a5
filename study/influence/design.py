"""The single links' regressors: each edge's time, cut wherever it, a parent or its memory changes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from study.arrays import Bools, Floats, Ints
from study.estimation.algebra import States
from study.influence.blocks import BlockDesign
from study.influence.record import END, Record
from study.influence.risk import RiskSets


class _Child(NamedTuple):
    states: States
    kind: Ints
    cell: Ints
    begin: Floats
    end: Floats
    changed: Bools


@dataclass(frozen=True)
class LinkDesign:
    """Cells and spells of every edge, given the links in the model. Both are in order of edge.

    Attributes:
        memory: the spans for which an edge's own last change counts as recent.
        links: `links[parent, child]`.
        blocks: each cell's states. Its columns are the intercept, whether it changed
            within each span of `memory`, and its parents.
        kind: the change that each cell awaits.
        begin, end: the times between which each spell lasts, the first excluded.
        risk: its instants are those of the starts, followed by those of the ends.
    """

    record: Record
    memory: Floats
    links: Bools
    blocks: BlockDesign
    kind: Ints
    begin: Floats
    end: Floats
    risk: RiskSets

    @classmethod
    def of(cls, record: Record, memory: Floats, links: Bools) -> Self:
        children = [
            _cut(record, memory, child, np.flatnonzero(parents)) for child, parents in enumerate(links.T)
        ]
        sizes = np.array([len(child.kind) for child in children])
        offsets = sizes.cumsum() - sizes
        cell = np.concatenate([child.cell + offset for child, offset in zip(children, offsets, strict=True)])
        kind, begin, end, changed = (
            np.concatenate([getattr(child, name) for child in children])
            for name in ("kind", "begin", "end", "changed")
        )
        # Each spell begins where the last one ended, unless it is its edge's first.
        passed = np.array([np.append(0, instants.searchsorted(end, "right")) for instants in record.instants])
        spells, spell_kind = np.arange(len(cell)), kind[cell]
        first, stop = passed[spell_kind, np.where(begin > 0, spells, 0)], passed[spell_kind, spells + 1]
        skipped = np.where(spell_kind == END, len(record.instants[0]), 0)
        codes = np.array([cell, first + skipped, stop + skipped], np.int32)
        risk = RiskSets(codes[0], codes[1], codes[2], changed, len(kind), sum(map(len, record.instants)))
        blocks = BlockDesign.of([child.states for child in children])
        return cls(record, memory, links, blocks, kind, begin, end, risk)

    @property
    def child(self) -> Ints:
        """Of each cell."""
        return self.blocks.child

    @cached_property
    def dwell(self) -> Floats:
        """The time spent in each cell."""
        return np.bincount(self.risk.cell, self.end - self.begin).astype(np.float64)

    @cached_property
    def by_time(self) -> Ints:
        """The spells in order of their beginning."""
        return np.argsort(self.begin, kind="stable")


def _cut(record: Record, memory: Floats, child: int, parents: Ints) -> _Child:
    """Changes at one instant all leave the state that held just before it, so none explains another."""
    own, others = record.times[child], [record.times[parent] for parent in parents]
    lapses = own[:, None] + (memory + record.rounding)
    lapsing = lapses < np.append(own[1:], record.end)[:, None]
    # A pattern's key is the exclusive or of a random number for each thing that is on. Of 64 bits, two
    # patterns of one edge share a key with a chance below one in a million.
    marks = np.random.default_rng(0).integers(2**63, size=len(parents) + len(memory) + 1)
    own_marks = np.full(len(own), marks[0])
    lapsed = np.bitwise_xor.reduce(np.where(lapsing, marks[1 : len(memory) + 1], 0), axis=1)
    own_marks[1:] ^= lapsed[:-1]
    own_marks[:1] ^= np.bitwise_xor.reduce(marks[1 : len(memory) + 1])
    times = np.concatenate([[0.0], own, lapses[lapsing], *others]).clip(0, record.end)
    parent_marks = np.repeat(marks[len(memory) + 1 :], [len(times) for times in others])
    toggles = np.concatenate([[0], own_marks, marks[1 + lapsing.nonzero()[1]], parent_marks])
    order = np.argsort(times, kind="stable")
    borders, keys = np.append(times[order], record.end), np.bitwise_xor.accumulate(toggles[order])
    lasting = np.flatnonzero(np.diff(borders) > 0)
    begin, end = borders[lasting], borders[lasting + 1]
    _, example, cell = np.unique(keys[lasting], return_index=True, return_inverse=True)

    # Cells in order of first appearance, which makes the searches below and all later passes local.
    cell, moment = example.argsort().argsort()[cell], begin[np.sort(example)]
    past = own.searchsorted(moment, "right")
    states = np.ones((1 + len(memory) + len(parents), len(moment)), np.uint8)
    states[1 : len(memory) + 1] = (past > 0) & (moment < lapses[past - 1].T)
    for row, parent_times in zip(states[len(memory) + 1 :], others, strict=True):
        row[:] = parent_times.searchsorted(moment, "right") & 1
    changed = np.zeros(len(end), np.bool_)
    changed[end.searchsorted(own[record.inside(own)])] = True
    return _Child(states, past & 1, cell, begin, end, changed)
