"""A finished batch as one blob, so that its rows in several tables are stored together or not at all."""

import io
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from study.files import parquet_bytes, zip_bytes
from study.results.folder import reading
from study.results.migration import current_rows
from study.results.schema import Layout

Records = Mapping[str, list[dict[str, Any]]]
"""Rows by table."""

PARTS = "parts"
PART_NAME = "[0-9a-f]" * 32 + ".zip"


def pack(records: Mapping[str, list[dict[str, Any]] | pl.DataFrame], layout: Layout) -> bytes:
    """A zip of one Parquet file per table. Columns that a row lacks are null."""
    return zip_bytes(
        {name: parquet_bytes(_frame(rows, layout.schema(name))) for name, rows in records.items()}
    )


def _frame(rows: list[dict[str, Any]] | pl.DataFrame, schema: dict[str, Any]) -> pl.DataFrame:
    if isinstance(rows, pl.DataFrame):
        return rows.select(pl.col(column).cast(kind) for column, kind in schema.items())
    return pl.DataFrame({column: [row.get(column) for row in rows] for column in schema}, schema=schema)


def part_files(folder: Path) -> list[Path]:
    """The parts that wait in a study's folder. Any other file beside them is the user's."""
    return sorted((folder / PARTS).glob(PART_NAME))


def unpack(part: Path | io.BytesIO, layout: Layout, tables: Collection[str]) -> dict[str, pl.DataFrame]:
    """A part's rows of those of `tables` that it has."""
    with reading(part if isinstance(part, Path) else Path("a part")), zipfile.ZipFile(part) as archive:
        stored = {name: pl.read_parquet(archive.read(name)) for name in archive.namelist() if name in tables}
    return {name: current_rows(rows, name, layout) for name, rows in stored.items()}
