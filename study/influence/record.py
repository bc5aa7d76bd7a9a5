"""Observed intervals as each edge's times of change."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from study.arrays import Bools, Floats, Ints

START, END = 0, 1
CHANGES = ("start", "end")
"""The two kinds of change. A kind is also the state that it leaves: 0 for off and 1 for on."""
MEMORY_QUANTILES = (0.3, 0.6, 0.8, 0.9, 0.96)
"""An edge remembers its last change for as long as these quantiles of the times between changes."""
BLOCKS = 30
"""Errors treat this many blocks of time as independent, and nothing within one."""


class Changes(NamedTuple):
    """All starts and ends in order of time. One that is not `counted` only marks the record's border."""

    time: Floats
    edge: Ints
    kind: Ints
    counted: Bools


@dataclass(frozen=True)
class Record:
    """Some edges, observed from time 0 to `end`.

    Attributes:
        edges: `u` and `v` in the user's ids, sorted.
        times: each edge's changes in order, a start first.
        origin: the user's time at 0.
    """

    edges: pl.DataFrame
    times: list[Floats]
    end: float
    origin: float

    @classmethod
    def of(cls, intervals: pl.DataFrame) -> Self:
        """From `Intervals.frame`. Time counts from the first start, so that floats keep its digits."""
        origin = intervals.select(pl.min("start")).item()
        times = intervals.select(pl.col("start", "end") - origin).to_numpy().astype(np.float64).ravel()
        edges = intervals.group_by("u", "v", maintain_order=True).len()
        borders = 2 * edges["len"].to_numpy().astype(np.int64).cumsum()[:-1]
        # Two changes of an edge that round to one float would have no time between them.
        while len(merged := np.setdiff1d(np.flatnonzero(np.diff(times) <= 0) + 1, borders)):
            times[merged] = np.nextafter(times[merged - 1], np.inf)
        return cls(edges.drop("len"), np.split(times, borders), float(times.max()), origin)

    def only(self, edges: Ints) -> Self:
        return replace(self, edges=self.edges[edges], times=[self.times[edge] for edge in edges])

    def until(self, end: float) -> Self:
        return replace(self, times=[own[own < end] for own in self.times], end=end)

    def shifted(self, shifts: Floats) -> Self:
        """Each edge moved in time by its own amount. What leaves the record is no longer counted."""
        return replace(self, times=[own + shift for own, shift in zip(self.times, shifts, strict=True)])

    @cached_property
    def changes(self) -> Changes:
        lengths = np.array([len(own) for own in self.times])
        time, edge = np.concatenate(self.times), np.repeat(np.arange(len(lengths)), lengths)
        kind = (np.arange(len(time)) - (lengths.cumsum() - lengths)[edge]) % 2
        order = np.argsort(time, kind="stable")
        return Changes(time[order], edge[order], kind[order], self.inside(time[order]))

    def inside(self, times: Floats) -> Bools:
        return (times > 0) & (times < self.end)

    def counts(self) -> Ints:
        """How often each edge starts or ends."""
        return np.bincount(self.changes.edge[self.changes.counted], minlength=len(self.times))

    def times_of(self, kind: int) -> Floats:
        """When each counted start, or each counted end, took place."""
        return self.changes.time[self.changes.counted & (self.changes.kind == kind)]

    @cached_property
    def instants(self) -> tuple[Floats, Floats]:
        """The distinct times of starts, and of ends."""
        return np.unique(self.times_of(START)), np.unique(self.times_of(END))

    def gaps(self, kind: int | None = None) -> Floats:
        """The times between an edge's changes: before its starts, before its ends, or before either."""
        part = slice(None) if kind is None else slice(1 - kind, None, 2)
        return np.concatenate([np.diff(own)[part] for own in self.times])

    def memory_spans(self, kind: int | None = None) -> Floats:
        """The time scales on which edges follow up their own changes."""
        if not len(gaps := self.gaps(kind)):
            return gaps
        spans = np.unique(np.quantile(gaps, MEMORY_QUANTILES, method="lower"))
        return spans[np.diff(spans, prepend=-np.inf) > self.rounding]

    def long_contact(self) -> float:
        """The length that nine contacts in ten do not exceed."""
        return float(np.quantile(self.gaps(END), 0.9, method="lower"))

    @property
    def rounding(self) -> float:
        """Added to a span, so that it includes its last tick even where ticks such as 0.1 are not exact."""
        largest = self.end + abs(self.origin) if isinstance(self.origin, float) else self.end
        return 4 * float(np.spacing(largest))


def block_ends(times: Floats, blocks: int) -> Floats:
    """The last time in each of up to `blocks` blocks that hold about equally many of the sorted `times`."""
    return np.unique(times[(np.arange(1, blocks + 1) * len(times) - 1) // blocks])
