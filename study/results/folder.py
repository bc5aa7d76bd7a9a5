"""Reading a study's folder."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from study.errors import StudyError
from study.results.migration import current_manifest, current_rows, unplanned_rows
from study.results.schema import FORMAT_VERSION, MANIFEST, Layout


def read_manifest(folder: Path) -> dict[str, Any]:
    """A study's record of itself.

    It has the `format`, `id`, `design`, `layout`, library `versions` and `data` fingerprints; by table, the
    labels of the design's `methods` and the `planned` rows; and the `pinned` settings that rows depend on.
    """
    if not (folder / MANIFEST).is_file():
        raise StudyError(f"{folder} holds no study: make one with `study run --out {folder}`")
    manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
    if not 1 <= manifest["format"] <= FORMAT_VERSION:
        raise StudyError(
            f"{folder} is stored in format {manifest['format']} and this release reads up to format "
            f"{FORMAT_VERSION}: upgrade temporal-tradeoff"
        )
    current = current_manifest(manifest)
    if "missing" not in current:
        layout = Layout(**current["layout"])
        tables = {name: read_table(folder, name, layout) for name in current["planned"]}
        current["unplanned"] = {name: unplanned_rows(rows, name, current) for name, rows in tables.items()}
        current["missing"] = missing_units(current, {name: len(rows) for name, rows in tables.items()})
    return current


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
    return current_rows(pl.read_parquet(path, glob=False), name, layout)
