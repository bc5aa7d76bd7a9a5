"""How near each estimator comes to its bound, and how often its intervals hold the truth."""

import polars as pl

from study.report.families import shade_key
from study.results.summaries import NO_ESTIMATE
from study.results.tables import Results, distinct, measured_once

USED = ~NO_ESTIMATE & pl.col("cr_bound").is_finite()
RATIO = pl.when(USED & (pl.col("cr_bound") > 0)).then(pl.col("squared_error") / pl.col("cr_bound"))
"""Each history's own. Bounds span decades, so a ratio of sums would be that of the largest alone."""


def ratio_error(top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
    """The standard error of `top.sum() / bottom.sum()` over independent rows, by the delta method."""
    residuals = top - bottom * (top.sum() / bottom.sum())
    return (residuals.std() * top.count().sqrt() / bottom.sum()).fill_nan(None)


def setting_keys(results: Results) -> list[str]:
    """What is kept apart when histories are pooled."""
    return distinct(*results.size_keys, shade_key(results))


def setting_labels(results: Results) -> list[str]:
    return results.among_varied(*setting_keys(results))


def pooled_ratios(
    results: Results,
    rows: pl.DataFrame,
    by: list[str],
    ratios: dict[str, tuple[pl.Expr, pl.Expr]],
    **others: pl.Expr,
) -> pl.DataFrame:
    """For each group: its counts, the `others`, and each ratio of a top's sum to a bottom's, with `_se`.

    The error is across models, or across histories if that is larger: a few models can agree by luck more
    closely than their own replicates allow.
    """
    terms = {f"{name}_{side}": term for name, pair in ratios.items() for side, term in enumerate(pair)}
    histories = rows.with_columns(**terms)
    models = histories.group_by(distinct(*by, *results.model_keys), maintain_order=True).agg(
        pl.col(*terms).sum()
    )
    figures: dict[str, pl.Expr] = {}
    for name in ratios:
        top, bottom = pl.col(f"{name}_0"), pl.col(f"{name}_1")
        figures |= {name: (top.sum() / bottom.sum()).fill_nan(None), f"{name}_se": ratio_error(top, bottom)}
    both = pl.concat(units.group_by(by).agg(**figures) for units in (models, histories))
    both = both.group_by(by).agg(pl.col(*ratios).first(), pl.col(f"{name}_se" for name in ratios).max())
    counts = rows.group_by(by).agg(
        models=pl.struct(results.model_keys).n_unique(), histories=pl.len(), **others
    )
    return counts.join(both, on=by, nulls_equal=True).sort(by)


@measured_once
def attainment(results: Results) -> pl.DataFrame:
    """The median and mean of error over bound, and the coverage of 95% intervals.

    Histories with no estimate or an infinite bound are `excluded` from the ratio and counted. Coverage is
    over the histories that have an estimate.
    """
    covered = pl.when(~NO_ESTIMATE).then("covered")
    return pooled_ratios(
        results,
        results.estimation,
        [*setting_keys(results), "estimator"],
        {
            "mean_error_over_bound": (RATIO, RATIO.is_not_null().cast(pl.Int64)),
            "coverage": (covered, pl.when(covered.is_not_null()).then("coefficients")),
        },
        no_estimate=NO_ESTIMATE.sum(),
        excluded=(~USED).sum(),
        error_over_bound=RATIO.median(),
        error_over_bound_q25=RATIO.quantile(0.25, "linear"),
        error_over_bound_q75=RATIO.quantile(0.75, "linear"),
    )
