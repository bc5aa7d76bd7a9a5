"""Estimators against their bounds."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from study.report.families import family_of, shade_key
from study.report.marks import cloud, crosses, curve, dodge, guide, key_looks, level, plus_minus, thinned
from study.report.plot import Plot
from study.report.replicates import well_replicated
from study.report.scales import Scale, frame
from study.report.style import canvas, distinct_looks
from study.report.text import DASH, pooled, span
from study.results.summaries import NO_ESTIMATE
from study.results.tables import Results, distinct

BOUND = f"Cramér{DASH}Rao bound"


def fits_to_draw(results: Results, rows: pl.DataFrame, *columns: str | pl.Expr) -> tuple[pl.DataFrame, str]:
    """A cloud's `thinned` rows, with a panel's worth for each estimator."""
    keys = distinct(*results.history_keys, shade_key(results))
    return thinned(rows.select(*keys, *columns, no_estimate=NO_ESTIMATE), rows["estimator"].n_unique())


def error_against_bound(results: Results) -> Iterator[Plot]:
    rows, names, shade = results.estimation, results.estimators, shade_key(results)
    if rows.is_empty():
        return
    numbers, sampled = fits_to_draw(results, rows, "estimator", "cr_bound", "squared_error")
    counts = rows.group_by("estimator").agg(NO_ESTIMATE.sum(), pl.len()).rows_by_key("estimator", unique=True)

    def draw() -> Figure:
        looks, legend = key_looks(numbers, shade)
        figure, panels = canvas(len(names), legend=legend | crosses(numbers))
        x = Scale.of(BOUND, numbers["cr_bound"], log=True)
        y = Scale.of(f"Squared error of {family_of(results).parameters}", numbers["squared_error"], log=True)
        for axes, name in zip(panels, names, strict=True):
            title = f"{name}: {counts[name][0]:,} at ∞" if counts[name][0] else name
            part = numbers.filter(estimator=name)
            cloud(axes, part, ("cr_bound", x), ("squared_error", y), shade, looks, title)
            ends = [max(x.low, y.low), min(x.high, y.high)]
            guide(axes, ends, ends)
        return figure

    missing = "; ".join(f"{name}, {counts[name][0]:,} of {counts[name][1]:,}" for name in names)
    caption = (
        "Each estimator against its own bound, one point per history; on the dashed line they are equal. The "
        "bound is asymptotic and holds for the mean of an unbiased estimate, so single histories and biased "
        f"estimators can fall below it. Histories with no estimate, drawn at ∞: {missing}.{sampled}"
        f"{pooled(results.varied, shade)}"
    )
    yield Plot("error-against-bound", "Error against the bound", caption, numbers, draw)


def bound_check(results: Results) -> Iterator[Plot]:
    if (study := well_replicated(results)).is_empty():
        return
    share = (pl.col("squared_bias", "squared_bias_se") / pl.col("mean_squared_error")).fill_nan(None)
    numbers, sampled = thinned(study.with_columns(share.name.prefix("relative_")))

    def draw() -> Figure:
        looks = distinct_looks(results.estimators, line="")
        figure, panels = canvas(3, legend=looks)
        x = Scale.of(BOUND, numbers["cr_bound"], log=True)
        shifts = dict(zip(looks, dodge(len(looks), 0.012 * (x.high - x.low), 4), strict=True))
        for axes, column, label, target in (
            (panels[0], "error_over_bound", "Mean error / bound", 1.0),
            (panels[1], "coverage", "Coverage of 95% intervals", 0.95),
            (panels[2], "relative_squared_bias", "Squared bias / mean error", 0.0),
        ):
            estimate = plus_minus(column, f"{column}_se")
            y = Scale.of(label, estimate.of(numbers), target)
            frame(axes, x, y)
            level(axes, y, target)
            for (name, whole), part in numbers.group_by(
                "estimator", pl.col("excluded") == 0, maintain_order=True
            ):
                face = looks[name].colour if whole else "white"
                options: Any = {"markersize": 3.2, "markerfacecolor": face, "markeredgewidth": 0.7}
                along = x.place(part["cr_bound"]) + shifts[name]
                curve(axes, along, y.place(estimate.of(part)), looks[name], **options)
        return figure

    caption = (
        f"Each point is one estimator on one model, over {span(study['replicates'], 1)} histories, ± "
        "one Monte Carlo standard error. Estimators are set slightly apart sideways. Dashed lines are "
        "where an efficient, unbiased estimator would be. Hollow points leave out histories with no "
        f"estimate or an infinite bound: {study['excluded'].sum():,} of {study['replicates'].sum():,} in "
        f"all.{sampled}"
    )
    yield Plot("bound-check", "Is the bound attained?", caption, numbers, draw)
