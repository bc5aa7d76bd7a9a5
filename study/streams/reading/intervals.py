"""Undirected intervals from users' files: with an end, with a duration, or as contacts of one width."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from study.errors import StudyError
from study.streams.reading import names
from study.streams.reading.columns import (
    Column,
    ColumnSpec,
    filled_columns,
    given_columns,
    left_out,
    named,
    split_spec,
)
from study.streams.reading.groups import find_groups, group_candidates
from study.streams.reading.roles import find_ids, find_time, has_two_id_spaces, is_konect, undecided
from study.streams.reading.rows import BadRows, IdsAndTimes, read_rows
from study.streams.reading.table import InputTable, TableSource, open_table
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
    source: TableSource | Intervals,
    *,
    columns: ColumnSpec | None = None,
    width: float | None = None,
    skip_bad_rows: bool = False,
) -> Intervals:
    """Read intervals from any file or frame that `read_events` takes.

    Args:
        source: a path or a frame. An `Intervals` is returned as it is.
        columns: "U,V,START,END", "U,V,START,+DURATION" or, for contacts, "U,V,TIME", as names or 1-based
            positions. Without it the columns must be evident from the data.
        width: a contact at time t covers [t - width, t]. By default, the evident step of the times.
            Widths and durations are in the unit of the times, or in seconds for dates.
        skip_bad_rows: leave out and count the rows that cannot be read or that end before they start.

    Returns:
        Each pair's merged intervals as `frame`, with the columns `u`, `v`, `start` and `end`, and a `reading`
        that says how the source was understood. A start of -Inf and an end of Inf become the record's ends.

    Raises:
        StudyError: for bad rows, with their count and the first one's line, or where the reading is
            ambiguous, with the option to pass.

    Example:
        >>> calls = pl.DataFrame({"u": [1, 2], "v": [2, 1], "start": [0, 5], "end": [5, 9]})
        >>> read_intervals(calls).frame.rows()
        [(1, 2, 0, 9)]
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
    spare = group_candidates(table, [place for column in chosen for place in column.places])
    labels, bad = [column.label(table) for column in chosen], BadRows(table)
    rows = read_rows(table, chosen, bad, spare, open_ends=len(chosen) == 4 and not by_duration)
    if len(chosen) == 4:
        _drop_backward(table, rows, labels, by_duration, bad)
    skipped = bad.settle(skip_bad_rows, len(rows.first))
    groups, grouped = find_groups(rows, spare)
    if columns is None and has_two_id_spaces(table, chosen[0].place, chosen[1].place):
        _require_disjoint_ids(table, rows)
    ids = rows.ids.sort(nulls_last=True)
    rank = rows.ids.arg_sort(nulls_last=True).arg_sort().to_numpy()
    first, second = rank[rows.first], rank[rows.second]
    frame = pl.DataFrame({"u": np.minimum(first, second), "v": np.maximum(first, second)})
    unit = _SECOND if rows.dated[0] else 1
    start = end = rows.times[0]
    missed = np.zeros(len(frame), np.bool_)
    if len(chosen) == 3:
        ticks = _tick(table, frame, end) if width is None else width * unit
        start = _shifted(table, end, -np.array([ticks]))
        origin = "" if width else ", inferred from the spacing of the times"
        form = f"contacts that end at {labels[2]}, of width {ticks / unit:g}{origin}"
    elif by_duration:
        lengths = _durations(rows)
        missed = lengths == _MISSED_CALL
        end = _shifted(
            table, start, np.where(missed, 0, lengths) * float(unit) if unit > 1 else lengths * ~missed
        )
        form = f"start {labels[2]}, duration {labels[3]}"
    else:
        end = rows.times[1]
        form = f"start {labels[2]}, end {labels[3]}"

    loops = first == second
    empty = (start == end) & ~loops
    unused = {"self-loops": loops, "with duration -1": empty & missed, "of zero length": empty & ~missed}
    dropped = ", ".join(f"{rows.sum():,} {kind}" for kind, rows in unused.items() if rows.any())
    frame = frame.with_columns(start=start, end=end).filter(~(loops | empty))
    if frame.is_empty():
        way_out = ": if rows are contacts, pass --columns U,V,TIME --width W" if empty.any() else ""
        raise StudyError(f"{table.name} has no interval of any length between two nodes ({dropped}){way_out}")
    merged = _in_users_terms(_merge(frame), ids, unit)
    reading = (
        f"{table.name} ({table.form}): {len(start):,} rows merged into {len(merged):,} intervals;"
        f" nodes {labels[0]} and {labels[1]}, {form} ({rows.readings[0]}{', in seconds' if unit > 1 else ''})"
        + (f"; rows left out: {dropped}" if dropped else "")
    )
    reading += skipped
    if groups is not None:
        reading += f"; {groups['group'].n_unique():,} groups in {' and '.join(map(table.label, grouped))}"
    return Intervals(merged, reading + left_out(table, chosen, grouped), groups)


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
        starts = named(table, names.STARTS)
        if len(starts) > 1 or len(ends or durations) > 1:
            raise undecided(table, "which two bound an interval", _USAGE)
        start = Column(starts[0]) if starts else find_time(table, _USAGE, besides=ends)
        times = [start, Column((ends or durations)[0])]
    elif len(filled) >= 4 and _start_and_end(table.sample[filled[2]], table.sample[filled[3]]):
        times = [*map(Column, filled[2:4])]
    elif named(table, names.STARTS):
        raise undecided(table, "which is the end or the duration", _USAGE)
    else:
        times = [find_time(table, _USAGE)]
    timed = [place for column in times for place in column.places]
    ids = find_ids(table, timed + durations, _USAGE)
    if len(times) == 1 and not contacts and not is_konect(table):
        unexplained = [place for place in filled if place not in [*ids, *timed, *named(table, names.AMOUNTS)]]
        if any(sample_numbers(table.sample[place]) is not None for place in unexplained):
            raise undecided(table, "whether one is an end or a duration", _USAGE)
    return [*map(Column, ids), *times], bool(durations and not ends)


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


def _drop_backward(
    table: InputTable, rows: IdsAndTimes, labels: list[str], by_duration: bool, bad: BadRows
) -> None:
    """Note and leave out the intervals that end before they start."""
    if by_duration and rows.dated[1]:
        raise StudyError(f"{table.name}: the duration {labels[3]} holds dates: pass --columns U,V,START,END")
    if not by_duration and rows.dated[0] != rows.dated[1]:
        raise StudyError(f"{table.name}: only one of {labels[2]} and {labels[3]} is dates: pass {_USAGE}")
    if by_duration:
        backward = (_durations(rows) < 0) & (_durations(rows) != _MISSED_CALL)
    else:
        backward = rows.times[1] < rows.times[0]
    if backward.any():
        bad.note(rows.lines.filter(backward), "the interval ends before it starts")
        rows.take(~backward)


def _durations(rows: IdsAndTimes) -> np.ndarray:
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
