"""One history of a `Model` in a study: its problems, their assessment, and its ranking task."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.estimation.problems import Problems
from study.mechanisms.causal.assessment import assess
from study.mechanisms.causal.counterfactuals import after_another_mechanism, after_shuffling
from study.mechanisms.causal.estimators import EdgeProblems, Fit, reduce_history
from study.mechanisms.causal.export import export_graph
from study.mechanisms.causal.ladder import ranking_task
from study.mechanisms.causal.methods import parse_method
from study.mechanisms.causal.model import Model
from study.mechanisms.causal.simulation import History, simulate
from study.mechanisms.protocol import Cell, Realisation
from study.resolver import Part
from study.results.parts import Records
from study.scoring.optimum import RankingTask

ERROR_EDGES = 45
"""Up to this many edges, every coefficient's error is stored for every history."""
_EXAMPLE_EDGES = 435
_TIMELINE_TRIGGERS = 30
"""A stored timeline lasts this many triggers per edge."""


class GraphRealisation(Realisation):
    """`seed` gives the seed for a purpose."""

    def __init__(self, cell: Cell, model: Model, seed: Callable[[str], int]) -> None:
        super().__init__(cell)
        self._model, self._seed = model, seed
        self._reduced: dict[str, Problems] = {}

    def seed(self, purpose: str) -> int:
        return self._seed(purpose)

    @property
    def columns(self) -> dict[str, Any]:
        return {"nodes": self._model.nodes, "density": self._model.density}

    @cached_property
    def _history(self) -> History:
        return simulate(self._model, self.cell.point["horizon"], self.seed("history"))

    @cached_property
    def _held_out(self) -> Problems:
        return reduce_history(simulate(self._model, self.cell.point["horizon"], self.seed("held-out")))

    def replayed(self) -> History:
        return self._history

    def problem(self, estimator: Part) -> EdgeProblems:
        method = parse_method(estimator)
        if method.data not in self._reduced:
            self._reduced[method.data] = reduce_history(self._history, method.data)
        support = self._model.support if method.known_support else None
        return EdgeProblems(method, self._reduced[method.data], support)

    def assess(self, estimator: Part, problem: EdgeProblems, fits: Sequence[Fit]) -> Records:
        model, fit = self._model, Fit.join(fits)
        records = {"estimation": [assess(model, problem.problems, fit, problem.method, self._held_out)]}
        if model.edges <= (_EXAMPLE_EDGES if self.cell.is_example else ERROR_EDGES):
            records["coefficients"] = [{"error": (fit.theta - model.theta).ravel().tolist()}]
        return records

    def task(self, negatives: str) -> RankingTask:
        return ranking_task(self._history, self.seed("sources"), negatives)

    def counterfactuals(
        self, task: RankingTask, predictors: Sequence[Part], share: float, seed: int
    ) -> dict[str, dict[str, Any]]:
        shifted = after_another_mechanism(self._history, task, predictors, share, self.seed("shift"), seed)
        shuffled = after_shuffling(task, predictors, seed)
        return {label: {**shifted[label], "shuffled_mrr": mrr} for label, mrr in shuffled.items()}

    def export(self, out: Path, format: str, negatives: str, mechanism: str) -> dict[str, int]:
        return export_graph(self._history, out, format=format, seed=self.seed("sources"), negatives=negatives)

    def details(self) -> Records:
        if self._model.edges > _EXAMPLE_EDGES:
            return {}
        frames = describe_history(self._history, _TIMELINE_TRIGGERS / float(np.median(self._model.rate)))
        return {table: frame.to_dicts() for table, frame in frames.items()}


def describe_history(history: History, until: float) -> dict[str, pl.DataFrame]:
    """The `mechanism` (parent, child, theta) and the `timeline` (edge, u, v, start, end) before `until`."""
    model = history.model
    parent, child = np.nonzero(model.support)
    edges = pl.DataFrame(model.endpoints, schema=["u", "v"], orient="row").with_row_index("edge")
    intervals = history.until(min(until, history.horizon)).intervals
    return {
        "mechanism": pl.DataFrame({"parent": parent, "child": child, "theta": model.theta[parent, child]}),
        "timeline": intervals.join(edges, on=["u", "v"], maintain_order="left"),
    }
