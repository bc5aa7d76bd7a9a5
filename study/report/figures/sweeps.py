"""Figures along the keys that a design varied."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.report.figures.paper import BOUND, ERROR
from study.report.figures.plot import Plot
from study.report.marks import curve, curves, dodge, level, mean, plus_minus, quartiles, thinned
from study.report.replicates import FEWEST_REPLICATES, replicate_study
from study.report.scales import Scale, frame
from study.report.style import GREY, INK, Look, canvas, distinct_looks, set_title
from study.report.text import SIGMA, THETA, counted, number, plain, pooled, setting, span
from study.results.summaries import DISCOVERY, NO_ESTIMATE, across_models, with_counts
from study.results.tables import SIZE, Results

_MOST_CELLS = 8
"""Along either side of a heat map, beyond which its cells are too small to hold their numbers."""


def heat_maps(results: Results) -> Plot | None:
    size = results.among_varied(*SIZE)
    rows = results.leading
    if size and len(rows):
        rows = rows.join(
            rows.select(SIZE).sort(SIZE, descending=[False, True, True]).head(1),
            on=SIZE,
            maintain_order="left",
        )
    # Values of p that give the same graphs share a column.
    realised = pl.col("density").mean().over("objects", "p", "noise").round_sig_figs(2)
    rows, by = rows.with_columns(density=realised), ["sigma", "density"]
    if min(rows[key].n_unique() for key in by) < 2:
        return None
    numbers = with_counts(
        across_models(rows, by, ["entropy"], ["cr_bound"]), rows, by, no_estimate=NO_ESTIMATE
    )

    def draw() -> Figure:
        figure, panels = canvas(3)
        for axes, values, title, log in (
            (panels[0], numbers["entropy_mean"], "Entropy (nats per trigger)", False),
            (panels[1], numbers["cr_bound_median"], BOUND, True),
            (panels[2], 100 * numbers["no_estimate"] / numbers["histories"], "No estimate (%)", False),
        ):
            _heat_map(axes, numbers, values, log)
            set_title(axes, title)
        return figure

    caption = (
        f"Mean entropy, median bound and the share of histories where {results.estimators[0]} has no "
        "estimate; darker is larger. Density is the realised share of pairs of edges that are linked, "
        "averaged for each p; values of p that agree on it share a column. A cell holds "
        f"{span(numbers['models'], 1)} models; the CSV has their standard errors and "
        f"quartiles.{f' Only {setting(rows.row(0, named=True), size)}.' if size else ''}"
    )
    return Plot(f"Over {SIGMA} and density", caption, numbers, draw)


def learning_curves(results: Results) -> Plot | None:
    return _curves_along(results, "horizon", "Learning curves", "Horizon (time units)")


def size_curves(results: Results) -> Plot | None:
    return _curves_along(results, "nodes", "As the graph grows", "Nodes")


def discovery_against_noise(results: Results) -> Plot | None:
    rows = results.estimation.drop_nulls("hamming_distance")
    if rows["noise"].n_unique() < 2:
        return None
    numbers = across_models(rows, ["noise", "estimator"], list(DISCOVERY))

    def draw() -> Figure:
        looks = _present(distinct_looks(results.estimators), numbers["estimator"])
        figure, panels = canvas(len(DISCOVERY), legend=looks, height=1.35)
        x = Scale.of("Share of noisy edges", marked=numbers["noise"].unique().to_list())
        for axes, (column, label) in zip(panels, DISCOVERY.items(), strict=True):
            target = [0.05] if column == "false_discovery" else []
            y = Scale.of(label, mean(column).of(numbers), target)
            curves(axes, numbers, ("noise", x), (mean(column), y), "estimator", looks)
            for value in target:
                level(axes, y, value)
        return figure

    caption = (
        f"Recovery of the causal graph: means ± one standard error across up to {_most(numbers)}. Links are "
        "selected at a false-discovery rate of 5% (dashed), and an edge with no estimate discovers "
        "nothing. Hamming distance counts links to add, remove or reverse; noise AUROC is how well edges "
        f"with parents are told from noisy ones.{pooled(results.varied, 'noise')}"
    )
    return Plot("Causal discovery against noise", caption, numbers, draw)


def bound_check(results: Results) -> Plot | None:
    study = replicate_study(results)
    if study.is_empty() or (study := study.filter(pl.col("replicates") >= FEWEST_REPLICATES)).is_empty():
        return None
    share = (pl.col("squared_bias", "squared_bias_se") / pl.col("mean_squared_error")).fill_nan(None)
    numbers, sampled = thinned(study.with_columns(share.name.prefix("relative_")))

    def draw() -> Figure:
        looks = {name: replace(look, line="") for name, look in distinct_looks(results.estimators).items()}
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
                curve(
                    axes,
                    x.place(part["cr_bound"]) + shifts[name],
                    y.place(estimate.of(part)),
                    looks[name],
                    **options,
                )
        return figure

    caption = (
        f"Each point is one estimator on one fixed {THETA}, over {span(study['replicates'], 1)} histories, ± "
        "one Monte Carlo standard error. Estimators are set slightly apart sideways. Dashed lines are "
        "where an efficient, unbiased estimator would be. Hollow points leave out fits with no estimate or "
        f"an infinite bound: {study['excluded'].sum():,} of {study['replicates'].sum():,} in all.{sampled}"
    )
    return Plot("Is the bound attained?", caption, numbers, draw)


def _curves_along(results: Results, key: str, title: str, label: str) -> Plot | None:
    if key not in results.varied:
        return None
    split = ["sigma"] if 1 < results.points["sigma"].n_unique() <= 3 else []
    by = [*split, key, "method"]
    fits = results.estimation.rename({"estimator": "method"})
    ranked = results.ranked.select(pl.exclude("kl", "predictor"), method="predictor", ranking_kl="kl")
    fitted = across_models(fits, by, quartiles=["squared_error", "cr_bound", "kl"])
    numbers = pl.concat(
        [
            with_counts(fitted, fits, by, no_estimate=NO_ESTIMATE),
            across_models(ranked, by, quartiles=["ranking_kl"]),
        ],
        how="diagonal",
    )
    if numbers.is_empty():
        return None
    measures = {"squared_error": ERROR, "kl": "KL (nats per trigger)"} if len(fits) else {}
    measures |= {"ranking_kl": "KL (nats per query)"} if len(ranked) else {}

    def draw() -> Figure:
        looks = distinct_looks([*results.estimators, *results.predictors])
        bound = {f"bound for {name}": Look(GREY, "", "--") for name in results.estimators[:1]}
        groups = numbers.sort(by).partition_by(split) if split else [numbers.sort(by)]
        figure, panels = canvas(
            len(groups) * len(measures), columns=len(measures), legend=looks | bound, height=1.5
        )
        x = Scale.of(label, log=True, marked=numbers[key].unique().to_list())
        for index, (column, name) in enumerate(measures.items()):
            floor = numbers["cr_bound_median"].to_list() if column == "squared_error" else []
            y = Scale.of(name, quartiles(column).of(numbers), floor, log=True)
            for axes, group in zip(panels[index :: len(measures)], groups, strict=True):
                shown = group.drop_nulls(f"{column}_median")
                heading = setting(group.row(0, named=True), split)
                curves(axes, shown, (key, x), (quartiles(column), y), "method", looks, heading)
                if floor:
                    first = shown.filter(method=results.estimators[0])
                    axes.plot(x.place(first[key]), y.place(first["cr_bound_median"]), "--", color=GREY)
        return figure

    caption = (
        f"Medians, with bars between the quartiles, across up to {_most(numbers)}. Estimators are scored "
        "per trigger of a fresh history, and predictors per ranking query. A model counts as ∞ if even one "
        f"of its replicates has no estimate.{pooled(results.varied, key, *split)}"
    )
    return Plot(title, caption, numbers, draw)


def _heat_map(axes: Axes, cells: pl.DataFrame, values: pl.Series, log: bool) -> None:
    (sigmas, row), (densities, column) = (
        np.unique(cells[key].to_numpy(), return_inverse=True) for key in ("sigma", "density")
    )
    scale = Scale.of("", values, log=log)
    shade = np.clip((scale.place(values) - scale.low) / (scale.high - scale.low), 0, 1) * (
        values.n_unique() > 1
    )
    grid = np.full((len(sigmas), len(densities)), np.nan)
    grid[row, column] = shade
    axes.pcolormesh(grid, cmap="Blues", vmin=-0.08, vmax=1.08, edgecolors="white", linewidth=0.6)
    if max(grid.shape) <= _MOST_CELLS:
        size = min(7.0, 34 / len(densities))
        for x, y, value, dark in zip(column, row, values, shade > 0.55, strict=True):
            text, colour = (
                number(value, 2) if log or value is None or value < 1 else f"{value:.0f}",
                "white" if dark else INK,
            )
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", size=size, color=colour)
    else:
        axes.text(1, -0.2, span(values.drop_nulls()), transform=axes.transAxes)
    for axis, ticks, name in ((axes.xaxis, densities, "Realised density"), (axes.yaxis, sigmas, SIGMA)):
        step = -(-len(ticks) // 6)
        axis.set_ticks(np.arange(len(ticks))[::step] + 0.5, [plain(tick) for tick in ticks[::step]])
        axis.set_label_text(name)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _present(looks: dict[str, Look], names: pl.Series) -> dict[str, Look]:
    return {name: look for name, look in looks.items() if name in names}


def _most(numbers: pl.DataFrame) -> str:
    return counted(max(numbers["models"]), "model")
