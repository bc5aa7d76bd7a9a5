"""What a study's folder holds: which files are the study's, which rows it has, and what made them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import polars as pl

from study.errors import StudyError
from study.results.folder import DamagedFileError, intact_rows, read_layout
from study.results.parts import PARTS, part_files, unpack
from study.results.schema import MANIFEST, METHOD_KEY, STREAM_TABLES, Layout

DESIGN_FILE = "design.toml"
REPORT_FILE = "report.html"
DIAGNOSES = "diagnoses"
LOCK_FILE = ".lock"

ChangedCode = Literal["refuse", "recompute", "keep"]
"""What to do with the rows of a user's code that has changed."""
Makers = dict[str, list[str]]
"""Labels by role: "mechanism", or the table of a method ("estimation", "prediction" or "evaluation")."""


def result_files(layout: Layout) -> list[str]:
    """The manifest comes last, which is the order in which to copy them."""
    tables = (f"{name}.parquet" for name in layout.tables)
    return [*tables, "figures", "tables", DIAGNOSES, REPORT_FILE, DESIGN_FILE, MANIFEST]


def check_unclaimed(folder: Path, layout: Layout, *more: str) -> None:
    """Refuse a folder that holds no study, if a study would overwrite any of its files."""
    taken = [name for name in (*result_files(layout), PARTS, *more) if (folder / name).exists()]
    if (folder / LOCK_FILE).exists() and (folder / LOCK_FILE).stat().st_size:
        taken.append(LOCK_FILE)
    if taken:
        raise StudyError(
            f"{folder} holds no study, and its {taken[0]} would be overwritten: choose another --out"
        )


def stored_rows(folder: Path, table: str, layout: Layout) -> pl.DataFrame:
    """A table's rows, merged or not, but for those in damaged files. The folder need not exist."""
    frames = [intact_rows(folder, table, layout)]
    for part in part_files(folder):
        with suppress(DamagedFileError):
            frames += unpack(part, layout, [table]).values()
    return pl.concat(frames)


def stored_keys(folder: Path, table: str, layout: Layout | None = None) -> pl.DataFrame:
    layout = layout or read_layout(folder)
    return stored_rows(folder, table, layout).select(layout.keys(table)).unique()


def made_by(makers: Makers, table: str) -> pl.Expr:
    """Picks the table's rows that came from any of the mechanisms and methods."""
    if makers.get("mechanism") and table not in (*STREAM_TABLES, "failures"):
        return pl.lit(True)
    role = "evaluation" if table in STREAM_TABLES else table
    if labels := makers.get("estimation" if table == "coefficients" else role):
        return pl.col(METHOD_KEY[table]).is_in(labels)
    return pl.lit(False)


def widened(layout: Layout, stored: Layout) -> Layout:
    """A layout that also holds the rows of another with the same keys, where numbers may be of both kinds."""
    if not layout.family or not stored.family:
        return layout if layout.family else stored
    grid = dict(layout.grid)
    for key, kind in layout.grid.items():
        if (before := stored.grid.get(key, kind)) != kind:
            if {before, kind} != {"int", "float"}:
                raise StudyError(
                    f"grid.{key} was of type {before} in the stored rows and is now {kind}: "
                    "restore it, or choose another --out"
                )
            grid[key] = "float"
    columns = {
        table: stored.columns.get(table, {}) | layout.columns.get(table, {})
        for table in stored.columns | layout.columns
    }
    row_keys, derived = stored.row_keys | layout.row_keys, stored.derived | layout.derived
    return replace(layout, grid=grid, columns=columns, row_keys=row_keys, derived=derived)
