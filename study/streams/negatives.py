"""The candidates that each validation or test event is ranked among.

For an event (u, v, t), TGB never offers as a negative a destination that u has at time t in that split.

- `all`: every other destination in the pool.
- `uniform:N`: N of them, without replacement.
- `historical:N`: up to N // 2 of u's training destinations, and the rest from those it never had in training.
- `official`: a benchmark's own lists, or `uniform:100` for a validation split that has none.

A list is shorter where too few destinations remain. It depends on the seed and the event's position only.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from study.arrays import Codes, Ints
from study.errors import StudyError
from study.streams.draws import Exclusions, Request, Rows, draw_by_rank, draw_by_scanning, hide_among
from study.streams.events import Events, Split
from study.streams.queries import Chunk, Queries
from study.streams.schedules import visible_history

MAX_CANDIDATES = 200_000_000_000
"""Candidates in one split: twenty times what 1,000 negatives come to on the largest TGB benchmark."""

_CHUNK_CANDIDATES = 1 << 20
_CHUNK_QUERIES = 1 << 13
_UNSHIPPED_NEGATIVES = 100
_LOW = (1 << 32) - 1
# Scanning costs about an eighth as much per pool entry as drawing by rank does per candidate.
_SCAN_RATIO = 8

_Lists = Callable[[int, int], tuple[Ints, Codes, Ints]]
"""Gives offsets, candidates and the true destinations' places for the events between two positions."""


def check_negatives(spec: str) -> str:
    if not re.fullmatch(r"all|official|(uniform|historical):[1-9]\d{0,11}", spec):
        raise StudyError(f"unknown negatives {spec!r}: use all, uniform:N, historical:N or official")
    return spec


def list_length(spec: str, pool: int) -> int:
    """About how many candidates a query has."""
    rule, _, count = spec.partition(":")
    return min(pool, 1 + int(count or (_UNSHIPPED_NEGATIVES if rule == "official" else pool)))


def default_negatives(events: Events) -> str:
    return "official" if events.official_negatives else "historical:1000"


def chunks(
    events: Events, split: Split, part: str, *, schedule: str, negatives: str, seed: int
) -> Iterator[Chunk]:
    """The queries of the "validation" or "test" part, in order, about a million candidates at a time."""
    return Sampler(events, split, negatives, seed).chunks(part, schedule)


class Sampler:
    """`chunks` for several passes over one stream, with the indexes built once."""

    def __init__(self, events: Events, split: Split, negatives: str, seed: int) -> None:
        self._rule, _, count = check_negatives(negatives).partition(":")
        if self._rule == "official" and "test" not in (events.official_negatives or {}):
            raise StudyError("these events have no official negatives: use all, uniform:N or historical:N")
        if seed < 0:
            raise StudyError(f"the seed must be 0 or more, not {seed}")
        self.events, self.split, self.negatives = events, split, negatives
        self._bounds = {"validation": (split.validation, split.test), "test": (split.test, len(events))}
        self._shipped = (events.official_negatives or {}) if self._rule == "official" else {}
        self._key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        asked = {"all": len(events.pool), "official": _UNSHIPPED_NEGATIVES}.get(self._rule, count)
        # Twice the pool, because only half of the negatives may be historical.
        self._count = min(int(asked), 2 * len(events.pool))
        self._lists: dict[str, _Lists] = {}
        total = (len(events) - split.test) * self.width("test")
        if total > MAX_CANDIDATES:
            raise StudyError(
                f"negatives {negatives!r} come to {total:,} test candidates, past the limit of "
                f"{MAX_CANDIDATES:,}: ask for fewer, such as historical:100"
            )

    def size(self, part: str, limit: int | None = None) -> int:
        """How many queries `chunks` gives."""
        return sum(stop - start for start, stop in self._spans(part, limit))

    def chunks(self, part: str, schedule: str, limit: int | None = None) -> Iterator[Chunk]:
        """The part's queries, or evenly spread chunks of about `limit` queries in all if it has more."""
        if part not in self._lists:
            self._lists[part] = self._official(part) if part in self._shipped else self._drawn(part)
        events = self.events
        for start, stop in self._spans(part, limit):
            offsets, candidates, positive = self._lists[part](start, stop)
            visible = visible_history(events, schedule, start, stop, self._bounds[part][0])
            queries = Queries(
                events.src[start:stop], events.elapsed[start:stop], visible, offsets, candidates, start
            )
            yield Chunk(start, queries, positive)

    def width(self, part: str) -> int:
        """The most candidates that a query has."""
        if part in self._shipped:
            return 1 + int(np.diff(self._shipped[part].offsets).max())
        return min(1 + self._count, len(self.events.pool))

    def _spans(self, part: str, limit: int | None) -> list[tuple[int, int]]:
        first, end = self._bounds[part]
        step = max(1, min(_CHUNK_QUERIES, _CHUNK_CANDIDATES // self.width(part)))
        starts = np.arange(first, end, step)
        if limit is not None and end - first > limit:
            kept = max(1, limit // step)
            starts = starts[(2 * np.arange(kept) + 1) * len(starts) // (2 * kept)]
        return [(start, min(start + step, end)) for start in starts.tolist()]

    def _official(self, part: str) -> _Lists:
        shipped, first = self._shipped[part], self._bounds[part][0]

        def lists(start: int, stop: int) -> tuple[Ints, Codes, Ints]:
            bounds = shipped.offsets[start - first : stop - first + 1]
            offsets = bounds - bounds[0] + np.arange(len(bounds))
            negatives = shipped.codes[bounds[0] : bounds[-1]]
            return offsets, *hide_among(self._key, start, self.events.dst[start:stop], offsets, negatives)

        return lists

    @cached_property
    def _places(self) -> Codes:
        """Each node's position in the pool."""
        places = np.zeros(self.events.nodes, np.int32)
        places[self.events.pool] = np.arange(len(self.events.pool))
        return places

    @cached_property
    def _training_pairs(self) -> Ints:
        """Sorted keys of the pairs that count as historical."""
        stop = self.split.validation if self._rule == "historical" else 0
        return _distinct(_keys(self.events.src[:stop], self._places[self.events.dst[:stop]]))

    @cached_property
    def _history(self) -> Rows:
        return _rows(self._training_pairs >> 32, self._training_pairs & _LOW, self.events.nodes)

    def _exclusions(self, src: Codes, true: Codes, time: np.ndarray) -> tuple[Ints, Exclusions]:
        """Each event's group of one source and one time, and what the groups may not draw."""
        moment = np.cumsum(np.concatenate(([False], time[1:] != time[:-1])))
        group_keys, group = np.unique(_keys(moment, src), return_inverse=True)
        forbidden = _distinct(_keys(group, true))
        owner, place = forbidden >> 32, forbidden & _LOW
        source = group_keys[owner] & _LOW
        pairs = _keys(source, place)
        found = np.searchsorted(self._training_pairs, pairs)
        known = np.searchsorted(self._training_pairs, pairs, side="right") > found
        known_below = found - self._history.offsets[source]
        return group, Exclusions(
            _rows(owner, place, len(group_keys)),
            _rows(owner[known], known_below[known], len(group_keys)),
            _rows(owner[~known], (place - known_below)[~known], len(group_keys)),
        )

    def _drawn(self, part: str) -> _Lists:
        events, history, (first, end) = self.events, self._history, self._bounds[part]
        src, true = np.array(events.src[first:end]), self._places[events.dst[first:end]]
        pool, key = np.array(events.pool), self._key
        group, exclusions = self._exclusions(src, true, events.time[first:end])
        degree = np.diff(history.offsets)[src]
        known = np.minimum(self._count // 2, degree - np.diff(exclusions.known.offsets)[group])
        fresh = np.minimum(self._count - known, len(pool) - degree - np.diff(exclusions.fresh.offsets)[group])
        ends = np.concatenate(([0], np.cumsum(1 + known + fresh)))
        draw = draw_by_scanning if len(pool) <= _SCAN_RATIO * self._count else draw_by_rank

        def lists(start: int, stop: int) -> tuple[Ints, Codes, Ints]:
            own = slice(start - first, stop - first)
            offsets = ends[own.start : own.stop + 1] - ends[own.start]
            request = Request(key, start, src[own], true[own], group[own], known[own], offsets)
            return offsets, *draw(request, history, exclusions, pool)

        return lists


class EveryNode(Sampler):
    """Lists of the whole pool in rising order, less the source where the stream can have no self-loop."""

    def __init__(self, events: Events, split: Split, self_loops: bool) -> None:
        self._without_source = not self_loops and len(events.pool) == events.nodes
        super().__init__(events, split, "all", 0)

    def width(self, part: str) -> int:
        return len(self.events.pool) - self._without_source

    def _drawn(self, part: str) -> _Lists:
        events, width = self.events, self.width(part)

        def lists(start: int, stop: int) -> tuple[Ints, Codes, Ints]:
            src, dst = events.src[start:stop], events.dst[start:stop]
            offsets, place = np.arange(len(src) + 1) * width, self._places[dst]
            candidates = np.tile(events.pool[:width], (len(src), 1))
            if self._without_source:
                candidates += candidates >= src[:, None]
                place -= dst > src
            return offsets, candidates.ravel(), offsets[:-1] + place

        return lists


def _keys(high: np.ndarray, low: np.ndarray) -> Ints:
    """One sortable number for each pair of codes."""
    keys = high.astype(np.int64)
    keys <<= 32
    keys |= low
    return keys


def _distinct(keys: Ints) -> Ints:
    """`np.unique`, sorting in place, which is several times faster than its hashing."""
    keys.sort()
    first = np.ones(len(keys), np.bool_)
    first[1:] = keys[1:] != keys[:-1]
    return keys[first]


def _rows(owner: Ints, values: Ints, count: int) -> Rows:
    offsets = np.concatenate(([0], np.cumsum(np.bincount(owner, minlength=count))))
    return Rows(offsets, values.astype(np.int32))
