"""The stages of a batch, as plain functions, which both runners call."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from study.mechanisms.protocol import Problem, Realisation, TooFewEventsError
from study.prediction.registry import make_predictor
from study.resolver import Part
from study.results.parts import Records, pack
from study.results.schema import Layout
from study.scoring.optimum import fit_and_score
from study.streams.events import Events
from study.sweep.batches import Batch, HistoryBatch, StreamBatch
from study.sweep.design import Generation

_Rows = dict[str, list[dict[str, Any]]]


def pose_problems(batch: HistoryBatch) -> list[Problem]:
    """Generate each history and reduce it to what an estimator sees, one problem per unit."""
    problems: list[Problem] = []
    for cell, estimators in batch.histories():
        problems += map(batch.generation.mechanism.realise(cell).problem, estimators)
    return problems


def fit_problems(problems: list[Problem], piece: int = 0, pieces: int = 1) -> list[Any]:
    return [problem.fit(piece, pieces) for problem in problems]


def assess_fits(batch: HistoryBatch, problems: list[Problem], *fitted_pieces: list[Any]) -> bytes:
    """Score each fit against the truth."""
    units = zip(problems, zip(*fitted_pieces, strict=True), strict=True)
    rows: _Rows = defaultdict(list)
    for cell, estimators in batch.histories():
        realisation = batch.generation.mechanism.realise(cell)
        for estimator, (problem, fits) in zip(estimators, units, strict=False):
            _add(rows, realisation, realisation.assess(estimator, problem, fits), estimator=estimator.label)
        _add_details(rows, realisation)
    return pack(rows, batch.generation.layout)


def score_predictors(batch: HistoryBatch) -> bytes:
    """Score each predictor on each history's stream, against its oracles."""
    rows: _Rows = defaultdict(list)
    for cell, predictors in batch.histories():
        realisation = batch.generation.mechanism.realise(cell)
        for label, row in _predictions(batch.generation, realisation, predictors).items():
            _add(
                rows,
                realisation,
                {"prediction": [row]},
                predictor=label,
                negatives=batch.generation.negatives,
            )
        _add_details(rows, realisation)
    return pack(rows, batch.generation.layout)


def compute(batch: Batch, events: Events | None = None) -> bytes:
    """All of a batch's stages, in this process. A run on a real stream needs its `events`."""
    if isinstance(batch, StreamBatch):
        assert events is not None
        return pack(replace(batch.run, method=batch.run.method.fresh()).evaluate(events), Layout())
    if batch.table == "prediction":
        return score_predictors(batch)
    problems = pose_problems(batch)
    return assess_fits(batch, problems, fit_problems(problems))


def _predictions(
    generation: Generation, realisation: Realisation, parts: Sequence[Part]
) -> dict[str, dict[str, Any]]:
    try:
        task = realisation.task(generation.negatives)
    except TooFewEventsError:
        return {part.label: {"status": "too few events", "queries": 0} for part in parts}
    seed = realisation.seed("predictor") % 2**31
    rows = fit_and_score(task, {part.label: make_predictor(part.fresh()) for part in parts}, seed)
    if generation.counterfactual:
        further = realisation.counterfactuals(task, parts, generation.counterfactual, seed)
        rows = {label: row | further[label] for label, row in rows.items()}
    return {label: {"status": "ok", **row} for label, row in rows.items()}


def _add_details(rows: _Rows, realisation: Realisation) -> None:
    if realisation.cell.is_example:
        _add(rows, realisation, realisation.details())


def _add(rows: _Rows, realisation: Realisation, records: Records, **keys: str) -> None:
    shared = {**realisation.columns, **realisation.cell.keys, **keys}
    for table, own in records.items():
        rows[table] += ({**row, **shared} for row in own)
