"""A diagnosis's tables. All follow from its rows, with errors over blocks of time."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from study.paired import within_error
from study.scoring.blocks import mean_and_error
from study.scoring.diagnosis.signals import SIGNALS

SMALLEST_GAIN = 0.005
"""Nats a query. A smaller gain is not called a finding, however certain."""
_CONFIDENCE = 0.995
"""One-sided. A model faces six tests, so one with nothing to learn is blamed at most 3% of the time."""
_CONFIDENCE_BINS = 10

_MRR, _LOSS = 1 / pl.col("rank"), pl.col("log_loss")
_AVOIDABLE = _LOSS - pl.col("improved_log_loss")
_IN_PARTS = {"mrr": _MRR, "log_loss": _LOSS, "gain": _AVOIDABLE}
"""Among some of the queries, as those that their answer picks, a gain need not bound anything."""

Row = dict[str, Any]


def summarise_queries(queries: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The tables `scores`, `signals`, `differences`, `slices`, `calibration` and `over_time`."""
    models = {name: rows for (name,), rows in queries.partition_by("predictor", as_dict=True).items()}
    each = {"scores": _scores, "signals": _signals, "slices": _slices}
    each |= {"calibration": _calibration, "over_time": _over_time}
    tables = {
        table: [{"predictor": name, **row} for name, rows in models.items() for row in summary(rows)]
        for table, summary in each.items()
    }
    tables["differences"] = list(_differences(models))
    return {name: pl.DataFrame(rows, infer_schema_length=None) for name, rows in tables.items()}


def _means(rows: pl.DataFrame, **values: pl.Expr) -> Row:
    """Each mean with its error, which is NaN where the rows lie in one block."""
    figures: Row = {"queries": len(rows), "blocks": rows["block"].n_unique()}
    for column in rows.select(**values):
        mean, error = mean_and_error(column.to_numpy(), rows["block"].to_numpy())
        figures |= {column.name: mean, f"{column.name}_se": error}
    return figures


def _is_found(row: Row, gain: str) -> bool:
    margin = stdtrit(row["blocks"] - 1, _CONFIDENCE) * row[f"{gain}_se"]
    return bool(row[gain] > margin and row[gain] >= SMALLEST_GAIN)


def _scores(rows: pl.DataFrame) -> Iterator[Row]:
    improved = {"improved_mrr": 1 / pl.col("improved_rank"), "improved_log_loss": pl.col("improved_log_loss")}
    row = _means(rows, mrr=_MRR, log_loss=_LOSS, avoidable_at_least=_AVOIDABLE, **improved)
    chance = rows.select(pl.col("candidates").log().mean()).item()
    yield row | {"found": _is_found(row, "avoidable_at_least"), "chance_log_loss": chance}


def _signals(rows: pl.DataFrame) -> Iterator[Row]:
    for signal in SIGNALS:
        row = _means(rows, gain=_LOSS - pl.col(f"{signal}_log_loss"))
        yield {"signal": signal, **row, "found": _is_found(row, "gain")}


def _differences(models: dict[str, pl.DataFrame]) -> Iterator[Row]:
    """Each pair once, the one with the higher MRR first."""
    ordered = sorted(models, key=lambda name: -models[name].select(_MRR.mean()).item())
    for name, other in combinations(ordered, 2):
        rows = models[name].with_columns(models[other].select(other_mrr=_MRR, other_loss=_LOSS))
        row = _means(rows, mrr=_MRR - pl.col("other_mrr"), log_loss=_LOSS - pl.col("other_loss"))
        ties = {
            f"{measure}_tie": within_error(row[measure], row[f"{measure}_se"], row["blocks"])
            for measure in ("mrr", "log_loss")
        }
        yield {"predictor": name, "other": other, **row, **ties}


def _slices(rows: pl.DataFrame) -> Iterator[Row]:
    history, idle = pl.col("source_history"), pl.col("source_idle")
    histories = {"none": history == 0}
    histories |= {f"{low} to {10 * low - 1}": history.is_between(low, 10 * low - 1) for low in (1, 10, 100)}
    kinds = {
        ("source's history", False): histories | {"1,000 or more": history >= 1000},
        ("source's idle time", False): _quarters(idle, rows["source_idle"].drop_nulls().to_numpy()),
        ("source", False): {"seen": ~pl.col("new_source"), "new": pl.col("new_source")},
        ("destination", True): {"seen": ~pl.col("new_destination"), "new": pl.col("new_destination")},
        ("pair", True): {"seen": ~pl.col("new_pair"), "new": pl.col("new_pair")},
    }
    for (kind, by_answer), members in kinds.items():
        for name, member in members.items():
            if len(own := rows.filter(member)):
                yield {"by": kind, "slice": name, "chosen_by_answer": by_answer, **_means(own, **_IN_PARTS)}


def _quarters(column: pl.Expr, values: np.ndarray) -> dict[str, pl.Expr]:
    """Cut at the quartiles, rounded to two digits."""
    if not len(values):
        return {}
    cuts = sorted({float(f"{cut:.2g}") for cut in np.quantile(values, [0.25, 0.5, 0.75])})
    middle = {
        f"{low:,.12g} to {high:,.12g}": column.is_between(low, high, closed="right")
        for low, high in pairwise(cuts)
    }
    return {
        f"up to {cuts[0]:,.12g}": column <= cuts[0],
        **middle,
        f"over {cuts[-1]:,.12g}": column > cuts[-1],
    }


def _calibration(rows: pl.DataFrame) -> Iterator[Row]:
    """How often the first choice is right, by the probability that it was given."""
    confidence = pl.col("confidence")
    bins = (confidence * _CONFIDENCE_BINS).floor().clip(upper_bound=_CONFIDENCE_BINS - 1) / _CONFIDENCE_BINS
    for (low,), own in rows.with_columns(low=bins).sort("low").partition_by("low", as_dict=True).items():
        yield {"bin_start": low, "confidence": own["confidence"].mean(), **_means(own, hit=pl.col("hit"))}


def _over_time(rows: pl.DataFrame) -> Iterator[Row]:
    means = {name: value.mean() for name, value in _IN_PARTS.items()}
    spans = {"start": pl.col("time").first(), "end": pl.col("time").last(), "queries": pl.len()}
    # The means of a `group_by` depend on Polars' threads.
    for (block,), own in rows.partition_by("block", as_dict=True).items():
        yield {"block": block, **own.select(**spans, **means).row(0, named=True)}
