"""How a chart tells its series apart: colour for the chosen column, shape and dashes for study and method."""

from dataclasses import dataclass

import polars as pl

from study.explorer.studies import STUDY, varying
from study.report.style import INK, Look, distinct_looks, graded_looks
from study.report.text import plain, symbol

_MARKERS, _LINES = "os^DvP<>X*ph", ("-", "--", ":", "-.")
_NAMED_COLOURS, _NAMED_SERIES = 12, 36


@dataclass(frozen=True)
class Series:
    """`index` has, for each point, its place in `looks`."""

    index: pl.Series
    looks: list[Look]
    legend: dict[str, Look]


def series_of(points: pl.DataFrame, colour: str, apart: list[str]) -> Series:
    """Points that differ in one of `apart` never look the same, as far as the shapes reach."""
    # Two studies with one seed have points at the same spots, which only their shapes can keep in view.
    shaped = varying(points, (key for key in apart if key != colour or key == STUDY))
    if not shaped and colour in apart:
        shaped = [colour]
    numbers = points.select(colour=_numbered([colour]), shape=_numbered(shaped))
    values = points[colour].gather(_firsts(numbers["colour"]))
    palette = graded_looks if values.dtype.is_numeric() else distinct_looks
    colours = [look.colour for look in palette(range(len(values))).values()]
    index = numbers.select(_numbered(numbers.columns)).to_series()
    looks = [_look(colours[at], shape) for at, shape in numbers[_firsts(index)].rows()]

    def names(numbered: pl.Series) -> list[str]:
        return [", ".join(map(plain, keys)) for keys in points.select(shaped)[_firsts(numbered)].rows()]

    if colour in shaped:
        return Series(index, looks, dict(zip(names(index)[:_NAMED_SERIES], looks, strict=False)))
    prefix = "" if values.dtype == pl.String else f"{symbol(colour)} = "
    named = range(0, len(values), -(-len(values) // _NAMED_COLOURS))
    legend = {prefix + plain(values[at]): Look(colours[at], "o", "") for at in named}
    if shaped:
        legend |= {name: _look(INK, at) for at, name in enumerate(names(numbers["shape"])[:_NAMED_SERIES])}
    return Series(index, looks, legend)


def _numbered(keys: list[str]) -> pl.Expr:
    return pl.struct(keys).rank("dense") - 1 if keys else pl.lit(0)


def _firsts(numbers: pl.Series) -> pl.Series:
    """Where 0, 1, ... first occur."""
    firsts = numbers.arg_unique()
    return firsts.gather(numbers.gather(firsts).arg_sort())


def _look(colour: str, shape: int) -> Look:
    return Look(colour, _MARKERS[shape % len(_MARKERS)], _LINES[shape % len(_LINES)])
