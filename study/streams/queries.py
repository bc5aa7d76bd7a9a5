"""Ranking queries, a chunk at a time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.streams.draws import unite
from study.streams.events import Events
from study.streams.simultaneous import Groups, group_by_source


@dataclass(frozen=True)
class Queries:
    """What a predictor is asked. Nothing here tells which candidate is right.

    Attributes:
        src, elapsed: each query's source and its time on the scale of `Events.elapsed`, shape (queries,).
        visible: query j may see `events[:visible[j]]`; never decreasing.
        offsets, candidates: query j ranks `candidates[offsets[j]:offsets[j + 1]]`.
        first: where the queries are about consecutive events of the stream, the position of the first.
        groups: which of those share a source and a time. None where no list depends on another's answer.
    """

    src: Codes
    elapsed: Floats
    visible: Ints
    offsets: Ints
    candidates: Codes
    first: int = 0
    groups: Groups | None = None

    def __len__(self) -> int:
        return len(self.src)

    def positions(self) -> Ints:
        """For each candidate, the position of its query's event."""
        return np.repeat(np.arange(self.first, self.first + len(self)), np.diff(self.offsets))

    def between(self, start: int, stop: int) -> "Queries":
        """The queries from `start` up to `stop`, or to the end."""
        own, offsets = slice(start, stop), self.offsets[start : stop + 1]
        lists = offsets - offsets[0], self.candidates[offsets[0] : offsets[-1]]
        return Queries(
            self.src[own], self.elapsed[own], self.visible[own], *lists, self.first + start, self.groups
        )

    def alike(self) -> tuple[Ints, Ints]:
        """Group the queries that differ in their lists only: each group's first, and each query's group."""
        changes = (self.elapsed[1:] != self.elapsed[:-1]) | (self.visible[1:] != self.visible[:-1])
        return group_by_source(self.src, changes)

    def with_lists(self, chosen: Ints, offsets: Ints, candidates: Codes) -> "Queries":
        """Some of the queries, about other candidates."""
        return Queries(self.src[chosen], self.elapsed[chosen], self.visible[chosen], offsets, candidates)

    def united(self, events: Events) -> "United | None":
        """None unless uniting is sure to halve the candidates, which pays for it."""
        firsts, group = self.alike()
        most = np.bincount(group, np.diff(self.offsets)).clip(max=len(events.pool)).sum()
        if 2 * most >= len(self.candidates):
            return None
        order = np.argsort(group, kind="stable")
        offsets, candidates, places = unite(self.offsets, self.candidates, group, order, events.nodes)
        return United(self.with_lists(firsts, offsets, candidates), firsts, np.bincount(group), order, places)

    def apart(self) -> "United":
        """In the form of `united`, with each query for itself."""
        each = np.arange(len(self))
        return United(self, each, np.ones_like(each), each, np.arange(len(self.candidates)))


class United(NamedTuple):
    """One query for all that are `alike`, about the union of their lists.

    Attributes:
        firsts, sizes: the first of the original queries that each stands for, and how many they are.
        members: the original queries, in the order of those that stand for them.
        places: where each original candidate is in `queries.candidates`.
    """

    queries: Queries
    firsts: Ints
    sizes: Ints
    members: Ints
    places: Ints


@dataclass(frozen=True)
class Chunk:
    """Queries with their answers: `queries.candidates[positive[j]]` is the true destination of query j."""

    queries: Queries
    positive: Ints

    @property
    def start(self) -> int:
        return self.queries.first

    def between(self, start: int, stop: int) -> "Chunk":
        return Chunk(
            self.queries.between(start, stop), self.positive[start:stop] - self.queries.offsets[start]
        )
