"""One table of a page: its numbers in full, and the cells that a reader sees."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from study.files import csv_bytes
from study.report.formats import as_latex, as_markdown
from study.report.text import number, plain, symbol, with_error

MOST_ROWS = 500
"""Nobody reads a longer table. The CSV has every row."""

Cell = Callable[[dict[str, Any]], str]
TABLE_KINDS = "csv", "md", "tex"
MEANS = "Means ± one standard error across models."


@dataclass(frozen=True)
class ReportTable:
    """`name` is that of its files, and `numbers` become its CSV.

    Attributes:
        labels: the columns of `numbers` that name a row.
        columns: by heading, what makes each other cell from a row.
    """

    name: str
    title: str
    note: str
    numbers: pl.DataFrame
    labels: list[str]
    columns: dict[str, Cell]

    @property
    def caption(self) -> str:
        if len(self.numbers) <= MOST_ROWS:
            return self.note
        return f"{self.note} These are the first {MOST_ROWS} of {len(self.numbers):,} rows; the CSV has all."

    @cached_property
    def cells(self) -> list[list[str]]:
        """The header, then the rows."""
        return [[*map(_heading, self.labels), *self.columns]] + [
            [*(plain(row[key]) for key in self.labels), *(cell(row) for cell in self.columns.values())]
            for row in self.numbers.head(MOST_ROWS).iter_rows(named=True)
        ]

    def file(self, kind: str) -> bytes:
        if kind == "csv":
            return csv_bytes(self.numbers)
        write = {"md": as_markdown, "tex": as_latex}[kind]
        return write(self.title, self.caption, self.cells, len(self.labels))


def _heading(key: str) -> str:
    return symbol(key) if len(symbol(key)) == 1 else key.replace("_", " ").strip().capitalize()


def plain_cell(column: str) -> Cell:
    return lambda row: plain(row[column])


def number_cell(column: str, digits: int = 3) -> Cell:
    return lambda row: number(row[column], digits)


def percent_cell(column: str) -> Cell:
    return lambda row: plain(None) if row[column] is None else f"{100 * row[column]:.2f}"


def error_cell(value: str, error: str, scale: float = 1.0) -> Cell:
    return lambda row: with_error(row[value], row[error], scale)


def mean_cell(column: str) -> Cell:
    return error_cell(f"{column}_mean", f"{column}_se")


def quartiles_cell(column: str) -> Cell:
    return lambda row: "{} ({}, {})".format(
        *(number(row[f"{column}_{end}"]) for end in ("median", "q25", "q75"))
    )


def count_cells(numbers: pl.DataFrame) -> dict[str, Cell]:
    """The histories, and the models too where those are not the same things."""
    models = {"Models": plain_cell("models")} if (numbers["models"] != numbers["histories"]).any() else {}
    return models | {"Histories": plain_cell("histories")}
