"""A finished batch as one blob, so that its rows in several tables are stored together or not at all."""

import io
import zipfile
from pathlib import Path
from typing import Any

import polars as pl

from study.files import parquet_bytes, zip_bytes
from study.results.schema import TABLES


def pack(rows: dict[str, list[dict[str, Any]]]) -> bytes:
    """A zip of one Parquet file per table. Columns that a row lacks are null."""
    return zip_bytes({name: parquet_bytes(_frame(name, records)) for name, records in rows.items()})


def _frame(name: str, records: list[dict[str, Any]]) -> pl.DataFrame:
    columns = {column: [record.get(column) for record in records] for column in TABLES[name]}
    return pl.DataFrame(columns, schema=TABLES[name])


def unpack(part: Path | io.BytesIO, name: str) -> pl.DataFrame:
    """A part's rows of one table."""
    with zipfile.ZipFile(part) as archive:
        if name not in archive.namelist():
            return pl.DataFrame(schema=TABLES[name])
        return pl.read_parquet(archive.read(name))
