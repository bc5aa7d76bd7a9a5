"""The steps by which a study reaches MLflow. They run in the process that `mlflow_process` starts."""

import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from study.files import write_atomically
from study.results.artifacts import Artifacts, download_whole
from study.results.contents import check_unclaimed
from study.results.copies import catch_up, check_replaces
from study.results.folder import holds_study, read_manifest
from study.results.local_mlflow import DATABASE, local_uri, make_empty, make_usable
from study.results.parts import part_files
from study.results.schema import Layout
from study.results.store import Store
from study.results.tracking import database_file, digest_of, find_runs, is_server, open_client
from study.results.view import View

if TYPE_CHECKING:
    from mlflow import MlflowClient

_OPTIONAL_FOR_MLFLOW = ("pandas", "scipy")
"""It loads these if it finds them, which takes a quarter of its import. Logging needs neither."""
_SEND_EVERY = 1.0, 60.0
"""The least and most seconds between bundles of parts. In between, a fiftieth of the time so far."""


class Publisher:
    """Logs to `uri` or, with none, to the database in the folder `home`.

    A new database is filled in `scratch`, so it appears whole or not at all.
    """

    def __init__(self, home: Path, uri: str | None, scratch: Path) -> None:
        self._home, self._uri, self._scratch = home, uri, scratch
        self._view: View | None = None
        self._out: str | None = None
        self._stop = threading.Event()
        self._sender: threading.Thread | None = None

    def prepare(self) -> None:
        """The slow steps that need no study and write nothing to its folder."""
        # An artifact store on HDFS needs PyArrow.
        hidden = {*_OPTIONAL_FOR_MLFLOW, *([] if self._uri else ["pyarrow"])} - sys.modules.keys()
        sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
        import_module("mlflow" if is_server(self._uri) else "mlflow.store.tracking.sqlalchemy_store")
        for name in hidden:
            del sys.modules[name]
        if not self._uri and not (self._home / DATABASE).exists():
            make_empty(self._scratch)

    def restore(self, out: str, name: str | None) -> None:
        """Bring to a job's folder what earlier heads sent. The caller holds its lock."""
        if holds_study(self._home):
            runs = find_runs(self._remote, "study.id", read_manifest(self._home)["id"])
            for parent in (run for run in runs if run.data.tags.get("study.key") == "parent"):
                with tempfile.TemporaryDirectory(dir=self._scratch) as logged:
                    if Artifacts(self._remote, parent).download(Path(logged), rows_only=True):
                        catch_up(Store(self._home), Path(logged))
            return
        check_unclaimed(self._home, Layout())
        for parent in find_runs(self._remote, "study.home", digest_of(out)):
            named = name in (None, parent.data.tags.get("study.name"))
            if named and download_whole(Artifacts(self._remote, parent), self._home):
                return

    def send_parts(self, out: str) -> None:
        """Send parts as they are stored, until the children are logged."""
        self._out = out
        self._sender = threading.Thread(target=self._keep_sending, daemon=True)
        self._sender.start()

    def log_children(self, folder: Path, summaries: dict[str, pl.DataFrame]) -> None:
        self._stop.set()
        if self._sender:
            self._sender.join()
        self._view = self._open_view(folder)
        self._view.log_children(summaries)

    def log_parent(self, headline: dict[str, float]) -> tuple[str, str]:
        """Gives the ids of the parent and of its experiment."""
        assert self._view is not None
        self._view.log_parent(headline)
        if not self._uri and not (self._home / DATABASE).exists():
            write_atomically(self._home / DATABASE, (self._scratch / DATABASE).read_bytes())
        return self._view.parent.info.run_id, self._view.parent.info.experiment_id

    @cached_property
    def _remote(self) -> "MlflowClient":
        assert self._uri is not None
        return open_client(self._uri)

    def _open_view(self, folder: Path) -> View:
        if self._uri:
            home = database.parent if (database := database_file(self._uri)) else folder
            view = View(self._remote, folder, home, False, {})
            with tempfile.TemporaryDirectory(dir=self._scratch) as logged:
                if view.artifacts.download(Path(logged), rows_only=True):
                    check_replaces(folder, Path(logged))
            if self._out is not None:
                self._remote.set_tag(view.parent.info.run_id, "study.home", digest_of(self._out))
            return view
        notes = make_usable(self._home) if (self._home / DATABASE).exists() else {}
        place = self._home if (self._home / DATABASE).exists() else self._scratch
        if not (place / DATABASE).exists():
            make_empty(place)
        return View(open_client(local_uri(place)), folder, self._home, folder != self._home, notes)

    def _keep_sending(self) -> None:
        view, began, pause = None, time.monotonic(), 0.0
        sent: set[Path] = set()
        while not self._stop.wait(pause):
            # The server may come back, and what it then lacks is sent. The last step reports a failure.
            with suppress(Exception):
                if view is None:
                    (opened := self._open_view(self._home)).announce()
                    view, run = opened, read_manifest(self._home)["history"][-1]["id"]
                if parts := [part for part in part_files(self._home) if part not in sent]:
                    view.artifacts.upload_parts(run, parts)
                    sent.update(parts)
            pause = min(max((time.monotonic() - began) / 50, _SEND_EVERY[0]), _SEND_EVERY[1])
