"""The calls that take a user's model through a stream, and what they keep from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.errors import StudyError
from study.resolver import first_line
from study.streams.draws import disguise
from study.streams.events import Events
from study.streams.queries import Queries
from study.streams.simultaneous import Groups

_KEPT_CANDIDATES = 1 << 25
"""The answers to one time's groups take up to 400 MB. Past that a group is asked the same again."""


class View(NamedTuple):
    """How a model sees a stream.

    Attributes:
        codes: what it calls each node.
        clock: its times, from those on the scale of `Events.elapsed`.
        columns: the name in `Events.extra` of each column that it asked for; None if it asked for none.
    """

    codes: Ints
    clock: Callable[[Floats], Floats]
    columns: dict[str, str] | None

    def of(self, events: Events, start: int, stop: int) -> tuple[Ints, Ints, Floats]:
        """New arrays, since a view's `base` would hold the events to come."""
        own = slice(start, stop)
        return self.codes[events.src[own]], self.codes[events.dst[own]], self.clock(events.elapsed[own])

    def extra(self, events: Events, start: int, stop: int) -> dict[str, np.ndarray]:
        if not self.columns:
            return {}
        if events.extra is None:
            raise StudyError(f"these events have no column {next(iter(self.columns))!r}")
        rows = events.extra[start:stop]
        return {name: np.array(rows[column].to_numpy()) for name, column in self.columns.items()}


class _Answer(NamedTuple):
    visible: int
    union: Codes
    scores: Floats


class Driver:
    """Asks a model, whose memory holds the first `seen` events, and tells it what happened.

    A call is about one source at one time, since a reply's source is the answer to the query before it.
    Queries that share both are each asked about the union of their lists, since a list lacks the others'
    answers; in one call, unless the schedule shows events between them. Lists are shuffled, since a stream's
    codes go by first appearance and so tell which unseen node comes next.
    """

    def __init__(self, name: str, model: Any, view: View, seen: int, rng: np.random.Generator) -> None:
        self.model, self.view, self.seen = model, view, seen
        self._name, self._rng = name, rng
        self._answers: dict[int, _Answer] = {}
        self._moment: tuple[Groups, float] | None = None
        self._kept = 0

    def replay(self, events: Events, queries: Queries) -> Floats:
        if not len(queries):
            return np.empty(0)
        if (groups := queries.groups) is None:
            return self._ask(events, queries, np.full(len(queries), -1), None)
        if united := queries.united(events):
            leaders = groups.leaders(queries.first + united.firsts, united.sizes)
            return self._ask(events, united.queries, leaders, groups).take(united.places)
        return self._ask(events, queries, groups.leaders(queries.first + np.arange(len(queries)), 1), groups)

    def _ask(self, events: Events, queries: Queries, leaders: Ints, groups: Groups | None) -> Floats:
        """A query whose list is not its whole group's has that group's leader, and the others have -1."""
        key = self._rng.integers(2**64, dtype=np.uint64)
        shown, places = disguise(
            np.uint64(key), queries.offsets, queries.candidates, self.view.codes, leaders < 0
        )
        reveal, answers = self._revealer(events, int(queries.visible[-1])), np.empty(len(shown))
        columns = self.view.codes[queries.src], self.view.clock(queries.elapsed), queries.visible, leaders
        rows = zip(
            *(own.tolist() for own in (*columns, queries.offsets[:-1], queries.offsets[1:])), strict=True
        )
        for src, time, visible, leader, start, stop in rows:
            if visible > self.seen:
                reveal(visible)
            if groups is None or leader < 0:
                answers[start:stop] = self._score(src, time, shown[start:stop].copy())
            else:
                _, union, together = self._group_answer(groups, leader, src, time)
                answers[start:stop] = together[union.searchsorted(queries.candidates[start:stop])]
        return answers.take(places)

    def _revealer(self, events: Events, end: int) -> Callable[[int], None]:
        """A function that updates the model up to a position, from arrays that are made once for all."""
        first, update = self.seen, self.model.update
        (src, dst, time), extra = self.view.of(events, first, end), self.view.extra(events, first, end)

        def reveal(visible: int) -> None:
            new = slice(self.seen - first, visible - first)
            if self.view.columns is None:
                update(src[new].copy(), dst[new].copy(), time[new].copy())
            else:
                columns = {name: values[new].copy() for name, values in extra.items()}
                update(src[new].copy(), dst[new].copy(), time[new].copy(), columns)
            self.seen = visible

        return reveal

    def _group_answer(self, groups: Groups, leader: int, src: int, time: float) -> _Answer:
        if (groups, time) != self._moment:
            self._answers, self._moment, self._kept = {}, (groups, time), 0
        known = self._answers.get(leader)
        if known and known.visible == self.seen:
            return known
        union = known.union if known else groups.union(leader)
        order, scores = self._rng.permutation(len(union)), np.empty(len(union))
        scores[order] = self._score(src, time, self.view.codes[union[order]])
        answer = _Answer(self.seen, union, scores)
        if known or self._kept < _KEPT_CANDIDATES:
            self._answers[leader] = answer
            self._kept += 0 if known else len(union)
        return answer

    def _score(self, src: int, time: float, candidates: Ints) -> Floats:
        shape, answer = candidates.shape, self.model.score(src, time, candidates)
        if answer is None:
            raise StudyError(f"{self._name}.score returned None: return one number per candidate")
        try:
            scores = np.asarray(answer).astype(np.float64, copy=False)
        except (TypeError, ValueError, RuntimeError) as error:
            raise StudyError(f"{self._name}.score must return numbers: {first_line(error)}") from error
        if scores.shape != shape:
            raise StudyError(
                f"{self._name}.score returned shape {scores.shape} for {shape[0]} candidates: "
                f"return shape {shape}"
            )
        return scores
