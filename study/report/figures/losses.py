"""Log loss as entropy, hidden and avoidable."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.report import ranking
from study.report.dots import dots_height
from study.report.finding import largest_sample
from study.report.marks import curve, loss_ceiling
from study.report.plot import Plot
from study.report.scales import Scale, frame_rows
from study.report.style import INK, VERMILION, Look, canvas
from study.report.text import number, pooled, setting
from study.results.tables import Results

_PARTS = {
    "entropy": ("entropy: pure chance", "#b5b5b5"),
    "hidden": ("hidden: not in past events", "#8ec6e8"),
    "avoidable": ("avoidable: not learned", VERMILION),
    "kl": ("KL: split unknown", "#b39ddb"),
}
_MOST_BARS = 12


def loss_split(results: Results) -> Iterator[Plot]:
    if results.ranked.is_empty():
        return
    keys = ranking.shade_labels(results)
    if keys and results.points[keys[0]].n_unique() * len(results.predictors) > _MOST_BARS:
        keys = []
    numbers = ranking.loss_split(results, keys) if keys else ranking.overall_split(results)
    order = [name for name in ranking.rung_names(results)[::-1] if name in results.predictors]
    numbers = numbers.sort(*keys, pl.col("predictor").cast(pl.Enum(order)))
    names = [
        ", ".join(filter(None, [row["predictor"], setting(row, keys)])) for row in numbers.rows(named=True)
    ]
    groups = list(ranking.groups(results, numbers.with_columns(bar=pl.Series(names))))

    def draw() -> Figure:
        drawn = {part for rows, _ in groups for part in _parts(rows)}
        legend = {label: Look(colour, "s", "") for part, (label, colour) in _PARTS.items() if part in drawn}
        height = dots_height(max(len(rows) for rows, _ in groups), 3)
        figure, panels = canvas(
            len(groups), columns=1, legend=legend, height=height, row_names=names, wide=True
        )
        for axes, (rows, title) in zip(panels, groups, strict=True):
            _bars(axes, rows, title)
        return figure

    caption = (
        "Each predictor's expected log loss. Entropy is what the oracle itself loses. "
        f"Means across {largest_sample(numbers)}; the last part has ± one standard error."
    )
    if numbers["best_known"].any():
        caption += (
            " The hidden part is what the best forecast from past events loses on top of the entropy. Only "
            "the avoidable part, whose size is written at the bar's end, is the predictor's own."
        )
    if not numbers["best_known"].all():
        caption += (
            " Where the best forecast is unknown, so is the share of the KL that a predictor could avoid."
        )
    caption += pooled(results.varied, "nodes", *keys)
    yield Plot("loss-split", "Where the log loss comes from", caption, numbers, draw)


def _parts(rows: pl.DataFrame) -> list[str]:
    return ["entropy", "hidden", "avoidable"] if rows["best_known"][0] else ["entropy", "kl"]


def _bars(axes: Axes, rows: pl.DataFrame, title: str) -> None:
    parts, along = _parts(rows), np.arange(len(rows), dtype=float)
    sizes = rows.select(f"{part}_mean" for part in parts).to_numpy()
    ends, error = sizes.cumsum(axis=1), rows[f"{parts[-1]}_se"].fill_null(0).to_numpy()
    medians = rows[f"{parts[-1]}_median"]
    ceiling = loss_ceiling(medians + ends[:, -2], room=1)
    reach = ends[:, -1] + error
    x = Scale.of("Log loss (nats per query)", 0, reach, min(1.1 * reach.max(), ceiling), ceiling=ceiling)
    frame_rows(axes, x, rows["bar"].to_list(), title)
    placed = x.place(np.column_stack([np.zeros(len(rows)), ends]))
    for index, part in enumerate(parts):
        axes.barh(
            along, placed[:, index + 1] - placed[:, index], 0.62, placed[:, index], color=_PARTS[part][1]
        )
    bars = x.place([ends[:, -1], np.maximum(ends[:, -1] - error, 0), reach])
    curve(axes, along, bars, Look(INK, "", ""), sideways=True)
    for row, end, size, median in zip(along, bars[2], sizes[:, -1], medians, strict=True):
        if end > x.high:
            text = f"{number(size, 2)} (median {number(median, 2)}) "
            axes.text(end, row, text, ha="right", va="center", size=7)
        else:
            axes.text(end, row, f" {number(size, 2)}", va="center", size=7)
