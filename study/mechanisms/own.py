"""A user's mechanism: `function(rng, **grid)`, or the model itself.

The model is a `study.Model`, or an object with `simulate(rng)` and `oracle()`.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from study.errors import StudyError
from study.mechanisms.causal.graphs import DEFAULT_HORIZON, GraphMechanism, graph_layout
from study.mechanisms.causal.model import Model
from study.mechanisms.causal.realisation import GraphRealisation
from study.mechanisms.own_events import EventRealisation, is_event_model
from study.mechanisms.protocol import Cell, Cost, Grid, Mechanism, Point, StreamSize
from study.resolver import Part
from study.results.schema import Columns, Layout
from study.settings import distinct, listed, plain_value

_Scalar = bool | int | float | str
_LARGEST = 2**63 - 1


def own_mechanism(part: Part, given: Mapping[str, Any]) -> Mechanism:
    events = OwnEvents(part)
    # Whether `horizon` is a key is not known before the kind of model is.
    first = {key: values for key, values in given.items() if key != "horizon" or key in events.keywords}
    point = next(events.points(events.grid(first)))
    model = events.draw(Cell(0, point, 0, 0))
    return OwnGraphs(part) if isinstance(model, Model) else events


class _Own(Mechanism):
    """The grid's keys are the function's keywords."""

    _added: Mapping[str, _Scalar] = {}
    """Keys that the study uses itself, with their defaults."""

    def __init__(self, part: Part) -> None:
        self._part = part

    @cached_property
    def keywords(self) -> dict[str, Any]:
        """Each one's default, but for those that the settings fix."""
        signature = inspect.signature(_function(self._part))
        try:
            signature.bind_partial(None, **self._part.settings)
        except TypeError as error:
            raise StudyError(f"cannot call {self._part.name}(rng, ...) with its settings: {error}") from None
        return {
            word.name: word.default
            for word in list(signature.parameters.values())[1:]
            if word.kind not in (word.VAR_KEYWORD, word.VAR_POSITIONAL)
            and word.name not in self._part.settings
        }

    def grid(self, given: Mapping[str, Any]) -> Grid:
        defaults = dict(self.keywords)
        words = inspect.signature(_function(self._part)).parameters.values()
        if any(word.kind is word.VAR_KEYWORD for word in words):
            defaults |= {key: None for key in given if key not in defaults}
        for key, own in self._added.items():
            chosen = self._part.settings.get(key, defaults.get(key))
            defaults[key] = own if chosen is None else chosen
        if both := [key for key in given if key in self._part.settings]:
            raise StudyError(f"grid.{both[0]} is also a setting of {self._part.name}: give it in one place")
        if unknown := [key for key in given if key not in defaults]:
            raise StudyError(
                f"unknown key grid.{unknown[0]}: the keys here are {', '.join(defaults) or 'none'}"
            )
        grid = {}
        for key, default in defaults.items():
            if key in given or _fits_grid(default):
                grid[key] = _values(key, listed(given.get(key, default)), default)
            elif default is inspect.Parameter.empty:
                raise StudyError(f"grid.{key} is missing, and {self._part.name} has no default for it")
        return grid

    def _checked(self, layout: Layout) -> Layout:
        blank = replace(layout, grid={})
        columns = {name for table in blank.generated_tables for name in blank.schema(table)}
        # A failed unit's keys stand beside `table`, and the explorer's rows beside `study`.
        taken = columns - {"nodes"} | {"table", "study"}
        if clash := sorted(taken & set(layout.grid)):
            raise StudyError(
                f"grid.{clash[0]} is also a column of the results: rename it in {self._part.name}"
            )
        return layout

    def draw(self, cell: Cell) -> Any:
        rng = np.random.default_rng(
            cell.model_seed(without=[k for k in cell.point if not self._is_passed(k)])
        )
        values = {key: value for key, value in cell.point.items() if self._is_passed(key)}
        # A `Model` is never changed, and may be large.
        part = self._part if isinstance(self._part.load(), Model) else self._part.fresh()
        model = _function(part)(rng, **values, **part.settings)
        if not isinstance(model, Model) and not is_event_model(model):
            raise StudyError(
                f"{part.name} gave {type(model).__name__}: give a study.Model, or an object with the methods "
                "simulate(rng) and oracle()"
            )
        return model

    def _is_passed(self, key: str) -> bool:
        return key in self.keywords or key not in self._added

    def _of_one_kind(self, cell: Cell, *, graph: bool) -> Any:
        if isinstance(model := self.draw(cell), Model) != graph:
            raise StudyError(
                f"{self._part.name} gave both a study.Model and an event stream: make a study of each"
            )
        return model


class OwnGraphs(_Own, GraphMechanism):
    _added: Mapping[str, _Scalar] = {"horizon": DEFAULT_HORIZON}

    def layout(self, grid: Grid) -> Layout:
        model_keys = [key for key in grid if self._is_passed(key)]
        size_keys = [key for key in ("nodes", "horizon", "rate") if key in grid]
        return self._checked(graph_layout(_types(grid), model_keys=model_keys, size_keys=size_keys))

    def realise(self, cell: Cell) -> GraphRealisation:
        return GraphRealisation(cell, self._of_one_kind(cell, graph=True), cell.seed)

    def _shape(self, point: Point) -> tuple[int, float]:
        if isinstance(point["horizon"], str) or not point["horizon"] > 0:
            raise StudyError(f"grid.horizon should be greater than 0, not {point['horizon']!r}")
        model = self._of_one_kind(Cell(0, point, 0, 0), graph=True)
        return model.nodes, float(model.rate.sum()) * point["horizon"]


class OwnEvents(_Own):
    def layout(self, grid: Grid) -> Layout:
        size_keys: list[str] = [key for key in ("nodes", "events") if key in grid]
        return self._checked(Layout("events", _types(grid), list(grid), size_keys))

    def realise(self, cell: Cell) -> EventRealisation:
        return EventRealisation(cell, self._of_one_kind(cell, graph=False), self._part.name)

    def stream_size(self, point: Point) -> StreamSize:
        """A first guess. Users' code is measured before it is batched."""
        return StreamSize(100, 10_000, Cost(0.1, 0))


def _function(part: Part) -> Callable[..., Any]:
    target = part.load()
    is_model = isinstance(target, Model) or (is_event_model(target) and not isinstance(target, type))
    if not is_model and not callable(target):
        raise StudyError(f"{part.name} is no function, no study.Model and has no simulate and oracle")
    return (lambda rng: target) if is_model else target


def _fits_grid(default: Any) -> bool:
    """Any other default, such as infinity or a member of an enumeration, is left to the function."""
    value = plain_value(default) if isinstance(default, np.generic) else default
    return type(value) in (bool, str) or _is_number(value)


def _is_number(value: Any) -> bool:
    return (type(value) is float and math.isfinite(value)) or (type(value) is int and abs(value) <= _LARGEST)


def _values(key: str, values: list, default: Any) -> list:
    if not values:
        raise StudyError(f"grid.{key} is empty")
    kinds = {type(value) for value in values}
    numbers = all(map(_is_number, values))
    whole = numbers and all(value % 1 == 0 and abs(value) <= _LARGEST for value in values)
    if key == "nodes" and not whole:
        raise StudyError("grid.nodes must be whole numbers, since the results count nodes in that column")
    # 1e4 and `np.linspace` give floats, which a function that expects a count cannot use.
    if whole and (
        key == "nodes" or type(default) is int or (kinds == {int} and not isinstance(default, float))
    ):
        return distinct([int(value) for value in values])
    if numbers:
        return distinct([float(value) for value in values])
    if kinds not in ({str}, {bool}):
        raise StudyError(
            f"grid.{key} must be finite 64-bit numbers, texts or booleans, all of one kind: "
            "give anything else as a setting of the mechanism"
        )
    return distinct(values)


def _types(grid: Grid) -> Columns:
    names = {int: "int", float: "float", str: "text", bool: "bool"}
    return {key: names[type(values[0])] for key, values in grid.items()}
