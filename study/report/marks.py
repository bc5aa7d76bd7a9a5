"""The few ways in which figures show numbers: clouds of histories, curves, and reference lines."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from study.arrays import Floats
from study.report.scales import Scale, frame
from study.report.style import BLUE, GREY, INK, Look, distinct_looks, graded_looks
from study.report.text import plain, symbol

MOST_POINTS = 1500
"""A cloud of more histories than this only gets darker."""
CROSS = Look(INK, "x", "")
_REFERENCE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1.5}


class Estimate(NamedTuple):
    """A value and the ends of its bar, as expressions over a figure's numbers."""

    value: pl.Expr
    low: pl.Expr
    high: pl.Expr

    def of(self, rows: pl.DataFrame) -> Floats:
        """Shape (3, rows)."""
        return rows.select(value=self.value, low=self.low, high=self.high).cast(pl.Float64).to_numpy().T


def exact(value: pl.Expr) -> Estimate:
    return Estimate(value, value, value)


def plus_minus(value: str, error: str, scale: float = 1.0) -> Estimate:
    middle, reach = pl.col(value) * scale, pl.col(error) * scale
    return Estimate(middle, middle - reach, middle + reach)


def mean(column: str) -> Estimate:
    return plus_minus(f"{column}_mean", f"{column}_se")


def quartiles(column: str) -> Estimate:
    return Estimate(*(pl.col(f"{column}_{name}") for name in ("median", "q25", "q75")))


def thinned(rows: pl.DataFrame, groups: int = 1) -> tuple[pl.DataFrame, str]:
    """A fixed random sample if there are too many rows to draw, and the sentence that says so."""
    most = MOST_POINTS * groups
    if len(rows) <= most:
        return rows, ""
    kept = np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))
    return rows[kept], f" A random {most:,} of the {len(rows):,} points are drawn; counts are of all."


def key_looks(rows: pl.DataFrame, key: str) -> tuple[dict[Any, Look], dict[str, Look]]:
    """A look for each value of a key, and a legend of at most seven of them if there are several."""
    values = rows[key].drop_nulls().unique().sort().to_list()
    looks = graded_looks(values) if rows[key].dtype.is_numeric() else distinct_looks(values)
    if len(values) < 2:
        return dict.fromkeys(values, Look(BLUE)), {}
    named = [values[round(at)] for at in np.linspace(0, len(values) - 1, min(len(values), 7))]
    return looks, {f"{symbol(key)} = {plain(value)}": replace(looks[value], line="") for value in named}


def key_scale(rows: pl.DataFrame, key: str, label: str, log: bool = False) -> tuple[pl.DataFrame, Scale]:
    """The rows with their `place` along a grid key, which may be text, and the scale for that."""
    values = rows[key].drop_nulls().unique().sort()
    if values.dtype.is_numeric():
        return rows.with_columns(place=key), Scale.of(
            label, log=log and values[0] > 0, marked=values.to_list()
        )
    return rows.with_columns(place=pl.col(key).rank("dense") - 1), Scale.of_names(
        label, [*map(plain, values)]
    )


def loss_ceiling(medians: pl.Series, room: float = 2) -> int:
    """Well above every median. An overconfident fit's loss can be thousands of nats."""
    return math.ceil(room * max(medians.filter(medians.is_finite()), default=0)) + 1


def crosses(numbers: pl.DataFrame) -> dict[str, Look]:
    """The legend's entry for fits with no estimate, if there are any."""
    return {"no estimate": CROSS} if numbers["no_estimate"].any() else {}


def cloud(
    axes: Axes,
    rows: pl.DataFrame,
    x: tuple[str, Scale],
    y: tuple[str, Scale],
    by: str,
    looks: dict[Any, Look],
    title: str = "",
    alpha: float = 0.7,
) -> None:
    """A framed panel with a point for each row, coloured `by` a column. `no_estimate` makes it a cross."""
    frame(axes, x[1], y[1], title)
    size = 3.4 if len(rows) < 200 else 2.4
    if "no_estimate" not in rows.columns:
        rows = rows.with_columns(no_estimate=False)
    parts = rows.partition_by(by, "no_estimate", as_dict=True)
    for key, look in looks.items():
        for crossed in (False, True):
            if (part := parts.get((key, crossed))) is not None:
                axes.plot(
                    *(scale.place(part[column]) for column, scale in (x, y)),
                    linestyle="",
                    marker=CROSS.marker if crossed else look.marker,
                    markersize=size + 0.6 if crossed else size,
                    markeredgewidth=0.6 if crossed else 0,
                    color=look.colour,
                    alpha=alpha,
                    rasterized=len(rows) > MOST_POINTS,
                )


def curve(
    axes: Axes, along: Floats, estimate: Floats, look: Look, sideways: bool = False, **options: Any
) -> None:
    """Placed values, shape (3, n), with their bars."""
    gaps = np.full(len(along), np.nan)
    bars = [np.column_stack([along, along, gaps]).ravel(), np.column_stack([*estimate[1:], gaps]).ravel()]
    points, order = [along, estimate[0]], -1 if sideways else 1
    axes.plot(*bars[::order], color=look.colour, linewidth=0.8)
    axes.plot(*points[::order], color=look.colour, marker=look.marker, linestyle=look.line, **options)


def curves(
    axes: Axes,
    rows: pl.DataFrame,
    x: tuple[str, Scale],
    y: tuple[Estimate, Scale],
    by: str,
    looks: dict[Any, Look],
    title: str = "",
    apart: bool = True,
) -> None:
    """A framed panel with a curve for each value of `by`, a little `apart` so that no bar hides another."""
    frame(axes, x[1], y[1], title)
    parts = rows.sort(x[0]).partition_by(by, as_dict=True)
    present = [key for key in looks if (key,) in parts]
    step = 0.012 * (x[1].high - x[1].low) if apart else 0
    for key, shift in zip(present, dodge(len(present), step, 4), strict=True):
        part = parts[key,]
        curve(axes, x[1].place(part[x[0]]) + shift, y[1].place(y[0].of(part)), looks[key], markersize=3.2)


def ring(axes: Axes, x: Floats, y: Floats) -> None:
    axes.plot(x, y, "o", markersize=8.5, markerfacecolor="none", markeredgecolor=INK, markeredgewidth=0.7)


def guide(axes: Axes, x: Any, y: Any) -> None:
    """A reference line between placed coordinates."""
    axes.plot(x, y, **_REFERENCE)


def level(axes: Axes, scale: Scale, value: float, upright: bool = False) -> None:
    """A reference line across the whole panel."""
    line = axes.axvline if upright else axes.axhline
    line(float(scale.place(value)), **_REFERENCE)


def dodge(count: int, step: float, most_steps: float) -> Floats:
    """Offsets around zero, `step` apart unless they would span more than `most_steps`."""
    return (np.arange(count) - (count - 1) / 2) * step * min(1, most_steps / max(count - 1, 1))
