"""The first paper's generator as a study's mechanism."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from study.errors import StudyError
from study.mechanisms.causal.graphs import DEFAULT_HORIZON, GraphMechanism, graph_layout
from study.mechanisms.causal.model import (
    MAX_NODES,
    MAX_OBJECTS,
    MAX_SIGMA,
    Model,
    edge_count,
    probability_for_parents,
    sample_model,
)
from study.mechanisms.causal.realisation import GraphRealisation
from study.mechanisms.protocol import Cell, Grid, Point, derive_seed
from study.results.schema import Layout, typed
from study.settings import Positive, Section, Share, Values, checked


def causal(theta: ArrayLike | None = None) -> GraphMechanism:
    """Models drawn over the first paper's grid, or the one model with the given `theta[parent, child]`."""
    return DrawnGraphs() if theta is None else GivenTheta(theta)


class _Timing(Section):
    horizon: Values[Positive] = [DEFAULT_HORIZON]
    rate: Values[Positive] = [0.5]


class _Grid(_Timing):
    """The defaults are the first paper's."""

    nodes: Values[Annotated[int, Field(ge=2, le=MAX_NODES)]] = [5]
    objects: Values[Annotated[int, Field(ge=1, le=MAX_OBJECTS)]] = [20]
    p: Values[Share] | None = None
    parents: Values[Annotated[float, Field(ge=0)]] | None = None
    sigma: Values[Annotated[float, Field(ge=0, le=MAX_SIGMA)]] = [1.0, 2.0, 2.5, 3.0, 4.0, 5.0]
    noise: Values[Share] = [0.0]

    @model_validator(mode="before")
    @classmethod
    def _default_p(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "p" not in given and "parents" not in given:
            return {**given, "p": [tenths / 10 for tenths in range(1, 10)]}
        return given

    @model_validator(mode="after")
    def _one_density(self) -> Self:
        if self.p and self.parents:
            raise StudyError("give p or parents, not both")
        if self.parents:
            probability_for_parents(min(self.nodes), 1, max(self.parents))
        return self


_KEYS = typed("int", "nodes objects") | typed("float", "p parents sigma horizon rate noise")


class DrawnGraphs(GraphMechanism):
    def grid(self, given: Mapping[str, Any]) -> Grid:
        values = checked(_Grid, given, "grid").model_dump(exclude_none=True)
        return {key: values[key] for key in _KEYS if key in values}

    def layout(self, grid: Grid) -> Layout:
        return graph_layout(
            _KEYS,
            model_keys=["nodes", "objects", "p", "sigma", "noise"],
            size_keys=["nodes", "horizon", "rate"],
            derived={"p": "parents"},
        )

    def points(self, grid: Grid) -> Iterator[Point]:
        for point in super().points(grid):
            if "parents" in point:
                point["p"] = probability_for_parents(point["nodes"], point["objects"], point["parents"])
            yield {key: point.get(key) for key in _KEYS}

    def realise(self, cell: Cell) -> GraphRealisation:
        """Theta depends on neither horizon, rate nor replicate, so sweeps over those share it."""
        nodes, objects, p, parents, sigma, horizon, rate, noise = (cell.point[key] for key in _KEYS)
        # The last digits of a `p` worked out from `parents` could differ between platforms.
        density = p if parents is None else ("parents", parents)
        identity = cell.study_seed, nodes, objects, density, sigma, noise, cell.model
        model = sample_model(nodes, objects, p, sigma, rate, noise, derive_seed(*identity))
        return GraphRealisation(
            cell, model, lambda purpose: derive_seed(*identity, rate, horizon, cell.replicate, purpose)
        )

    def _shape(self, point: Point) -> tuple[int, float]:
        return point["nodes"], edge_count(point["nodes"]) * point["rate"] * point["horizon"]


class GivenTheta(GraphMechanism):
    def __init__(self, theta: ArrayLike) -> None:
        self._model = Model.from_theta(theta)

    def grid(self, given: Mapping[str, Any]) -> Grid:
        return checked(_Timing, given, "grid").model_dump()

    def layout(self, grid: Grid) -> Layout:
        return graph_layout(typed("float", "horizon rate"), size_keys=["horizon", "rate"])

    def realise(self, cell: Cell) -> GraphRealisation:
        model = Model(self._model.nodes, self._model.theta, np.array(cell.point["rate"]))
        return GraphRealisation(cell, model, cell.seed)

    def _shape(self, point: Point) -> tuple[int, float]:
        return self._model.nodes, self._model.edges * point["rate"] * point["horizon"]
