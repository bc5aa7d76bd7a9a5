"""Figures along the paper's keys."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.report.causal.tradeoff import DISCOVERY, at_regular_size, discoveries, leading
from study.report.families import leading_estimator
from study.report.figures.estimation import BOUND
from study.report.finding import largest_sample
from study.report.marks import curves, key_looks, key_scale, level, mean
from study.report.plot import Plot
from study.report.scales import Scale
from study.report.style import INK, Look, canvas, distinct_looks, set_title
from study.report.text import SIGMA, number, plain, pooled, setting, span, symbol
from study.results.summaries import NO_ESTIMATE, across_models
from study.results.tables import Results

_MOST_CELLS = 8
"""Along either side of a heat map, beyond which its cells are too small to hold their numbers."""


def heat_maps(results: Results) -> Iterator[Plot]:
    if not {"objects", "p", "sigma", "noise"} <= set(results.grid) or results.estimation.is_empty():
        return
    rows, size = at_regular_size(results, leading(results)), results.among_varied(*results.size_keys)
    # Values of p that give the same graphs share a column.
    realised = pl.col("density").mean().over("objects", "p", "noise").round_sig_figs(2)
    rows, by = rows.with_columns(density=realised), ["sigma", "density"]
    if min(rows[key].n_unique() for key in by) < 2:
        return
    numbers = across_models(results, rows, by, ["entropy"], ["cr_bound"], no_estimate=NO_ESTIMATE)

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
        f"Mean entropy, median bound and the share of histories where {leading_estimator(results)} has no "
        "estimate; darker is larger. Density is the realised share of pairs of edges that are linked, "
        "averaged for each p; values of p that agree on it share a column. A cell holds "
        f"{span(numbers['histories'], 1)} histories; the CSV has their standard errors and "
        f"quartiles.{f' Only {setting(rows.row(0, named=True), size)}.' if size else ''}"
    )
    yield Plot("heat-maps", f"Over {SIGMA} and density", caption, numbers, draw)


def recall(results: Results) -> Iterator[Plot]:
    """Against the horizon where that varies, with a curve for each sigma; or else against sigma."""
    rows = discoveries(results).drop_nulls("recall")
    keys = results.among_varied("horizon", "sigma")
    if rows.is_empty() or not keys:
        return
    numbers = across_models(results, rows, [*keys, "estimator"], ["recall"])
    names = [name for name in results.estimators if name in numbers["estimator"]]

    def draw() -> Figure:
        label = "Horizon (time units)" if keys[0] == "horizon" else SIGMA
        placed, x = key_scale(numbers, keys[0], label, log=keys[0] == "horizon")
        y = Scale.of("Recall", mean("recall").of(numbers), [1] if len(keys) > 1 else [])
        if len(keys) == 1:
            looks = _estimator_looks(results, numbers)
            figure, (axes,) = canvas(1, legend=looks)
            curves(axes, placed, ("place", x), (mean("recall"), y), "estimator", looks)
            return figure
        looks, legend = key_looks(numbers, "sigma")
        figure, panels = canvas(len(names), legend=legend)
        for axes, name in zip(panels, names, strict=True):
            curves(
                axes, placed.filter(estimator=name), ("place", x), (mean("recall"), y), "sigma", looks, name
            )
        return figure

    caption = (
        "The share of true links that are selected at a false-discovery rate of 5%: means ± one standard "
        f"error across {largest_sample(numbers)}. An edge with no estimate discovers "
        f"nothing.{pooled(results.varied, *keys)}"
    )
    yield Plot("recall", f"Recall against {symbol(keys[0])}", caption, numbers, draw)


def discovery_against_noise(results: Results) -> Iterator[Plot]:
    rows = discoveries(results)
    if "noise" not in results.varied or rows.is_empty():
        return
    numbers = across_models(results, rows, ["noise", "estimator"], list(DISCOVERY))

    def draw() -> Figure:
        looks = _estimator_looks(results, numbers)
        figure, panels = canvas(len(DISCOVERY), legend=looks, height=1.35)
        placed, x = key_scale(numbers, "noise", "Share of noisy edges")
        for axes, (column, label) in zip(panels, DISCOVERY.items(), strict=True):
            target = [0.05] if column == "false_discovery" else []
            y = Scale.of(label, mean(column).of(numbers), target)
            curves(axes, placed, ("place", x), (mean(column), y), "estimator", looks)
            for value in target:
                level(axes, y, value)
        return figure

    caption = (
        f"Recovery of the causal graph: means ± one standard error across {largest_sample(numbers)}. Links "
        "are selected at a false-discovery rate of 5% (dashed), and an edge with no estimate discovers "
        "nothing. Hamming distance counts links to add, remove or reverse; noise AUROC is how well edges "
        f"with parents are told from noisy ones.{pooled(results.varied, 'noise')}"
    )
    yield Plot("discovery-against-noise", "Causal discovery against noise", caption, numbers, draw)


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
            text = number(value, 2) if log or value is None or value < 1 else f"{value:.0f}"
            colour = "white" if dark else INK
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", size=size, color=colour)
    else:
        axes.text(1, -0.2, span(values.drop_nulls()), transform=axes.transAxes)
    for axis, ticks, name in ((axes.xaxis, densities, "Realised density"), (axes.yaxis, sigmas, SIGMA)):
        step = -(-len(ticks) // 6)
        axis.set_ticks(np.arange(len(ticks))[::step] + 0.5, [plain(tick) for tick in ticks[::step]])
        axis.set_label_text(name)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _estimator_looks(results: Results, numbers: pl.DataFrame) -> dict[str, Look]:
    """Each keeps the look that it has in other figures."""
    return {
        name: look
        for name, look in distinct_looks(results.estimators).items()
        if name in numbers["estimator"]
    }
