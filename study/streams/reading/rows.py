"""The ids and times of a table's chosen columns, in the table's own order."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from study.arrays import Codes, Floats, Ints
from study.streams.reading.columns import Column
from study.streams.reading.ids import compact, key_ids
from study.streams.reading.table import Table
from study.streams.reading.times import TimeColumn
from study.threads import read_ahead


@dataclass
class Rows:
    """`first` and `second` are keys into `ids`. The lists have one entry for each column of times."""

    first: Codes
    second: Codes
    ids: pl.Series
    times: list[Ints | Floats]
    dated: list[bool]
    readings: list[str]


def read_rows(table: Table, columns: list[Column]) -> Rows:
    """Read two id columns and the time columns that follow them in `columns`."""
    places = [column.place for column in columns]
    clocks = [TimeColumn(table.sample[column.place], column.date_format) for column in columns[2:]]
    firsts, seconds = [], []
    for block in read_ahead(table.blocks(places)):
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
    return Rows(first, second, ids, times, [clock.dated for clock in clocks], [c.reading for c in clocks])
