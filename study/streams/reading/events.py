"""Event streams from users' files and data frames."""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from study.arrays import Bools, Codes
from study.compiled import compiled
from study.errors import StudyError
from study.streams.events import Events, PoolRule
from study.streams.reading import names
from study.streams.reading.columns import (
    Column,
    ColumnSpec,
    ExtraSpec,
    extra_columns,
    given_columns,
    left_out,
    named,
    split_spec,
)
from study.streams.reading.ids import find_codes, renumber
from study.streams.reading.roles import find_ids, find_time, has_two_id_spaces, is_konect
from study.streams.reading.rows import BadRows, read_rows
from study.streams.reading.table import InputTable, TableSource, open_table
from study.streams.reading.times import TimeColumn, join_times
from study.streams.splits import describe_split

EventSource = TableSource | Events
_USAGE = "SRC,DST,TIME"


def read_events(
    source: EventSource,
    *,
    columns: ColumnSpec | None = None,
    bipartite: bool | None = None,
    extra: ExtraSpec = False,
    skip_bad_rows: bool = False,
) -> Events:
    """Read events from a text, Parquet, JSON or spreadsheet file, or from a Polars or pandas frame.

    Args:
        source: a path or a frame. An `Events` is returned as it is.
        columns: "SRC,DST,TIME" or a sequence of three, as names or 1-based positions. The time may join
            columns, as in "day+clock", and carry a date format, as in "sent:%d/%m/%Y". Without it the columns
            must be evident from the data.
        bipartite: whether equal source and destination ids are different nodes. By default they are only
            where the file says so: KONECT's `% bip`, or a header of users and items.
        extra: other columns to keep in `Events.extra`, as names or 1-based positions, or True for all.
        skip_bad_rows: leave out and count rows with a missing id, a bad time, or too few or many fields.

    Returns:
        The events sorted by time, ties keeping their order, with nodes numbered by first appearance, source
        before destination. Their `reading` says how the source was understood and what was left out.

    Raises:
        StudyError: for bad rows, with their count and the first one's line, or where the reading is
            ambiguous, with the option to pass.

    Example:
        >>> events = read_events(pl.DataFrame({"from": ["a", "b"], "to": ["b", "c"], "time": [2, 1]}))
        >>> events.to_frame().rows()
        [('b', 'c', 1), ('a', 'b', 2)]
    """
    if isinstance(source, Events):
        return source
    return _read_events(source, columns, bipartite, extra, skip_bad_rows, whole_stream=True)


def _read_events(
    source: TableSource,
    columns: ColumnSpec | None,
    bipartite: bool | None,
    extra: ExtraSpec,
    skip_bad_rows: bool,
    whole_stream: bool,
) -> Events:
    """A batch that is not the `whole_stream` has no pool or split for its reading line to speak of."""
    table = open_table(source)
    chosen = _event_columns(table, columns)
    declared = bipartite is not None
    if bipartite is None:
        bipartite = has_two_id_spaces(table, chosen[0].place, chosen[1].place)
    kept, bad = extra_columns(table, chosen, extra), BadRows(table)
    rows = read_rows(table, chosen, bad, kept)
    remarks = bad.settle(skip_bad_rows, len(rows.first)) + left_out(table, chosen, kept)
    if not (rows.times[0][1:] >= rows.times[0][:-1]).all():
        rows.take(np.argsort(rows.times[0], kind="stable"))
        remarks = f"; sorted by time{remarks}"
    events = number_nodes(rows.first, rows.second, rows.times[0], rows.ids, bipartite)
    if whole_stream:
        # Users and items are often both numbered from zero, which looks like one set of nodes.
        peers = chosen[0].place in named(table, (names.SOURCES | names.ARROW_ENDS) - names.USERS - {"u"})
        peers = peers and chosen[1].place not in named(table, names.ITEMS)
        doubtful = events.ids.dtype.is_integer() and not (declared or peers or is_konect(table))
        remarks = f"; {_describe_pool(events, doubtful)}{describe_split(events)}{remarks}"
    src, dst, when = (column.label(table) for column in chosen)
    reading = (
        f"{table.name} ({table.form}): {len(events):,} events, {events.nodes:,} nodes; source {src},"
        f" destination {dst}, time {when} ({rows.readings[0]}){remarks}"
    )
    return replace(events, dated=rows.dated[0], reading=reading, extra=rows.extra)


def _event_columns(table: InputTable, spec: ColumnSpec | None) -> list[Column]:
    if spec is not None:
        return given_columns(table, split_spec(spec), (3,), _USAGE)
    time = find_time(table, _USAGE)
    return [*map(Column, find_ids(table, [*time.places], _USAGE)), time]


def _describe_pool(events: Events, doubtful: bool) -> str:
    pool = f"so candidates come from all {len(events.pool):,} {events.pool_rule}"
    if events.pool_rule == "destinations":
        return f"{'two id spaces' if events.bipartite else 'no id is on both sides'}, {pool}"
    hint = (
        " (pass --bipartite if the sides are different things, such as users and items)" if doubtful else ""
    )
    return f"one id space, {pool}{hint}"


def number_nodes(src: Codes, dst: Codes, time: np.ndarray, ids: pl.Series, bipartite: bool) -> Events:
    """Events from keys into `ids`, already in time order. The key arrays are overwritten with the codes."""
    if bipartite:
        dst += len(ids)
    order = renumber(src, dst, len(ids) * (2 if bipartite else 1))
    # Where a source can be a destination, a pool of destinations alone would tell who will get an answer.
    rule: PoolRule = "nodes" if _share_ids(src, dst, len(order)) else "destinations"
    pool = _pool(rule, dst, len(order))
    return Events(src, dst, time, ids.gather(order % len(ids)), pool, bipartite, pool_rule=rule)


@compiled
def _occurs(codes: Codes, nodes: int) -> Bools:
    seen = np.zeros(nodes, np.bool_)
    for code in codes:
        seen[code] = True
    return seen


def _share_ids(src: Codes, dst: Codes, nodes: int) -> bool:
    return bool((_occurs(src, nodes) & _occurs(dst, nodes)).any())


def _pool(rule: PoolRule, destinations: Codes, nodes: int) -> Codes:
    if rule == "nodes":
        return np.arange(nodes, dtype=np.int32)
    return np.flatnonzero(_occurs(destinations, nodes)).astype(np.int32)


def append_events(
    events: Events, source: EventSource, *, columns: ColumnSpec | None = None, skip_bad_rows: bool = False
) -> Events:
    """`events` followed by a further batch in the user's own ids.

    Existing codes are kept, and new ids take the next ones. The pool grows by its rule, and becomes every
    node once the batch puts the first id on both sides. Extra columns, and a benchmark's split and negatives,
    are dropped.

    Raises:
        StudyError: if the batch begins before the last event, or has dates where `events` has numbers or
            the reverse.
    """
    source, columns = (source.to_frame(), None) if isinstance(source, Events) else (source, columns)
    batch = _read_events(source, columns, events.bipartite, False, skip_bad_rows, whole_stream=False)
    _require_same_kind(events, batch.dated, "the new events have")
    time = join_times([events.time, batch.time], "the extended stream")
    if batch.time[0] < events.time[-1]:
        first, last = (_shown(value, events.dated) for value in (batch.time[0], events.time[-1]))
        raise StudyError(
            f"the new events begin at {first}, before the last known one at {last}: pass later events"
        )
    known, ids = events.ids, batch.ids
    if known.dtype != ids.dtype:
        common = pl.Int64 if known.dtype.is_integer() and ids.dtype.is_integer() else pl.String
        known, ids = known.cast(common), ids.cast(common)
    if events.bipartite:
        codes = np.empty(batch.nodes, np.int32)
        was_destination, is_destination = _occurs(events.pool, events.nodes), _occurs(batch.pool, batch.nodes)
        for side in (False, True):
            old, new = np.flatnonzero(was_destination == side), np.flatnonzero(is_destination == side)
            codes[new] = np.append(old, -1)[find_codes(known.gather(old), ids.gather(new))]
    else:
        codes = find_codes(known, ids).copy()
    fresh = np.flatnonzero(codes < 0)
    codes[fresh] = events.nodes + np.arange(len(fresh))
    src, dst = np.concatenate([events.src, codes[batch.src]]), np.concatenate([events.dst, codes[batch.dst]])
    ids, rule = pl.concat([known, ids.gather(fresh)]), events.pool_rule
    if rule == "destinations" and _share_ids(src, dst, len(ids)):
        # A predictor saved in format 1 has shared ids under this rule, and its scores depend on its pool.
        rule = rule if _share_ids(events.src, events.dst, len(ids)) else "nodes"
    pool = _pool(rule, np.concatenate([events.pool, codes[batch.dst]]), len(ids))
    return Events(src, dst, time, ids, pool, events.bipartite, events.dated, batch.reading, pool_rule=rule)


def parse_time(events: Events, value: float | date | np.datetime64 | str) -> float:
    """A user's time (a number, a date, or either as text) on the scale of `Events.elapsed`."""
    # The text of a number or a date keeps all its digits, pandas' nanoseconds included.
    cells = pl.Series([str(value)])
    column = TimeColumn(cells)
    if column.add(cells) is not None:
        expected = "a date like 2024-03-31 14:00" if events.dated else "a number"
        raise StudyError(f"cannot read the time {value!r}: give {expected}")
    _require_same_kind(events, column.dated, f"the time {value!r} is in")
    try:
        time = column.finish("the time")
    except StudyError as error:
        raise StudyError(
            f"the time {value!r} is ambiguous: write it like 2024-03-31 14:00 or 1234.5"
        ) from error
    return float(time[0].item() - events.time[0].item())


def _require_same_kind(events: Events, dated: bool, subject: str) -> None:
    if dated != events.dated:
        given, known = ("dates", "numbers") if dated else ("numbers", "dates")
        raise StudyError(f"{subject} {given}, but the stream's times are {known}: give {known}")


def _shown(time: np.number, dated: bool) -> str:
    return np.datetime_as_string(np.datetime64(int(time), "ns"), unit="auto") if dated else str(time)
