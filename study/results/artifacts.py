"""A study's files as the artifacts of its parent run."""

import json
import posixpath
import shutil
import tempfile
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from study.errors import StudyError
from study.files import zip_bytes
from study.results.contents import result_files
from study.results.folder import DamagedFileError, holds_study, read_layout, read_manifest, reading
from study.results.parts import PARTS
from study.results.schema import MANIFEST
from study.results.store import Store, locked
from study.results.tracking import consulting, find_runs, patiently

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_LISTING = ".uploaded.json"
"""The study's current files. A server may forbid deleting the others, and users may add their own."""


class Artifacts:
    """The parts of a run that is going on wait under `parts/RUN/`, in bundles, until its tables arrive."""

    def __init__(self, client: "MlflowClient", parent: "Run") -> None:
        self._client, self._parent, self._id = client, parent, parent.info.run_id

    def upload(self, folder: Path) -> None:
        earlier, files = self._listed() or [], {}
        for path in (folder / name for name in result_files(read_layout(folder))):
            for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
                if file.is_file():
                    files[file.relative_to(folder).as_posix()] = file
        self._put(_LISTING, json.dumps(list(files)).encode())
        for name, file in files.items():
            self._client.log_artifact(self._id, str(file), posixpath.dirname(name) or None)
        if stale := set(earlier) - files.keys():
            for name in stale.intersection(self._walk()):
                self._delete(name)

    def upload_parts(self, run: str, parts: list[Path]) -> None:
        bundle = zip_bytes({part.name: part.read_bytes() for part in parts})
        self._put(f"{PARTS}/{run}/{uuid.uuid4().hex}.zip", bundle)

    def delete_parts(self) -> None:
        for run in self._client.list_artifacts(self._id, PARTS):
            if run.is_dir:
                self._delete(run.path)

    def download(self, folder: Path, *, rows_only: bool = False) -> bool:
        """Fill an empty folder, with the parts merged. False if no study has arrived."""
        if MANIFEST not in (names := self._current()):
            return False
        for name in names:
            if not rows_only or name == MANIFEST or name.endswith(".parquet"):
                self._client.download_artifacts(self._id, name, str(folder))
        # A run begins by merging the parts of earlier ones, and may discard their rows.
        merged = {run["id"] for run in read_manifest(folder)["history"][:-1]}
        with locked(folder) as store:
            for name in self._walk(PARTS):
                if name.split("/")[1] not in merged:
                    self._add_bundle(store, name)
            store.merge()
        return True

    def _add_bundle(self, store: Store, name: str) -> None:
        """A damaged bundle's units count as missing, like those that were never sent."""
        with tempfile.TemporaryDirectory() as scratch, suppress(DamagedFileError):
            path = Path(self._client.download_artifacts(self._id, name, scratch))
            with reading(path), zipfile.ZipFile(path) as bundle:
                for part in bundle.namelist():
                    store.add(bundle.read(part))

    def _current(self) -> list[str]:
        names = [name for name in self._walk() if not name.startswith(f"{PARTS}/")]
        if (listed := self._listed()) is not None:
            return [name for name in names if name in listed]
        # Format 1 left the failures of earlier attempts behind.
        stale = "failures.parquet" if self._parent.info.status == "FINISHED" else None
        return [name for name in names if name != stale]

    def _listed(self) -> list[str] | None:
        if _LISTING not in (entry.path for entry in self._client.list_artifacts(self._id)):
            return None
        with tempfile.TemporaryDirectory() as scratch:
            return json.loads(Path(self._client.download_artifacts(self._id, _LISTING, scratch)).read_bytes())

    def _walk(self, path: str | None = None) -> Iterator[str]:
        for entry in self._client.list_artifacts(self._id, path):
            yield from self._walk(entry.path) if entry.is_dir else [entry.path]

    def _put(self, name: str, content: bytes) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, posixpath.basename(name))).write_bytes(content)
            self._client.log_artifact(self._id, str(file), posixpath.dirname(name) or None)

    def _delete(self, name: str) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        # Only space is at stake: a download passes over what is stale.
        with suppress(Exception):
            repository = get_artifact_repository(self._parent.info.artifact_uri, self._client.tracking_uri)
            patiently(repository.delete_artifacts, name)


def fetch_study(run: str, uri: str, folder: Path) -> None:
    """Download a study from its parent run, given by id or, for the latest of that name, by name."""
    if folder.exists() and any(folder.iterdir()):
        raise StudyError(f"{folder} is not empty: choose another --out")
    with consulting(uri) as client:
        for parent in find_runs(client, "study.key", "parent"):
            known_as = parent.info.run_id, parent.info.run_name, parent.data.tags.get("study.name")
            if run in known_as and download_whole(Artifacts(client, parent), folder):
                return
    raise StudyError(f"MLflow has no study there with the id or name {run!r}")


def download_whole(artifacts: Artifacts, folder: Path) -> bool:
    """Download beside the folder first, so that a download that is cut short leaves no half of a study."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
        if artifacts.download(Path(scratch)):
            for path in sorted(Path(scratch).iterdir(), key=lambda path: path.name == MANIFEST):
                if not (folder / path.name).exists():
                    shutil.move(path, folder)
    return holds_study(folder)
