"""What the evaluation rows say about each predictor on real streams."""

import math

import numpy as np
import polars as pl

from study.report.comparison import BEST, verdict
from study.results.summaries import evaluation_summary
from study.results.tables import Results, measured_once

CONDITIONS = ["data", "negatives", "pool", "schedule"]
"""Scores can be compared only where these agree."""
SCORES = "scores"
"""The `analysis` of a predictor as the design gives it."""


@measured_once
def scores(results: Results) -> pl.DataFrame:
    """Each predictor's means over runs, and how far its test MRR is `behind` the best, with a `verdict`."""
    runs = results.evaluation.filter(analysis=SCORES).drop_nulls("block_mrr")
    blocks = runs.partition_by(*CONDITIONS, "predictor", as_dict=True)
    summary = evaluation_summary(results).filter(analysis=SCORES).drop("analysis", "variant")
    summary = summary.sort(*CONDITIONS, pl.col("mrr_mean").neg(), "predictor")
    found: list[tuple] = []
    for conditions, part in summary.partition_by(CONDITIONS, as_dict=True).items():
        (best, lead), *others = part.select("predictor", "mrr_mean").rows()
        found.append((0.0, None, BEST))
        for name, mrr in others:
            error, count = _paired_error(blocks.get((*conditions, best)), blocks.get((*conditions, name)))
            found.append((lead - mrr, error, verdict(lead - mrr, error, count)))
    schema = {"behind": pl.Float64, "behind_se": pl.Float64, "verdict": pl.String}
    return summary.hstack(pl.DataFrame(found, schema, orient="row"))


def _paired_error(first: pl.DataFrame | None, second: pl.DataFrame | None) -> tuple[float | None, int]:
    """The standard error of a difference in mean MRR over blocks of time, and how many blocks there are."""
    if first is None or second is None:
        return None, 0
    sizes = first["block_queries"][0].to_numpy()
    if len(sizes) < 2:
        return None, len(sizes)
    ours, theirs = (np.mean(runs["block_mrr"].to_list(), axis=0) for runs in (first, second))
    residuals = (ours - theirs - np.average(ours - theirs, weights=sizes)) * sizes
    return math.sqrt(residuals @ residuals * len(sizes) / (len(sizes) - 1)) / sizes.sum(), len(sizes)


def condition_labels(rows: pl.DataFrame) -> list[str]:
    """The conditions to show. The pool is one only where a stream has rows of two."""
    return [key for key in CONDITIONS if key != "pool" or _differs(rows, key)]


def stream_name(rows: pl.DataFrame, keys: list[str]) -> pl.Expr:
    """The data set's name, followed by those of `keys` on which its rows differ."""
    return pl.concat_str("data", *(key for key in keys if _differs(rows, key)), separator=", ").alias(
        "stream"
    )


def error_note(rows: pl.DataFrame) -> str:
    """What the standard errors of these summary rows are over."""
    earlier = "take the queries as independent, as format 1 did, and are several times too small"
    if not (old := rows["blocks"].null_count()):
        return "Standard errors are over blocks of time."
    if old == len(rows):
        return f"Standard errors {earlier}."
    return f"Standard errors are over blocks of time, but {old} of {len(rows)} {earlier}."


def _differs(rows: pl.DataFrame, key: str) -> bool:
    return len(rows.unique(["data", key])) > rows["data"].n_unique()
