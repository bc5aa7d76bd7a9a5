"""Reading a study's folder."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from study.errors import StudyError
from study.results.migration import current_manifest, current_rows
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
    return current_manifest(manifest)


def read_layout(folder: Path) -> Layout:
    return Layout(**read_manifest(folder)["layout"])


def read_table(folder: Path, name: str, layout: Layout | None = None) -> pl.DataFrame:
    """A stored table, or an empty one where the study has no such rows."""
    path, layout = folder / f"{name}.parquet", layout or read_layout(folder)
    if not path.exists():
        return pl.DataFrame(schema=layout.schema(name))
    return current_rows(pl.read_parquet(path, glob=False), name, layout)
