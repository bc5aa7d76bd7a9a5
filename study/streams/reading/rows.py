"""The ids and times of a table's chosen columns, in the table's own order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from study.arrays import Bools, Codes, Floats, Ints
from study.errors import StudyError
from study.streams.events import Convention
from study.streams.reading.blocks import Block
from study.streams.reading.columns import Column, column_name
from study.streams.reading.ids import MISSING, compact, key_ids
from study.streams.reading.table import InputTable
from study.streams.reading.times import TimeColumn, join_cells, looks_like_clock
from study.threads import read_ahead


class BadRows:
    """The rows that cannot be read, counted to the end so that one message tells the whole extent."""

    def __init__(self, table: InputTable) -> None:
        self._table = table
        # Appending is safe from the thread that reads ahead.
        self._found: list[tuple[int, str, int]] = []

    def note(self, lines: pl.Series, problem: str) -> None:
        self._found.append((lines[0], problem, len(lines)))

    def settle(self, skip: bool, good_rows: int) -> str:
        """Refuse bad rows that are not to be skipped, or give the part of a reading line that counts them."""
        if not self._found:
            return ""
        line, problem, _ = min(self._found)
        count = sum(rows for *_, rows in self._found)
        if good_rows == 0:
            raise self._table.error(
                line, f"{problem}, and every row is bad: check the reading, or pass --columns"
            )
        if skip:
            return f"; bad rows left out: {count:,}, from {self._table.locate(line)} on"
        extent, them = (f", the first of {count:,} bad rows", "them") if count > 1 else ("", "the row")
        way_out = f"correct {them}, or pass --skip-bad-rows to leave {them} out"
        raise self._table.error(line, f"{problem}{extent}: {way_out}")


@dataclass
class IdsAndTimes:
    """`first` and `second` are keys into `ids`. The lists have one entry for each column of times."""

    first: Codes
    second: Codes
    ids: pl.Series
    times: list[Ints | Floats]
    dated: list[bool]
    readings: list[str]
    settled: bool
    lines: pl.Series
    extra: pl.DataFrame | None

    def take(self, rows: Ints | Bools) -> None:
        """Keep these rows, given as positions or as a mask."""
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        self.first = self.first[rows]
        self.second = self.second[rows]
        self.times = [time[rows] for time in self.times]
        self.lines = self.lines.gather(rows)
        self.extra = None if self.extra is None else self.extra[rows]


def read_rows(
    table: InputTable,
    columns: list[Column],
    bad: BadRows,
    extra: Sequence[int] = (),
    open_ends: bool = False,
    earlier: Convention | None = None,
) -> IdsAndTimes:
    """Read two id columns and the time columns that follow them in `columns`, and carry `extra` along.

    Rows that cannot be read are noted in `bad` and left out. With `open_ends`, a start of -Inf and an end of
    Inf become the earliest and the latest of the other times.
    Ids and times are taken to be spelled as in the `earlier` source.
    """
    readers = [
        _TimeReader(table, column, bad, infinity if open_ends else None, earlier)
        for column, infinity in zip(columns[2:], (-np.inf, np.inf), strict=False)
    ]
    firsts, seconds, lines, carried, timed = [], [], [], [], []
    places = [place for column in columns for place in column.places]
    for block in read_ahead(table.blocks(places, extra, bad.note)):
        good, parts = pl.repeat(True, len(block.lines), eager=True), iter(block.times)
        for reader in readers:
            good = reader.add(block, join_cells([next(parts) for _ in reader.column.places]), good)
        timed.append(good)
        block = block if good.all() else block.filter(good)
        firsts.append(compact(block.ids[0]))
        seconds.append(compact(block.ids[1]))
        lines.append(block.lines)
        carried.append(pl.DataFrame(block.extra))
    if not any(map(len, lines)):
        bad.settle(skip=False, good_rows=0)
    times = _finished_times(readers, pl.concat(timed))
    numeric = earlier.numeric_ids if earlier else None
    if any(place in table.text_columns for place in places[:2]):
        numeric = False
    keys, ids = key_ids(firsts + seconds, numeric)
    first, second = np.split(keys, 2)
    dated, readings = [reader.times.dated for reader in readers], [reader.times.reading for reader in readers]
    others = _named_and_typed(table, pl.concat(carried), extra) if extra else None
    rows = IdsAndTimes(
        first, second, ids, times, dated, readings, readers[0].times.settled, pl.concat(lines), others
    )
    if ids.has_nulls():
        unusable = ids.is_null().to_numpy()
        unusable = unusable[first] | unusable[second]
        bad.note(rows.lines.filter(unusable), "an id is missing, spans lines or was rounded like 1.2E+17")
        rows.take(~unusable)
    return rows


class _TimeReader:
    """One column's times, with the rows where they are unreadable or, as `infinity`, left open."""

    def __init__(
        self,
        table: InputTable,
        column: Column,
        bad: BadRows,
        infinity: float | None,
        earlier: Convention | None,
    ) -> None:
        self.table, self.column, self._bad, self._infinity = table, column, bad, infinity
        sample = join_cells([table.sample[place] for place in column.places])
        reading = earlier.time_reading if earlier and column.date_format is None else ""
        self.times = TimeColumn(sample, column.date_format, reading)
        self.open: list[pl.Series] = []

    def add(self, block: Block, cells: pl.Series, good: pl.Series) -> pl.Series:
        """Take a block's cells, and narrow `good` to the rows where they can be read."""
        unread = self.times.add(cells)
        is_open = pl.repeat(False, len(cells), eager=True)
        if unread is not None:
            if self._infinity is not None:
                number = cells.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
                is_open = number.eq_missing(self._infinity)
            unread &= ~is_open
            if unread.all() and not self.open:
                raise self._no_times(cells)
            if (lost := unread & good).any():
                self._bad.note(block.lines.filter(lost), self.times.problem(cells.filter(lost)[0]))
            good = good & ~unread
        self.open.append(is_open)
        return good

    def _no_times(self, cells: pl.Series) -> StudyError:
        where, example = f"{self.table.name}: {self.column.label(self.table)}", repr(str(cells[0])[:40])
        if looks_like_clock(cells.cast(pl.String)):
            return StudyError(
                f"{where} holds a clock with no date, such as {example}: in --columns, give the time as"
                " DATE+CLOCK, or if all rows are of one day, as 'CLOCK:%H:%M:%S%.f'"
            )
        expected = f"{self.times.reading} from 1678 to 2261" if self.times.dated else "numbers or dates"
        return StudyError(
            f"{where} holds values such as {example}, which are not {expected}: pass another column as the"
            " time, or add its date format, as in --columns 'SRC,DST,TIME:%d/%m/%Y %H:%M'"
        )


def _finished_times(readers: list[_TimeReader], good: pl.Series) -> list[Ints | Floats]:
    """The times of the good rows, with open ends at the ends of the record."""
    times = [reader.times.finish(reader.table.name) for reader in readers]
    opens = [pl.concat(reader.open) for reader in readers]
    if any(is_open.any() for is_open in opens):
        known = np.concatenate(
            [time[(good & ~is_open).to_numpy()] for time, is_open in zip(times, opens, strict=True)]
        )
        if len(known) == 0:
            raise StudyError(
                f"{readers[0].table.name} has no finite time: give the intervals' starts and ends"
            )
        times = [np.where(*row) for row in zip(opens, (known.min(), known.max()), times, strict=True)]
    return times if good.all() else [time[good.to_numpy()] for time in times]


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
