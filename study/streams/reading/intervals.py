"""Undirected intervals from users' files: with an end, with a duration, or as contacts of one width."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from study.errors import StudyError
from study.streams.reading import names
from study.streams.reading.columns import (
    Column,
    ColumnSpec,
    filled_columns,
    find_ids,
    find_time,
    given_columns,
    has_two_id_spaces,
    is_konect,
    named,
    split_spec,
    undecided,
)
from study.streams.reading.groups import find_groups, group_candidates
from study.streams.reading.rows import IdsAndTimes, read_rows
from study.streams.reading.table import InputTable, open_table
from study.streams.reading.times import DURATION_READING, looks_dated, sample_numbers

_USAGE = "U,V,START,END or U,V,START,+DURATION or U,V,TIME"
_SECOND = 10**9
_MISSED_CALL = -1
# A sensor reports a lasting contact at every tick. Rounded times of messages seldom run on like that.
_MIN_TICKS = 5
_MIN_CONTINUING = 0.1


@dataclass(frozen=True)
class Intervals:
    """When each pair of nodes was linked.

    Attributes:
        frame: `u` < `v` in the user's ids, `start` < `end`, sorted by all four. A pair's intervals neither
            overlap nor touch. Times are Int64 if whole, otherwise Float64; dates are seconds since 1970.
        reading: one line that says how the source was read and which rows were left out.
        groups: each `node` and its `group`, if two further columns give the nodes' roles or classes.
    """

    frame: pl.DataFrame
    reading: str
    groups: pl.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.frame)


def read_intervals(
    source: Any, *, columns: ColumnSpec | None = None, width: float | None = None
) -> Intervals:
    """Read intervals from a text or Parquet file, or from a Polars or pandas frame.

    Args:
        source: a path or a frame. An `Intervals` is returned as it is.
        columns: "U,V,START,END", "U,V,START,+DURATION" or, for contacts, "U,V,TIME", as names or 1-based
            positions. Without it the columns must be evident from the data.
        width: a contact at time t covers [t - width, t]. By default, the evident step of the times.
            Widths and durations are in the unit of the times, or in seconds for dates.

    Raises:
        StudyError: for a bad row, with its line, or where the reading is ambiguous, with the option to pass.
    """
    if isinstance(source, Intervals):
        return source
    if width is not None and not 0 < width < math.inf:
        raise StudyError(f"--width must be a positive number, not {width}")
    table = open_table(source)
    chosen, by_duration = (
        _given(table, columns) if columns is not None else _evident(table, width is not None)
    )
    if width is not None and len(chosen) == 4:
        raise StudyError(
            f"{table.name} gives each interval's length: drop --width, or pass --columns U,V,TIME"
        )
    spare = group_candidates(table, [column.place for column in chosen])
    rows = read_rows(table, chosen, spare)
    groups, grouping = find_groups(table, rows, spare)
    if columns is None and has_two_id_spaces(table, chosen[0].place, chosen[1].place):
        _require_disjoint_ids(table, rows)
    ids = rows.ids.sort()
    rank = rows.ids.rank("ordinal").to_numpy() - 1
    first, second = rank[rows.first], rank[rows.second]
    frame = pl.DataFrame({"u": np.minimum(first, second), "v": np.maximum(first, second)})
    unit = _SECOND if rows.dated[0] else 1
    labels = [table.label(column.place) for column in chosen]
    start = end = rows.times[0]
    missed = np.zeros(len(frame), np.bool_)
    if len(chosen) == 3:
        ticks = _tick(table, frame, end) if width is None else width * unit
        start = _shifted(table, end, -np.array([ticks]))
        origin = "" if width else ", inferred from the spacing of the times"
        form = f"contacts that end at {labels[2]}, of width {ticks / unit:g}{origin}"
    elif by_duration:
        lengths = _durations(table, rows, labels[3])
        missed = lengths == _MISSED_CALL
        end = _shifted(
            table, start, np.where(missed, 0, lengths) * float(unit) if unit > 1 else lengths * ~missed
        )
        form = f"start {labels[2]}, duration {labels[3]}"
    else:
        if rows.dated[0] != rows.dated[1]:
            raise StudyError(f"{table.name}: only one of {labels[2]} and {labels[3]} is dates: pass {_USAGE}")
        end = rows.times[1]
        form = f"start {labels[2]}, end {labels[3]}"
    if (end < start).any():
        problem = f"the interval ends before it starts: correct the row, or pass --columns {_USAGE}"
        raise table.error_at(int(np.argmax(end < start)), [column.place for column in chosen], problem)

    loops = first == second
    empty = (start == end) & ~loops
    left_out = {"self-loops": loops, "with duration -1": empty & missed, "of zero length": empty & ~missed}
    dropped = ", ".join(f"{rows.sum():,} {kind}" for kind, rows in left_out.items() if rows.any())
    frame = frame.with_columns(start=start, end=end).filter(~(loops | empty))
    if frame.is_empty():
        raise StudyError(f"{table.name} has no interval of any length between two nodes ({dropped})")
    merged = _in_users_terms(_merge(frame), ids, unit)
    reading = (
        f"{table.name} ({table.form}): {len(start):,} rows merged into {len(merged):,} intervals;"
        f" nodes {labels[0]} and {labels[1]}, {form} ({rows.readings[0]}{', in seconds' if unit > 1 else ''})"
        + (f"; rows left out: {dropped}" if dropped else "")
    )
    return Intervals(merged, reading + grouping, groups)


def _given(table: InputTable, spec: ColumnSpec) -> tuple[list[Column], bool]:
    """The user's columns, and whether the fourth is a duration."""
    parts = split_spec(spec)
    marked = len(parts) == 4 and str(parts[3]).strip().startswith("+")
    if marked:
        parts[3] = str(parts[3]).strip()[1:]
    chosen = given_columns(table, parts, (3, 4), _USAGE)
    return chosen, marked or chosen[-1].place in named(table, names.DURATIONS)


def _evident(table: InputTable, contacts: bool) -> tuple[list[Column], bool]:
    """The columns that the file makes evident, and whether the fourth is a duration."""
    ends, durations = named(table, names.ENDS), named(table, names.DURATIONS)
    filled = filled_columns(table)
    if ends or durations:
        starts = named(table, names.STARTS) or named(table, names.TIMES)
        if len(starts) != 1 or len(ends or durations) != 1:
            raise undecided(table, "which two bound an interval", _USAGE)
        times = [*starts, *(ends or durations)]
    elif len(filled) >= 4 and _start_and_end(table.sample[filled[2]], table.sample[filled[3]]):
        times = filled[2:4]
    elif named(table, names.STARTS):
        raise undecided(table, "which is the end or the duration", _USAGE)
    else:
        times = [find_time(table, _USAGE)]
    places = [*find_ids(table, times + durations, _USAGE), *times]
    if len(times) == 1 and not contacts and not is_konect(table):
        unexplained = [place for place in filled if place not in places + named(table, names.AMOUNTS)]
        if any(sample_numbers(table.sample[place]) is not None for place in unexplained):
            raise undecided(table, "whether one is an end or a duration", _USAGE)
    return [Column(place) for place in places], bool(durations and not ends)


def _start_and_end(first: pl.Series, second: pl.Series) -> bool:
    """Whether the second column follows the first closely, unlike a duration or a time after a weight."""
    if looks_dated(first) and looks_dated(second):
        return True
    start, end = sample_numbers(first), sample_numbers(second)
    if start is None or end is None or len(start) != len(end):
        return False
    lengths = (end - start).to_numpy()
    return bool(lengths.min() >= 0 and np.median(lengths) < np.ptp(start.to_numpy()))


def _require_disjoint_ids(table: InputTable, rows: IdsAndTimes) -> None:
    if np.isin(rows.first, rows.second).any():
        raise StudyError(
            f"{table.name} has two kinds of node with ids in common: prefix one kind's ids,"
            " or pass --columns to read equal ids as one node"
        )


def _durations(table: InputTable, rows: IdsAndTimes, label: str) -> np.ndarray:
    if rows.dated[1]:
        raise StudyError(f"{table.name}: the duration {label} holds dates: pass --columns U,V,START,END")
    if rows.readings[1] != DURATION_READING or rows.readings[0] == DURATION_READING:
        return rows.times[1]
    return rows.times[1] / _SECOND


def _tick(table: InputTable, pairs: pl.DataFrame, time: np.ndarray) -> int:
    """The step of a sensor's clock, if the times show one."""
    times = np.unique(time)
    if time.dtype.kind == "i" and len(times) >= _MIN_TICKS:
        step = int(np.gcd.reduce(np.diff(times)))
        contacts = pairs.with_columns(time=time).unique()
        following = contacts.join(
            contacts.with_columns(pl.col("time") + step), on=contacts.columns, how="semi"
        )
        if len(following) >= _MIN_CONTINUING * len(contacts):
            return step
    raise StudyError(
        f"{table.name} has one time a row and does not show how long a contact lasts:"
        " pass --width W, so that a row covers [t - W, t]"
    )


def _shifted(table: InputTable, times: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`times + lengths` as on paper, so that 0.8 - 0.1 touches 0.7."""
    if times.dtype.kind == "i":
        reach = np.abs(times).max() + np.abs(lengths.astype(np.float64)).max()
        if reach >= 2**63:
            raise StudyError(f"{table.name}: a duration or width reaches past the times that 64 bits hold")
        # Past 2**53 a float would round the times by more than the lengths' fractions.
        if reach > 2**53 or (lengths == np.rint(lengths)).all():
            return times + np.rint(lengths).astype(np.int64)
    for digits in range(1, 10):
        if all((np.round(values, digits) == values).all() for values in (times[:100], times, lengths)):
            return np.round(times + lengths, digits)
    return times + lengths


def _merge(frame: pl.DataFrame) -> pl.DataFrame:
    """Join each pair's overlapping and touching intervals."""
    reached = pl.col("end").cum_max().over("u", "v")
    new_pair = (pl.col("u") != pl.col("u").shift()) | (pl.col("v") != pl.col("v").shift())
    opens = (new_pair | (pl.col("start") > pl.col("end").shift())).fill_null(True)
    marked = frame.sort("u", "v", "start").with_columns(end=reached).with_columns(opens=opens)
    closes = pl.col("opens").shift(-1, fill_value=True)
    return marked.select(pl.col("u", "v", "start").filter("opens"), pl.col("end").filter(closes))


def _in_users_terms(merged: pl.DataFrame, ids: pl.Series, unit: int) -> pl.DataFrame:
    times = np.stack([merged["start"].to_numpy(), merged["end"].to_numpy()])
    if unit > 1:
        seconds, rest = np.divmod(times, unit)
        times = seconds + rest / unit if rest.any() else seconds
    return pl.DataFrame(
        {"u": ids.gather(merged["u"]), "v": ids.gather(merged["v"]), "start": times[0], "end": times[1]}
    )
