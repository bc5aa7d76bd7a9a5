"""Observed intervals as a sequence of graph states, grouped within blocks of time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from study.arrays import Floats, Ints
from study.estimation.likelihood import EdgeData
from study.estimation.problems import Packed, signs, unpack

MEMORY_QUANTILES = (0.3, 0.6, 0.8, 0.9, 0.96)
"""An edge remembers its last change for as long as these quantiles of the times between changes."""


def list_changes(intervals: pl.DataFrame) -> tuple[pl.DataFrame, float]:
    """Every start and end as `u`, `v`, `time`, counted from the first start, and the last end's time."""
    origin = intervals["start"].min()
    sides = [intervals.select("u", "v", time=pl.col(side) - origin) for side in ("start", "end")]
    changes = pl.concat(sides).cast({"time": pl.Float64}).sort("time")
    return changes, changes["time"][-1]


def inside(start: float, end: float) -> pl.Expr:
    """Changes within a period. One on its border may only mark where observation began or ended."""
    return pl.col("time").is_between(start, end, closed="none")


def times_of(changes: pl.DataFrame, edges: pl.DataFrame) -> list[Floats]:
    """When each of `edges` changed, in order."""
    listed = changes.group_by("u", "v").agg("time")
    return [own.to_numpy() for own in edges.join(listed, on=["u", "v"], maintain_order="left")["time"]]


def memory_spans(times: list[Floats]) -> Floats:
    """The time scales on which edges follow up their own changes."""
    gaps = np.concatenate([np.diff(own) for own in times])
    return np.unique(np.quantile(gaps, MEMORY_QUANTILES, method="lower"))


@dataclass(frozen=True)
class Timeline:
    """The states of some edges over a period. A group is one state within one block of time.

    Attributes:
        times: each edge's changes before the period's end.
        borders: the period's start, each instant at which some edge changes, and its end.
        group: of each stretch between two borders.
        packed, block: each group's state and block. Groups are in order of block.
        memory: the spans for which an edge's own last change counts as recent.
    """

    times: list[Floats]
    borders: Floats
    group: Ints
    packed: Packed
    block: Ints
    memory: Floats

    @classmethod
    def of(cls, times: list[Floats], start: float, end: float, blocks: int, memory: Floats) -> "Timeline":
        """From `start` to `end`, in up to `blocks` blocks that hold about equally many instants."""
        times = [own[own < end] for own in times]
        instants = np.unique(np.concatenate([[start], *times]).clip(start))
        packed = np.zeros(((len(times) + 31) // 32, len(instants)), np.uint32)
        for edge, own in enumerate(times):
            np.bitwise_xor.at(packed[edge >> 5], instants.searchsorted(own), np.uint32(1 << (edge & 31)))
        np.bitwise_xor.accumulate(packed, axis=1, out=packed)
        block = np.arange(len(instants)) * min(blocks, len(instants)) // len(instants)
        ranks = pl.DataFrame([block, *packed]).select(pl.struct(pl.all()).rank("dense"))
        group = ranks.to_series().to_numpy().astype(np.int64) - 1
        example = np.unique(group, return_index=True)[1]
        return cls(
            times, np.append(instants, end), group, packed.take(example, axis=1), block[example], memory
        )

    def changes(self, edge: int) -> Floats:
        """When `edge` changed within the period."""
        return self.times[edge][self.times[edge] > self.borders[0]]

    def changes_by_block(self, edge: int) -> Ints:
        left = self.group[self.borders.searchsorted(self.changes(edge)) - 1]
        return np.bincount(self.block[left], minlength=self.block[-1] + 1)

    def rows(self, child: int, parents: Ints) -> tuple[EdgeData, Ints]:
        """The child's regression and each row's block. The columns are `parents`, the intercept, and for
        each span of `memory` whether the child has changed within it.

        Changes at one instant all leave the state that held just before it, so none explains another
        and their order means nothing.
        """
        own, levels = self.times[child], len(self.memory) + 1
        lapses = (own[:, None] + self.memory)[np.diff(own, append=np.inf)[:, None] > self.memory]
        borders = np.union1d(self.borders, lapses.clip(self.borders[0], self.borders[-1]))
        begins, lengths = borders[:-1], np.diff(borders)
        age = begins + lengths / 2 - np.append(-np.inf, own)[own.searchsorted(begins, "right")]
        key = self.group[self.borders.searchsorted(begins, "right") - 1] * levels + self.memory.searchsorted(
            age
        )
        dwell = np.bincount(key, lengths)
        flips = np.bincount(key[borders.searchsorted(self.changes(child)) - 1], minlength=len(dwell))
        seen = np.flatnonzero(dwell)
        group, level = np.divmod(seen, levels)
        packed = self.packed.take(group, axis=1)
        states = np.vstack([unpack(packed, parents), level >= 0, level <= np.arange(levels - 1)[:, None]])
        events, exposure = np.array([flips[seen], dwell[seen]])
        return EdgeData(states, events, exposure, signs(packed, child)), self.block[group]
