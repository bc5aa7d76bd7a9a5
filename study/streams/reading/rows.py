"""The ids and times of a table's chosen columns, in the table's own order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from study.arrays import Codes, Floats, Ints
from study.streams.reading.columns import Column, column_name
from study.streams.reading.ids import MISSING, compact, key_ids
from study.streams.reading.table import InputTable
from study.streams.reading.times import TimeColumn
from study.threads import read_ahead


@dataclass
class IdsAndTimes:
    """`first` and `second` are keys into `ids`. The lists have one entry for each column of times."""

    first: Codes
    second: Codes
    ids: pl.Series
    times: list[Ints | Floats]
    dated: list[bool]
    readings: list[str]
    extra: pl.DataFrame | None


def read_rows(table: InputTable, columns: list[Column], extra: Sequence[int] = ()) -> IdsAndTimes:
    """Read two id columns and the time columns that follow them in `columns`, and carry `extra` along."""
    places = [column.place for column in columns]
    clocks = [TimeColumn(table.sample[column.place], column.date_format) for column in columns[2:]]
    firsts, seconds, carried = [], [], []
    for block in read_ahead(table.blocks(places, extra)):
        carried.append(pl.DataFrame(block.extra))
        firsts.append(compact(block.ids[0]))
        seconds.append(compact(block.ids[1]))
        for clock, cells in zip(clocks, block.times, strict=True):
            if (bad := clock.add(cells)) is not None:
                raise table.error(block.lines[bad], clock.problem(cells[bad]))
    times = [clock.finish(table.name) for clock in clocks]
    keep_text = any(place in table.text_columns for place in places[:2])
    keys, ids = key_ids(firsts + seconds, keep_text)
    first, second = np.split(keys, 2)
    if ids.has_nulls():
        unusable = ids.is_null().to_numpy()
        problem = (
            "an id is missing, spans lines or was rounded to a form like 1.2E+17: correct or remove the row"
        )
        raise table.error_at(int(np.argmax(unusable[first] | unusable[second])), places, problem)
    dated, readings = [clock.dated for clock in clocks], [clock.reading for clock in clocks]
    others = _named_and_typed(table, pl.concat(carried), extra) if extra else None
    return IdsAndTimes(first, second, ids, times, dated, readings, others)


def _named_and_typed(table: InputTable, cells: pl.DataFrame, places: Sequence[int]) -> pl.DataFrame:
    columns = [_typed(column) if table.textual else column for column in cells]
    return pl.DataFrame(dict(zip((column_name(table, place) for place in places), columns, strict=True)))


def _typed(text: pl.Series) -> pl.Series:
    """Numbers if every cell is one or marks a gap, and otherwise text."""
    text = text.str.strip_chars().replace("", None)
    filled = text.set(text.str.contains(MISSING).fill_null(False), None)
    for dtype in (pl.Int64, pl.Float64):
        if 0 < (numbers := filled.cast(dtype, strict=False)).count() == filled.count():
            return numbers
    return text
