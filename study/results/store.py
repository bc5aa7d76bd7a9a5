"""A study's folder. Batches land in `parts/` as they finish, and are then merged into the tables."""

import json
import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w
from filelock import FileLock, Timeout

import study
from study.errors import StudyError
from study.files import parquet_bytes, write_atomically
from study.results.folder import missing_units, read_layout, read_manifest, read_table
from study.results.parts import unpack
from study.results.schema import FORMAT_VERSION, MANIFEST, Layout

DESIGN_FILE = "design.toml"
_LIBRARIES = ("ray", "mlflow", "numpy", "numba", "scipy", "polars")


def result_files(layout: Layout) -> list[str]:
    tables = (f"{name}.parquet" for name in layout.tables)
    return [MANIFEST, DESIGN_FILE, "report.html", "figures", "tables", *tables]


def stored_keys(folder: Path, table: str, layout: Layout | None = None) -> pl.DataFrame:
    """The keys of a table's rows, merged or not. Given a layout, the folder need not exist."""
    layout = layout or read_layout(folder)
    frames = [read_table(folder, table, layout), *(unpack(part, table, layout) for part in _parts(folder))]
    return pl.concat(frame.select(layout.keys(table)) for frame in frames)


def check_unclaimed(folder: Path, layout: Layout) -> None:
    """Refuse a folder that holds no study, if a study would overwrite any of its files."""
    if taken := [name for name in (*result_files(layout), "parts") if (folder / name).exists()]:
        raise StudyError(
            f"{folder} holds no study, and its {taken[0]} would be overwritten: choose another --out"
        )


def widened(layout: Layout, folder: Path) -> Layout:
    """A design's layout, able to hold the folder's rows too, since whole numbers and fractions may mix."""
    if not (folder / MANIFEST).exists():
        return layout
    stored = read_layout(folder)
    if not layout.family:
        return stored
    fractions = {key: kind for key, kind in stored.grid.items() if kind == "float" and key in layout.grid}
    return replace(layout, grid=layout.grid | fractions)


class Store:
    """The one writer of a folder. Get it from `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(self, record: dict[str, Any], layout: Layout) -> None:
        """Record what is about to run: its `design`, `methods`, `planned`, `pinned` and `data`."""
        fresh = {"id": uuid.uuid4().hex, "data": {}, "pinned": {}}
        before: dict[str, Any] = read_manifest(self.folder) if (self.folder / MANIFEST).exists() else fresh
        versions = {"temporal-tradeoff": study.__version__, "python": platform.python_version()}
        manifest = {
            "format": FORMAT_VERSION,
            "id": before["id"],
            **record,
            "layout": asdict(layout),
            "data": before["data"] | record["data"],
            "pinned": before["pinned"] | record["pinned"],
            "versions": versions | {name: version(name) for name in _LIBRARIES},
        }
        write_atomically(self.folder / MANIFEST, json.dumps(manifest, indent=2).encode())
        write_atomically(self.folder / DESIGN_FILE, tomli_w.dumps(record["design"]).encode())
        (self.folder / "failures.parquet").unlink(missing_ok=True)

    def add(self, part: bytes) -> None:
        (self.folder / "parts").mkdir(exist_ok=True)
        write_atomically(self.folder / "parts" / f"{uuid.uuid4().hex}.zip", part)

    def merge(self) -> None:
        """Fold the parts into the tables. Cut short, it can simply be repeated."""
        parts = _parts(self.folder)
        layout = read_layout(self.folder) if parts else Layout()
        for name in layout.tables if parts else ():
            arrived = pl.concat(unpack(part, name, layout) for part in parts)
            if len(arrived):
                rows = pl.concat([read_table(self.folder, name, layout), arrived])
                order = (
                    rows.select(layout.keys(name))
                    .with_row_index()
                    .unique(layout.keys(name), keep="first")
                    .sort(layout.keys(name))
                )
                write_atomically(self.folder / f"{name}.parquet", parquet_bytes(rows[order["index"]]))
        if (self.folder / MANIFEST).exists():
            manifest = read_manifest(self.folder)
            rows_now = {name: len(read_table(self.folder, name)) for name in manifest["planned"]}
            if parts and (missing := missing_units(manifest, rows_now)) != manifest["missing"]:
                text = json.dumps(manifest | {"missing": missing}, indent=2)
                write_atomically(self.folder / MANIFEST, text.encode())
        for leftover in (*parts, *self.folder.glob(".*.draft"), *self.folder.glob("parts/.*.draft")):
            leftover.unlink()
        if (self.folder / "parts").exists() and not any((self.folder / "parts").iterdir()):
            (self.folder / "parts").rmdir()


@contextmanager
def locked(folder: Path) -> Iterator[Store]:
    """Hold the folder. The system frees the lock however this process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise StudyError(
            f"another run is writing to {folder}: wait for it, or choose another --out"
        ) from None
    try:
        yield Store(folder)
    finally:
        lock.release()


def _parts(folder: Path) -> list[Path]:
    return sorted(folder.glob("parts/*.zip"))
