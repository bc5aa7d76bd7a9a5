"""Data rows from a file or a data frame, a block at a time."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from study.errors import StudyError
from study.streams.blocks import LINE, Block, parse_block
from study.streams.cells import Cells
from study.streams.layout import SAMPLE_ROWS, find_layout
from study.streams.text import detect_encoding, first_bytes, text_blocks

MAX_ROWS = 200_000_000
_BLOCK_ROWS = 200_000


@dataclass(frozen=True)
class Table:
    """A source whose data rows are known, and whose columns have no meaning yet.

    Attributes:
        name, form: the source and how it is stored, for messages.
        header: each column's name, or "" where it has none.
        sample: the first data rows as text, on which columns and formats are decided.
        read: yields the columns at the given positions, ready or as frames of `LINE` and those positions.
        textual: whether the source is text, so that its cells have no type of their own.
        comments: the comment lines above the data.
        text_columns: the columns that a frame declares as text, whose ids stay text.
    """

    name: str
    form: str
    header: list[str]
    sample: list[pl.Series]
    read: Callable[[list[int]], Iterator[Block | pl.DataFrame]]
    textual: bool = False
    comments: Sequence[str] = ()
    text_columns: Sequence[int] = ()

    def label(self, column: int) -> str:
        return repr(self.header[column]) if self.header[column] else f"column {column + 1}"

    def blocks(self, columns: list[int]) -> Iterator[Block]:
        """The data rows of two id columns and the time columns after them."""
        rows = 0
        for part in self.read(columns):
            block = part if isinstance(part, Block) else self._checked(part, columns)
            rows += len(block.lines)
            if rows > MAX_ROWS:
                raise _too_long(self.name)
            if len(block.lines):
                yield block
        if rows == 0:
            raise StudyError(f"{self.name} holds no data rows")

    def _checked(self, frame: pl.DataFrame, columns: list[int]) -> Block:
        cells = [frame[str(column)] for column in columns]
        for column, values in zip(columns, cells, strict=True):
            missing = values.fill_nan(None) if values.dtype.is_float() else values
            if missing.has_nulls():
                line = frame[LINE][missing.is_null().arg_true()[0]]
                raise self.error(line, f"{self.label(column)} is empty: fill it in or remove the row")
        return Block(frame[LINE], [Cells.from_series(ids) for ids in cells[:2]], cells[2:])

    def error(self, line: int, problem: str) -> StudyError:
        return StudyError(f"{self.name}, {'line' if self.textual else 'row'} {line}: {problem}")

    def error_at(self, position: int, columns: list[int], problem: str) -> StudyError:
        """An error about the data row at `position`. Reading again spares keeping every line number."""
        for lines, _, _ in self.blocks(columns):
            if position < len(lines):
                break
            position -= len(lines)
        return self.error(lines[position], problem)


def open_table(source: Any) -> Table:
    """The table in a text or Parquet file, or in a Polars or pandas frame."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return _typed_table(source.lazy(), "the data frame", "Polars")
    if "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame):
        return _pandas_table(source)
    if not isinstance(source, str | os.PathLike):
        raise StudyError(f"cannot read a {type(source).__name__}: pass a path, or a Polars or pandas frame")
    path = Path(source).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113, since Path.is_file raises on an overlong name
        raise StudyError(f"{path} is not a file: check the path")
    if not first_bytes(path).startswith(b"PAR1"):
        return _text_table(path)
    try:
        return _typed_table(pl.scan_parquet(path, glob=False), path.name, "Parquet")
    except pl.exceptions.PolarsError as error:
        raise StudyError(f"{path.name} is damaged: {str(error).splitlines()[0]}") from error


def _too_long(name: str) -> StudyError:
    return StudyError(f"{name} has more than the limit of {MAX_ROWS:,} rows: read a shorter period")


def _text_table(path: Path) -> Table:
    encoding = detect_encoding(path)
    layout = find_layout(path.name, next(text_blocks(path, encoding, size=1 << 20), ""))

    def read(columns: list[int]) -> Iterator[Block | pl.DataFrame]:
        line = layout.first_line
        for text in text_blocks(path, encoding, skip_lines=line - 1):
            block, line = parse_block(layout, text, columns, line)
            yield block

    form = layout.form if encoding == "utf-8-sig" else f"{layout.form}, {encoding}"
    return Table(path.name, form, layout.header, layout.sample, read, True, layout.comments)


def _typed_table(frame: pl.LazyFrame, name: str, form: str) -> Table:
    if frame.select(pl.len()).collect().item() > MAX_ROWS:
        raise _too_long(name)
    head = frame.head(SAMPLE_ROWS).collect()
    if head.is_empty():
        raise StudyError(f"{name} holds no data rows")

    def read(columns: list[int]) -> Iterator[pl.DataFrame]:
        chosen = frame.select(pl.nth(column).alias(str(column)) for column in columns)
        for column, dtype in zip(columns, chosen.collect_schema().dtypes(), strict=True):
            if dtype.is_nested() or dtype.is_object():
                raise StudyError(
                    f"{name}: {head.columns[column]!r} holds {dtype}, not numbers, text or dates"
                )
        yield from chosen.with_row_index(LINE, offset=1).collect().iter_slices(_BLOCK_ROWS)

    text = [place for place, dtype in enumerate(head.dtypes) if not dtype.is_numeric()]
    return Table(name, form, head.columns, [_as_text(column) for column in head], read, text_columns=text)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        return pl.Series(dtype=pl.String)
    return (column.to_physical() if column.dtype == pl.Duration else column).cast(pl.String).drop_nulls()


def _pandas_table(frame: Any) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    # Object columns may mix types, which Polars refuses; their text is what a saved file would hold.
    columns = (column.astype("string") if column.dtype == object else column for _, column in frame.items())
    converted = pl.DataFrame({str(place): pl.from_pandas(column) for place, column in enumerate(columns)})
    table = _typed_table(converted.lazy(), "the data frame", "pandas")
    table.header[:] = [name if isinstance(name, str) else "" for name in frame.columns]
    return table
