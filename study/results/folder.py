"""Reading a study's folder."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import polars as pl

from study.errors import StudyError
from study.results.migration import current_manifest, current_rows, unplanned_rows
from study.results.schema import FORMAT_VERSION, MANIFEST, Layout

SPARE_MANIFEST = ".study-spare.json"
"""A second copy, since rows mean nothing without the record of how they were made."""


class DamagedFileError(StudyError):
    """One of a study's files cannot be read."""


@contextmanager
def reading(path: Path, advice: str = "") -> Iterator[None]:
    """Name the file if its content turns out to be damaged."""
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        zipfile.BadZipFile,
        json.JSONDecodeError,
        UnicodeDecodeError,
        EOFError,
    ):
        advice = advice or "`study run` sets it aside and computes its rows again"
        raise DamagedFileError(f"{path} is damaged: {advice}") from None


def holds_study(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_manifest(folder: Path) -> dict[str, Any]:
    """A study's record of itself. docs/tables.md explains its keys."""
    if not holds_study(folder):
        raise StudyError(f"{folder} holds no study: make one with `study run --out {folder}`")
    manifest = _stored_manifest(folder)
    if not 1 <= manifest["format"] <= FORMAT_VERSION:
        raise StudyError(
            f"{folder} is stored in format {manifest['format']} and this release reads up to format "
            f"{FORMAT_VERSION}: upgrade temporal-tradeoff"
        )
    current = blank_manifest() | current_manifest(manifest)
    if "missing" not in current:
        layout = Layout(**current["layout"])
        tables = {name: intact_rows(folder, name, layout) for name in current["planned"]}
        current["unplanned"] = {name: unplanned_rows(rows, name, current) for name, rows in tables.items()}
        current["missing"] = missing_units(current, {name: len(rows) for name, rows in tables.items()})
    return current


def blank_manifest() -> dict[str, Any]:
    """What builds up over a study's runs."""
    lists: dict[str, Any] = {"history": [], "lost_tables": [], "undiagnosed": []}
    return {"data": {}, "readings": {}, "pinned": {}, "code": {}, **lists}


def parse_manifest(path: Path) -> dict[str, Any]:
    with reading(path, "restore it from a copy, such as the one among MLflow's artifacts"):
        return json.loads(path.read_text(encoding="utf-8"))


def _stored_manifest(folder: Path) -> dict[str, Any]:
    try:
        return parse_manifest(folder / MANIFEST)
    except DamagedFileError:
        with suppress(DamagedFileError, FileNotFoundError):
            return parse_manifest(folder / SPARE_MANIFEST)
        raise


def missing_units(manifest: dict[str, Any], rows: dict[str, int]) -> int:
    """How many of the latest design's units are not among the given numbers of rows."""
    return sum(
        max(planned - max(rows[table] - manifest["unplanned"][table], 0), 0)
        for table, planned in manifest["planned"].items()
    )


def read_layout(folder: Path) -> Layout:
    return Layout(**read_manifest(folder)["layout"])


def read_table(folder: Path, name: str, layout: Layout | None = None) -> pl.DataFrame:
    """A stored table, or an empty one where the study has no such rows."""
    path, layout = folder / f"{name}.parquet", layout or read_layout(folder)
    if not path.exists():
        return pl.DataFrame(schema=layout.schema(name))
    with reading(path):
        rows = pl.read_parquet(path, glob=False)
    return current_rows(rows, name, layout)


def intact_rows(folder: Path, name: str, layout: Layout) -> pl.DataFrame:
    """As `read_table`, but a damaged table has no rows."""
    try:
        return read_table(folder, name, layout)
    except DamagedFileError:
        return pl.DataFrame(schema=layout.schema(name))
