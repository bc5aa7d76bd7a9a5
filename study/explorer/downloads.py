"""What the explorer offers as files. Each is made only when it is asked for."""

from collections.abc import Callable
from functools import partial

import polars as pl
from pydantic_core import to_json

from study.explorer.studies import POSITION
from study.files import csv_bytes, parquet_bytes
from study.report.plot import Plot
from study.report.style import render, styled
from study.report.table import TABLE_KINDS, ReportTable

Files = dict[str, Callable[[], bytes]]
"""By suffix."""


def row_files(rows: pl.DataFrame) -> Files:
    rows = rows.drop(POSITION)
    return {
        "csv": lambda: _csv(rows),
        # JSON has no infinity, and null would pass for a missing value, so it is the text "Infinity".
        "json": lambda: to_json(rows.to_dicts(), inf_nan_mode="strings"),
        "parquet": lambda: parquet_bytes(rows),
    }


def plot_files(plot: Plot) -> Files:
    def image(kind: str) -> bytes:
        with styled():
            return render(plot.draw(), kind)

    return {"png": lambda: image("png"), "pdf": lambda: image("pdf"), "csv": lambda: _csv(plot.numbers)}


def table_files(table: ReportTable) -> Files:
    return {kind: partial(table.file, kind) for kind in TABLE_KINDS}


def _csv(rows: pl.DataFrame) -> bytes:
    """A cell cannot hold a list."""
    return csv_bytes(rows.drop(pl.selectors.nested()))
