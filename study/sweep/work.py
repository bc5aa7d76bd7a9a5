"""The stages of a batch, as plain functions. Ray calls them in tasks and actors; `study replay` in a row."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from study.arrays import Bools
from study.errors import StudyError
from study.estimation.problems import Problems
from study.mechanisms import ladder
from study.mechanisms.causal.assessment import assess
from study.mechanisms.causal.estimators import Fit, fit_edges, reduce_history
from study.mechanisms.causal.methods import Method, parse_method
from study.mechanisms.causal.model import Model
from study.mechanisms.causal.oracles import activations
from study.mechanisms.causal.simulation import History, simulate
from study.prediction.counts.coverage import coverage
from study.prediction.registry import make_predictor
from study.results.parts import pack
from study.scoring.evaluation import evaluate_once
from study.streams.events import Events
from study.streams.splits import split_events
from study.sweep.batches import HistoryBatch, StreamRun
from study.sweep.costs import ERROR_EDGES
from study.sweep.points import Cell

_EXAMPLE_EDGES = 435
_TIMELINE_TRIGGERS = 30
"""A stored timeline lasts this many triggers per edge."""


@dataclass(frozen=True)
class Fitting:
    """One method's per-edge problems on one history. It holds no truth, but for a known support."""

    method: Method
    problems: Problems
    support: Bools | None


def replay_history(cell: Cell, model: Model | None = None, purpose: str = "history") -> History:
    return simulate(model or cell.draw_model(), cell.point.horizon, cell.seed(purpose))


def reduce_batch(batch: HistoryBatch) -> list[Fitting]:
    """Generate each history and reduce it to per-edge problems, one entry per unit."""
    fittings = []
    for cell, names in batch.histories():
        history, methods = replay_history(cell), [parse_method(name) for name in names]
        problems = {data: reduce_history(history, data) for data in {method.data for method in methods}}
        for method in methods:
            support = history.model.support if method.known_support else None
            fittings.append(Fitting(method, problems[method.data], support))
    return fittings


def fit_batch(fittings: list[Fitting], part: int = 0, parts: int = 1) -> list[Fit]:
    """Fit the `part`-th of `parts` equal shares of each unit's edges."""
    fits = []
    for fitting in fittings:
        edges = fitting.problems.edges
        start, stop = edges * part // parts, edges * (part + 1) // parts
        support = None if fitting.support is None else fitting.support[:, start:stop]
        fits.append(fit_edges(fitting.problems, fitting.method, range(start, stop), support))
    return fits


def assess_batch(batch: HistoryBatch, fittings: list[Fitting], *fitted_parts: list[Fit]) -> bytes:
    """Score each fit against the truth and on a fresh history of the same model."""
    units = zip(fittings, zip(*fitted_parts, strict=True), strict=True)
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for cell, names in batch.histories():
        model = cell.draw_model()
        held_out = reduce_history(replay_history(cell, model, "held-out"), "triggers")
        for name, (fitting, parts) in zip(names, units, strict=False):
            fit, keys = Fit.join(parts), {**cell.keys, "estimator": name}
            figures = assess(model, fitting.problems, fit, fitting.method, held_out)
            rows["estimation"].append({**keys, "density": model.density, **figures})
            if model.edges <= (_EXAMPLE_EDGES if cell.is_example else ERROR_EDGES):
                rows["coefficients"].append({**keys, "error": (fit.theta - model.theta).ravel().tolist()})
        _add_example(rows, cell)
    return pack(rows)


def predict_batch(batch: HistoryBatch) -> bytes:
    """Score each predictor on each history's activation stream."""
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for cell, names in batch.histories():
        history = replay_history(cell)
        for name, figures in zip(
            names, _predictions(cell, history, names, batch.counterfactual), strict=True
        ):
            rows["prediction"].append(
                {**cell.keys, "predictor": name, "density": history.model.density, **figures}
            )
        _add_example(rows, cell)
    return pack(rows)


def compute_batch(batch: HistoryBatch) -> bytes:
    """All of a batch's stages, in this process."""
    if batch.table == "prediction":
        return predict_batch(batch)
    fittings = reduce_batch(batch)
    return assess_batch(batch, fittings, fit_batch(fittings))


def evaluate_run(run: StreamRun, events: Events) -> bytes:
    """Fit and rank once on a real stream."""
    settings = run.settings
    fit_schedule = settings.pop("fit_schedule", None)
    predictor = make_predictor(run.predictor, **settings)
    result = evaluate_once(
        events,
        predictor,
        schedule=run.schedule,
        negatives=run.negatives,
        seed=run.seed,
        fit_schedule=fit_schedule,
    )
    row = {**asdict(result), **next(run.unit_keys()), "events": len(events)}
    row["parameters"] = json.dumps(result.parameters)
    if (run.analysis, run.predictor) == ("scores", "counts"):
        row["pooled_coverage"], row["pair_coverage"] = coverage(events, split_events(events), run.schedule)
    return pack({"evaluation": [row]})


def _predictions(cell: Cell, history: History, names: tuple[str, ...], share: float) -> list[dict[str, Any]]:
    try:
        task = ladder.RankingTask.on(activations(history, cell.seed("sources")))
        other = ladder.shifted_task(task, share, cell.seed("shift")) if share else None
    except StudyError:
        # A graph that hardly ever changes is a finding, not a failure.
        return [{"status": "too few events", "queries": 0}] * len(names)
    seed, rungs = cell.seed("predictor") % 2**31, ladder.reference_rungs(task)
    return [
        {
            "status": "ok",
            **rungs,
            **ladder.score_predictor(task, name, seed),
            **(ladder.counterfactuals(task, other, name, seed) if other else {}),
        }
        for name in names
    ]


def _add_example(rows: dict[str, list[dict[str, Any]]], cell: Cell) -> None:
    if cell.is_example and cell.point.edges <= _EXAMPLE_EDGES:
        for table, frame in describe_history(
            replay_history(cell), _TIMELINE_TRIGGERS / cell.point.rate
        ).items():
            rows[table] += ({**cell.keys, **row} for row in frame.iter_rows(named=True))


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
