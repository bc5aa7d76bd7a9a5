"""A law of streams, with the streams that it draws and the oracle that knows it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.mechanisms.copying import kernels, lists, rules
from study.mechanisms.copying.contexts import Clock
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
        memories = np.ones((lists.KINDS, len(used)))
        table = rule_table(used)
        for rule, (kind, _, column, _) in zip(used, table, strict=True):
            if kind < lists.KINDS:
                memories[int(kind), int(column)] = rule.memory
        width = int(table[:, 2].max()) + 1 if counting else 0
        return lists.empty_past(self.nodes, self.sources, events, listed, counted, _log(memories[:, :width]))

    def chances(
        self,
        used: Sequence[CopyRule],
        src: np.ndarray,
        dst: np.ndarray,
        chosen: Ints,
        of_source: bool = False,
    ) -> tuple[Ints, Floats]:
        """For the rising `chosen` events, the context and each rule's chance of the destination or source."""
        past = self.empty_past(used, len(src), counting=True)
        contexts, chances = np.empty(len(chosen), np.int64), np.empty((len(chosen), len(used)))
        ends = _codes(src), _codes(dst)
        kernels.observe(past, self.clock, rule_table(used), of_source, *ends, chosen, contexts, chances)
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
        src, dst, made_by = (
            np.empty(count, np.int32),
            np.empty(count, np.int32),
            np.empty((2, count), np.uint8),
        )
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
        self._clock, self._table = model.setting.clock, rule_table(model.destination.rules)
        self._past: lists.Past | None = None
        self._recorded = self._room = 0

    def replay(self, events: Events, queries: Queries) -> Floats:
        if events.nodes > self._setting.nodes:
            raise ValueError(f"the model has {self._setting.nodes} nodes, and the stream {events.nodes}")
        if self._past is None or queries.visible[0] < self._recorded or len(events) > self._room:
            self._recorded, self._room = 0, max(len(events), len(self._setting.times))
            self._past = self._setting.empty_past(self._mixture.rules, self._room, counting=True)
        scores = np.zeros(len(queries.candidates))
        kernels.forecast(
            self._past,
            self._clock,
            self._table,
            np.require(self._mixture.weights, np.float64, ["C", "W"]),
            _codes(events.src),
            _codes(events.dst),
            self._recorded,
            _codes(queries.src),
            queries.visible,
            queries.offsets,
            _codes(queries.candidates),
            scores,
        )
        self._recorded = int(queries.visible[-1])
        return scores


def rule_table(used: Sequence[CopyRule]) -> Floats:
    """A row for each rule, with the fields of `rules.Rule`."""
    memories: dict[str, dict[float, int]] = {}
    rows = []
    for name, memory, fresh in used:
        columns = memories.setdefault(name, {})
        rows.append((KIND_OF[name], fresh, columns.setdefault(memory, len(columns)), _log(memory)))
    return np.array(rows, np.float64)


def _log(memory: Floats | float) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(memory)


def _codes(values: np.ndarray) -> np.ndarray:
    """Numba would compile a kernel again for a read-only array, which is what Ray hands over."""
    return np.require(values, np.int32, ["C", "W"])
