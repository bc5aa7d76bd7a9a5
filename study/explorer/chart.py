"""One column against another, and the rows behind each point."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.arrays import Bools, Floats
from study.errors import StudyError
from study.explorer.series import Series, series_of
from study.explorer.studies import POSITION, STUDY, RowKind, Studies, row_keys
from study.report.marks import MOST_POINTS, curve, dodge, exact, quartiles, thinned
from study.report.plot import Plot
from study.report.scales import Scale, frame
from study.report.style import Look, canvas, short
from study.report.text import counted, listed, plain, pooled, symbol
from study.results.summaries import across_models
from study.results.tables import distinct

LOGARITHMIC = {"avoidable", "kl", "squared_error", "cr_bound"}
"""The columns that span decades."""
_BEST_FORECAST = {"best_mrr", "hidden", "avoidable", "gap_to_best"}
_POINTS_PER_LAYER = 25
# With spaces, so that no study has a column of the same name.
_X, _Y, _SERIES = "x place", "y places", "series index"


class Axis(NamedTuple):
    column: str
    log: bool = False


class Choices(NamedTuple):
    """The columns that a menu offers, and the one that it starts with."""

    columns: list[str]
    first: str


def choices(studies: Studies, kind: RowKind, rows: pl.DataFrame) -> tuple[Choices, Choices, Choices]:
    """For x, y and colour."""
    keys = row_keys(studies, kind, rows)
    numbers = [column.name for column in rows.drop(POSITION) if column.dtype.is_numeric() and column.count()]
    numbers = distinct(*(name for name in kind.measures if name in numbers), *numbers)
    x, y = next((view for view in kind.views if view[1] in numbers), (numbers[0], numbers[0]))
    colours = distinct(*(key for key in keys if key not in ("model", "replicate", "run")), kind.series[0])
    colour = next((key for key in colours if key != x), colours[0])
    return Choices(distinct(x, *keys, *numbers), x), Choices(numbers, y), Choices(colours, colour)


class Chart:
    """Along a grid key it shows quartiles across models, and otherwise a point for each row.

    Raises:
        StudyError: with the reason, if there is nothing to draw.
    """

    def __init__(
        self, studies: Studies, kind: RowKind, rows: pl.DataFrame, x: Axis, y: Axis, colour: str
    ) -> None:
        if rows.is_empty():
            raise StudyError("No row passes these filters.")
        self._rows = rows
        # A filter may leave only studies that lack a chosen column.
        absent = {x.column, y.column, colour} - set(rows.columns)
        rows = rows.with_columns(pl.lit(None, pl.Float64).alias(name) for name in absent)
        lacking, rows = _lacking(rows, x.column, y.column), rows.drop_nulls([x.column, y.column])
        if rows.is_empty():
            raise StudyError(f"{lacking} Choose other columns.")

        studies = {name: studies[name] for name in rows[STUDY].unique(maintain_order=True)}
        groups = distinct(STUDY, *kind.series, colour, x.column)
        self._summarised = kind.generated and all(
            x.column in results.grid and y.column not in (*results.history_keys, colour)
            for results in studies.values()
        )
        if self._summarised:
            points, caption = _quartiles(studies, rows, groups, y.column)
            heights = quartiles(y.column).of(points)
            self._identity = [key for key in groups if key not in absent]
        else:
            points, caption = rows, f"One point for each of {counted(len(rows), 'row')}."
            heights = exact(pl.col(y.column)).of(points)
            self._identity = [STUDY, POSITION]

        self.series = series_of(points, colour, [key for key in (STUDY, *kind.series) if key != x.column])
        self._y = Scale.of(y.column, heights, log=y.log and not (heights < 0).any())
        self._x, along = _along(points[x.column], x.log, self._summarised, self.series)
        self._points = self._drawn = points.with_columns(
            pl.Series(_X, along), pl.Series(_Y, self._y.place(heights).T), self.series.index.alias(_SERIES)
        )
        if not self._summarised:
            # Each study is sampled apart, so that a large one does not crowd out a small one.
            self._drawn = pl.concat(thinned(part, 2)[0] for part in self._points.partition_by(STUDY))

        caption = " ".join(filter(None, [caption, lacking, *self._remarks(x, y)]))
        title = f"{y.column} against {x.column}"
        self.plot = Plot("chart", title, caption, points.drop(POSITION, strict=False), self._draw)

    def within(self, inside: Callable[[Floats, Floats], Bools]) -> pl.DataFrame:
        """The rows behind the points for which `inside` holds, given their coordinates on the axes."""
        return self._behind(self._points.filter(np.asarray(inside(*_coordinates(self._points)))))

    def nearest(self, axes: Axes, x: float, y: float) -> pl.DataFrame:
        """The rows behind the drawn point that is nearest on the screen, and behind any at the same spot."""
        pixels = axes.transData.transform(_coordinates(self._drawn).T)
        distance = np.linalg.norm(pixels - axes.transData.transform((x, y)), axis=1)
        return self._behind(self._drawn.filter(distance == np.nanmin(distance)))

    def _behind(self, points: pl.DataFrame) -> pl.DataFrame:
        return self._rows.join(points, on=self._identity, how="semi", nulls_equal=True, maintain_order="left")

    def _remarks(self, x: Axis, y: Axis) -> Iterator[str]:
        if len(self._drawn) < len(self._points):
            yield f"At most {2 * MOST_POINTS:,} of each study are drawn, at random."
        if len({(look.colour, look.marker) for look in self.series.looks}) < len(self.series.looks):
            yield "There are too many series to draw each in its own way: filter to fewer."
        if y.column == "squared_error" and self._y.above:
            yield "An estimate that does not exist has an error of ∞."
        for axis, scale in ((x, self._x), (y, self._y)):
            if axis.log and not scale.log:
                yield f"{axis.column} is not on a log scale, since it has negative values or text."

    def _draw(self) -> Figure:
        names = self._x.names
        joined = self._summarised and not names

        def shown(look: Look) -> Look:
            return look if joined else replace(look, line="")

        legend = {name: shown(look) for name, look in self.series.legend.items()}
        figure, (axes,) = canvas(1, legend=legend, height=2.6, wide=True)
        frame(axes, self._x, self._y)
        if names:
            axes.set_xticks(range(len(names)), [short(name, max(96 // len(names), 4)) for name in names])
        for (index,), part in self._drawn.sort(_X).partition_by(_SERIES, as_dict=True).items():
            look = shown(self.series.looks[index])
            if self._summarised:
                curve(axes, part[_X].to_numpy(), part[_Y].to_numpy().T, look, markersize=3.6)
            else:
                _scatter(axes, _coordinates(part), look, 4.5 if len(self._drawn) < 500 else 3.2)
        return figure


def _scatter(axes: Axes, coordinates: Floats, look: Look, size: float) -> None:
    """Hollow marks, in layers that alternate with other series from the top, so a small one is seen."""
    layers = -(-coordinates.shape[1] // _POINTS_PER_LAYER)
    for layer in range(layers):
        axes.plot(
            *coordinates[:, layer::layers],
            linestyle="",
            marker=look.marker,
            markersize=size,
            markerfacecolor="none",
            markeredgecolor=look.colour,
            markeredgewidth=0.6,
            zorder=2 + 1 / (1 + layer),
        )


def _coordinates(points: pl.DataFrame) -> Floats:
    return np.stack([points[_X].to_numpy(), points[_Y].arr.first().to_numpy()])


def _quartiles(studies: Studies, rows: pl.DataFrame, groups: list[str], y: str) -> tuple[pl.DataFrame, str]:
    """A point for each group, and the caption. Each study has its own idea of a model."""
    points = [
        across_models(results, rows.filter(pl.col(STUDY) == name), groups, quartiles=[y])
        for name, results in studies.items()
    ]
    pooling = pooled(distinct(*(key for results in studies.values() for key in results.varied)), *groups)
    caption = f"Medians and quartiles across the models of {counted(len(rows), 'row')}.{pooling}"
    return pl.concat(points), caption


def _along(values: pl.Series, log: bool, summarised: bool, series: Series) -> tuple[Scale, Floats]:
    """The scale for numbers, texts or booleans, and each value's place. Series at one value stand apart."""
    label, levels, count = symbol(values.name), values.unique().sort().to_list(), len(series.looks)
    if not values.dtype.is_numeric():
        places = values.rank("dense").to_numpy() - 1 + dodge(count, 0.08, 6)[series.index.to_numpy()]
        return Scale.of_names(label, [*map(plain, levels)]), places
    scale = Scale.of(label, values, log=log and levels[0] >= 0, marked=levels if summarised else ())
    step = 0.015 * (scale.high - scale.low) if summarised else 0
    return scale, scale.place(values) + dodge(count, step, 5)[series.index.to_numpy()]


def _lacking(rows: pl.DataFrame, *columns: str) -> str:
    """Which rows cannot be drawn, and why."""
    left = rows.filter(pl.any_horizontal(pl.col(name).is_null() for name in columns))
    if left.is_empty():
        return ""
    empty = distinct(*(name for name in columns if left[name].null_count()))
    studies = listed([plain(name) for name in left[STUDY].unique(maintain_order=True)])
    unknown = _BEST_FORECAST.issuperset(empty) and not left["mrr"].null_count()
    reason = ", as the best forecast is not known there" if unknown else ""
    return f"Not drawn: {counted(len(left), 'row')} of {studies} with no {' or '.join(empty)}{reason}."
