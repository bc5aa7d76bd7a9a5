"""Logging to MLflow from a process of its own.

Importing MLflow takes as long as a small study, and changes the environment and the logging of whoever does
it. So another process imports it while the study runs, and logs the runs while the report is drawn.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from study.errors import StudyError
from study.results.tracking import MLFLOW_QUIET, explain

_START = """
import gc, pickle, sys
gc.set_threshold(1_000_000)  # Collecting during the imports would add a fifth to their time.
sys.path = pickle.load(sys.stdin.buffer)
from study.results.mlflow_process import serve
serve()
"""


class TrackingError(StudyError):
    """Why MLflow was not updated."""


class MlflowProcess:
    """Runs the steps of a `Publisher`, in order. Get it from `mlflow_process`."""

    def __init__(self, process: subprocess.Popen) -> None:
        self._process: Any = process
        self._calls = 0

    def start(self, step: str, *arguments: object) -> None:
        """Begin a step. If it fails, so does the next `call`, and the steps between are left out."""
        self.send((step, arguments, None))

    def call(self, step: str, *arguments: object) -> Any:
        """A step's result, or a `TrackingError`."""
        self._calls += 1
        self.send((step, arguments, self._calls))
        # An interrupted call leaves its answer behind.
        for line in self._process.stdout:
            call, result, problem = json.loads(line)
            if call != self._calls:
                continue
            if problem:
                raise TrackingError(problem)
            return result
        raise TrackingError("the logging process died")

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()


@contextmanager
def mlflow_process(home: Path, uri: str | None) -> Iterator[MlflowProcess]:
    """For `uri` or, with none, for the database in the folder `home`, which need not exist yet."""
    with (
        tempfile.TemporaryDirectory(prefix="study-", ignore_cleanup_errors=True) as scratch,
        subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | MLFLOW_QUIET,
            # Ctrl-C is for the driver, which then logs what it has.
            start_new_session=True,
        ) as process,
    ):
        try:
            mlflow = MlflowProcess(process)
            mlflow.send(sys.path)
            mlflow.send((home.resolve(), uri, Path(scratch)))
            mlflow.start("prepare")
            yield mlflow
        finally:
            process.kill()
            process.communicate()


def serve() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    home, uri, scratch = pickle.load(sys.stdin.buffer)
    from study.results.publisher import Publisher

    publisher, problem = Publisher(home, uri, scratch), None
    messages: SimpleQueue = SimpleQueue()
    threading.Thread(target=_receive, args=(messages, scratch), daemon=True).start()
    while True:
        (step, arguments, call), result = messages.get(), None
        try:
            result = None if problem else getattr(publisher, step)(*arguments)
        except Exception as error:  # Servers and databases fail in many ways, and none loses a row.
            problem = str(error) if isinstance(error, StudyError) else explain(error)
        if call:
            print(json.dumps([call, result, problem]), file=answers, flush=True)
            problem = None


def _receive(messages: SimpleQueue, scratch: Path) -> None:
    """The end of input means that the driver is gone. Logging on could race with the run that resumes."""
    try:
        while True:
            messages.put(pickle.load(sys.stdin.buffer))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)
