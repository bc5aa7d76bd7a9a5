"""Predictions made elsewhere, against an export's truth."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.mechanisms.causal.export import best_forecast, is_causal
from study.mechanisms.exports import Export
from study.scoring.optimum import RankingTask, split_losses, temperatures
from study.scoring.stored import StoredScores, read_triples, refuse_rows
from study.streams.negatives import Sampler


def score_predictions(graph: str | Path, predictions: str | Path | pl.DataFrame) -> dict[str, Any]:
    """Score predictions for an export's test queries against the best forecast and the oracle.

    Args:
        graph: a folder that `export_graph` or `study generate` wrote.
        predictions: a file or frame with `query`, `candidate`, and either `probability`, which is taken as
            it is once each query sums to one, or `score`, whose softmax is calibrated on the validation
            queries. Scores that form a distribution in every test query are probabilities under another name.

    Returns:
        The columns of `prediction.parquet`: `mrr` beside `best_mrr` and `oracle_mrr`, and the expected log
        loss as `entropy` + `hidden` + `avoidable`, each with its `_se`. Where the best forecast is unknown,
        `best_mrr`, `hidden` and `avoidable` are None. `calibrated` says whether a temperature was chosen.

    Raises:
        StudyError: for rows that are missing, repeated, unknown or not finite, naming the first few.

    Example:
        >>> study.score_predictions("graph", "predictions.csv")["avoidable"]
    """
    export = Export(Path(graph))
    kind, given = read_triples(predictions, ("query", "candidate"), ("probability", "score"))
    truth, events = export.read("truth/oracle"), export.events()
    keys, value, first_test = ["query", "candidate"], pl.col("value"), export.split.test + 1
    refuse_rows(given.join(truth, on=keys, how="anti"), "not among the graph's candidates")
    missing = truth.select(keys).join(given, on=keys, how="anti", maintain_order="left")
    refuse_rows(missing.filter(pl.col("query") >= first_test), "missing")

    totals = given.filter(pl.col("query") >= first_test).group_by("query").agg(value.sum(), least=value.min())
    distributions = (totals["least"] >= 0).all() and np.allclose(totals["value"], 1, atol=0.03)
    if calibrated := kind == "score" and not distributions:
        refuse_rows(missing, "missing (scores are calibrated on validation)")
    else:
        outside = given.filter(~value.is_between(0, 1))
        refuse_rows(outside, "outside 0 to 1 (name the column `score` if it holds scores)")
        refuse_rows(given.filter(value.sum().over("query") == 0), "zero, like the rest of the query")

    oracle = _stored(truth, pl.col("probability").log())
    best = best_forecast(export) if is_causal(export) else oracle
    task = RankingTask(Sampler(events, export.split, "official", 0), oracle, best)
    predictors = {"given": _stored(given, value if calibrated else value.log())}
    temperature = temperatures(task, predictors) if calibrated else {"given": 1.0}
    figures = split_losses(task, predictors, temperature)["given"]
    unknown = {f"{name}{end}": None for name in ("best_mrr", "hidden", "avoidable") for end in ("", "_se")}
    return {**unknown, **export.manifest["ladder"], **figures, "calibrated": calibrated}


def _stored(rows: pl.DataFrame, score: pl.Expr) -> StoredScores:
    """Exports count events and nodes from 1."""
    columns = rows.select(pl.col("query", "candidate") - 1, score.cast(pl.Float64))
    return StoredScores(*(column.to_numpy() for column in columns), rules_out=True)
