"""What the evaluation rows say about `counts`. Every choice is made on mean validation MRR."""

import json

import polars as pl

from study.report.streams import CONDITIONS, SCORES
from study.results.summaries import evaluation_summary
from study.results.tables import Results, measured_once

ANALYSES = ("backoff", "features", "depth", "alpha")

_VARIANT = pl.Struct(
    {"backoff": pl.String, "features": pl.List(pl.String), "depth": pl.Int64, "alpha": pl.Float64}
)


def backoffs(results: Results) -> pl.DataFrame:
    """The `backoff` that the runs of each predictor which has one chose on validation."""
    by, backoff = [*CONDITIONS, "predictor"], pl.col("parameters").str.json_path_match("$.backoff")
    fitted = _fitted(results).with_columns(backoff=backoff).drop_nulls("backoff")
    return fitted.group_by(by).agg(pl.col("backoff").unique().sort().str.join(" or ")).sort(by)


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
        pl.col("analysis").is_in(["timing", SCORES]), predictor="counts"
    )
    is_timing = pl.col("analysis") == "timing"
    return summary.filter(is_timing.any().over("data", "negatives", "pool")).select(
        *CONDITIONS,
        pl.when(is_timing)
        .then(pl.lit("fitted event-wise"))
        .otherwise(pl.lit("fitted under the schedule"))
        .alias("fitted"),
        *("runs", "queries", "mrr_mean", "mrr_se", "mrr_sd", "blocks"),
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


def _fitted(results: Results) -> pl.DataFrame:
    return results.evaluation.filter(analysis=SCORES)
