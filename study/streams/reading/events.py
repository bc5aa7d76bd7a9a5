"""Event streams from users' files and data frames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from study.arrays import Bools, Codes
from study.streams.events import Convention, Events, PoolRule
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
from study.streams.reading.ids import are_numbers, renumber
from study.streams.reading.roles import find_ids, find_time, has_two_id_spaces, is_konect
from study.streams.reading.rows import BadRows, read_rows
from study.streams.reading.table import InputTable, TableSource, open_table
from study.streams.splits import describe_split

EventSource = TableSource | Events
USAGE = "SRC,DST,TIME"
_EARLY_EVENTS = 100_000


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
    table = open_table(source)
    chosen = event_columns(table, columns)
    kept, declared = extra_columns(table, chosen, extra), bipartite is not None
    if bipartite is None:
        bipartite = has_two_id_spaces(table, chosen[0].place, chosen[1].place)
    events, remarks = read_columns(
        table, chosen, bipartite, skip_bad_rows, given=columns is not None, extra=kept
    )
    pool = _describe_pool(events)
    if events.pool_rule == "nodes" and not declared and _may_be_two_id_spaces(table, chosen, events):
        pool += " (pass --bipartite if the sides are different things, such as users and items)"
    return replace(events, reading=f"{events.reading}; {pool}{describe_split(events)}{remarks}")


def event_columns(table: InputTable, spec: ColumnSpec | None) -> list[Column]:
    """The source, the destination and the time, as given or else as the table makes evident."""
    if spec is not None:
        return given_columns(table, split_spec(spec), (3,), USAGE)
    time = find_time(table, USAGE)
    return [*map(Column, find_ids(table, [*time.places], USAGE)), time]


def read_columns(
    table: InputTable,
    chosen: list[Column],
    bipartite: bool,
    skip_bad_rows: bool,
    *,
    given: bool,
    extra: Sequence[int] = (),
    earlier: Convention | None = None,
) -> tuple[Events, str]:
    """The events with the start of their reading line, and the remarks that end it."""
    bad = BadRows(table)
    rows = read_rows(table, chosen, bad, extra, earlier=earlier)
    remarks = bad.settle(skip_bad_rows, len(rows.first)) + left_out(table, chosen, extra)
    if not (rows.times[0][1:] >= rows.times[0][:-1]).all():
        rows.take(np.argsort(rows.times[0], kind="stable"))
        remarks = f"; sorted by time{remarks}"
    events = number_nodes(rows.first, rows.second, rows.times[0], rows.ids, bipartite)
    src, dst, when = (column.label(table) for column in chosen)
    reading = (
        f"{table.name} ({table.form}): {len(events):,} events, {events.nodes:,} nodes; source {src},"
        f" destination {dst}, time {when} ({rows.readings[0]})"
    )
    places = [place for column in chosen for place in column.places]
    time_reading = rows.readings[0] if rows.settled else ""
    convention = Convention(table.header, places, given, time_reading, are_numbers(events.ids))
    events = replace(events, dated=rows.dated[0], reading=reading, extra=rows.extra, convention=convention)
    return events, remarks


def _describe_pool(events: Events) -> str:
    if events.pool_rule == "nodes":
        spaces = "one id space"
    else:
        spaces = "two id spaces" if events.bipartite else "no id is on both sides"
    return f"{spaces}, so candidates come from all {len(events.pool):,} {events.pool_rule}"


def _may_be_two_id_spaces(table: InputTable, chosen: list[Column], events: Events) -> bool:
    """Users and items are often both numbered from zero, which looks like one set of nodes."""
    peers = chosen[0].place in named(table, (names.SOURCES | names.ARROW_ENDS) - names.USERS - {"u"})
    peers = peers and chosen[1].place not in named(table, names.ITEMS)
    return events.ids.dtype.is_integer() and not (peers or is_konect(table))


def number_nodes(src: Codes, dst: Codes, time: np.ndarray, ids: pl.Series, bipartite: bool) -> Events:
    """Events from keys into `ids`, already in time order. The key arrays are overwritten with the codes."""
    if bipartite:
        dst += len(ids)
    order = renumber(src, dst, len(ids) * (2 if bipartite else 1))
    # Where a source can be a destination, a pool of destinations alone would tell who will get an answer.
    rule: PoolRule = "nodes" if share_ids(src, dst, len(order)) else "destinations"
    pool = pool_of(rule, dst, len(order))
    return Events(src, dst, time, ids.gather(order % len(ids)), pool, bipartite, pool_rule=rule)


def occurs(codes: Codes, nodes: int) -> Bools:
    seen = np.zeros(nodes, np.bool_)
    seen[codes] = True
    return seen


def share_ids(src: Codes, dst: Codes, nodes: int) -> bool:
    """Whether some node is both a source and a destination. Most streams that have one show it early."""
    return any(
        (occurs(src[:stop], nodes) & occurs(dst[:stop], nodes)).any() for stop in (_EARLY_EVENTS, None)
    )


def pool_of(rule: PoolRule, destinations: Codes, nodes: int) -> Codes:
    if rule == "nodes":
        return np.arange(nodes, dtype=np.int32)
    return np.flatnonzero(occurs(destinations, nodes)).astype(np.int32)
