"""The copying generator as a study's mechanism."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from study.errors import StudyError
from study.mechanisms.copying.estimation import (
    ESTIMATOR,
    WeightFit,
    WeightProblem,
    assess_weights,
    estimated_rules,
    require_built_in,
)
from study.mechanisms.copying.model import MAX_EVENTS, MAX_NODES, ONE_SIDED, CopyingOracle
from study.mechanisms.copying.plain import MEMORIES, ROUNDING, RULES, destination_weights, plain_model
from study.mechanisms.copying.realisation import FAMILY, CopyingRealisation, stream_size
from study.mechanisms.protocol import Cell, Cost, Grid, Mechanism, Point, StreamSize
from study.resolver import Part
from study.results.parts import Records
from study.results.schema import Layout, typed
from study.settings import Section, Share, Values, checked
from study.streams.events import Events

_MEMORY_KEYS = [f"{name}_memory" for name in MEMORIES]
_KEYS = (
    typed("int", "nodes sources events")
    | {"rule": "text", "weight": "float"}
    | dict.fromkeys([*RULES, *_MEMORY_KEYS], "float")
)
_SIZE_KEYS = ["nodes", "sources", "events"]


class _Grid(Section):
    nodes: Values[Annotated[int, Field(ge=2, le=MAX_NODES)]] = [500]
    sources: Values[Annotated[int, Field(ge=0)]] = [0]
    events: Values[Annotated[int, Field(ge=1, le=MAX_EVENTS)]] = [20_000]
    rule: Values[Literal[RULES]] | None = None  # type: ignore[valid-type]
    weight: Values[Share] | None = None
    repeat: Values[Share] = [0.0]
    reply: Values[Share] = [0.0]
    popular: Values[Share] = [0.0]
    active: Values[Share] = [0.0]
    sequence: Values[Share] = [0.0]
    closure: Values[Share] = [0.0]
    new: Values[Share] = [0.0]
    repeat_memory: Values[Share] = [MEMORIES["repeat"]]
    reply_memory: Values[Share] = [MEMORIES["reply"]]
    popular_memory: Values[Share] = [MEMORIES["popular"]]
    active_memory: Values[Share] = [MEMORIES["active"]]
    sequence_memory: Values[Share] = [MEMORIES["sequence"]]

    @model_validator(mode="after")
    def _every_point_is_a_law(self) -> Self:
        if (self.rule is None) != (self.weight is None):
            raise StudyError("give rule and weight together: each rule in turn then gets that weight")
        if max(self.sources) >= min(self.nodes):
            raise StudyError(
                f"sources = {max(self.sources)} leaves none of {min(self.nodes)} nodes to receive"
            )
        for name in self.rule or ():
            if getattr(self, name) != [0.0]:
                raise StudyError(f"{name} has a weight of its own and is also a value of rule: keep one")
        largest = {name: max(getattr(self, name)) for name in RULES} | {"weight": max(self.weight or [0])}
        if sum(largest.values()) > 1 + ROUNDING:
            terms = " + ".join(f"{name} {weight:g}" for name, weight in largest.items() if weight)
            raise StudyError(f"the weights must sum to at most 1, but {terms} is {sum(largest.values()):g}")
        for name in ONE_SIDED if max(self.sources) else ():
            if largest.get(name) or name in (self.rule or ()):
                raise StudyError(f"{name} needs nodes that both send and receive: leave it or sources out")
        return self


class _PlainRealisation(CopyingRealisation):
    def problem(self, estimator: Part) -> WeightProblem:
        setting, point = self.model.setting, self.cell.point
        rules = estimated_rules(estimator, destination_weights(point), two_sided=setting.sources > 0)
        return WeightProblem(setting, rules, self.events.src, self.events.dst)

    def assess(self, estimator: Part, problem: WeightProblem, fits: Sequence[WeightFit]) -> Records:
        return assess_weights(self.model, problem, fits[0], self.seed("held-out"))


class Copying(Mechanism):
    """Constant weights, which the grid gives."""

    estimators = ESTIMATOR
    default_estimators = ("mle",)

    def grid(self, given: Mapping[str, Any]) -> Grid:
        return checked(_Grid, given, "grid").model_dump(exclude_none=True)

    def layout(self, grid: Grid) -> Layout:
        return Layout(
            FAMILY,
            _KEYS,
            model_keys=[key for key in _KEYS if key != "events"],
            size_keys=_SIZE_KEYS,
            derived=dict.fromkeys(grid.get("rule", ()), "rule"),
            columns={"estimation": {"on_boundary": "bool"}},
        )

    def points(self, grid: Grid) -> Iterator[Point]:
        for point in super().points(grid):
            if "rule" in point:
                point[point["rule"]] = point["weight"]
            yield {key: point.get(key) for key in _KEYS}

    def realise(self, cell: Cell) -> CopyingRealisation:
        return _PlainRealisation(cell, plain_model(cell.point, cell.seed("times")))

    def stream_size(self, point: Point) -> StreamSize:
        return stream_size(point["nodes"], point["events"], 1 + sum(point[name] > 0 for name in RULES))

    def estimation_cost(self, estimator: Part, point: Point) -> Cost:
        require_built_in(estimator)
        return Cost(5e-3 + 3e-6 * point["events"], 80 * point["nodes"] + 500 * point["events"])


def copying_stream(seed: int = 0, **values: Any) -> tuple[Events, CopyingOracle]:
    """Draw one stream from the copying mechanism.

    Args:
        seed: every draw follows from it. `study generate` gives the same stream for the same seed.
        values: one value for any of the grid's keys, such as `nodes`, `events` and each rule's weight.

    Returns:
        The events, and the oracle: a predictor whose scores are the true log-probabilities.

    Raises:
        StudyError: for an unknown key, a value out of range, or weights that sum to more than 1.

    Example:
        >>> events, oracle = copying_stream(nodes=2000, events=50_000, repeat=0.4, reply=0.2)
    """
    mechanism = Copying()
    point, *others = mechanism.points(mechanism.grid(values))
    if others:
        raise StudyError("a stream has one value for each key")
    realisation = mechanism.realise(Cell(seed, point, 0, 0))
    return realisation.events, realisation.model.oracle()
