"""What the rows say about each rule's learnable part, and about the tradeoff."""

from typing import Any

import polars as pl

from study.report.attainment import pooled_ratios
from study.report.families import leading_estimator
from study.report.text import setting
from study.report.variation import rank_correlation
from study.results.summaries import across_models, mean_of
from study.results.tables import Results, distinct, measured_once

LEAST_LEARNABLE = 0.01
"""Nats per query. Below it there is little more to learn than that no node sends to itself."""


@measured_once
def profile(results: Results) -> pl.DataFrame:
    """For each `case`, which is a rule at one setting, and predictor: the `share` of the `learnable` part."""
    if "rule" not in results.grid or (rows := results.ranked.drop_nulls("rule")).is_empty():
        return pl.DataFrame()
    rules = set(rows["rule"])
    others = [key for key in results.grid if key not in ("rule", *rules) and rows[key].n_unique() > 1]
    by, learnable = ["rule", *others, "predictor"], pl.col("chance_avoidable")
    ratios = {"share": (learnable - pl.col("avoidable"), learnable)}
    shown = pl.when(pl.col("learnable") >= LEAST_LEARNABLE).then(pl.col("share", "share_se"))
    order = (
        pl.col("rule").replace_strict({key: index for index, key in enumerate(results.grid)}),
        *map(pl.col, others),
        pl.col("predictor").replace_strict({name: index for index, name in enumerate(results.predictors)}),
    )
    numbers = (
        pooled_ratios(results, rows, by, ratios, learnable=learnable.mean()).with_columns(shown).sort(order)
    )
    cases = [", ".join(filter(None, [row["rule"], setting(row, others)])) for row in numbers.rows(named=True)]
    return numbers.select(pl.Series("case", cases), pl.all())


def size_keys(results: Results) -> list[str]:
    """More events lower the bound by themselves, and more weights to estimate raise it."""
    return distinct(*results.size_keys, "coefficients")


@measured_once
def laws(results: Results) -> pl.DataFrame:
    """Mean entropy and bound at each grid point. Its histories share one law, so the point is the unit."""
    rows = results.estimation.filter(pl.col("cr_bound") > 0, estimator=leading_estimator(results))
    if rows.is_empty():
        return pl.DataFrame()
    return across_models(results, rows, [*results.grid, "coefficients"], ["entropy", "cr_bound"])


@measured_once
def correlations(results: Results) -> pl.DataFrame:
    if laws(results).is_empty():
        return pl.DataFrame()
    sizes = laws(results).group_by(size_keys(results))
    found = sizes.agg(
        points=pl.len(),
        histories=pl.col("histories").sum(),
        correlation=rank_correlation("entropy_mean", "cr_bound_mean"),
    )
    return found.drop_nulls("correlation").sort(size_keys(results))


def _correlation(results: Results, points: pl.DataFrame) -> pl.Expr:
    """The median over sizes."""
    sizes = points.group_by(size_keys(results)).agg(value=rank_correlation("entropy_mean", "cr_bound_mean"))
    return pl.lit(sizes["value"].median(), pl.Float64)


def leading_key(results: Results) -> dict[str, Any] | None:
    """The row of `key_effects` for the key that moves the bound most."""
    if (effects := key_effects(results)).is_empty():
        return None
    return effects.sort(pl.col("bound_change_mean").log1p().abs()).row(-1, named=True)


@measured_once
def key_effects(results: Results) -> pl.DataFrame:
    """From each key's lowest value to its highest, with all else the same: the change in entropy and bound.

    `tradeoffs` counts the `pairs` of grid points in which one of the two rose and the other fell. The
    correlations are those of entropy with bound among the points at either value.
    """
    points, effects = laws(results), []
    for key in results.varied if len(points) else ():
        if key in results.size_keys or not points[key].dtype.is_numeric():
            continue
        low, high = points[key].min(), points[key].max()
        same = [*(own for own in distinct(*results.varied, *results.size_keys) if own != key), "coefficients"]
        first, last = (points.filter(pl.col(key) == value) for value in (low, high))
        pairs = first.join(last, on=same, nulls_equal=True).select(
            entropy_change=pl.col("entropy_mean_right") - pl.col("entropy_mean"),
            bound_change=pl.col("cr_bound_mean_right") / pl.col("cr_bound_mean") - 1,
        )
        if low != high and len(pairs := pairs.filter(pl.col("bound_change").is_finite())):
            effects.append(
                pairs.select(
                    pl.lit(key).alias("key"),
                    pl.lit(low, pl.Float64).alias("low"),
                    pl.lit(high, pl.Float64).alias("high"),
                    pl.len().alias("pairs"),
                    (pl.col("entropy_change") * pl.col("bound_change") < 0).sum().alias("tradeoffs"),
                    *mean_of("entropy_change")[:2],
                    *mean_of("bound_change")[:2],
                    correlation_low=_correlation(results, first),
                    correlation_high=_correlation(results, last),
                )
            )
    return pl.concat(effects) if effects else pl.DataFrame()
