"""Data rows from a file or a data frame, a block at a time."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from study.errors import NoRowsError, StudyError
from study.streams.reading.blocks import LINE, Block, parse_block
from study.streams.reading.layout import SAMPLE_ROWS, find_layout
from study.streams.reading.text import detect_encoding, first_bytes, text_blocks

MAX_ROWS = 200_000_000
_BLOCK_ROWS = 200_000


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
    """

    name: str
    form: str
    header: list[str]
    sample: list[pl.Series]
    read: Callable[[list[int]], Iterator[pl.DataFrame]]
    textual: bool = False
    comments: Sequence[str] = ()
    text_columns: Sequence[int] = ()

    def label(self, column: int) -> str:
        return repr(self.header[column]) if self.header[column] else f"column {column + 1}"

    def blocks(self, columns: list[int], extra: Sequence[int] = ()) -> Iterator[Block]:
        """The data rows of two id columns and the time columns after them."""
        rows = 0
        for part in self.read([*extra, *columns]):
            block = self._checked(part, columns, extra)
            rows += len(block.lines)
            if rows > MAX_ROWS:
                raise _too_long(self.name)
            if len(block.lines):
                yield block
        if rows == 0:
            raise NoRowsError(self.name)

    def _checked(self, frame: pl.DataFrame, columns: list[int], extra: Sequence[int]) -> Block:
        cells = [frame[str(column)] for column in columns]
        for column, values in zip(columns, cells, strict=True):
            if not _is_plain(values.dtype):
                raise StudyError(
                    f"{self.name}: {self.label(column)} holds {values.dtype}: pass numbers, text or dates"
                )
            missing = values.fill_nan(None) if values.dtype.is_float() else values
            if missing.has_nulls():
                line = frame[LINE][missing.is_null().arg_true()[0]]
                raise self.error(line, f"{self.label(column)} is empty: fill it in or remove the row")
        return Block(frame[LINE], cells[:2], cells[2:], [frame[str(column)] for column in extra])

    def error(self, line: int, problem: str) -> StudyError:
        return StudyError(f"{self.name}, {'line' if self.textual else 'row'} {line}: {problem}")

    def error_at(self, position: int, columns: list[int], problem: str) -> StudyError:
        """An error about the data row at `position`. Reading again spares keeping every line number."""
        for lines, *_ in self.blocks(columns):
            if position < len(lines):
                break
            position -= len(lines)
        return self.error(lines[position], problem)


def open_table(source: Any) -> InputTable:
    """The table in a text or Parquet file, or in a Polars or pandas frame."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _polars_table(source.lazy(), "the data frame", "Polars")
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        return _pandas_table(source)
    if not isinstance(source, str | os.PathLike):
        raise StudyError(f"cannot read a {type(source).__name__}: pass a path, or a Polars or pandas frame")
    path = Path(source).expanduser()
    if not path.is_file():
        raise StudyError(f"{path} is not a file: check the path")
    if not first_bytes(path).startswith(b"PAR1"):
        return _text_table(path)
    return _polars_table(pl.scan_parquet(path, glob=False), path.name, "Parquet")


def _too_long(name: str) -> StudyError:
    return StudyError(f"{name} has more than the limit of {MAX_ROWS:,} rows: read a shorter period")


def _text_table(path: Path) -> InputTable:
    encoding = detect_encoding(path)
    layout = find_layout(path.name, next(text_blocks(path, encoding, size=1 << 20), ""))

    def read(columns: list[int]) -> Iterator[pl.DataFrame]:
        line = layout.first_line
        for text in text_blocks(path, encoding, skip_lines=line - 1):
            block, line = parse_block(layout, text, columns, line)
            yield block

    form = layout.form if encoding == "utf-8-sig" else f"{layout.form}, {encoding}"
    return InputTable(path.name, form, layout.header, layout.sample, read, True, layout.comments)


def _polars_table(frame: pl.LazyFrame, name: str, form: str) -> InputTable:
    def collect(query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise StudyError(f"cannot read {name}: {str(error).splitlines()[0]}") from error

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

    def read(columns: list[int]) -> Iterator[pl.DataFrame]:
        chosen = pl.DataFrame(dict(zip(map(str, columns), take(columns), strict=True)))
        yield from chosen.with_row_index(LINE, offset=1).iter_slices(_BLOCK_ROWS)

    text = [place for place, cells in enumerate(head) if not cells.dtype.is_numeric()]
    return InputTable(name, form, header, [_as_text(cells) for cells in head], read, text_columns=text)


def _is_plain(dtype: pl.DataType) -> bool:
    return not dtype.is_nested() and dtype not in (pl.Object, pl.Binary)


def _as_text(column: pl.Series) -> pl.Series:
    if not _is_plain(column.dtype):
        return pl.Series(dtype=pl.String)
    return (column.to_physical() if column.dtype == pl.Duration else column).cast(pl.String).drop_nulls()
