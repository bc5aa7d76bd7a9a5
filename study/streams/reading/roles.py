"""Which columns are the two ids and the time. Names decide, and contents only where they leave one answer."""

import re
from collections.abc import Sequence
from itertools import combinations

import polars as pl

from study.errors import StudyError
from study.streams.reading import names
from study.streams.reading.columns import Column, filled_columns, listing, named
from study.streams.reading.table import InputTable
from study.streams.reading.times import looks_dated, looks_like_clock, sample_numbers, unix_unit

_TELLING_ROWS = 20


def undecided(table: InputTable, question: str, usage: str) -> StudyError:
    return StudyError(
        f"{table.name}: cannot tell {question} among columns {listing(table)}:"
        f" pass --columns {usage} with names or positions"
    )


def is_konect(table: InputTable) -> bool:
    return any(re.match(r"%\s*(sym|asym|bip)\b", comment) for comment in table.comments[:1])


def has_two_id_spaces(table: InputTable, src: int, dst: int) -> bool:
    """Whether the file says that sources and destinations are different kinds of thing."""
    if is_konect(table):
        return "bip" in table.comments[0].replace("%", " ").split()
    ends = {names.plain(table.header[src]), names.plain(table.header[dst])}
    return bool(ends & names.USERS and ends & names.ITEMS)


def find_time(table: InputTable, usage: str, besides: Sequence[int] = ()) -> Column:
    """The column of times, with the clock that completes it, among those that are not `besides`."""
    if len(table.header) < 3:
        raise StudyError(f"{table.name} has {len(table.header)} columns, and two ids and a time are needed")
    if is_konect(table):
        if len(table.header) < 4:
            raise StudyError(f"{table.name} has no times: KONECT keeps them in a fourth column")
        return Column(3)
    taken = [*besides, *named(table, names.NOT_TIMES)]
    free = [place for place in filled_columns(table) if place not in taken]
    clocks = [place for place in free if looks_like_clock(table.sample[place])]
    free = [place for place in free if place not in clocks]
    dated = [place for place in free if looks_dated(table.sample[place])]

    def called(wanted: frozenset[str]) -> list[int]:
        return [place for place in named(table, wanted) if place in free]

    by_name = called(names.TIMES) or called(names.STARTS)
    by_content = [] if by_name or dated else _times_by_content(table, free)
    if len(by_content) == 1 and _may_be_amount(table, by_content[0]):
        raise StudyError(
            f"{table.name} has no times that are evident: {table.label(by_content[0])} is in order, but so is"
            f" a weight that the rows were sorted by; to name the time, pass --columns {usage}"
        )
    found = by_name or dated or by_content or called(names.PERIODS) or clocks
    if not found:
        raise StudyError(
            f"{table.name} has no times that show by name or content among columns {listing(table)}:"
            f" add the time of each row, or if a column holds it, pass --columns {usage}"
        )
    is_named = found[0] in by_name + called(names.PERIODS)
    if len(found) > 1 or (is_named and _has_rival(table, found[0], free)):
        raise undecided(table, "which is the time", usage)
    return Column(found[0], joined=_clock_for(table, found[0], clocks, usage))


def _clock_for(table: InputTable, day: int, clocks: list[int], usage: str) -> tuple[int, ...]:
    """The column of clocks that completes a column of days, if there is one."""
    has_own = table.sample[day].str.strip_suffix("00:00:00").str.contains(":").any()
    if not clocks or has_own:
        return ()
    evident = clocks[0] == day + 1 or names.plain(table.header[clocks[0]]).endswith("time")
    if len(clocks) == 1 and evident and looks_dated(table.sample[day]):
        return (clocks[0],)
    raise undecided(table, "whether a clock completes the time (if so, give it as DATE+CLOCK)", usage)


def _has_rival(table: InputTable, time: int, free: list[int]) -> bool:
    """Whether the column named as the time may be a duration or part of a date, beside the real time."""
    values = sample_numbers(table.sample[time])
    if values is None or unix_unit(values):
        return False
    others = {place: table.sample[place] for place in free if place != time}
    is_period = time in named(table, names.PERIODS)
    periods = named(table, names.PERIODS if is_period else {"month", "year"})
    if any(place in periods or looks_dated(cells) for place, cells in others.items()):
        return True
    # Large ids look like Unix times too, so those count only against a doubtful column.
    numbers = [found for cells in others.values() if (found := sample_numbers(cells)) is not None]
    return (is_period or not _is_ordered(values)) and any(map(unix_unit, numbers))


def _times_by_content(table: InputTable, free: list[int]) -> list[int]:
    """The columns of plain numbers that can be the time."""
    filled = filled_columns(table)
    free = [place for place in free if not names.is_serial_number(table.header[place])]
    numbers = {place: values for place in free if (values := sample_numbers(table.sample[place])) is not None}
    distinct = {place: table.sample[place].n_unique() for place in filled}
    ordered = [place for place, values in numbers.items() if distinct[place] > 1 and _is_ordered(values)]
    unix = [place for place, values in numbers.items() if unix_unit(values)]
    later = [place for place in numbers if place in filled[2:] and (distinct[place] > 1 or len(filled) == 3)]
    if len(unix) == 1 and unix[0] in filled[2:]:
        return unix
    if len(unix) == 1:
        # Large ids look like Unix times too, so a time in front needs order or two id columns behind it.
        behind = [place for place in filled if place != unix[0]]
        evident = unix[0] in ordered or _shared(table, *behind[:2]) > 1
        if evident:
            return unix + [place for place in later if place in ordered]
    if not later:
        return ordered if len(numbers) == 1 else []
    # Beside a weight or a label, the time is the most varied column.
    time, *others = sorted(later, key=lambda place: -distinct[place])
    if others:
        evident = time in ordered and distinct[time] > distinct[others[0]] and not _counts_rows(numbers[time])
    else:
        evident = time in ordered or distinct[time] == 1 or _is_shuffled_time(table, filled, time, ordered)
    return [time] if evident else []


def _may_be_amount(table: InputTable, place: int) -> bool:
    """Graphs without times are often sorted by weight, so order alone does not make a column the time."""
    values = sample_numbers(table.sample[place])
    if values is None or unix_unit(values) or values.n_unique() == 1:
        return False
    if not names.is_placeholder(table.header[place]):
        return not names.suggests_time(table.header[place])
    # Without a name: the heaviest first, or shares and similarities, in a list that has each pair once.
    first, second = (table.sample[other] for other in filled_columns(table)[:2])
    once = _TELLING_ROWS <= len(first) == len(set(zip(first, second, strict=False)))
    return once and (values.is_sorted(descending=True) or values.is_between(-1, 1).all())


def _is_shuffled_time(table: InputTable, filled: list[int], time: int, ordered: list[int]) -> bool:
    """Whether a nameless column out of order is whole numbers, unlike the ids and far more varied."""
    first, second, cells = table.sample[filled[0]], table.sample[filled[1]], table.sample[time]
    like_id = _shared(table, filled[1], time) > max(_shared(table, *filled[:2]), second.n_unique() / 2)
    varied = cells.n_unique() >= 2 * max(first.n_unique(), second.n_unique())
    whole = not cells.str.contains(r"[.,]0*[1-9]").any()
    return varied and whole and not (like_id or table.header[time] or filled[0] in ordered)


def find_ids(table: InputTable, times: list[int], usage: str) -> tuple[int, int]:
    """The two id columns, source first, given the columns that hold times."""
    places = {place: names.plain(name) for place, name in enumerate(table.header) if place not in times}
    free = [place for place in filled_columns(table) if places.get(place, "label") not in names.AMOUNTS]
    if pair := named_ids(table, times):
        # In `user, friend, time, page` the item is only a detail of the event.
        half = table.sample[pair[0]].n_unique() / 2
        between = (place for place in free if pair[0] < place < pair[1])
        if places[pair[1]] in names.ITEMS and any(_shared(table, pair[0], place) > half for place in between):
            raise undecided(table, "which is the destination", usage)
        if _may_be_details(table, pair, free):
            raise undecided(table, "which two are the ids", usage)
        return pair
    sided = [place for place in free if places[place] in names.SOURCES | names.DESTINATIONS]
    if len(free) == 2 and (table.positional or sided):
        backward = places[free[1]] in names.SOURCES or places[free[0]] in names.DESTINATIONS
        return (free[1], free[0]) if backward else (free[0], free[1])
    hinted = sided or any(places[place] in names.NODES for place in free[2:])
    if len(free) > 2 and table.positional and not hinted and _begins_with_ids(table, free, times[0]):
        return free[0], free[1]
    raise undecided(table, "which two are the ids", usage)


def _may_be_details(table: InputTable, pair: tuple[int, int], free: list[int]) -> bool:
    """Whether a loosely named pair, such as `source_group` and `target_group`, follows the real ids."""
    source, destination = (names.plain(table.header[place]) for place in pair)
    # A `source` with no `target` may be where the record came from.
    unmatched = source == "source" and destination in names.ITEMS | {"j", "v"}
    leading = [place for place in free if not _counts_rows(table.sample[place])][:2]
    if (source in names.SOURCES and not unmatched) or len(leading) < 2 or pair[0] in leading:
        return False
    fewest = min(table.sample[place].n_unique() for place in leading)
    return fewest > 2 and _shared(table, *leading) > fewest / 2


def named_ids(table: InputTable, times: Sequence[int] = ()) -> tuple[int, int] | None:
    """The one source and one destination that the names show."""
    places = {place: names.plain(name) for place, name in enumerate(table.header) if place not in times}

    def called(wanted: frozenset[str] | set[str]) -> list[int]:
        return [place for place, name in places.items() if name in wanted]

    sources, destinations = called(names.SOURCES), called(names.DESTINATIONS)
    if len(sources) == len(destinations) == 1:
        return sources[0], destinations[0]
    pairs = [called({first}) + called({second}) for first, second in names.LETTER_PAIRS]
    pairs += [
        [place, *called({name.replace(first, second, 1)})]
        for first, second in names.SIDE_WORDS
        for place, name in places.items()
        if first in name and name.replace(first, "", 1) not in names.AMOUNTS | names.TIMES | names.PERIODS
    ]
    found = {(pair[0], pair[1]) for pair in pairs if len(pair) == 2}
    return found.pop() if len(found) == 1 else _arrow_ends(table)


def _arrow_ends(table: InputTable) -> tuple[int, int] | None:
    """Knowledge graphs run from head to tail and statnet from tail to head. Both put the source first."""
    heads, tails = named(table, names.HEADS), named(table, names.TAILS)
    if not len(heads) == len(tails) == 1:
        return None
    spells, facts = named(table, {"onset", "terminus"}), named(table, {"relation", "rel"})
    from_tail = bool(spells) if spells or facts else tails < heads
    return (tails[0], heads[0]) if from_tail else (heads[0], tails[0])


def _begins_with_ids(table: InputTable, free: list[int], time: int) -> bool:
    """Whether the first two of several columns are the ids."""
    first, second, *rest = free
    pairs = set(zip(table.sample[first], table.sample[second], strict=False))
    # A meeting's number beside its name is one thing written twice.
    one_thing = 1 < len(pairs) == table.sample[first].n_unique() <= len(table.sample[first]) / 2
    if one_thing or _counts_rows(table.sample[first]):
        return False
    if second < time < rest[0]:
        return True
    distinct = {place: table.sample[place].n_unique() for place in free[:12]}
    (fewest, most), common = sorted([distinct[first], distinct[second]]), _shared(table, first, second)
    # A rating or a role has fewer values than the ids.
    rivals = [
        place
        for place in rest[:10]
        if distinct[place] >= min(fewest + 1, most)
        or (not common and _shared(table, second, place) > fewest / 2)
    ]
    others = (pair for pair in combinations([first, second, *rivals], 2) if pair != (first, second))
    return all(_shared(table, *pair) < common for pair in others)


def _shared(table: InputTable, first: int, second: int) -> int:
    return len(set(table.sample[first]) & set(table.sample[second]))


def _is_ordered(values: pl.Series) -> bool:
    return values.is_sorted() or values.is_sorted(descending=True)


def _counts_rows(cells: pl.Series) -> bool:
    steps = cells.cast(pl.Int64, strict=False).diff().slice(1)
    return len(steps) > 1 and steps.eq_missing(1).all()
