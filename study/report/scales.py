"""Axes with a place for every value: infinity, and zero on a logarithmic axis, get a rail of their own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from study.arrays import Floats
from study.report.style import GREY, set_title, short
from study.report.text import plain

_MARGIN, _RAIL = 0.05, 0.14
"""As shares of the finite range."""


@dataclass(frozen=True)
class Scale:
    """Where values go along one axis. `low` and `high` are the finite range, in logarithms if `log`."""

    label: str
    log: bool
    low: float
    high: float
    below: bool
    above: bool
    marked: Sequence[float] = ()
    ceiling: float = math.inf
    names: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        label: str,
        *values: Any,
        log: bool = False,
        marked: Sequence[float] = (),
        ceiling: float = math.inf,
    ) -> Self:
        """A scale that holds all `values`, with ticks at `marked` if those are few enough.

        Values above `ceiling` go on the upper rail, so that a few outliers do not flatten the rest.
        """
        raw = _transformed(
            np.concatenate([np.asarray(part, float).ravel() for part in (*values, marked)]), log, ceiling
        )
        finite = raw[np.isfinite(raw)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        if high - low < 1e-9 * max(abs(high), 1e-6):
            reach = 0.5 if log else abs(high) / 10 or 0.1
            low, high = low - reach, high + reach
        rails = bool(np.isneginf(raw).any()), bool(np.isposinf(raw).any())
        return cls(label, log, low, high, *rails, marked if len(marked) <= 6 else (), ceiling)

    @classmethod
    def of_names(cls, label: str, names: Sequence[str]) -> Self:
        """A scale on which 0, 1, ... stand for the names."""
        return cls(label, False, -0.3, len(names) - 0.7, False, False, names=names)

    def place(self, values: Any) -> Floats:
        """Axis coordinates. Nulls become NaN, which is not drawn."""
        rail = _RAIL * (self.high - self.low)
        raw = _transformed(np.asarray(values, float), self.log, self.ceiling)
        return np.nan_to_num(raw, nan=np.nan, posinf=self.high + rail, neginf=self.low - rail)

    def apply(self, axes: Axes, side: Literal["x", "y"]) -> None:
        inches = np.divide(axes.bbox.size, axes.figure.dpi)
        span, ticks = self.high - self.low, self._ticks(7 if side == "y" or inches[0] > 2.4 else 5)
        limits = [self.low - _MARGIN * span, self.high + _MARGIN * span]
        beyond = "∞" if math.isinf(self.ceiling) else f">{_compact(self.ceiling)}"
        for end, present, value, name in ((0, self.below, 0, "0"), (1, self.above, math.inf, beyond)):
            if present:
                ticks = {
                    at: text
                    for at, text in ticks.items()
                    if abs(at - self.place(value)) > (0.14 if side == "x" else 0.1) * span
                }
                ticks[float(self.place(value))] = name
                fence = limits[end] + (2 * end - 1) * 0.02 * span
                (axes.axvline if side == "x" else axes.axhline)(
                    fence, color=GREY, linewidth=0.5, linestyle=":"
                )
                limits[end] += (2 * end - 1) * _RAIL * span
        axis = axes.xaxis if side == "x" else axes.yaxis
        # A fixed place for the label saves measuring the ticks' labels at every draw.
        axis.set_ticks(list(ticks), list(ticks.values()), in_layout=False)
        axis.set_label_text(self.label)
        away = 0.11 + 0.07 * max(map(len, ticks.values()), default=0)
        axis.set_label_coords(
            *((0.5, -0.23 / inches[1]) if side == "x" else (-min(away, 0.48) / inches[0], 0.5))
        )
        (axes.set_xlim if side == "x" else axes.set_ylim)(*limits)

    def _ticks(self, most: int) -> dict[float, str]:
        if self.names:
            return {at: short(name, max(36 // len(self.names), 4)) for at, name in enumerate(self.names)}
        reach, locator = _MARGIN * (self.high - self.low), MaxNLocator(most, steps=[1, 2, 5, 10])
        ends = np.array([self.low - reach, self.high + reach])
        if self.log and self.high - self.low > 0.7:
            values = [float(f"{10**power:.0e}") for power in locator.tick_values(*ends)]
        else:
            values = [
                round(value, 12) + 0.0 for value in locator.tick_values(*(10**ends if self.log else ends))
            ]
        placed = {float(self.place(value)): _compact(value) for value in self.marked or values}
        return {at: text for at, text in placed.items() if ends[0] <= at <= ends[1]}


def frame(axes: Axes, x: Scale, y: Scale, title: str = "") -> None:
    x.apply(axes, "x")
    y.apply(axes, "y")
    set_title(axes, title)


def frame_rows(axes: Axes, x: Scale, names: Sequence[str], title: str = "") -> None:
    """For a panel with one named row per category, from the top."""
    x.apply(axes, "x")
    axes.set_yticks(range(len(names)), [short(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    for row in range(0, len(names), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", linewidth=0, zorder=0)
    set_title(axes, title)


def _transformed(values: Floats, log: bool, ceiling: float) -> Floats:
    values = np.where(values > ceiling, np.inf, values)
    with np.errstate(divide="ignore"):
        return np.log10(np.maximum(values, 0)) if log else values


def _compact(value: float) -> str:
    return EngFormatter(sep="")(value) if abs(value) >= 1000 else plain(value)
