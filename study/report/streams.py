"""What the evaluation rows say about real streams. Every choice is made on mean validation MRR."""

import json

import polars as pl

from study.results.summaries import evaluation_summary
from study.results.tables import Results, measured_once

ANALYSES = ("backoff", "features", "depth", "alpha")
CONDITIONS = ["data", "negatives", "schedule"]
"""Scores can be compared only where these agree."""

_VARIANT = pl.Struct(
    {"backoff": pl.String, "features": pl.List(pl.String), "depth": pl.Int64, "alpha": pl.Float64}
)


@measured_once
def scores(results: Results) -> pl.DataFrame:
    """The predictors at their defaults, with the `backoff` that each run of `counts` chose on validation."""
    by = [*CONDITIONS, "predictor"]
    fitted = _fitted(results).with_columns(backoff=pl.col("parameters").str.json_path_match("$.backoff"))
    backoffs = fitted.group_by(by).agg(
        backoff=pl.col("backoff").drop_nulls().unique().sort().str.join(" or ")
    )
    summary = evaluation_summary(results).filter(analysis="scores").drop("analysis", "variant")
    return summary.join(backoffs, on=by).sort(*CONDITIONS, pl.col("mrr_mean").neg(), "predictor")


@measured_once
def analyses(results: Results) -> pl.DataFrame:
    """Each variant of `counts`, with `chosen` on the best mean validation MRR of its analysis."""
    variants = evaluation_summary(results).filter(pl.col("analysis").is_in(ANALYSES))
    additions = pl.col("features").list.len()
    variants = variants.with_columns(pl.col("variant").str.json_decode(_VARIANT).struct.unnest()).sort(
        *CONDITIONS, "analysis", "depth", "alpha", additions, "variant"
    )
    best = pl.int_range(pl.len()) == pl.col("validation_mrr_mean").arg_max()
    return variants.with_columns(
        chosen=best.over(*CONDITIONS, "analysis"),
        features=pl.when(additions == 0)
        .then(pl.lit("reference"))
        .when(additions == 1)
        .then("+ " + pl.col("features").list.first().str.replace("_", " "))
        .otherwise(pl.lit("all additions")),
    ).drop("variant", "predictor", "pooled_coverage", "pair_coverage")


def timing(results: Results) -> pl.DataFrame:
    """`counts` under each schedule, `fitted` event-wise as its paper does, or under that schedule."""
    summary = evaluation_summary(results).filter(
        pl.col("analysis").is_in(["timing", "scores"]), predictor="counts"
    )
    is_timing = pl.col("analysis") == "timing"
    return summary.filter(is_timing.any().over("data", "negatives")).select(
        *CONDITIONS,
        pl.when(is_timing)
        .then(pl.lit("fitted event-wise"))
        .otherwise(pl.lit("fitted under the schedule"))
        .alias("fitted"),
        *("runs", "queries", "mrr_mean", "mrr_se", "mrr_sd"),
    )


def weights(results: Results) -> pl.DataFrame:
    """The mean and deviation over runs of each weight that `counts` fitted."""
    rows = [
        (*conditions, feature, weight)
        for *conditions, text in _fitted(results)
        .filter(predictor="counts")
        .select(*CONDITIONS, "parameters")
        .rows()
        for feature, weight in json.loads(text)["weights"].items()
    ]
    schema = {**dict.fromkeys([*CONDITIONS, "feature"], pl.String), "weight": pl.Float64}
    return (
        pl.DataFrame(rows, schema, orient="row")
        .group_by(*CONDITIONS, "feature", maintain_order=True)
        .agg(runs=pl.len(), weight_mean=pl.col("weight").mean(), weight_sd=pl.col("weight").std())
    )


def stream_name(rows: pl.DataFrame, keys: list[str]) -> pl.Expr:
    """The data set's name, followed by those of `keys` on which its rows differ."""
    differing = [key for key in keys if len(rows.unique(["data", key])) > rows["data"].n_unique()]
    return pl.concat_str("data", *differing, separator=", ").alias("stream")


def _fitted(results: Results) -> pl.DataFrame:
    return results.evaluation.filter(analysis="scores")
