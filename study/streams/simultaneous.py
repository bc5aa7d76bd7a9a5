"""Queries with one source and one time. Each one's list lacks the others' answers, and so tells them."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from study.arrays import Bools, Codes, Ints

_DRAWN_AT_ONCE = 1 << 20


def group_by_source(src: Codes, changes: Bools) -> tuple[Ints, Ints]:
    """Each group's first query, and each query's group. Groups are numbered by their first queries.

    `changes[j]` says whether query j + 1 comes at another moment than query j.
    """
    if changes.all():
        return np.arange(len(src)), np.arange(len(src))
    moment = np.concatenate(([0], np.cumsum(changes)))
    _, firsts, group = np.unique(moment << 32 | src, return_index=True, return_inverse=True)
    leads = np.zeros(len(src), np.bool_)
    leads[firsts] = True
    return np.flatnonzero(leads), (np.cumsum(leads) - 1)[firsts][group]


class Groups:
    """The groups of a whole part of the stream, wherever chunks or a subsample cut them.

    Args:
        first: the position of the part's first event.
        group: the group of each of its events.
        draw: gives the lists of the events at any positions, end to end.
        width: the most candidates that a list has.
    """

    def __init__(self, first: int, group: Ints, draw: Callable[[Ints], Codes], width: int) -> None:
        self._first, self._group, self._draw = first, group, draw
        self._step = max(1, _DRAWN_AT_ONCE // width)

    @cached_property
    def _members(self) -> tuple[Ints, Ints]:
        """Offsets by group into the events' positions."""
        offsets = np.concatenate(([0], np.cumsum(np.bincount(self._group))))
        return offsets, self._first + np.argsort(self._group, kind="stable")

    def leaders(self, asked: Ints, together: Ints | int) -> Ints:
        """The position of the first event in each asked event's group, or -1 if it has only `together`."""
        (offsets, positions), group = self._members, self._group[asked - self._first]
        return np.where(offsets[group + 1] - offsets[group] > together, positions[offsets[group]], -1)

    def union(self, position: int) -> Codes:
        """The sorted candidates of all the lists in this event's group."""
        (offsets, positions), group = self._members, self._group[position - self._first]
        members, union = positions[offsets[group] : offsets[group + 1]], np.empty(0, np.int32)
        for start in range(0, len(members), self._step):
            union = distinct(np.concatenate((union, self._draw(members[start : start + self._step]))))
        return union


def distinct(keys: np.ndarray) -> np.ndarray:
    """`np.unique`, sorting in place, which is several times faster than its hashing."""
    keys.sort()
    first = np.ones(len(keys), np.bool_)
    first[1:] = keys[1:] != keys[:-1]
    return keys[first]
