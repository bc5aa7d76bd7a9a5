import gc
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from study.progress import silent
from study.results.folder import read_table
from study.results.local_mlflow import local_uri
from study.results.publisher import Publisher
from study.results.store import locked
from study.results.summaries import summarise
from study.results.tables import Results
from study.results.tracking import MLFLOW_QUIET, open_client
from study.sweep.environment import RAY_LOOPBACK, private_home
from study.sweep.launch import Launch

FIRST = ("test_server", "test_scheduling", "test_explorer", "test_run", "test_docs", "test_diagnosis")
"""The longest files, so that none is left to run alone at the end."""
# A port stays unbound while its server starts, so each process has its own, below those the system hands out.
PORTS = iter(range(25_000 + os.getpid() % 150 * 50, 32_768))
# As the command does: with so many libraries loaded, collecting often is a good part of the time.
gc.set_threshold(100_000)
# Ray gives its workers a low priority, so other tests would starve them.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


class Harness:
    """Helpers for tests that run real studies. Every process that they start is ended by its id."""

    @staticmethod
    def store_rows(design, folder, progress=silent, **options):
        """Run a design into a folder, by default without Ray, with no report and no MLflow."""
        launch = Launch.checked(design, folder, **options)
        with locked(folder) as store:
            launch.compute(launch.begin(store), store, progress)
        return folder

    @classmethod
    def without_ray(cls, design, table):
        with tempfile.TemporaryDirectory() as folder:
            return read_table(cls.store_rows(design, Path(folder)), table)

    @staticmethod
    def log(folder, uri=None, headline=None):
        """Log a folder to MLflow from this process, with no report. Gives the run's and experiment's ids."""
        with tempfile.TemporaryDirectory() as scratch:
            publisher = Publisher(folder, uri, Path(scratch))
            publisher.log_children(folder, summarise(Results.read(folder)))
            return publisher.log_parent(headline or {})

    @staticmethod
    def runs(folder, uri=None):
        client = open_client(uri or local_uri(folder))
        return client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])

    @staticmethod
    def wait_for(condition, seconds=240, pause=0.1):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(pause)
        return value

    @staticmethod
    def free_port():
        for port in PORTS:
            with socket.socket() as probe, suppress(OSError):
                probe.bind(("127.0.0.1", port))
                return port
        raise AssertionError("no port is free")

    @staticmethod
    def listens(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    @staticmethod
    def loopback(home):
        """The variables for a Ray that stays on this machine, with token authentication on."""
        # The token lies in the home folder, as on a user's machine.
        (home / ".ray").mkdir(0o700, parents=True)
        (token := home / ".ray" / "auth_token").touch(0o600)
        token.write_text(secrets.token_hex(32))
        return RAY_LOOPBACK | MLFLOW_QUIET | private_home(home) | {"RAY_AUTH_MODE": "token"}

    @staticmethod
    def named(processes, part):
        found = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if part in " ".join(process.cmdline()[:1]):
                    found.append(process)
        return found

    @staticmethod
    def alive(processes):
        found = []
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    @classmethod
    @contextmanager
    def started(cls, *arguments, program=sys.executable, **options):
        """A process, by default `python`, which is ended afterwards with all that it started."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        with psutil.Popen([program, *map(str, arguments)], **options) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    for member in [*process.children(recursive=True), process]:
                        with suppress(psutil.NoSuchProcess):
                            member.kill()


@pytest.fixture(scope="session")
def harness():
    return Harness


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the project does not ship."""
    if "STUDY_DATA" not in os.environ:
        pytest.skip("set STUDY_DATA to the folder of public data sets")
    return Path(os.environ["STUDY_DATA"]).resolve()


@pytest.fixture(scope="session")
def study_command():
    """Run the real command line in a new process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "study", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each file keeps to one process, so its fixtures are made once. So do the tests that share studies."""
    for item in items:
        shares = item.path.parent.name == "report" and {"generated", "real"} & {*item.fixturenames}
        item.add_marker(pytest.mark.xdist_group("test_explorer" if shares else item.path.stem))
    items.sort(key=lambda item: FIRST.index(item.path.stem) if item.path.stem in FIRST else len(FIRST))
