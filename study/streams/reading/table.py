"""Data rows from a file or a data frame, a block at a time."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Protocol

import polars as pl

from study.errors import NoRowsError, StudyError
from study.streams.reading import records
from study.streams.reading.blocks import LINE, Block, OnBadRows, parse_block
from study.streams.reading.containers import Content, unpack
from study.streams.reading.layout import SAMPLE_ROWS, find_layout
from study.streams.reading.text import detect_encoding, text_blocks
from study.terminal import printable

MAX_ROWS = 200_000_000
_BLOCK_ROWS = 200_000
_PARQUET = b"PAR1"


class PandasFrame(Protocol):
    """A pandas frame, named without importing pandas."""

    @property
    def iloc(self) -> object: ...


TableSource = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | PandasFrame


@dataclass(frozen=True)
class InputTable:
    """A source whose data rows are known, and whose columns have no meaning yet.

    Attributes:
        name, form: the source and how it is stored, for messages.
        header: each column's name, or "" where it has none.
        sample: the first data rows as text, on which columns and formats are decided.
        read: yields the columns at the given positions, as frames of `LINE` and those positions.
        textual: whether the source is text, so that its cells have no type of their own.
        comments: the comment lines above the data.
        text_columns: the columns that a frame declares as text, whose ids stay text.
        nested_columns: those that hold lists or objects, and so can be no id or time.
        positional: whether the order of the columns means anything, as that of JSON's keys does not.
        row_word: what the numbers in `LINE` count.
    """

    name: str
    form: str
    header: list[str]
    sample: list[pl.Series]
    read: Callable[[list[int], OnBadRows], Iterator[pl.DataFrame]]
    textual: bool = False
    comments: Sequence[str] = ()
    text_columns: Sequence[int] = ()
    nested_columns: Sequence[int] = ()
    positional: bool = True
    row_word: str = "line"

    def label(self, column: int) -> str:
        return repr(self.header[column]) if self.header[column] else f"column {column + 1}"

    def blocks(
        self, columns: list[int], extra: Sequence[int] = (), on_bad: OnBadRows | None = None
    ) -> Iterator[Block]:
        """The data rows of two id columns and the time columns after them.

        A row with an empty cell or the wrong number of fields goes to `on_bad`, or by default is an error.
        """
        if nested := [self.label(column) for column in columns if column in self.nested_columns]:
            raise StudyError(f"{self.name}: {nested[0]} holds lists or objects: pass numbers, text or dates")
        on_bad = on_bad or self._refuse
        rows = 0
        for part in self.read(list(dict.fromkeys([*extra, *columns])), on_bad):
            rows += len(part)
            if rows > MAX_ROWS:
                raise _too_long(self.name)
            for column in columns:
                part = self._without_gaps(part, column, on_bad)
            if len(part):
                cells = [part[str(column)] for column in columns]
                yield Block(part[LINE], cells[:2], cells[2:], [part[str(column)] for column in extra])
        if rows == 0:
            raise NoRowsError(self.name)

    def _without_gaps(self, part: pl.DataFrame, column: int, on_bad: OnBadRows) -> pl.DataFrame:
        cells = part[str(column)]
        cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
        if not cells.has_nulls():
            return part
        on_bad(part[LINE].filter(cells.is_null()), f"{self.label(column)} is empty")
        return part.filter(cells.is_not_null())

    def _refuse(self, lines: pl.Series, problem: str) -> NoReturn:
        raise self.error(lines[0], f"{problem}: correct or remove the row")

    def locate(self, line: int) -> str:
        return f"{self.row_word} {line}"

    def error(self, line: int, problem: str) -> StudyError:
        return StudyError(f"{self.name}, {self.locate(line)}: {problem}")


def open_table(source: TableSource) -> InputTable:
    """The table in a file of any supported kind, or in a Polars or pandas frame."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _polars_table(source.lazy(), "the data frame", "Polars")
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        return _pandas_table(source)
    if not isinstance(source, str | os.PathLike):
        raise StudyError(f"cannot read a {type(source).__name__}: pass a path, or a Polars or pandas frame")
    path = Path(source).expanduser()
    if path.is_dir():
        raise _not_a_file(path)
    if not path.is_file():
        raise StudyError(f"{printable(str(path))} is not a file: check the path")
    content = unpack(path)
    if content.read(len(_PARQUET)) != _PARQUET:
        return _text_table(content)
    with path.open("rb") as stream:
        packed = stream.read(len(_PARQUET)) != _PARQUET
    return _polars_table(
        pl.scan_parquet(content.read() if packed else path, glob=False), content.name, "Parquet"
    )


def _not_a_file(folder: Path) -> StudyError:
    name = printable(str(folder))
    if (events := min(folder.glob("events.*"), default=None)) is None:
        return StudyError(f"{name} is a folder: pass the file in it that holds the events")
    return StudyError(
        f"{name} is a folder: pass {printable(str(events))} to read its events. To score predictors on the"
        f" split and candidates of an export, run study diagnose {name} --out DIR"
    )


def _too_long(name: str) -> StudyError:
    return StudyError(f"{name} has more than the limit of {MAX_ROWS:,} rows: read a shorter period")


def _text_table(content: Content) -> InputTable:
    encoding = detect_encoding(content)
    start = next(text_blocks(content, encoding, size=1 << 20), "")
    if records.is_json_array(start):
        lines = records.array_as_lines(content.name, text_blocks(content, encoding))
        return _json_table(content.name, lines, lambda: [lines], by_line=False)
    if records.is_json_lines(start):
        return _json_table(content.name, start, lambda: text_blocks(content, encoding), by_line=True)
    layout = find_layout(content.name, start)

    def read(columns: list[int], on_bad: OnBadRows) -> Iterator[pl.DataFrame]:
        line = layout.first_line
        for text in text_blocks(content, encoding, skip_lines=line - 1):
            block, line = parse_block(layout, text, columns, line, on_bad)
            yield block

    form = layout.form if encoding == "utf-8-sig" else f"{layout.form}, {encoding}"
    if content.sheet is not None:
        form = f"sheet {content.sheet!r}"
    return InputTable(content.name, form, layout.header, layout.sample, read, True, layout.comments)


def _json_table(name: str, start: str, blocks: Callable[[], Iterable[str]], by_line: bool) -> InputTable:
    start = "\n".join(start.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS])
    is_nested = records.record_keys(start)
    if not (keys := list(is_nested)):
        raise NoRowsError(name)
    head, _ = records.parse_records(start, keys, range(len(keys)), 1, lambda *_: None)

    def read(columns: list[int], on_bad: OnBadRows) -> Iterator[pl.DataFrame]:
        line = 1
        for text in blocks():
            block, line = records.parse_records(text, keys, columns, line, on_bad)
            yield block

    sample = [cells.drop_nulls() for cells in head.drop(LINE)]
    form, row = ("JSON Lines", "line") if by_line else ("JSON", "record")
    nested = [place for place, key in enumerate(keys) if is_nested[key]]
    return InputTable(
        name, form, keys, sample, read, True, nested_columns=nested, positional=False, row_word=row
    )


def _polars_table(frame: pl.LazyFrame, name: str, form: str) -> InputTable:
    def collect(query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise StudyError(f"cannot read {name}: {printable(str(error).splitlines()[0])}") from error

    head = collect(frame.head(SAMPLE_ROWS))
    rows = collect(frame.select(pl.len())).item()
    return _typed_table(
        name,
        form,
        head.columns,
        head.get_columns(),
        rows,
        lambda places: collect(frame.select(pl.nth(places))),
    )


def _pandas_table(frame: Any) -> InputTable:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def convert(part: Any) -> list[pl.Series]:
        # Objects may mix types, which Polars refuses. Their text is what a saved file would hold.
        columns = (
            cells if cells.dtype.kind in "biufmM" else cells.astype("string") for _, cells in part.items()
        )
        return [pl.Series("", pl.from_pandas(cells.rename(""))) for cells in columns]

    header = [name if isinstance(name, str) else "" for name in frame.columns]
    head = convert(frame.head(SAMPLE_ROWS))
    return _typed_table(
        "the data frame", "pandas", header, head, len(frame), lambda places: convert(frame.iloc[:, places])
    )


def _typed_table(
    name: str,
    form: str,
    header: list[str],
    head: list[pl.Series],
    rows: int,
    take: Callable[[list[int]], Iterable[pl.Series]],
) -> InputTable:
    """A table of `rows` rows that begins with `head`, and whose whole columns `take` gives."""
    if rows > MAX_ROWS:
        raise _too_long(name)
    if rows == 0:
        raise NoRowsError(name)

    def read(columns: list[int], on_bad: OnBadRows) -> Iterator[pl.DataFrame]:
        chosen = pl.DataFrame(dict(zip(map(str, columns), take(columns), strict=True)))
        yield from chosen.with_row_index(LINE, offset=1).iter_slices(_BLOCK_ROWS)

    text = [place for place, cells in enumerate(head) if not cells.dtype.is_numeric()]
    nested = [place for place, cells in enumerate(head) if not _is_plain(cells.dtype)]
    sample = [_as_text(cells) for cells in head]
    return InputTable(
        name, form, header, sample, read, text_columns=text, nested_columns=nested, row_word="row"
    )


def _is_plain(dtype: pl.DataType) -> bool:
    return not dtype.is_nested() and dtype not in (pl.Object, pl.Binary)


def _as_text(column: pl.Series) -> pl.Series:
    if not _is_plain(column.dtype):
        return pl.Series(dtype=pl.String)
    return (column.to_physical() if column.dtype == pl.Duration else column).cast(pl.String).drop_nulls()
