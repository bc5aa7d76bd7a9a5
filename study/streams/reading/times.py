"""Times from numbers, text and dates, with no digit lost."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from study.arrays import Floats, Ints
from study.errors import StudyError

Parser = Callable[[pl.Series], pl.Series]

DURATION_READING = "durations, as nanoseconds"
_FINE_READING = "Unix seconds, kept to the nanosecond"
_UNIX_UNITS = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_PADDED_DAYS = ("%d%m%Y", "%m%d%Y")
_EXACT = 2**53
_MILLISECOND_LIMIT = 2**63 // 10**6
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATED = rf"^\d{{1,4}}[-/]\d\d?[-/]\d+|^\d\d?\.\d\d?\.\d{{2,4}}\b|^\d{{4}}\.\d\d\.\d\d|\b{_MONTH}[ -]\d.*\d\d"
_CLOCK = r"(?i)^\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AP]M)?$"
_INFINITY = r"(?i)^\s*[-+]?inf(inity)?\s*$"
_YEAR_FIRST = r"^\d{4}[-/.]\d"
_DAYS = [
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%Y-%m-%d"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y"),
]
_ISO_FORMS = [f"%Y-%m-%d{mark}%H:%M:%S{rest}" for rest in ("", "%.6f", "%.3f", "%.f") for mark in " T"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S%.f %p", " %H:%M:%S%.f %#z"]


def looks_dated(sample: pl.Series) -> bool:
    return 2 * sample.str.contains(_DATED).sum() > len(sample)


def looks_like_clock(sample: pl.Series) -> bool:
    return 2 * sample.str.contains(_CLOCK).sum() > len(sample)


def unix_unit(values: pl.Series) -> str | None:
    """The unit in which all the numbers are Unix times from 1980 to 2100, if there is one."""
    fitting = (
        unit for unit, size in _UNIX_UNITS.items() if values.is_between(3.1e8 * size, 4.1e9 * size).all()
    )
    return next(fitting, None)


def join_cells(columns: Sequence[pl.Series]) -> pl.Series:
    """One time from its parts, such as a day and a clock. A typed day has a midnight that must go."""
    if len(columns) == 1:
        return columns[0]
    rows = min(map(len, columns))
    day, *rest = (cells.head(rows).cast(pl.String).str.strip_chars() for cells in columns)
    day = day.str.replace(r"[ T]00:00:00(\.0+)?$", "")
    return pl.select(pl.concat_str(day, *rest, separator=" ")).to_series()


def sample_numbers(sample: pl.Series) -> pl.Series | None:
    """The sample as floats, if most of it is numbers."""
    readings = [parse(sample) for parse in _number_parsers(sample).values()]
    values = max(readings, key=pl.Series.count).cast(pl.Float64).drop_nulls()
    return values if 2 * len(values) > len(sample) else None


class TimeColumn:
    """Collects one column's times block by block.

    Every reading that fits the sample is followed until a row rules it out, because a day above 12 may
    first occur far down the file. The `earlier` reading, of the same stream, is the only one if it fits.
    """

    def __init__(self, sample: pl.Series, date_format: str | None = None, earlier: str = "") -> None:
        sample = sample.filter(~sample.str.contains(_INFINITY)).str.strip_chars()
        self._parsers, self.dated = _as_earlier(sample, earlier) or _choose_parsers(sample, date_format)
        self._parts: dict[str, list[np.ndarray]] = {reading: [] for reading in self._parsers}
        self._example = " ".join(sample.filter(sample.str.contains(r"\d\D+\d")).head(1))

    @property
    def reading(self) -> str:
        return next(iter(self._parts))

    @property
    def settled(self) -> bool:
        """Whether one reading is left. Dates such as 01/01/2024 leave several, which agree."""
        return len(self._parts) == 1

    def add(self, cells: pl.Series) -> pl.Series | None:
        """Take a block. Returns which cells the reading does not accept, if any; they are held as zero."""
        if cells.dtype in (pl.Date, pl.Datetime, pl.Duration):
            self.dated = cells.dtype != pl.Duration
            reading = "dates" if self.dated else DURATION_READING
            self._parsers = {reading: _nanoseconds if self.dated else _numbers}
            self._parts = {reading: self._parts.get(reading, [])}
        found = {reading: self._parsers[reading](cells) for reading in self._parts}
        # The readings that accept the most cells stay. A few bad rows must not rule out the right one.
        most = max(values.count() for values in found.values())
        best = next(values for values in found.values() if values.count() == most)
        for reading, values in found.items():
            if values.count() == most:
                self._parts[reading].append(values.fill_null(0).to_numpy())
            else:
                del self._parts[reading]
        return best.is_null() if best.has_nulls() else None

    def problem(self, cell: object) -> str:
        if self.dated:
            return f"{str(cell)[:40]!r} is not one of the {self.reading} from 1678 to 2261"
        return f"the time {str(cell)[:40]!r} is no finite 64-bit number like the others"

    def finish(self, where: str) -> Ints | Floats:
        """All times: int64 where they are whole or dates (nanoseconds since 1970), otherwise float64."""
        (reading, parts), *others = self._parts.items()
        for other, other_parts in others:
            if not all(map(np.array_equal, parts, other_parts)):
                form = reading.removeprefix("dates as ")
                way_out = (
                    f"add the format to the time column, as in --columns 'SRC,DST,TIME:{form}'"
                    if self.dated
                    else "write the times with a decimal point and no thousands separator"
                )
                raise StudyError(f"{where}: {self._example!r} fits both {reading} and {other}: {way_out}")
        times = join_times(parts, where)
        parts.clear()
        return times


def join_times(parts: list[np.ndarray], where: str) -> Ints | Floats:
    """Concatenate, refusing where an integer would be rounded or a difference would overflow."""
    times = np.concatenate(parts)
    whole = (part for part in parts if part.dtype.kind == "i")
    if times.dtype.kind == "f" and any(max(-int(part.min()), part.max()) > _EXACT for part in whole):
        raise StudyError(f"{where} mixes fractions with times too large for them: use one whole unit")
    if times.max().item() - times.min().item() >= (2**63 if times.dtype.kind == "i" else np.inf):
        raise StudyError(f"{where} spans more than 64 bits hold (292 years of dates): use a coarser unit")
    return times


def _as_earlier(sample: pl.Series, reading: str) -> tuple[dict[str, Parser], bool] | None:
    """As `_choose_parsers`, with the one reading, unless the sample is written in another way altogether."""
    if reading == "numbers":
        return None if _numbers(sample).has_nulls() else ({reading: _numbers}, False)
    if reading in _MARKED:
        # A later 30.125 may come from another program, and read as thousands it would bar every update.
        return {reading: _MARKED[reading]} | ({} if _has_marks(sample) else {"numbers": _numbers}), False
    if reading == _FINE_READING:
        return ({reading: _fine_seconds}, True) if _fine_seconds(sample).count() else None
    if not reading.startswith("dates as "):
        return None
    form = reading.removeprefix("dates as ")
    swapped = re.sub("%[dm]", lambda field: "%m" if field[0] == "%d" else "%d", form)
    # Dates with day and month swapped are refused, since that source's next ones might fit both.
    orders = [form] if form.startswith("%Y-") else [form, swapped]
    if any(_date_parser(sample, order)(sample).count() for order in orders):
        return {reading: _date_parser(sample, form)}, True
    return None


def _has_marks(sample: pl.Series) -> bool:
    return sample.str.contains(r",|\d\s\d|\.\d{3}\.").any()


def _choose_parsers(sample: pl.Series, date_format: str | None) -> tuple[dict[str, Parser], bool]:
    """Each possible reading by its description, and whether they give dates."""
    if date_format is not None and date_format.startswith(("%H", "%I")) and looks_like_clock(sample):
        return {"clocks of one day": partial(_clocks, clock=date_format)}, True
    if date_format is not None:
        # A format for the day alone settles day and month, whatever clock follows.
        return {f"dates as {date_format}": _date_parser(sample, date_format)}, True
    if looks_dated(sample):
        if sample.str.contains(_YEAR_FIRST).any() and not sample.str.contains(r"(?i)[AP]M$| [-+]\d+$").any():
            # Naming the sample's own form first is only for speed.
            usual = [form for form in _ISO_FORMS if not _dates(sample.head(20), [form]).has_nulls()]
            return {"dates": partial(_dates, formats=[*usual[:1], None])}, True
        probe = sample.head(20)
        fitting = [day for day in _DAYS if _dates(probe, [day + clock for clock in _CLOCKS]).count()]
        return {f"dates as {day}": _date_parser(sample, day) for day in fitting or ["%Y-%m-%d"]}, True
    if sample.n_unique() >= 10 and sample.str.contains(r"^(19|20)\d{6}(\d{6})?$").all():
        compact = "%Y%m%d" if len(sample[0]) == 8 else "%Y%m%d%H%M%S"
        if not _dates(sample, [compact]).has_nulls():
            return {f"dates as {compact}": partial(_dates, formats=[compact])}, True
    if sample.n_unique() >= 10 and sample.str.contains(r"^[0-3]?\d[0-3]\d(19|20)\d\d$").all():
        return {f"dates as {day}": _date_parser(sample, day) for day in _PADDED_DAYS}, True
    if sample.str.contains(r"^\d{9,10}\.\d{7,8}[1-9]$").any():
        return {_FINE_READING: _fine_seconds}, True
    return _number_parsers(sample), False


def _clocks(cells: pl.Series, clock: str) -> pl.Series:
    return _dates("1970-01-01 " + cells.cast(pl.String).str.strip_chars(), [f"%Y-%m-%d {clock}"])


def _padded_dates(cells: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Dates of eight digits, from which a spreadsheet may have dropped the leading zero."""
    return _dates(cells.cast(pl.String).str.zfill(8), formats)


def _number_parsers(sample: pl.Series) -> dict[str, Parser]:
    if _has_marks(sample):
        return _MARKED
    # No writer of decimals gives both 400 and 1.200, but a writer of thousands does.
    if sample.str.contains(r"^-?\d{1,3}(\.\d{3})?$").all() and all(
        sample.str.contains(form).any() for form in (r"^-?\d\d+$", r"\.\d\d0$")
    ):
        return {"numbers": _numbers, _DECIMAL_COMMA: _MARKED[_DECIMAL_COMMA]}
    return {"numbers": _numbers}


def _date_parser(sample: pl.Series, day: str) -> Parser:
    formats = [day + clock for clock in _CLOCKS] if "%H" not in day and "%I" not in day else [day]
    try:
        formats.sort(key=lambda form: -_dates(sample.head(20), [form]).count())
    except pl.exceptions.PolarsError as error:
        raise StudyError(f"{day!r} is not a date format: write it like '%d/%m/%Y %H:%M'") from error
    return partial(_padded_dates if day in _PADDED_DAYS else _dates, formats=formats)


def _dates(cells: pl.Series, formats: Sequence[str | None]) -> pl.Series:
    """Nanoseconds since 1970 in UTC; null where no format fits. `None` is Polars' family of ISO forms."""
    text = cells.cast(pl.String).str.strip_chars().str.strip_suffix(" UTC").str.strip_suffix(" GMT")
    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for form in formats:
        if form is None:
            text = text.set(~text.str.contains(_YEAR_FIRST), None)
        parse = partial(text.str.to_datetime, form, time_zone="UTC", strict=False, cache=False)
        try:
            # Parsing to nanoseconds wraps round outside their range, so microseconds are read first.
            found = _nanoseconds(parse(time_unit="us"))
        except pl.exceptions.ComputeError:
            if form is None:
                return times
            raise
        if text.str.contains(r"\.\d{7}").any():
            found = parse(time_unit="ns").to_physical().zip_with(found.is_not_null(), found)
        times = times.fill_null(found)
        if not times.has_nulls():
            break
    return times


def _nanoseconds(dates: pl.Series) -> pl.Series:
    if dates.dtype == pl.Date:
        dates = dates.cast(pl.Datetime("ms"))
    inside = dates.dt.epoch("ms").abs() < _MILLISECOND_LIMIT
    return dates.dt.epoch("ns").zip_with(inside, pl.Series([None], dtype=pl.Int64))


def _numbers(cells: pl.Series) -> pl.Series:
    """Int64 where all are whole, otherwise Float64; null where a cell is no number or would be rounded."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_nanoseconds()
    if cells.dtype.is_integer():
        return cells.cast(pl.Int64, strict=False)
    if not cells.dtype.is_float():
        cells = cells.cast(pl.String)
        if not (whole := cells.cast(pl.Int64, strict=False)).has_nulls():
            return whole
    values = cells.cast(pl.Float64, strict=False)
    usable = values.abs() < _EXACT if cells.dtype == pl.String else values.is_finite()
    if cells.dtype == pl.String and not usable.fill_null(False).all():
        cells = cells.str.strip_chars().str.replace(r"\.0*$", "")
        whole, values = cells.cast(pl.Int64, strict=False), cells.cast(pl.Float64, strict=False)
        usable = values.is_finite() & ((values.abs() < _EXACT) | cells.str.contains("[eE]"))
        if whole.count() > usable.sum() or not whole.has_nulls():
            return whole
    values = values.zip_with(usable.fill_null(False), pl.Series([None], dtype=pl.Float64))
    return values.cast(pl.Int64) if ((values == values.floor()) & (values.abs() < 2.0**63)).all() else values


def _fine_seconds(cells: pl.Series) -> pl.Series:
    seconds = cells.cast(pl.String).str.strip_chars().cast(pl.Decimal(28, 9), strict=False)
    return seconds.to_physical().cast(pl.Int64, strict=False)


def _marked_numbers(cells: pl.Series, thousands: str, decimal: str) -> pl.Series:
    if cells.dtype.is_numeric():
        return _numbers(cells)
    text = cells.cast(pl.String).str.strip_chars()
    group = rf"[{thousands}\s]"
    fits = text.str.contains(rf"^[-+]?([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)([{decimal}]\d+([eE][-+]?\d+)?)?$")
    return _numbers(text.set(~fits, None).str.replace_all(group, "").str.replace(",", "."))


_DECIMAL_COMMA = "numbers with a decimal comma"
_MARKED: dict[str, Parser] = {
    _DECIMAL_COMMA: partial(_marked_numbers, thousands=".", decimal=","),
    "numbers with thousands commas": partial(_marked_numbers, thousands=",", decimal="."),
}
