"""Logging to MLflow from a process of its own.

It imports MLflow and sets up the database while Ray starts, and logs the runs while the report is drawn.
It also keeps MLflow's global state out of the caller's process.
"""

import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import polars as pl

from study.results.local_mlflow import discard_draft, local_database

_START = """
import pickle, sys
sys.path = pickle.load(sys.stdin.buffer)
from study.results.tracker import serve
serve()
"""


class Tracker:
    """Call `log_children`, then `finish`. Get it from `tracking`."""

    def __init__(self, process: subprocess.Popen) -> None:
        self._process: Any = process

    def send(self, message: object) -> None:
        # A process that has failed has already written why, and `finish` reads it.
        with suppress(BrokenPipeError):
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def log_children(self, summaries: dict[str, pl.DataFrame]) -> None:
        self.send((Path.cwd(), summaries))

    def finish(self, headline: dict[str, float]) -> tuple[str | None, str | None]:
        """Log the parent with the folder's files. Gives its id, or the reason why it was not logged."""
        self.send(headline)
        run_id, problem = json.loads(self._process.stdout.readline() or '[null, "the logging process died"]')
        return run_id, problem


@contextmanager
def tracking(folder: Path, uri: str | None) -> Iterator[Tracker]:
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
    }
    with subprocess.Popen([sys.executable, "-P", "-c", _START], start_new_session=True, **pipes) as process:
        try:
            tracker = Tracker(process)
            tracker.send(sys.path)
            tracker.send((folder.resolve(), uri))
            yield tracker
        finally:
            process.kill()
            process.communicate()
            discard_draft(folder)


def serve() -> None:
    from study.results.tracking import explain, log_children, log_parent, open_client

    answers, sys.stdout = sys.stdout, sys.stderr
    messages: SimpleQueue = SimpleQueue()
    threading.Thread(target=_receive, args=(messages,), daemon=True).start()
    folder, uri = messages.get()
    try:
        with nullcontext(uri) if uri else local_database(folder) as address:
            client = open_client(address)
            working_folder, summaries = messages.get()
            os.chdir(working_folder)
            parent = log_children(client, folder, summaries)
            log_parent(client, folder, parent, messages.get())
        answer = [parent.info.run_id, None]
    except Exception as error:  # Servers and databases fail in many ways, and none loses a row.
        answer = [None, explain(error)]
    print(json.dumps(answer), file=answers, flush=True)


def _receive(messages: SimpleQueue) -> None:
    """The end of input means that the driver is gone. Logging on could race with the run that resumes."""
    try:
        while True:
            messages.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(1)
