"""What all mechanisms that give a `Model` share: their estimators, columns and costs."""

from abc import abstractmethod
from typing import Any

from study.errors import StudyError
from study.mechanisms.causal.filtering import MAX_FILTER_EDGES
from study.mechanisms.causal.ladder import rung_estimator
from study.mechanisms.causal.methods import ESTIMATOR, Method, check_size, memory_bytes, parse_method
from study.mechanisms.causal.model import edge_count
from study.mechanisms.causal.realisation import ERROR_EDGES
from study.mechanisms.causal.simulation import MAX_TRIGGERS
from study.mechanisms.protocol import Cost, Mechanism, Point, StreamSize
from study.resolver import Part
from study.results.schema import Columns, Layout, typed

DEFAULT_HORIZON = 10_000.0
_ACTIVATIONS_PER_TRIGGER = 0.2


def graph_layout(grid: Columns, **roles: Any) -> Layout:
    return Layout(
        "causal",
        grid,
        columns={
            # `failed_edges` have no estimate for any reason; `separated_edges` none by maximum likelihood.
            "estimation": typed(
                "int", "triggers held_out_triggers separated_edges failed_edges hamming_distance"
            )
            | typed("float", "density auroc precision recall false_discovery noise_auroc"),
            "prediction": typed(
                "float", "density state_mrr state_kl fitted_mrr fitted_kl fitted_squared_error"
            )
            | typed("float", "shift_distance shifted_mrr shifted_kl shuffled_mrr"),
            "timeline": typed("int", "edge u v") | typed("float", "start end"),
            "mechanism": typed("int", "parent child") | typed("float", "theta"),
        },
        row_keys={"timeline": ["edge", "start"], "mechanism": ["parent", "child"]},
        **roles,
    )


class GraphMechanism(Mechanism):
    estimators = ESTIMATOR
    default_estimators = ("mle",)
    has_counterfactuals = True

    @abstractmethod
    def _shape(self, point: Point) -> tuple[int, float]:
        """The nodes, and the triggers that a history has in expectation."""

    def _named(self, point: Point) -> str:
        """The keys that set a history's size."""
        return ", ".join(f"grid.{key} = {point[key]}" for key in ("nodes", "horizon", "rate") if key in point)

    def stream_size(self, point: Point) -> StreamSize:
        nodes, edges, triggers = self._checked_shape(point)
        seconds = _simulation_seconds(edges, triggers) + 2e-7 * triggers + 2e-9 * triggers * nodes
        seconds += _fit_seconds(parse_method(rung_estimator(edges)), edges, triggers)
        if edges <= MAX_FILTER_EDGES:
            seconds += 2e-11 * triggers * edges * 2**edges
        return StreamSize(
            nodes, _ACTIVATIONS_PER_TRIGGER * triggers, Cost(seconds, 60 * triggers + 40 * edges**2), triggers
        )

    def estimation_cost(self, estimator: Part, point: Point) -> Cost:
        (_, edges, triggers), method = self._checked_shape(point), parse_method(estimator)
        method.edge_fitter()
        try:
            check_size(method, edges, triggers)
        except StudyError as error:
            raise StudyError(f"{self._named(point)} are too large for methods.estimators: {error}") from None
        seconds = _simulation_seconds(edges, triggers) + _fit_seconds(method, edges, triggers)
        return Cost(seconds, memory_bytes(method, edges, triggers), edges if edges > ERROR_EDGES else 1)

    def _checked_shape(self, point: Point) -> tuple[int, int, float]:
        nodes, triggers = self._shape(point)
        if triggers > MAX_TRIGGERS:
            raise StudyError(
                f"{self._named(point)} give {triggers:.3g} triggers a history; the limit is {MAX_TRIGGERS:,}"
            )
        return nodes, edge_count(nodes), triggers


def _simulation_seconds(edges: int, triggers: float) -> float:
    return 5e-4 + 4e-8 * triggers + 2e-8 * edges**2


def _fit_seconds(method: Method, edges: int, triggers: float) -> float:
    rows = min(triggers, edges * 2.0 ** min(edges, 64))
    if method.few_columns:
        return 1e-4 * edges + 2e-9 * rows * edges + 5e-7 * rows
    return rows * (1e-7 + 1e-9 * edges**2)
