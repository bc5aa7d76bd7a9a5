"""Figures with a named row for each method or case, and a dot with its bar for each series."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.report.marks import Estimate, curve, dodge, level, ring
from study.report.scales import Scale, frame_rows
from study.report.style import Look, canvas
from study.results.tables import distinct


class DotPanel(NamedTuple):
    """`label` and `ceiling` are those of the estimate's `Scale`."""

    rows: pl.DataFrame
    label: str
    estimate: Estimate
    title: str = ""
    ceiling: float = math.inf


def dot_figure(
    panels: Sequence[DotPanel],
    y: tuple[str, Sequence[str]],
    by: str,
    looks: dict[Any, Look],
    apart: bool = True,
    zero: bool = False,
    **options: Any,
) -> Figure:
    """`dots` in each panel, on its own scale. That may hold `zero`, with a line. `options` go to `canvas`."""
    height = dots_height(len(y[1]), len(looks) if apart else 1)
    options.setdefault("legend", looks)
    figure, all_axes = canvas(len(panels), height=height, row_names=y[1], **options)
    for axes, (rows, label, estimate, title, ceiling) in zip(all_axes, panels, strict=True):
        x = Scale.of(label, estimate.of(rows), [0] if zero else [], ceiling=ceiling)
        dots(axes, rows, (estimate, x), y, by, looks, title, apart)
        if zero:
            level(axes, x, 0, upright=True)
    return figure


def dots(
    axes: Axes,
    rows: pl.DataFrame,
    x: tuple[Estimate, Scale],
    y: tuple[str, Sequence[str]],
    by: str,
    looks: dict[Any, Look],
    title: str = "",
    apart: bool = True,
) -> None:
    """A framed panel with a row for each name in `y`, holding a dot for each value of `by`.

    A row's dots are set `apart`. Rows that are `chosen` get a ring.
    """
    frame_rows(axes, x[1], y[1], title)
    parts = rows.partition_by(by, as_dict=True)
    for (key, look), shift in zip(looks.items(), dodge(len(looks), 0.24 if apart else 0, 2.8), strict=True):
        if (part := parts.get((key,))) is not None:
            along = np.array([y[1].index(name) for name in part[y[0]]]) + shift
            placed = x[1].place(x[0].of(part))
            curve(axes, along, placed, replace(look, line=""), sideways=True, markersize=3.4)
            if "chosen" in part.columns:
                chosen = part["chosen"].to_numpy()
                ring(axes, placed[0, chosen], along[chosen])


def named_rows(rows: pl.DataFrame, column: str) -> tuple[str, list[str]]:
    """A `y` with the column's values in their order."""
    return column, distinct(*rows[column])


def dots_height(rows: int, series: int) -> float:
    """Inches for a panel of `dots`."""
    return max(rows * min(0.15 + 0.035 * series, 0.33), 0.6)
