"""What the evaluation rows say about each predictor on real streams."""

import numpy as np
import polars as pl

from study.paired import paired_error
from study.report.comparison import BEST, verdict
from study.results.summaries import evaluation_summary
from study.results.tables import Results, measured_once

CONDITIONS = ["data", "negatives", "pool", "schedule"]
"""Scores can be compared only where these agree."""
SCORES = "scores"
"""The `analysis` of a predictor as the design gives it."""
MAIN_STREAMS = 5
"""Only so many streams get a finding in the terminal."""


@measured_once
def scores(results: Results) -> pl.DataFrame:
    """Each predictor's means over runs, and how far its test MRR is `behind` the best, with a `verdict`."""
    runs = results.evaluation.filter(analysis=SCORES).drop_nulls("block_mrr")
    summary = evaluation_summary(results).filter(analysis=SCORES).drop("analysis", "variant")
    summary = summary.sort(*CONDITIONS, pl.col("mrr_mean").neg(), "predictor")
    found: list[tuple] = []
    for part in summary.partition_by(CONDITIONS):
        own = runs.join(part, on=CONDITIONS, how="semi", nulls_equal=True)
        (best, lead), *others = part.select("predictor", "mrr_mean").rows()
        found.append((0.0, None, BEST))
        for name, mrr in others:
            error, count = _paired_error(own, best, name)
            found.append((lead - mrr, error, verdict(lead - mrr, error, count)))
    schema = {"behind": pl.Float64, "behind_se": pl.Float64, "verdict": pl.String}
    return summary.hstack(pl.DataFrame(found, schema, orient="row"))


def _paired_error(runs: pl.DataFrame, first: str, second: str) -> tuple[float | None, int]:
    """The error of a difference in mean MRR, from the runs that both have, and the number of blocks."""
    pairs = runs.filter(predictor=first).join(runs.filter(predictor=second), on="run").sort("run")
    if pairs.is_empty() or len(sizes := pairs["block_queries"][0].to_numpy()) < 2:
        return None, 0
    gaps = np.subtract(pairs["block_mrr"].to_list(), pairs["block_mrr_right"].to_list())
    return paired_error(gaps, sizes), len(sizes)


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
