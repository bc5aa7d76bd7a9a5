"""A study's folder. Batches land in `parts/` as they finish, and are then merged into the tables."""

import json
import logging
import platform
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w
from filelock import FileLock, Timeout

import study
from study.errors import StudyError
from study.files import digest, drafts_of, parquet_bytes, write_atomically
from study.results.contents import DESIGN_FILE, LOCK_FILE, REPORT_FILE, Makers, made_by, result_files
from study.results.folder import (
    SPARE_MANIFEST,
    DamagedFileError,
    blank_manifest,
    holds_study,
    missing_units,
    parse_manifest,
    read_layout,
    read_manifest,
    read_table,
)
from study.results.parts import PART_NAME, PARTS, part_files, unpack
from study.results.schema import FORMAT_VERSION, MANIFEST, Layout

SET_ASIDE = "set-aside"
_LIBRARIES = ("ray", "mlflow", "numpy", "numba", "scipy", "polars")
_OUT_OF_DATE = (
    b'<p role="alert"><strong>This report is out of date.</strong> A later run is going on or was stopped: '
    b"<code>study report</code> draws the rows stored so far.</p>"
)

log = logging.getLogger("study")


class Store:
    """The one writer of a folder. Get it from `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(self, record: dict[str, Any], layout: Layout, discarded: Makers, *, from_file: bool) -> None:
        """Record what is about to run. With `from_file`, the design is the folder's own file, which stays."""
        fresh = {"id": uuid.uuid4().hex, **blank_manifest()}
        before: dict[str, Any] = read_manifest(self.folder) if holds_study(self.folder) else fresh
        design_file = tomli_w.dumps(record["design"]).encode()
        manifest = {"format": FORMAT_VERSION, **before, **record, "layout": asdict(layout)}
        manifest |= {key: before[key] | record[key] for key in ("data", "readings", "pinned")}
        if record["missing"] or discarded or record["design"] != before.get("design"):
            run = {
                "id": uuid.uuid4().hex,
                "began": datetime.now(UTC).isoformat(timespec="seconds"),
                "units": record["missing"],
                "discarded": discarded,
                "design": record["design"],
                "versions": _versions(),
            }
            manifest |= {"history": [*before["history"], run], "versions": run["versions"]}
            self._mark_report()
        # An edited file has no digest, so that it is read again and never overwritten.
        manifest["design_file"] = None if from_file else digest(design_file)
        if not from_file:
            if not holds_study(self.folder):
                # Until the manifest is there, any other file would look like somebody else's.
                self.write_manifest(manifest)
            self._replace_design(design_file, before.get("design_file"))
        self.write_manifest(manifest)
        (self.folder / "failures.parquet").unlink(missing_ok=True)
        for name in layout.tables:
            path = self._path(name)
            if path.exists() and pl.scan_parquet(path, glob=False).collect_schema() != layout.schema(name):
                self._write_table(name, read_table(self.folder, name, layout))

    def add(self, part: bytes) -> None:
        """Store a finished batch. Several threads may do so at once."""
        (self.folder / PARTS).mkdir(exist_ok=True)
        write_atomically(self.folder / PARTS / f"{uuid.uuid4().hex}.zip", part)

    def merge(self) -> None:
        """Fold the parts into the tables, and set damaged files aside. Cut short, it can be repeated."""
        if not holds_study(self.folder):
            return
        manifest, parts = self._repaired_manifest(), part_files(self.folder)
        layout, counts = Layout(**manifest["layout"]), {}
        undiagnosed = set(map(tuple, manifest["undiagnosed"]))
        arrived = [self._unpacked(part, layout) for part in parts]
        for name in layout.tables:
            rows = self._checked_table(name, layout, manifest)
            if new := [tables[name] for tables in arrived if name in tables]:
                rows, keys = pl.concat([rows, *new]), layout.keys(name)
                order = rows.select(keys).with_row_index("#").unique(keys, keep="first").sort(keys)
                rows = rows[order["#"]]
                self._write_table(name, rows)
            counts[name] = len(rows)
            if name == "diagnosis":
                undiagnosed -= set(rows.select(layout.keys(name)).rows())
        if (missing := missing_units(manifest, counts) + len(undiagnosed)) != manifest["missing"]:
            self.write_manifest(manifest | {"missing": missing})
        names = (*result_files(layout), SPARE_MANIFEST, f"{PARTS}/{PART_NAME}")
        for leftover in (*parts, *(draft for name in names for draft in drafts_of(self.folder / name))):
            leftover.unlink(missing_ok=True)
        with suppress(OSError):
            (self.folder / PARTS).rmdir()

    def discard(self, makers: Makers) -> None:
        """Set aside the merged rows of some methods, or of the mechanism."""
        self._mark_report()
        for name in (layout := read_layout(self.folder)).tables:
            rows = read_table(self.folder, name, layout)
            if len(old := rows.filter(made_by(makers, name))):
                write_atomically(place_aside(self.folder, self._path(name)), parquet_bytes(old))
                self._write_table(name, rows.filter(~made_by(makers, name)))
                log.warning("%s rows of %s from the earlier code are now in %s/", len(old), name, SET_ASIDE)

    def amend(self, **entries: Any) -> None:
        manifest = read_manifest(self.folder)
        if manifest | entries != manifest:
            self.write_manifest(manifest | entries)

    def write_manifest(self, manifest: dict[str, Any]) -> None:
        for name in (MANIFEST, SPARE_MANIFEST):
            write_atomically(self.folder / name, json.dumps(manifest, indent=2).encode())

    def _path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def _write_table(self, name: str, rows: pl.DataFrame) -> None:
        if len(rows):
            write_atomically(self._path(name), parquet_bytes(rows))
        else:
            self._path(name).unlink(missing_ok=True)

    def _repaired_manifest(self) -> dict[str, Any]:
        manifest = read_manifest(self.folder)
        try:
            parse_manifest(path := self.folder / MANIFEST)
        except DamagedFileError:
            write_atomically(place_aside(self.folder, path), path.read_bytes())
            self.write_manifest(manifest)
            log.warning("%s was damaged: it is now in %s/, and its spare copy is in use", path, SET_ASIDE)
        return manifest

    def _unpacked(self, part: Path, layout: Layout) -> dict[str, pl.DataFrame]:
        try:
            return unpack(part, layout, layout.tables)
        except DamagedFileError:
            self._set_aside_damaged(part)
            return {}

    def _checked_table(self, name: str, layout: Layout, manifest: dict[str, Any]) -> pl.DataFrame:
        """The table's rows. The manifest is told of a loss first, so that a crash cannot hide it."""
        try:
            return read_table(self.folder, name, layout)
        except DamagedFileError:
            if name in manifest["planned"]:
                manifest["unplanned"][name] = 0
            elif name != "failures":
                manifest["lost_tables"] = sorted({*manifest["lost_tables"], name})
            self.write_manifest(manifest)
            self._set_aside_damaged(self._path(name))
            return pl.DataFrame(schema=layout.schema(name))

    def _set_aside_damaged(self, path: Path) -> None:
        path.replace(place_aside(self.folder, path))
        log.warning(
            "%s was damaged: it is now in %s/, and `study run` computes the design's lost rows again",
            *(path, SET_ASIDE),
        )

    def _replace_design(self, content: bytes, written: str | None) -> None:
        path = self.folder / DESIGN_FILE
        if path.exists() and digest(path.read_bytes()) not in (written, digest(content)):
            path.replace(kept := place_aside(self.folder, path))
            log.warning("%s had been edited, and this run has another design: it is now %s", path, kept)
        write_atomically(path, content)

    def _mark_report(self) -> None:
        """A run that is killed draws no report, and the earlier one must not pass for its."""
        if (path := self.folder / REPORT_FILE).exists() and _OUT_OF_DATE not in (page := path.read_bytes()):
            start = body.end() if (body := re.search(rb"<body[^>]*>", page)) else 0
            write_atomically(path, page[:start] + _OUT_OF_DATE + page[start:])


def place_aside(folder: Path, path: Path) -> Path:
    """A new name under `set-aside/` for one of the folder's files."""
    (folder / SET_ASIDE).mkdir(exist_ok=True)
    return folder / SET_ASIDE / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{path.name}"


@contextmanager
def locked(folder: Path) -> Iterator[Store]:
    """Hold the folder. The system frees the lock however this process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FolderBusyError(
            f"another run is writing to {folder}: wait for it, or choose another --out"
        ) from None
    try:
        yield Store(folder)
    finally:
        lock.release()


class FolderBusyError(StudyError):
    """Another process holds the folder."""


def _versions() -> dict[str, str]:
    own = {"temporal-tradeoff": study.__version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}
