"""A law of streams, with the streams that it draws and the oracle that knows it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.mechanisms.copying import lists, rules
from study.mechanisms.copying.chances import Asked, Sheet, add_chances
from study.mechanisms.copying.contexts import DESTINATION_CONTEXTS, Clock
from study.mechanisms.copying.drawing import Choice, draw_events
from study.prediction.protocol import Reference
from study.streams.events import Events
from study.streams.queries import Queries

MAX_NODES = 10_000_000
MAX_EVENTS = 30_000_000
"""Up to here, every place in a `Past` fits in 32 bits."""

KIND_OF = {
    "repeat": lists.SENT,
    "reply": lists.RECEIVED,
    "popular": lists.DESTINATIONS,
    "active": lists.SOURCES,
    "sequence": lists.FOLLOWERS,
    "closure": lists.PARTNERS,
    "arrived": rules.ARRIVED,
    "new": rules.NEW,
    "uniform": rules.UNIFORM,
    "self": rules.SELF,
}
ONE_SIDED = ("reply", "active", "closure", "self")
"""These would make a destination of a node that only sends."""


class CopyRule(NamedTuple):
    """Takes the j-th newest entry of its list with probability proportional to `memory ** j`.

    A `fresh` rule leaves out the source's earlier destinations.
    """

    name: str
    memory: float = 1.0
    fresh: bool = False


@dataclass(frozen=True)
class Mixture:
    """`weights` has a row for each context, which sums to one, and a column for each rule."""

    rules: Sequence[CopyRule]
    weights: Floats

    @classmethod
    def constant(cls, weights: dict[CopyRule, float]) -> "Mixture":
        used = {rule: weight for rule, weight in weights.items() if weight > 0}
        return cls(tuple(used), np.array([list(used.values())]) / sum(used.values()))

    @property
    def choice(self) -> Choice:
        # Ending at exactly 1 keeps a last rule of no weight from ever being drawn.
        sums = self.weights.cumsum(axis=1)
        return Choice(rule_table(self.rules), np.ascontiguousarray(sums / sums[:, -1:]))


@dataclass(frozen=True)
class Setting:
    """All of a law but its rules: the nodes, and the times.

    Attributes:
        sources: the first so many nodes only send and the others only receive. With 0, all do both.
        times: distinct and rising, one for each event.
        gaps, idles: as in `Clock`. They are empty where the weights are constant.
    """

    nodes: int
    sources: int
    times: Floats
    gaps: Floats = field(default_factory=lambda: np.empty(0))
    idles: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def clock(self) -> Clock:
        return Clock(
            *(np.require(own, np.float64, ["C", "W"]) for own in (self.times, self.gaps, self.idles))
        )

    def events(self, src: np.ndarray, dst: np.ndarray) -> Events:
        events = Events.from_codes(src, dst, self.times, self.nodes)
        if not self.sources:
            return events
        return replace(events, pool=events.pool[self.sources :], pool_rule="destinations")

    def empty_past(self, used: Sequence[CopyRule], events: int, counting: bool) -> lists.Past:
        """With the lists that the rules read. Only their chances need the counts, and drawing does not."""
        listed = {KIND_OF[rule.name] for rule in used} & set(range(lists.KINDS))
        counted = set(listed) if counting else set()
        if len(self.gaps) or any(rule.fresh for rule in used):
            listed |= {lists.SENT, lists.RECEIVED, lists.KNOWN}
            counted |= {lists.KNOWN}
        log_memories, widths = np.zeros((rules.SELF + 1, len(used))), np.zeros(rules.SELF + 1, np.int64)
        for kind, _, column, log_memory in rule_table(used) if counting else ():
            log_memories[int(kind), int(column)] = log_memory
            widths[int(kind)] = max(widths[int(kind)], column + 1)
        return lists.empty_past(self.nodes, self.sources, events, listed, counted, log_memories, widths)

    def chances(
        self,
        used: Sequence[CopyRule],
        src: np.ndarray,
        dst: np.ndarray,
        chosen: Ints,
        of_source: bool = False,
    ) -> tuple[Ints, Floats]:
        """For the rising `chosen` events, the context and each rule's chance of the destination or source."""
        asking = np.full(len(chosen), lists.NO_SOURCE) if of_source else src[chosen]
        ends = (src if of_source else dst)[chosen]
        asked = Asked(_codes(asking), chosen, np.arange(len(chosen) + 1), _codes(ends))
        unweighted = Mixture(used, np.ones((math.prod(DESTINATION_CONTEXTS), len(used))))
        return _Follower(self, unweighted, len(src)).chances(src, dst, asked, columns=len(used))


class _Follower:
    """Goes through a stream of up to `room` events, and gives a mixture's chances on the way."""

    def __init__(self, setting: Setting, mixture: Mixture, room: int) -> None:
        self.recorded, self.room = 0, room
        self._past, self._clock = setting.empty_past(mixture.rules, room, counting=True), setting.clock
        table, lines = rule_table(mixture.rules), setting.nodes + 1
        weights = np.require(mixture.weights, np.float64, ["C", "W"])
        self._rules = table, table[:, 0].argsort(kind="stable"), weights
        line_of, node_at = np.zeros((2, lines), np.int32)
        self._sheet = Sheet(line_of, node_at, np.zeros((self._past.widths.max(), lines)))

    def chances(self, src: np.ndarray, dst: np.ndarray, asked: Asked, columns: int) -> tuple[Ints, Floats]:
        """Each query's context, and each candidate's chance: a column for each rule, or one for their sum."""
        contexts, chances = np.empty(len(asked.src), np.int64), np.zeros((len(asked.candidates), columns))
        stream = _codes(src), _codes(dst), self.recorded
        add_chances(self._past, self._clock, self._sheet, *self._rules, *stream, asked, contexts, chances)
        self.recorded = int(asked.visible[-1])
        return contexts, chances


@dataclass(frozen=True)
class CopyingModel:
    """Each event draws a source from one mixture of rules, and then a destination from another."""

    setting: Setting
    source: Mixture
    destination: Mixture

    def simulate(self, seed: int) -> Events:
        return self.setting.events(*self.draw(seed)[:2])

    def draw(self, seed: int) -> tuple[Codes, Codes, np.ndarray]:
        """Sources, destinations, and for both the index of the rule that gave each, shape (2, events)."""
        count, used = len(self.setting.times), self.destination.rules
        src, dst = np.full(count, -1, np.int32), np.full(count, -1, np.int32)
        made_by = np.empty((2, count), np.uint8)
        draw_events(
            self.setting.empty_past([*self.source.rules, *used], count, counting=False),
            self.setting.clock,
            self.source.choice,
            self.destination.choice,
            all(rule.fresh or rule.name == "self" for rule in used),
            np.random.SeedSequence(seed).generate_state(1, np.uint64)[0],
            src,
            dst,
            made_by,
        )
        return src, dst, made_by

    def oracle(self) -> "CopyingOracle":
        return CopyingOracle(self)

    @property
    def has_self_loops(self) -> bool:
        return any(rule.name == "self" for rule in self.destination.rules)


class CopyingOracle(Reference):
    """The true log-probability of each candidate being the next destination, from past events alone."""

    def __init__(self, model: CopyingModel) -> None:
        self._setting, self._mixture = model.setting, model.destination
        self._follower: _Follower | None = None

    def replay(self, events: Events, queries: Queries) -> Floats:
        if events.nodes > self._setting.nodes:
            raise ValueError(f"the model has {self._setting.nodes} nodes, and the stream {events.nodes}")
        follower = self._follower
        if follower is None or queries.visible[0] < follower.recorded or len(events) > follower.room:
            room = max(len(events), len(self._setting.times))
            follower = self._follower = _Follower(self._setting, self._mixture, room)
        asked = Asked(_codes(queries.src), queries.visible, queries.offsets, _codes(queries.candidates))
        chances = follower.chances(events.src, events.dst, asked, columns=1)[1].ravel()
        with np.errstate(divide="ignore"):
            return np.log(chances, out=chances)


def rule_table(used: Sequence[CopyRule]) -> Floats:
    """A row for each rule, with the fields of `rules.Rule`."""
    memories: dict[str, dict[float, int]] = {}
    rows = []
    for name, memory, fresh in used:
        columns = memories.setdefault(name, {})
        log_memory = math.log(memory) if memory else -math.inf
        rows.append((KIND_OF[name], fresh, columns.setdefault(memory, len(columns)), log_memory))
    return np.array(rows, np.float64)


def _codes(values: np.ndarray) -> np.ndarray:
    """Numba would compile a kernel again for a read-only array, which is what Ray hands over."""
    return np.require(values, np.int32, ["C", "W"])
