"""Studies on a shared cluster of two nodes on loopback, each with one CPU and one logical GPU."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import psutil
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import study
from jobs.examples.recency import Recency
from study.cli.app import app
from study.results.folder import read_table
from study.sweep import environment
from study.sweep.cluster import connect
from study.sweep.launch import Launch
from study.sweep.plan import Needs
from study.sweep.pool import Slot

ROOT = Path(__file__).parents[2]
TINY = {"nodes": 3, "p": 0.5, "sigma": 1, "horizon": 100}
METHODS = """
import logging, os, time, warnings
import numpy as np

class Base:
    def fit(self, train):
        with open(os.path.join(FOLDER, type(self).__name__), "a") as notes:
            print(os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"), file=notes)
        self.act(train)
    def score(self, src, time, candidates):
        return np.zeros(len(candidates))
    def update(self, src, dst, time):
        pass

class Warns(Base):
    def act(self, train):
        warnings.warn("the step is large")
        logging.getLogger("mine").warning("the loss is flat")

def first_time(name):
    try:
        os.close(os.open(os.path.join(FOLDER, name), os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True

class HangsThenLeaks(Base):
    kept = []
    def act(self, train):
        if first_time("hung"):
            time.sleep(1e4)
        if self.kept and first_time("leaked"):
            self.kept.append(np.ones(70_000_000))
        self.kept.append(None)

class Raises(Base):
    def act(self, train):
        raise ValueError("always wrong")

class Slow(Base):
    def act(self, train):
        time.sleep(0.5)
"""


@pytest.fixture(scope="module")
def head(harness, tmp_path_factory):
    from ray.cluster_utils import Cluster

    folder, client_port = tmp_path_factory.mktemp("cluster"), harness.free_port()
    (folder / "methods.py").write_text(f"FOLDER = {str(folder)!r}{METHODS}")
    variables = harness.loopback(folder / "home") | {
        "GRPC_ENABLE_FORK_SUPPORT": "0",
        "RAY_health_check_period_ms": "1000",
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
    }
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as ray_folder,
        environment.temporarily(variables | {"RAY_TMPDIR": ray_folder}),
        environment.on_loopback(),
    ):
        ray = Cluster(shutdown_at_exit=False)

        def add_node(**options):
            with environment.lean_head():
                ray.add_node(num_cpus=1, num_gpus=1, memory=8_000_000_000, **options)

        try:
            add_node(node_ip_address="127.0.0.1", ray_client_server_port=client_port)
            harness.wait_for(lambda: harness.listens(client_port))
            yield SimpleNamespace(
                ray=ray, add_node=add_node, client=f"ray://127.0.0.1:{client_port}", folder=folder
            )
        finally:
            ray.shutdown()


@pytest.fixture
def cluster(head, monkeypatch):
    if not head.ray.worker_nodes:
        head.add_node()
    monkeypatch.syspath_prepend(head.folder)
    return head


def notes(cluster, name):
    """The process and the GPU of each unit that was begun."""
    path = cluster.folder / name
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def test_users_code_gets_its_gpu_and_cannot_stop_the_rest(harness, cluster, tmp_path, caplog):
    methods = "HangsThenLeaks", "Warns", "Raises"
    names = [f"methods:{name}" for name in methods]
    design = {"models": 8, "grid": TINY, "methods": {"estimators": [], "predictors": names}}
    # Compiling must not count against the time limit.
    harness.without_ray({**design, "methods": {"estimators": [], "predictors": Recency}}, "prediction")
    design["resources"] = {"gpus": 0.5, "timeout_minutes": 0.25}
    harness.store_rows(design, tmp_path, ray=True, address=cluster.ray.address, cpus=1)
    stored = dict(read_table(tmp_path, "prediction")["predictor"].value_counts().rows())
    assert stored == {"methods:HangsThenLeaks": 7, "methods:Warns": 8}
    errors = read_table(tmp_path, "failures")["error"]
    assert errors.str.contains("ended after 0.25 minutes").sum() == 1
    assert errors.str.contains("ValueError: always wrong").sum() == 8
    assert len(notes(cluster, "Raises")) < 8
    assert {gpu for _, gpu in notes(cluster, "Warns")} == {"0"}
    # One process hung, and the next leaked.
    assert len({process for name in methods for process, _ in notes(cluster, name)}) == 3
    for line in ("Warns warned: UserWarning: the step is large", "Warns warned: the loss is flat"):
        assert caplog.text.count(line) == 1


SHORT_RUN = """
import json, pathlib, sys
from tests.conftest import Harness
Harness.store_rows(json.loads(sys.argv[1]), pathlib.Path(sys.argv[2]), ray=True, address=sys.argv[3])
"""


class EnoughError(Exception):
    """Ends a run from its progress."""


def test_a_slow_method_is_stored_as_it_goes_and_lets_a_short_run_through(harness, cluster, tmp_path):
    long = {"models": 2000, "grid": TINY, "methods": {"estimators": [], "predictors": "methods:Slow"}}
    short = {"models": 12, "grid": TINY, "methods": {"predictors": []}}
    command = "-c", SHORT_RUN, json.dumps(short), tmp_path / "short", cluster.client
    second, sizes = [], []

    def start_and_await_the_second(*_):
        if not second and len({process for process, _ in notes(cluster, "Slow")}) == 2:
            second.append(cleanup.enter_context(harness.started(*command, cwd=ROOT)))
        if second and second[0].poll() is not None:
            for part in tmp_path.glob("long/parts/*.zip"):
                sizes.append(len(pl.read_parquet(zipfile.ZipFile(part).read("prediction"))))
            raise EnoughError

    with ExitStack() as cleanup:
        with pytest.raises(EnoughError):
            options = {"ray": True, "address": cluster.ray.address}
            harness.store_rows(long, tmp_path / "long", start_and_await_the_second, **options)
        _, log = second[0].communicate()
    assert (second[0].returncode, "Traceback" in log) == (0, False), log
    assert 0 < max(sizes) <= 6
    assert_frame_equal(read_table(tmp_path / "short", "estimation"), harness.without_ray(short, "estimation"))


GIVING_UP = """
import asyncio, sys
from study.sweep.cluster import connect
from study.sweep.plan import Needs
from study.sweep.pool import Slot, arrival

async def give_up():
    slot = Slot(Needs(cpus=100), {}, "never ready")
    try:
        await asyncio.wait_for(arrival(slot.group.ready()), 0.1)
    except TimeoutError:
        print("timed out")

with connect(sys.argv[1]):
    asyncio.run(give_up())
"""


def test_giving_up_a_wait_through_rays_client_is_silent(cluster):
    command = [sys.executable, "-c", GIVING_UP, cluster.client]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.stdout, "Traceback" in done.stderr) == ("timed out\n", False), done.stderr


def test_a_unit_that_no_node_can_hold_is_refused_by_a_dry_run(cluster, tmp_path):
    (design := tmp_path / "design.toml").write_text(
        "[grid]\nnodes = 200\nparents = 2\nhorizon = 100\n[methods]\nestimators = 'sparse'\npredictors = []"
    )
    options = ["--out", str(tmp_path / "out"), "--address", cluster.ray.address, "--dry-run"]
    with pytest.raises(study.StudyError, match="GB of memory, which no node of the cluster has"):
        CliRunner().invoke(app, ["run", str(design), *options], catch_exceptions=False)


def test_a_worker_outlasts_the_fit_between_two_of_its_tasks(cluster):
    async def workers():
        slot = Slot(Needs(), {}, "test")
        first = await slot.run(False, os.getpid)[0]
        await asyncio.sleep(2.5)
        return first, await slot.run(False, os.getpid)[0]

    with connect(cluster.ray.address):
        first, second = asyncio.run(workers())
    assert first == second


def test_large_units_ask_ray_for_their_memory(tmp_path):
    events = pl.DataFrame({"src": [0, 1], "dst": [1, 0]})[[0, 1] * 1_000_000].with_row_index("time")
    design = {"streams": {"data": events, "predictors": ["counts-plus", "edgebank"]}}
    lanes = Launch.checked(design, tmp_path, ray=True).plan.lanes
    assert [lane.needs.memory for lane in lanes] == [2e9, 0]


NOTEBOOK = """
import json, os, sys
import numpy as np
import study
from study.sweep.cluster import connect

def flat(states, trials, successes):
    assert "Actor" in type(__import__("ray").get_runtime_context().current_actor).__name__
    return np.zeros(states.shape[1])

class Popular:
    def fit(self, train):
        self.counts = np.bincount(train.dst, minlength=train.nodes)
    def score(self, src, time, candidates):
        return self.counts[candidates]
    def update(self, src, dst, time):
        np.add.at(self.counts, dst, 1)

before = dict(os.environ)
estimators = ["jobs.examples.least_squares:least_squares", flat]
methods = {"estimators": estimators, "predictors": [Popular, "edgebank"]}
design = {"models": 2, "mechanism": "jobs.examples.chain:chain", "grid": {"horizon": 500}, "methods": methods}
outcome = study.run_study(design, out=sys.argv[1], cpus=1)
assert outcome.run_id and outcome.failures.is_empty(), outcome
assert dict(os.environ) == before, set(os.environ.items()) ^ set(before.items())
with connect(sys.argv[2]):
    pass
"""


def test_a_notebooks_parts_run_on_ray_and_a_cluster_can_be_joined_afterwards(harness, cluster, tmp_path):
    """The cluster has another token than the private Ray before it."""
    command = [sys.executable, "-c", NOTEBOOK, tmp_path, cluster.ray.address]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert set(read_table(tmp_path, "prediction")["predictor"]) == {"__main__:Popular", "edgebank"}
    design = {"models": 2, "mechanism": "jobs.examples.chain:chain", "grid": {"horizon": 500}}
    methods = {"estimators": "jobs.examples.least_squares:least_squares", "predictors": []}
    assert_frame_equal(
        read_table(tmp_path, "estimation").filter(pl.col("estimator") != "__main__:flat"),
        harness.without_ray({**design, "methods": methods}, "estimation"),
    )
    assert len(harness.runs(tmp_path)) == 1 + 4
    assert "least_squares" in (tmp_path / "report.html").read_text()


def test_losing_an_actor_and_then_a_node_changes_nothing(harness, cluster, tmp_path):
    design = {"models": 150, "grid": {"p": 0.3, "sigma": [1, 2]}, "methods": {"predictors": []}}
    expected, (doomed,), lost = harness.without_ray(design, "estimation"), cluster.ray.worker_nodes, []

    def processes(node):
        return psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True)

    def actors(node):
        return harness.named(processes(node), "ray::Estimator")

    def disturb(stage, done, total):
        """No batch is handed out until this returns."""
        if stage == "running" and 0 < done < total and not lost:
            harness.wait_for(lambda: actors(doomed))
            (actor,) = harness.wait_for(lambda: actors(cluster.ray.head_node))
            lost.extend(harness.named(processes(doomed), "ray::"))
            actor.kill()
            cluster.ray.remove_node(doomed, allow_graceful=False)

    harness.store_rows(design, tmp_path, disturb, ray=True, address=cluster.ray.address)
    assert lost
    assert_frame_equal(read_table(tmp_path, "estimation"), expected, check_exact=True)
    assert not (tmp_path / "failures.parquet").exists()
    harness.wait_for(lambda: not harness.alive(lost))
