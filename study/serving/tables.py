"""The table of likeliest destinations as a file."""

from pathlib import Path

import polars as pl

from study.errors import StudyError
from study.files import csv_bytes, parquet_bytes, write_atomically

COLUMNS = ["source", "destination", "score"]


def check_table_target(path: Path) -> Path:
    """Where the table may go, with links followed. It may replace an earlier one, but no other file."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise StudyError(f"the folder {target.parent} does not exist: create it, or write elsewhere")
    if target.exists() and not (target.is_file() and _columns(target, _is_parquet(path)) == COLUMNS):
        raise StudyError(
            f"{path} exists and is no table of source, destination and score: choose another name"
        )
    return target


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Write Parquet if the name says so, and otherwise CSV."""
    encode = parquet_bytes if _is_parquet(path) else csv_bytes
    write_atomically(check_table_target(path), encode(table.select(COLUMNS)))


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _columns(path: Path, parquet: bool) -> list[str]:
    try:
        frame = pl.scan_parquet(path, glob=False) if parquet else pl.scan_csv(path, glob=False)
        return frame.collect_schema().names()
    except pl.exceptions.PolarsError:
        return []
