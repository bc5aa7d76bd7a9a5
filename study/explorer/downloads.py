"""What the explorer offers as files. Each is made only when it is asked for."""

import io
from collections.abc import Callable

import polars as pl
from pydantic_core import to_json

from study.explorer.studies import POSITION
from study.files import csv_bytes
from study.report.formats import as_latex, as_markdown
from study.report.plot import Plot
from study.report.style import render, styled
from study.report.table import ReportTable

Files = dict[str, Callable[[], bytes]]
"""By suffix."""


def row_files(rows: pl.DataFrame) -> Files:
    rows = rows.drop(POSITION)
    return {"csv": lambda: _csv(rows), "json": lambda: _json(rows), "parquet": lambda: _parquet(rows)}


def plot_files(plot: Plot) -> Files:
    return {
        "png": lambda: drawn(plot, "png"),
        "pdf": lambda: drawn(plot, "pdf"),
        "csv": lambda: _csv(plot.numbers),
    }


def table_files(table: ReportTable) -> Files:
    parts = table.title, table.caption, table.cells(), len(table.labels)
    return {
        "csv": lambda: csv_bytes(table.numbers),
        "md": lambda: as_markdown(*parts),
        "tex": lambda: as_latex(*parts),
    }


def drawn(plot: Plot, kind: str) -> bytes:
    with styled():
        return render(plot.draw(), kind)


def _csv(rows: pl.DataFrame) -> bytes:
    """A cell cannot hold a list."""
    return csv_bytes(rows.drop(pl.selectors.nested()))


def _json(rows: pl.DataFrame) -> bytes:
    """JSON has no infinity, and null would pass for a missing value, so it is the text "Infinity"."""
    return to_json(rows.to_dicts(), inf_nan_mode="strings")


def _parquet(rows: pl.DataFrame) -> bytes:
    rows.write_parquet(file := io.BytesIO())
    return file.getvalue()
