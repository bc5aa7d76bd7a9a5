"""Columns as a user names them, and as messages name them."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass

from study.errors import StudyError
from study.streams.reading import names
from study.streams.reading.table import InputTable

ColumnSpec = str | Sequence[str | int]
ExtraSpec = bool | str | Sequence[str | int]
_MAX_LISTED = 8


@dataclass(frozen=True)
class Column:
    """A column's position, with the date format that the user gave for it.

    `joined` are further columns that complete a time, as a clock does a date.
    """

    place: int
    date_format: str | None = None
    joined: tuple[int, ...] = ()

    @property
    def places(self) -> tuple[int, ...]:
        return (self.place, *self.joined)

    def label(self, table: InputTable) -> str:
        return " with ".join(map(table.label, self.places))


def split_spec(spec: ColumnSpec) -> list[str | int]:
    # A comma that a space follows inside a date format belongs to the format.
    return (
        [*re.findall(r"(?:^|,)([^,]*:%(?:[^,]|, (?=%))*|[^,]*)", spec)] if isinstance(spec, str) else [*spec]
    )


def given_columns(
    table: InputTable, parts: list[str | int], counts: tuple[int, ...], usage: str
) -> list[Column]:
    """Columns by name or 1-based position, and times also as `DATE+CLOCK` or with a `:FORMAT`."""
    if len(parts) not in counts:
        raise StudyError(f"--columns takes {usage}, and {len(parts)} columns were given")
    columns: list[Column] = []
    for part in parts:
        name, colon, date_format = str(part).strip().partition(":%")
        pieces = [name] if len(columns) < 2 or name in table.header else name.split("+")
        place, *joined = (_find(table, piece.strip(), by_name=isinstance(part, str)) for piece in pieces)
        columns.append(Column(place, f"%{date_format}" if colon else None, tuple(joined)))
    if len({column.places for column in columns}) < len(columns):
        raise StudyError(f"--columns names one column twice: pass {usage}")
    return columns


def column_name(table: InputTable, place: int) -> str:
    """The header's name, or one made of the position where that is missing or not unique."""
    name = table.header[place]
    return name if name and table.header.count(name) == 1 else f"column_{place + 1}"


def other_columns(table: InputTable, chosen: Sequence[Column]) -> list[int]:
    """The columns besides `chosen`, but for nameless ones that are empty or number the rows."""
    used, filled = {place for column in chosen for place in column.places}, filled_columns(table)
    return [
        place for place, name in enumerate(table.header) if place not in used and (name or place in filled)
    ]


def extra_columns(table: InputTable, chosen: Sequence[Column], extra: ExtraSpec) -> list[int]:
    """The places of the columns that were asked for besides `chosen`."""
    if isinstance(extra, bool):
        return other_columns(table, chosen) if extra else []
    parts = [extra] if isinstance(extra, str) else extra
    places = list(dict.fromkeys(_find(table, str(part), by_name=isinstance(part, str)) for part in parts))
    if used := [place for column in chosen for place in column.places if place in places]:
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
    raise StudyError(f"{table.name} has no column {name!r}: its columns are {listing(table)}")


def listing(table: InputTable) -> str:
    shown = [
        f"{place + 1}: {(name or ' '.join(cells.head(1)))[:30]!r}"
        for place, (name, cells) in enumerate(zip(table.header[:12], table.sample, strict=False))
    ]
    return ", ".join(shown) + (", ..." if len(table.header) > 12 else "")


def named(table: InputTable, wanted: Container[str]) -> list[int]:
    return [place for place, name in enumerate(table.header) if names.plain(name) in wanted]


def filled_columns(table: InputTable) -> list[int]:
    """Columns that hold anything, but for the nameless row numbers that pandas and R write first."""
    index = names.plain(table.header[0]) in ("", "unnamed0", "index") and any(table.header[1:])
    return [place for place, cells in enumerate(table.sample) if len(cells) and not (index and place == 0)]
