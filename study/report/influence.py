"""The pictures of `study fit`: what was found, and how well the models fit."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from study.report.influence_links import draw_links, height_of
from study.report.style import BLUE, GREY, INK, VERMILION, render, styled
from study.report.text import within

WIDTH = 9.0
CHANGES = ("start", "end")
MODELS = {"pooled": (BLUE, "o", -0.1), "links": (VERMILION, "s", 0.1)}
_LABELS = {
    "shared_partner": "shared partner",
    "busy_end": "a busy end",
    "both_ends_busy": "both ends busy",
    "active_end": "an end active",
    "both_ends_active": "both ends active",
    "memory": "own change",
    "same_group": "same group",
}
_Z = 1.96


def render_influence(
    effects: pl.DataFrame, links: pl.DataFrame, check: pl.DataFrame, rhythm: pl.DataFrame
) -> dict[str, bytes]:
    """Both pictures of an `Influence`'s tables as PNG and PDF, by file name."""
    with styled():
        figures = {"influence": draw_influence(effects, links), "influence-check": draw_check(check, rhythm)}
        files: dict[str, bytes] = {}
        for name, figure in figures.items():
            # Laid out once, since each `savefig` would do it again and draw twice.
            ConstrainedLayoutEngine().execute(figure)
            figure.set_layout_engine(None)
            files |= {f"{name}.{kind}": render(figure, kind) for kind in ("png", "pdf")}
        return files


def draw_influence(effects: pl.DataFrame, links: pl.DataFrame) -> Figure:
    """The pooled effects above the selected links."""
    heights = [3.3, height_of(links)]
    figure = Figure((WIDTH, sum(heights) + 0.2), layout="constrained")
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=heights, hspace=0.04).flat
    for axes, change in zip(above.subplots(1, 2, sharex=True), CHANGES, strict=True):
        _draw_effects(axes, effects.filter("informed", change=change))
        axes.set(
            title=f"Pooled effects on {change}s", xlabel="Log of the factor on the rate, with 95% interval"
        )
    marks = {
        "raises": Line2D([], [], color=BLUE, marker="o"),
        "lowers": Line2D([], [], color=VERMILION, marker="o"),
        "interval holds zero": Line2D([], [], color=GREY, marker="o", mfc="white"),
        "control: edges shifted in time": Line2D([], [], color=INK, marker="x", linewidth=0.6),
    }
    above.legend(marks.values(), marks, loc="outside upper center", ncols=len(marks))
    draw_links(below, links)
    figure.supxlabel("Conditional dependences, not proof of cause", color=GREY, fontsize=8)
    return figure


def _draw_effects(axes: Axes, effects: pl.DataFrame) -> None:
    names = []
    for row, effect in enumerate(effects.iter_rows(named=True)):
        colour = BLUE if effect["low"] > 0 else VERMILION if effect["high"] < 0 else GREY
        axes.plot([effect["low"], effect["high"]], [row, row], color=colour)
        axes.plot(effect["estimate"], row, "o", color=colour, mfc="white" if colour == GREY else colour)
        if effect["control"] is not None:
            reach = _Z * effect["control_se"]
            axes.errorbar(
                effect["control"], row + 0.35, xerr=reach, color=INK, marker="x", markersize=3, linewidth=0.6
            )
        name = _LABELS[effect["effect"].rstrip("_0123456789")]
        names.append(name if effect["span"] is None else f"{name} {within(effect['span'])}")
    axes.axvline(0, color=INK, linewidth=0.6)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)


def draw_check(check: pl.DataFrame, rhythm: pl.DataFrame) -> Figure:
    """Observed over expected changes by fitted rate, above the levels that all edges share, if fitted."""
    rows = 2 if len(rhythm) else 1
    figure = Figure((WIDTH, 2.4 * rows), layout="constrained")
    panels = figure.subplots(rows, 2, squeeze=False)
    for column, change in zip(panels.T, CHANGES, strict=True):
        _draw_calibration(column[0], check.filter(change=change), change)
        if len(rhythm):
            _draw_level(column[1], rhythm, change)
    for axes in panels.flat:
        axes.axhline(1, color=GREY, linewidth=0.6)
    panels[0, 1].sharey(panels[0, 0])
    panels[0, 1].autoscale(axis="y")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=len(MODELS))
    return figure


def _draw_calibration(axes: Axes, check: pl.DataFrame, change: str) -> None:
    for model, (colour, marker, shift) in MODELS.items():
        if len(bins := check.filter(model=model)):
            expected, places = bins["expected"].to_numpy(), bins["bin"].to_numpy() + shift
            ratio, reach = bins["observed"].to_numpy() / expected, _Z / np.sqrt(expected)
            axes.errorbar(
                places, ratio, reach, color=colour, marker=marker, linestyle="", label=f"{model} model"
            )
    axes.set(
        title=f"Observed over expected {change}s, ± 1.96 Poisson deviations",
        xlabel="Tenths, from the lowest fitted rates to the highest",
        xticks=range(1, 11),
    )


def _draw_level(axes: Axes, rhythm: pl.DataFrame, change: str) -> None:
    borders = np.append(rhythm["start"], rhythm["end"][-1]) - rhythm["start"][0]
    axes.stairs(rhythm[f"{change}_level"].to_numpy(), borders, color=INK, baseline=None, linewidth=0.8)
    axes.set(title=f"Shared level of {change}s", xlabel="Time since the first start")
    axes.set_ylim(bottom=0)
