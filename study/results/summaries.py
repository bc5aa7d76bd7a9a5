"""Rows reduced to means, quantiles and counts.

The unit is the model: a model's replicates are averaged first, so counts and standard errors are across
models. An infinite value makes its mean infinite, and ranks last in a quantile.
"""

import math
from collections.abc import Sequence

import polars as pl

from study.results.causal_keys import GRID
from study.results.schema import EVALUATION_KEYS
from study.results.tables import MODEL, Results, measured_once

QUARTILES = {"q25": 0.25, "median": 0.5, "q75": 0.75}
SETTING = [key for key in EVALUATION_KEYS if key != "run"]
DISCOVERY = {
    "auroc": "AUROC",
    "precision": "Precision",
    "recall": "Recall",
    "false_discovery": "False discoveries (share)",
    "hamming_distance": "Hamming distance",
    "noise_auroc": "Noise AUROC",
}

NO_ESTIMATE = pl.col("failed_edges") > 0
MRR_GAP = (pl.col("oracle_mrr") - pl.col("mrr")).alias("mrr_gap")


def per_model(rows: pl.DataFrame, by: Sequence[str], columns: Sequence[str]) -> pl.DataFrame:
    """Each model's means within each group."""
    return rows.group_by(*dict.fromkeys([*by, *MODEL]), maintain_order=True).agg(pl.col(*columns).mean())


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
    rows: pl.DataFrame, by: Sequence[str], means: Sequence[str] = (), quartiles: Sequence[str] = ()
) -> pl.DataFrame:
    """One row per group, with `models`, the means of some columns and the quartiles of others."""
    figures = [
        *(e for name in means for e in mean_of(name)),
        *(e for q in quartiles for e in quartiles_of(q)),
    ]
    models = per_model(rows, by, list(dict.fromkeys([*means, *quartiles])))
    if not by:
        return models.select(pl.len().alias("models"), *figures)
    return models.group_by(*by).agg(pl.len().alias("models"), *figures).sort(*by)


def with_counts(
    summary: pl.DataFrame, rows: pl.DataFrame, by: Sequence[str], **tests: pl.Expr
) -> pl.DataFrame:
    """Add how many `histories` each group has, and how many of them pass each test."""
    counts = rows.group_by(*by).agg(histories=pl.len(), **{name: test.sum() for name, test in tests.items()})
    return summary.join(counts, on=list(by), nulls_equal=True, maintain_order="left")


@measured_once
def estimation_summary(results: Results) -> pl.DataFrame:
    rows, by = results.estimation, [*GRID, "estimator"]
    means = ["density", "entropy", "kl", "auroc", "recall", "false_discovery"]
    summary = across_models(rows, by, means, ["squared_error", "cr_bound", "kl"])
    summary = summary.drop("density_se", "density_count")
    return with_counts(
        summary, rows, by, no_estimate=NO_ESTIMATE, infinite_bound=pl.col("cr_bound").is_infinite()
    )


@measured_once
def prediction_summary(results: Results) -> pl.DataFrame:
    rows, by = results.prediction.with_columns(MRR_GAP), [*GRID, "predictor"]
    summary = across_models(rows, by, ["mrr", "oracle_mrr", "mrr_gap", "entropy", "kl"], ["kl"])
    return with_counts(summary, rows, by, too_few_events=pl.col("status") != "ok")


@measured_once
def evaluation_summary(results: Results) -> pl.DataFrame:
    """Means over runs. Runs share their test queries, so `mrr_se` is over queries and `_sd` over runs."""
    scores = pl.col("mrr", "hits10", "validation_mrr")
    return (
        results.evaluation.group_by(SETTING)
        .agg(
            pl.len().alias("runs"),
            pl.col("queries").first(),
            scores.mean().name.suffix("_mean"),
            scores.std().name.suffix("_sd"),
            pl.col("mrr_se", "pooled_coverage", "pair_coverage").mean(),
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
