"""Later events and later times of a stream, which are read as its first source was."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from study.arrays import Codes
from study.errors import StudyError
from study.streams.events import Convention, Events
from study.streams.reading import names
from study.streams.reading.columns import Column, ColumnSpec, listing
from study.streams.reading.events import (
    USAGE,
    EventSource,
    event_columns,
    occurs,
    pool_of,
    read_columns,
    share_ids,
)
from study.streams.reading.ids import are_numbers, find_codes
from study.streams.reading.roles import named_ids
from study.streams.reading.table import InputTable, open_table
from study.streams.reading.times import DURATION_READING, TimeColumn, join_times, unix_unit


def append_events(
    events: Events,
    source: EventSource,
    *,
    columns: ColumnSpec | None = None,
    skip_bad_rows: bool = False,
    allow_repeats: bool = False,
) -> Events:
    """`events` followed by a further batch in the user's own ids.

    Existing codes are kept, and new ids take the next ones. The pool grows by its rule, and becomes every
    node once the batch puts the first id on both sides. Extra columns, and a benchmark's split and negatives,
    are dropped.

    Raises:
        StudyError: if the batch cannot be read as the first source was, has another kind of time, begins
            before the last event, or seems to bring known events again.
    """
    batch = _read_batch(events, source, columns, skip_bad_rows)
    _check_times(events, batch)
    time = join_times([events.time, batch.time], "the extended stream")
    codes, ids = _merge_ids(events, batch)
    src, dst = np.concatenate([events.src, codes[batch.src]]), np.concatenate([events.dst, codes[batch.dst]])
    rule = events.pool_rule
    if rule == "destinations" and not events.bipartite and share_ids(src, dst, len(ids)):
        # A predictor saved in format 1 has shared ids under this rule, and its scores depend on its pool.
        rule = rule if share_ids(events.src, events.dst, len(ids)) else "nodes"
    pool = pool_of(rule, np.concatenate([events.pool, codes[batch.dst]]), len(ids))
    convention = events.convention
    if convention is None and columns is not None and batch.convention:
        convention = batch.convention._replace(numeric_ids=are_numbers(events.ids))
    extended = replace(
        batch, src=src, dst=dst, time=time, ids=ids, pool=pool, pool_rule=rule, convention=convention
    )
    if not allow_repeats:
        _refuse_repeats(extended, len(events))
    return extended


def _read_batch(
    events: Events, source: EventSource, columns: ColumnSpec | None, skip_bad_rows: bool
) -> Events:
    earlier = events.convention
    if isinstance(source, Events):
        source, columns, earlier = source.to_frame(), None, None
    table = open_table(source)
    chosen = _columns_like(earlier, table) if earlier and columns is None else event_columns(table, columns)
    batch, remarks = read_columns(
        table, chosen, events.bipartite, skip_bad_rows, given=columns is not None, earlier=earlier
    )
    return replace(batch, reading=batch.reading + remarks)


def _columns_like(earlier: Convention, table: InputTable) -> list[Column]:
    """The earlier source's columns, by position or by name. Failing that, the table's own, if they agree."""
    before, now = ([names.plain(name) for name in header] for header in (earlier.header, table.header))
    used = [before[place] for place in earlier.places]
    if now == before:
        return _columns_at(earlier.places)
    if all(name and now.count(name) == 1 for name in used):
        return _columns_at([now.index(name) for name in used])
    own = None
    with suppress(StudyError):
        own = event_columns(table, None)
    if len(now) == len(before) and not any(now):
        if own in (None, _columns_at(earlier.places)):
            return _columns_at(earlier.places)
    elif own:
        src, dst, time = (now[column.place] for column in own)
        roles = (src, used[:1]), (dst, used[1:2]), (time, used[2:])
        keeps_roles = all(not name or name not in before or name in role for name, role in roles)
        # Once the user had to choose the columns, their order in another file says nothing.
        if keeps_roles and (not earlier.given or named_ids(table) == (own[0].place, own[1].place)):
            return own
    labels = (repr(name) if (name := earlier.header[at]) else f"column {at + 1}" for at in earlier.places)
    raise StudyError(
        f"{table.name} has the columns {listing(table)}, but the first events had {len(before)}, with source,"
        f" destination and time in {', '.join(labels)}: pass --columns {USAGE} for this file"
    )


def _columns_at(places: list[int]) -> list[Column]:
    src, dst, time, *joined = places
    return [Column(src), Column(dst), Column(time, joined=tuple(joined))]


def _check_times(events: Events, batch: Events) -> None:
    """A batch in a finer unit would be accepted as the far future, and bar every later update."""
    _require_same_kind(events, batch.dated, "the new events have")
    known, new = (unix_unit(pl.Series(own.time[-1:])) for own in (events, batch))
    if not events.dated and known and new and known != new:
        raise StudyError(
            f"the new events have Unix times in {new}, but the stream's are in {known}: give {known}"
        )
    durations = [own.convention.time_reading == DURATION_READING for own in (events, batch) if own.convention]
    if durations == [False, True]:
        raise StudyError("the new events have durations, but the stream's times are numbers: give numbers")
    if batch.time[0] < events.time[-1]:
        first, last = (_shown(value, events.dated) for value in (batch.time[0], events.time[-1]))
        raise StudyError(
            f"the new events begin at {first}, before the last known one at {last}: pass later events"
        )


def _merge_ids(events: Events, batch: Events) -> tuple[Codes, pl.Series]:
    """The stream's code for each of the batch's nodes, and the ids of both."""
    known, ids = events.ids, batch.ids
    if known.dtype != ids.dtype:
        common = pl.Int64 if known.dtype.is_integer() and ids.dtype.is_integer() else pl.String
        known, ids = known.cast(common), ids.cast(common)
    if events.bipartite:
        codes = np.empty(batch.nodes, np.int32)
        was_destination, is_destination = occurs(events.pool, events.nodes), occurs(batch.pool, batch.nodes)
        for side in (False, True):
            old, new = np.flatnonzero(was_destination == side), np.flatnonzero(is_destination == side)
            codes[new] = np.append(old, -1)[find_codes(known.gather(old), ids.gather(new))]
    else:
        codes = find_codes(known, ids).copy()
    fresh = np.flatnonzero(codes < 0)
    codes[fresh] = events.nodes + np.arange(len(fresh))
    return codes, pl.concat([known, ids.gather(fresh)])


def _refuse_repeats(events: Events, known: int) -> None:
    """Refuse a batch, `events[known:]`, that was added before or that begins with all of the last moment.

    Events before the last known time are refused anyway, so only those at that time can come twice.
    """
    first, stop = (
        int(np.searchsorted(events.time, events.time[known - 1], side)) for side in ("left", "right")
    )
    old, new = (
        Counter(zip(events.src[part].tolist(), events.dst[part].tolist(), strict=True))
        for part in (slice(first, known), slice(known, stop))
    )
    if old <= new or (stop == len(events) and new <= old):
        raise StudyError(
            f"{(old & new).total():,} of the new events are already known, at the last known time:"
            " pass only later events, or --allow-repeats if they did happen again"
        )


def parse_time(events: Events, value: float | date | np.datetime64 | str) -> float:
    """A user's time (a number, a date, or either as text) on the scale of `Events.elapsed`."""
    # The text of a number or a date keeps all its digits, pandas' nanoseconds included.
    cells = pl.Series([str(value)])
    earlier = events.convention if isinstance(value, str) and events.dated else None
    column = TimeColumn(cells, earlier=earlier.time_reading if earlier else "")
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
