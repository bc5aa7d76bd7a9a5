"""A finished batch as one blob, so that its rows in several tables are stored together or not at all."""

import io
import zipfile
from pathlib import Path
from typing import Any

import polars as pl

from study.tables import TABLES


def parquet_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer)
    return buffer.getvalue()


def pack(rows: dict[str, list[dict[str, Any]]]) -> bytes:
    """A zip of one Parquet file per table. Columns that a row lacks are null."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, records in rows.items():
            columns = {column: [record.get(column) for record in records] for column in TABLES[name]}
            archive.writestr(name, parquet_bytes(pl.DataFrame(columns, schema=TABLES[name])))
    return buffer.getvalue()


def unpack(part: Path | io.BytesIO, name: str) -> pl.DataFrame:
    """A part's rows of one table."""
    with zipfile.ZipFile(part) as archive:
        if name not in archive.namelist():
            return pl.DataFrame(schema=TABLES[name])
        return pl.read_parquet(archive.read(name))
