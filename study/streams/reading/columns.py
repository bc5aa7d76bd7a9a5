"""Which columns are the two ids and the time. A choice is made only on firm evidence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from study.errors import StudyError
from study.streams.reading import names
from study.streams.reading.table import InputTable
from study.streams.reading.times import looks_dated, sample_numbers

ColumnSpec = str | Sequence[str | int]
ExtraSpec = bool | str | Sequence[str | int]
EVENT_USAGE = "SRC,DST,TIME"
_MAX_LISTED = 8


@dataclass(frozen=True)
class Column:
    """A column's position, with the date format that the user gave for it."""

    place: int
    date_format: str | None = None


def split_spec(spec: ColumnSpec) -> list[str | int]:
    # A comma that a space follows inside a date format belongs to the format.
    return (
        [*re.findall(r"(?:^|,)([^,]*:%(?:[^,]|, (?=%))*|[^,]*)", spec)] if isinstance(spec, str) else [*spec]
    )


def given_columns(
    table: InputTable, parts: list[str | int], counts: tuple[int, ...], usage: str
) -> list[Column]:
    """Columns by name or 1-based position, each with an optional `:FORMAT`."""
    if len(parts) not in counts:
        raise StudyError(f"--columns takes {usage}, and {len(parts)} columns were given")
    columns = []
    for part in parts:
        name, colon, date_format = str(part).strip().partition(":%")
        place = _find(table, name, by_name=isinstance(part, str))
        columns.append(Column(place, f"%{date_format}" if colon else None))
    if len({column.place for column in columns}) < len(columns):
        raise StudyError(f"--columns names one column twice: pass {usage}")
    return columns


def column_name(table: InputTable, place: int) -> str:
    """The header's name, or one made of the position where that is missing or not unique."""
    name = table.header[place]
    return name if name and table.header.count(name) == 1 else f"column_{place + 1}"


def other_columns(table: InputTable, chosen: Sequence[Column]) -> list[int]:
    """The columns besides `chosen`, but for nameless ones that are empty or number the rows."""
    used, filled = {column.place for column in chosen}, filled_columns(table)
    return [
        place for place, name in enumerate(table.header) if place not in used and (name or place in filled)
    ]


def extra_columns(table: InputTable, chosen: Sequence[Column], extra: ExtraSpec) -> list[int]:
    """The places of the columns that were asked for besides `chosen`."""
    if isinstance(extra, bool):
        return other_columns(table, chosen) if extra else []
    parts = [extra] if isinstance(extra, str) else extra
    places = list(dict.fromkeys(_find(table, str(part), by_name=isinstance(part, str)) for part in parts))
    if used := [column.place for column in chosen if column.place in places]:
        raise StudyError(f"{table.label(used[0])} is an id or the time, so it cannot be an extra column")
    return places


def left_out(table: InputTable, chosen: Sequence[Column], kept: Sequence[int] = ()) -> str:
    """The part of a reading line that names the columns which were not read."""
    labels = [table.label(place) for place in other_columns(table, chosen) if place not in kept]
    more = f" and {len(labels) - _MAX_LISTED:,} more" if len(labels) > _MAX_LISTED else ""
    return f"; columns left out: {', '.join(labels[:_MAX_LISTED])}{more}" if labels else ""


def _find(table: InputTable, name: str, by_name: bool) -> int:
    name = name if name in table.header else name.removeprefix("column_")
    if name.isdecimal() and 1 <= int(name) <= len(table.header):
        return int(name) - 1
    for spell in (str, names.plain) if by_name and name else ():
        found = [place for place, own in enumerate(table.header) if own and spell(own) == spell(name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise StudyError(f"{table.name} has several columns named {name!r}: pass positions to --columns")
    raise StudyError(f"{table.name} has no column {name!r}: its columns are {_listing(table)}")


def _listing(table: InputTable) -> str:
    shown = [
        f"{place + 1}: {(name or ' '.join(cells.head(1)))[:30]!r}"
        for place, (name, cells) in enumerate(zip(table.header[:12], table.sample, strict=False))
    ]
    return ", ".join(shown) + (", ..." if len(table.header) > 12 else "")


def undecided(table: InputTable, question: str, usage: str) -> StudyError:
    return StudyError(
        f"{table.name}: cannot tell {question} among columns {_listing(table)}:"
        f" pass --columns {usage} with names or positions"
    )


def named(table: InputTable, wanted: frozenset[str]) -> list[int]:
    return [place for place, name in enumerate(table.header) if names.plain(name) in wanted]


def is_konect(table: InputTable) -> bool:
    return any(re.match(r"%\s*(sym|asym|bip)\b", comment) for comment in table.comments[:1])


def has_two_id_spaces(table: InputTable, src: int, dst: int) -> bool:
    """Whether the file says that sources and destinations are different kinds of thing."""
    if is_konect(table):
        return "bip" in table.comments[0].replace("%", " ").split()
    ends = {names.plain(table.header[src]), names.plain(table.header[dst])}
    return bool(ends & names.USERS and ends & names.ITEMS)


def event_columns(table: InputTable, spec: ColumnSpec | None) -> list[Column]:
    """The source, destination and time."""
    if spec is not None:
        return given_columns(table, split_spec(spec), (3,), EVENT_USAGE)
    time = find_time(table, EVENT_USAGE)
    return [Column(place) for place in (*find_ids(table, [time], EVENT_USAGE), time)]


def find_time(table: InputTable, usage: str) -> int:
    if len(table.header) < 3:
        raise StudyError(f"{table.name} has {len(table.header)} columns, and two ids and a time are needed")
    if is_konect(table):
        if len(table.header) < 4:
            raise StudyError(f"{table.name} has no times: KONECT keeps them in a fourth column")
        return 3
    by_name = named(table, names.TIMES) or named(table, names.STARTS)
    found = by_name or _times_by_content(table)
    if len(found) != 1 or (by_name and _has_rival(table, found[0])):
        raise undecided(table, "which is the time", usage)
    if any(
        cells.str.contains(r"^\d\d?:\d\d").all() for cells in table.sample[found[0] + 1 :][:1] if len(cells)
    ):
        raise undecided(table, "whether a date and a clock belong together (if so, join them)", usage)
    return found[0]


def _has_rival(table: InputTable, time: int) -> bool:
    """Whether the column named as the time may be a duration or a day of the month beside the real time."""

    def is_absolute(place: int) -> bool:
        values = sample_numbers(table.sample[place])
        return looks_dated(table.sample[place]) or (values is not None and _is_unix_time(values))

    values = sample_numbers(table.sample[time])
    if values is None or is_absolute(time):
        return False
    ids = named(table, names.SOURCES | names.DESTINATIONS | {"i"})
    others = [place for place in filled_columns(table) if place not in ids]
    if named(table, frozenset({"month", "year"})) or any(
        looks_dated(table.sample[place]) for place in others
    ):
        return True
    # Large ids look like Unix times too, so those count only against a doubtful column.
    doubtful = names.plain(table.header[time]) == "day" or not _is_ordered(values)
    return doubtful and any(map(is_absolute, others))


def _times_by_content(table: InputTable) -> list[int]:
    """The columns that can be the time. One answer is firm; none or several are not."""
    filled = filled_columns(table)
    taken = named(table, names.SOURCES | names.DESTINATIONS | names.AMOUNTS | names.DURATIONS)
    free = [place for place in filled if place not in taken]
    if dated := [place for place in free if looks_dated(table.sample[place])]:
        return dated
    numbers = {place: values for place in free if (values := sample_numbers(table.sample[place])) is not None}
    distinct = {place: table.sample[place].n_unique() for place in filled}
    ordered = [place for place, values in numbers.items() if distinct[place] > 1 and _is_ordered(values)]
    unix = [place for place, values in numbers.items() if _is_unix_time(values)]
    later = [place for place in numbers if place not in filled[:2]]
    if len(unix) == 1 and unix[0] in later:
        return unix
    if len(unix) == 1 and not set(ordered) & set(later):
        # Large ids look like Unix times too, so a time in front needs order or two id columns behind it.
        others = [place for place in filled if place != unix[0]]
        return unix if unix[0] in ordered or _shared(table, *others[:2]) > 1 else []
    if len(numbers) == 1 and not later:
        return ordered
    if len(filled) == 3 and later:
        if later[0] in ordered:
            return [] if len(unix) == 1 and unix[0] in ordered else later
        varied = distinct[later[0]] >= 2 * max(distinct[place] for place in filled[:2])
        like_money = table.sample[later[0]].str.contains(r"^[-+]?\d+[.,]\d\d$").mode().all()
        like_id = _shared(table, *filled[1:]) > max(_shared(table, *filled[:2]), distinct[filled[1]] / 2)
        shuffled = varied and not (filled[0] in ordered or table.header[later[0]] or like_money or like_id)
        return later if shuffled or distinct[later[0]] == 1 else []
    # Beside a weight or a label, the time is the column that is both in order and the most varied.
    return [
        place
        for place in later
        if place in ordered
        and (len(later) == 1 or not _counts_rows(table.sample[place]))
        and all(
            distinct[place] > distinct[other] or distinct[other] == 1 for other in later if other != place
        )
    ]


def find_ids(table: InputTable, times: list[int], usage: str) -> tuple[int, int]:
    """The two id columns, source first, given the columns that hold times."""
    if is_konect(table):
        return 0, 1
    sources, destinations = named(table, names.SOURCES), named(table, names.DESTINATIONS)
    # `i` follows `u` in DyGLib's files and precedes `j` in SocioPatterns'.
    letter = named(table, frozenset("i"))
    sources, destinations = (sources, destinations or letter) if sources else (letter, destinations)
    sources, destinations = ([p for p in places if p not in times] for places in (sources, destinations))
    free = [place for place in filled_columns(table) if place not in times + named(table, names.AMOUNTS)]
    if len(sources) == len(destinations) == 1:
        (source,), (destination,) = sources, destinations
        # In `user, friend, time, page` the item is only a detail of the event.
        half = table.sample[source].n_unique() / 2
        between = (place for place in free if source < place < destination)
        if destination in named(table, names.ITEMS) and any(
            _shared(table, source, p) > half for p in between
        ):
            raise undecided(table, "which is the destination", usage)
        return source, destination
    if len(free) == 2:
        return (free[1], free[0]) if free[1] in sources or free[0] in destinations else (free[0], free[1])
    if len(free) > 2 and not sources and not destinations and not _counts_rows(table.sample[free[0]]):
        first, second, *rest = free
        fewest = min(table.sample[place].n_unique() for place in (first, second))
        common = _shared(table, first, second)
        rivals = [place for place in rest if table.sample[place].n_unique() >= fewest]
        before_time = second < times[0] < rest[0]
        pairs = [pair for pair in combinations([first, second, *rivals[:10]], 2) if pair != (first, second)]
        alike = all(_shared(table, *pair) < common or _shared(table, *pair) == 0 < common for pair in pairs)
        if before_time or (alike and (common or not _shared(table, second, rest[0]) > fewest / 2)):
            return first, second
    raise undecided(table, "which two are the ids", usage)


def filled_columns(table: InputTable) -> list[int]:
    """Columns that hold anything, but for the nameless row numbers that pandas and R write first."""
    index = names.plain(table.header[0]) in ("", "unnamed0", "index") and any(table.header[1:])
    return [place for place, cells in enumerate(table.sample) if len(cells) and not (index and place == 0)]


def _shared(table: InputTable, first: int, second: int) -> int:
    return len(set(table.sample[first]) & set(table.sample[second]))


def _is_ordered(values: pl.Series) -> bool:
    return values.is_sorted() or values.is_sorted(descending=True)


def _counts_rows(cells: pl.Series) -> bool:
    steps = cells.cast(pl.Int64, strict=False).diff().slice(1)
    return len(steps) > 1 and steps.eq_missing(1).all()


def _is_unix_time(values: pl.Series) -> bool:
    """From 1980 to 2100, in seconds, milliseconds, microseconds or nanoseconds."""
    return any(values.is_between(3.1e8 * unit, 4.1e9 * unit).all() for unit in (1, 1e3, 1e6, 1e9))
