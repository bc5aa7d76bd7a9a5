"""Rows reduced to means, quantiles and counts.

The unit is the model: a model's replicates are averaged first, so counts and standard errors are across
models. An infinite value makes its mean infinite, and ranks last in a quantile.
"""

import math
from collections.abc import Sequence

import polars as pl

from study.results.schema import EVALUATION_KEYS
from study.results.tables import Results, distinct, measured_once

QUARTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}
SETTING = [key for key in EVALUATION_KEYS if key != "run"]

NO_ESTIMATE = pl.col("squared_error").is_infinite()
MRR_GAP = (pl.col("oracle_mrr") - pl.col("mrr")).alias("mrr_gap")
BEST_GAP = (pl.col("best_mrr") - pl.col("mrr")).alias("gap_to_best")


def per_model(
    results: Results, rows: pl.DataFrame, by: Sequence[str], columns: Sequence[str], **tests: pl.Expr
) -> pl.DataFrame:
    """Each model's means within each group, and how many `histories` it has and how many pass each test."""
    models = rows.group_by(distinct(*by, *results.model_keys), maintain_order=True)
    passes = {name: test.sum() for name, test in tests.items()}
    return models.agg(pl.len().alias("histories"), *(pl.col(name).mean() for name in columns), **passes)


def mean_of(column: str) -> list[pl.Expr]:
    """`_mean`, `_se` and `_count`. One value, or an infinite mean, has no standard error."""
    values = pl.col(column)
    return [
        values.mean().alias(f"{column}_mean"),
        (values.std() / values.count().sqrt()).fill_nan(None).alias(f"{column}_se"),
        values.count().alias(f"{column}_count"),
    ]


def quartiles_of(column: str) -> list[pl.Expr]:
    """`_q25`, `_median` and `_q75`. Interpolating between two infinities gives NaN, which is put right."""
    return [
        pl.col(column).quantile(share, "linear").fill_nan(math.inf).alias(f"{column}_{name}")
        for name, share in QUARTILES.items()
    ]


def across_models(
    results: Results,
    rows: pl.DataFrame,
    by: Sequence[str],
    means: Sequence[str] = (),
    quartiles: Sequence[str] = (),
    **tests: pl.Expr,
) -> pl.DataFrame:
    """One row per group, with the means of some columns and the quartiles of others.

    It counts the group's `models` and `histories`, and under each test's name the histories that pass it.
    """
    by = distinct(*by)
    figures = [
        pl.len().alias("models"),
        pl.col("histories", *tests).sum(),
        *(figure for name in means for figure in mean_of(name)),
        *(figure for name in quartiles for figure in quartiles_of(name)),
    ]
    models = per_model(results, rows, by, distinct(*means, *quartiles), **tests)
    return models.group_by(by).agg(figures).sort(by) if by else models.select(figures)


@measured_once
def estimation_summary(results: Results) -> pl.DataFrame:
    """It has the mean of each real-valued column that the mechanism adds."""
    added = [name for name, kind in results.layout.columns.get("estimation", {}).items() if kind == "float"]
    return across_models(
        results,
        results.estimation,
        [*results.grid, "estimator"],
        ["entropy", "kl", *added],
        ["squared_error", "cr_bound", "kl"],
        no_estimate=NO_ESTIMATE,
        infinite_bound=pl.col("cr_bound").is_infinite(),
    )


@measured_once
def prediction_summary(results: Results) -> pl.DataFrame:
    scores = ["mrr", "best_mrr", "gap_to_best", "oracle_mrr", "mrr_gap"]
    return across_models(
        results,
        results.prediction.with_columns(MRR_GAP, BEST_GAP),
        [*results.grid, "predictor"],
        [*scores, "entropy", "hidden", "avoidable", "kl"],
        ["avoidable", "kl"],
        too_few_events=pl.col("status") != "ok",
    )


@measured_once
def evaluation_summary(results: Results) -> pl.DataFrame:
    """Means over runs. Runs share their test queries, so `mrr_se` is over blocks of time and `_sd` over runs.

    Where `blocks` is null, all runs are from format 1, and `mrr_se` takes the queries as independent.
    """
    error, blocks = pl.col("mrr_se"), pl.col("block_queries").list.len()
    scores = pl.col("mrr", "hits10", "validation_mrr")
    return (
        results.evaluation.group_by(SETTING)
        .agg(
            pl.len().alias("runs"),
            pl.col("queries").first(),
            scores.mean().name.suffix("_mean"),
            scores.std().name.suffix("_sd"),
            error.filter(blocks.is_not_null() | blocks.is_null().all()).fill_nan(None).mean(),
            blocks.max().alias("blocks"),
            pl.col("pooled_coverage", "pair_coverage").mean(),
        )
        .sort(SETTING)
    )


def summarise(results: Results) -> dict[str, pl.DataFrame]:
    """For each table that has rows: its keys without model, replicate and run, then numbers only."""
    summaries = {
        "estimation": estimation_summary(results),
        "prediction": prediction_summary(results),
        "evaluation": evaluation_summary(results),
    }
    return {table: summary for table, summary in summaries.items() if len(summary)}
