"""The candidates that each validation or test event is ranked among.

For an event (u, v, t), TGB never offers as a negative a destination that u has at time t in that split.

- `all`: every other destination in the pool.
- `uniform:N`: N of them, without replacement.
- `historical:N`: up to N // 2 of u's training destinations, and the rest from those it never had in training.
- `official`: a benchmark's own lists, or `uniform:100` for a validation split that has none.

DyGLib's rule is `unfiltered`: one draw among the stream's destinations, even if it is a true one.

A list is shorter where too few destinations remain. It depends on the seed and the event's position only.
"""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from study.arrays import Codes, Ints
from study.errors import StudyError
from study.streams.draws import Exclusions, Request, Rows, draw_by_rank, draw_by_scanning, hide_among
from study.streams.events import Candidates, Events, Split
from study.streams.queries import Chunk, Queries
from study.streams.schedules import visible_history
from study.streams.simultaneous import Groups, distinct, group_by_source

MAX_CANDIDATES = 200_000_000_000
"""Candidates in one split: twenty times what 1,000 negatives come to on the largest TGB benchmark."""

_CHUNK_CANDIDATES = 1 << 20
_CHUNK_QUERIES = 1 << 13
_IMPLIED_COUNTS = {"official": 100, "unfiltered": 1}
_LOW = (1 << 32) - 1
# Scanning costs about an eighth as much per pool entry as drawing by rank does per candidate.
_SCAN_RATIO = 8

_Lists = Callable[[Ints], tuple[Ints, Codes, Ints]]
"""Gives offsets, candidates and the true destinations' places for the events at some positions."""


def check_negatives(spec: str) -> str:
    if not re.fullmatch(r"all|official|unfiltered|(uniform|historical):[1-9]\d{0,11}", spec):
        raise StudyError(
            f"unknown negatives {spec!r}: use all, uniform:N, historical:N, unfiltered or official"
        )
    return spec


def list_length(spec: str, pool: int) -> int:
    """About how many candidates a query has."""
    rule, _, count = spec.partition(":")
    return min(pool, 1 + int(count or _IMPLIED_COUNTS.get(rule, pool)))


def default_negatives(events: Events) -> str:
    return "official" if events.official_negatives else "historical:1000"


def chunks(
    events: Events, split: Split, part: str, *, schedule: str, negatives: str, seed: int
) -> Iterator[Chunk]:
    """The queries of the "validation" or "test" part, in order, about a million candidates at a time."""
    return Sampler(events, split, negatives, seed).chunks(part, schedule)


class Sampler:
    """`chunks` for several passes over one stream."""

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
        asked = count or _IMPLIED_COUNTS.get(self._rule, len(events.pool))
        # Twice the pool, because only half of the negatives may be historical.
        self._count = min(int(asked), 2 * len(events.pool))
        self._validation: tuple[_Lists, Groups | None] | None = None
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
        # The indexes take some 60 bytes an event, so they are kept only while validation is repeated.
        if part == "validation":
            lists, groups = self._validation = self._validation or self._prepare(part)
        else:
            self._validation = None
            lists, groups = self._prepare(part)
        events = self.events
        for start, stop in self._spans(part, limit):
            offsets, candidates, positive = lists(np.arange(start, stop))
            visible = visible_history(events, schedule, start, stop, self._bounds[part][0])
            src, elapsed = events.src[start:stop], events.elapsed[start:stop]
            yield Chunk(Queries(src, elapsed, visible, offsets, candidates, start, groups), positive)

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

    def _prepare(self, part: str) -> tuple[_Lists, Groups | None]:
        (first, end), events = self._bounds[part], self.events
        time = events.time[first:end]
        leaders, group = group_by_source(events.src[first:end], time[1:] != time[:-1])
        if part in self._shipped:
            lists = self._given(first, self._shipped[part])
        elif self._rule == "unfiltered":
            destinations = np.flatnonzero(np.bincount(events.dst)).astype(np.int32)
            drawn = np.random.default_rng([int(self._key), first]).choice(destinations, end - first)
            lists = self._given(first, Candidates(np.arange(len(drawn) + 1), drawn))
        else:
            lists = self._drawn(first, end, leaders, group)
        if len(leaders) == len(group):
            return lists, None
        return lists, Groups(first, group, lambda positions: lists(positions)[1], self.width(part))

    def _given(self, first: int, negatives: Candidates) -> _Lists:
        def lists(positions: Ints) -> tuple[Ints, Codes, Ints]:
            starts, true = negatives.offsets[positions - first], self.events.dst[positions]
            offsets = _offsets(1 + negatives.offsets[positions - first + 1] - starts)
            candidates, positive = hide_among(self._key, positions, true, offsets, negatives.codes, starts)
            return offsets, candidates, positive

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
        return distinct(_keys(self.events.src[:stop], self._places[self.events.dst[:stop]]))

    @cached_property
    def _history(self) -> Rows:
        return _rows(self._training_pairs >> 32, self._training_pairs & _LOW, self.events.nodes)

    def _exclusions(self, sources: Codes, group: Ints, true: Codes) -> Exclusions:
        """What each group of one source and one time may not draw."""
        forbidden = distinct(_keys(group, true))
        owner, place = forbidden >> 32, forbidden & _LOW
        source = sources[owner]
        pairs = _keys(source, place)
        found = np.searchsorted(self._training_pairs, pairs)
        known = np.searchsorted(self._training_pairs, pairs, side="right") > found
        known_below = found - self._history.offsets[source]
        return Exclusions(
            _rows(owner, place, len(sources)),
            _rows(owner[known], known_below[known], len(sources)),
            _rows(owner[~known], (place - known_below)[~known], len(sources)),
        )

    def _drawn(self, first: int, end: int, leaders: Ints, group: Ints) -> _Lists:
        events, history = self.events, self._history
        src, true = events.src[first:end], self._places[events.dst[first:end]]
        pool, key = np.array(events.pool), self._key
        exclusions = self._exclusions(src[leaders], group, true)
        degree = np.diff(history.offsets)[src]
        known = np.minimum(self._count // 2, degree - np.diff(exclusions.known.offsets)[group])
        fresh = np.minimum(self._count - known, len(pool) - degree - np.diff(exclusions.fresh.offsets)[group])
        lengths = 1 + known + fresh
        draw = draw_by_scanning if len(pool) <= _SCAN_RATIO * self._count else draw_by_rank

        def lists(positions: Ints) -> tuple[Ints, Codes, Ints]:
            own = positions - first
            request = Request(
                key, positions, src[own], true[own], group[own], known[own], _offsets(lengths[own])
            )
            candidates, positive = draw(request, history, exclusions, pool)
            return request.offsets, candidates, positive

        return lists


class EveryNode(Sampler):
    """Lists of the whole pool in rising order, less the source where the stream can have no self-loop."""

    def __init__(self, events: Events, split: Split, self_loops: bool) -> None:
        self._without_source = not self_loops and len(events.pool) == events.nodes
        super().__init__(events, split, "all", 0)

    def width(self, part: str) -> int:
        return len(self.events.pool) - self._without_source

    def _prepare(self, part: str) -> tuple[_Lists, None]:
        events, width = self.events, self.width(part)

        def lists(positions: Ints) -> tuple[Ints, Codes, Ints]:
            src, dst = events.src[positions], events.dst[positions]
            offsets, place = np.arange(len(src) + 1) * width, self._places[dst]
            candidates = np.tile(events.pool[:width], (len(src), 1))
            if self._without_source:
                candidates += candidates >= src[:, None]
                place -= dst > src
            return offsets, candidates.ravel(), offsets[:-1] + place

        return lists, None


def _keys(high: np.ndarray, low: np.ndarray) -> Ints:
    """One sortable number for each pair of codes."""
    keys = high.astype(np.int64)
    keys <<= 32
    keys |= low
    return keys


def _offsets(lengths: Ints) -> Ints:
    return np.concatenate(([0], np.cumsum(lengths)))


def _rows(owner: Ints, values: Ints, count: int) -> Rows:
    return Rows(_offsets(np.bincount(owner, minlength=count)), values.astype(np.int32))
