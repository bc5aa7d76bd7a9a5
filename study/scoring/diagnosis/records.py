"""What a diagnosis gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from study.scoring.diagnosis.measuring import Measured
from study.scoring.diagnosis.rows import query_rows
from study.scoring.diagnosis.summaries import summarise_queries
from study.scoring.diagnosis.task import StreamTask
from study.scoring.records import Record


@dataclass(frozen=True)
class Gain:
    """Nats a query by which one signal lowers a model's test loss, and whether that is beyond error."""

    gain: float
    se: float
    found: bool


@dataclass(frozen=True)
class ModelDiagnosis(Record):
    """One model on the test queries. Losses are in nats a query, and errors are over blocks of time.

    Attributes:
        log_loss: of its scores, once calibrated on validation. `chance_log_loss` is that of guessing.
        avoidable_at_least: how much lower the loss of the improved forecast is. It is a measurement, and so
            can fall below zero. `found` says whether it is beyond error.
        improved_mrr: the MRR of that forecast.
        signals: the gain from each of "repeats", "replies", "activity", "neighbours" and "sequences" alone.
        read_as: "logits", "probabilities", "sigmoids" or "ranks", with the `temperature` that goes with it,
            which is infinite if the scores are no help.
        fitted_queries: how many validation queries the forecasts were fitted on.
    """

    predictor: str
    mrr: float
    mrr_se: float
    log_loss: float
    log_loss_se: float
    chance_log_loss: float
    avoidable_at_least: float
    avoidable_at_least_se: float
    found: bool
    improved_mrr: float
    improved_mrr_se: float
    signals: dict[str, Gain]
    read_as: str
    temperature: float
    queries: int
    blocks: int
    fitted_queries: int
    schedule: str
    negatives: str
    seed: int


@dataclass(frozen=True)
class Diagnosis:
    """Several models on the same queries.

    Attributes:
        models: each one's figures by its label, in the order given.
        queries: a row for each model and test query, as in `queries.parquet`.
        tables: `scores`, `signals`, `differences`, `slices`, `calibration` and `over_time`.
    """

    models: dict[str, ModelDiagnosis]
    queries: pl.DataFrame
    tables: dict[str, pl.DataFrame]

    @classmethod
    def of(cls, task: StreamTask, measured: Mapping[str, Measured]) -> "Diagnosis":
        queries = query_rows(task.events, measured)
        tables, models = summarise_queries(queries), {}
        for scores in tables["scores"].iter_rows(named=True):
            name = scores["predictor"]
            calibration = measured[name].forecasts.calibration
            signals = tables["signals"].filter(predictor=name).select("signal", "gain", "gain_se", "found")
            known: dict[str, Any] = scores | {
                "signals": {signal: Gain(*figures) for signal, *figures in signals.rows()},
                "read_as": calibration.reading,
                "temperature": calibration.temperature,
                "fitted_queries": measured[name].fitted_queries,
                "schedule": task.schedule,
                "negatives": task.negatives,
                "seed": task.seed,
            }
            models[name] = ModelDiagnosis(
                **{field.name: known[field.name] for field in fields(ModelDiagnosis)}
            )
        return cls(models, queries, tables)
