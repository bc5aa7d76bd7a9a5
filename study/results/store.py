"""A study's folder. Batches land in `parts/` as they finish, and are then merged into the tables."""

import json
import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w
from filelock import FileLock, Timeout

import study
from study.errors import StudyError
from study.files import parquet_bytes, write_atomically
from study.results.parts import unpack
from study.results.schema import FORMAT_VERSION, KEYS, MANIFEST, TABLES, read_manifest, read_table
from study.sweep.design import Design

DESIGN_FILE = "design.toml"
RESULT_FILES = (
    MANIFEST,
    DESIGN_FILE,
    "report.html",
    "figures",
    "tables",
    *(f"{name}.parquet" for name in TABLES),
)
_LIBRARIES = ("ray", "mlflow", "numpy", "numba", "scipy", "polars")


def stored_keys(folder: Path, table: str) -> pl.DataFrame:
    """The keys of a table's rows, merged or not. It writes nothing, and the folder need not exist."""
    frames = [read_table(folder, table), *(unpack(part, table) for part in _parts(folder))]
    return pl.concat(frame.select(KEYS[table]) for frame in frames)


def check_compatible(folder: Path, design: Design, data: dict[str, str]) -> None:
    """Refuse a folder whose stored rows this design would change, or whose files are somebody else's."""
    if not (folder / MANIFEST).exists():
        if taken := [name for name in (*RESULT_FILES, "parts") if (folder / name).exists()]:
            raise StudyError(
                f"{folder} holds no study, and its {taken[0]} would be overwritten: choose another --out"
            )
        return
    manifest = read_manifest(folder)
    stored = manifest["design"]
    differences: list[tuple[str, Any, Any]] = [("seed", stored["seed"], design.seed)]
    if len(stored_keys(folder, "prediction")):
        differences.append(
            ("methods.counterfactual", stored["methods"]["counterfactual"], design.methods.counterfactual)
        )
    for key, old, new in differences:
        if old != new:
            raise StudyError(
                f"{folder} was made with {key} = {old}, not {new}: restore it, or choose another --out"
            )
    for label, fingerprint in data.items():
        if manifest["data"].get(label, fingerprint) != fingerprint:
            raise StudyError(
                f"streams.data: {label} has other events than when {folder} was made: choose another --out"
            )


class Store:
    """The one writer of a folder. Get it from `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(self, design: Design, data: dict[str, str], planned: dict[str, int]) -> None:
        """Record the design that is about to run."""
        fresh = {"id": uuid.uuid4().hex, "data": {}}
        before: dict[str, Any] = read_manifest(self.folder) if (self.folder / MANIFEST).exists() else fresh
        versions = {"temporal-tradeoff": study.__version__, "python": platform.python_version()}
        manifest = {
            "format": FORMAT_VERSION,
            "id": before["id"],
            "design": design.resolved(),
            "planned": planned,
            "data": before["data"] | data,
            "versions": versions | {name: version(name) for name in _LIBRARIES},
        }
        write_atomically(self.folder / MANIFEST, json.dumps(manifest, indent=2).encode())
        write_atomically(self.folder / DESIGN_FILE, tomli_w.dumps(design.resolved()).encode())
        (self.folder / "failures.parquet").unlink(missing_ok=True)

    def add(self, part: bytes) -> None:
        (self.folder / "parts").mkdir(exist_ok=True)
        write_atomically(self.folder / "parts" / f"{uuid.uuid4().hex}.zip", part)

    def merge(self) -> None:
        """Fold the parts into the tables. Cut short, it can simply be repeated."""
        parts = _parts(self.folder)
        for name in TABLES if parts else ():
            arrived = pl.concat(unpack(part, name) for part in parts)
            if len(arrived):
                rows = pl.concat([read_table(self.folder, name), arrived])
                order = (
                    rows.select(KEYS[name]).with_row_index().unique(KEYS[name], keep="first").sort(KEYS[name])
                )
                write_atomically(self.folder / f"{name}.parquet", parquet_bytes(rows[order["index"]]))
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
