"""Users' code on a shared cluster of two CPUs and one logical GPU, on loopback."""

import os
import secrets
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
import tomli_w
from polars.testing import assert_frame_equal

from study.results.folder import read_table
from study.sweep import environment
from study.sweep.launch import Launch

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

class Leaks(Base):
    kept = []
    def act(self, train):
        self.kept.append(np.ones(40_000_000))

class Hangs(Base):
    def act(self, train):
        try:
            os.close(os.open(os.path.join(FOLDER, "hung"), os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return
        time.sleep(1e4)

class Raises(Base):
    def act(self, train):
        raise ValueError("always wrong")

class Slow(Base):
    def act(self, train):
        time.sleep(0.5)
"""


@pytest.fixture(scope="module")
def cluster(harness, tmp_path_factory):
    folder, port, client_port = tmp_path_factory.mktemp("cluster"), harness.free_port(), harness.free_port()
    variables = os.environ | environment.RAY_LOOPBACK | environment.private_home(folder / "home")
    variables["RAY_AUTH_MODE"] = "token"
    # The token lies in the home folder, as on a user's machine.
    (folder / "home" / ".ray").mkdir()
    (folder / "home" / ".ray" / "auth_token").write_text(secrets.token_hex(32))
    (folder / "methods.py").write_text(f"FOLDER = {str(folder)!r}{METHODS}")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as ray_folder,
        harness.started(
            *("-m", "ray.scripts.scripts", "start", "--head", "--block", "--node-ip-address=127.0.0.1"),
            *("--num-cpus=2", "--num-gpus=1", "--memory=8000000000", "--object-store-memory=200000000"),
            *(f"--port={port}", f"--ray-client-server-port={client_port}", "--include-dashboard=false"),
            f"--dashboard-agent-listen-port={harness.free_port()}",
            env=(variables := variables | {"RAY_TMPDIR": ray_folder}),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ),
    ):
        harness.wait_for(lambda: harness.listens(client_port))
        address, client = f"127.0.0.1:{port}", f"ray://127.0.0.1:{client_port}"
        yield SimpleNamespace(address=address, client=client, environment=variables, folder=folder)


def started(harness, cluster, out, design, *options, address=None):
    out.with_suffix(".toml").write_text(tomli_w.dumps(design))
    command = (
        "-m",
        "study",
        "run",
        out.with_suffix(".toml"),
        "--out",
        out,
        "--address",
        address or cluster.address,
    )
    return harness.started(*command, *options, cwd=cluster.folder, env=cluster.environment)


def notes(cluster, name):
    """The process and the GPU of each unit that was begun."""
    return [line.split() for line in (cluster.folder / name).read_text().splitlines()]


def test_users_code_gets_its_gpu_and_cannot_stop_the_rest(harness, cluster, tmp_path):
    names = [f"methods:{name}" for name in ("Hangs", "Warns", "Leaks", "Raises")]
    design = {"models": 8, "grid": TINY, "methods": {"estimators": [], "predictors": names}}
    # Compiling must not count against the time limit.
    harness.without_ray({**design, "models": 1, "methods": {"predictors": "edgebank"}}, "prediction")
    design["resources"] = {"gpus": 0.5, "timeout_minutes": 0.4}
    with started(harness, cluster, tmp_path / "out", design) as run:
        _, log = run.communicate(timeout=400)
    assert run.returncode == 1, log
    stored = dict(read_table(tmp_path / "out", "prediction")["predictor"].value_counts().rows())
    assert stored == {"methods:Hangs": 7, "methods:Warns": 8, "methods:Leaks": 8}, log
    errors = read_table(tmp_path / "out", "failures")["error"]
    assert errors.str.contains("ended after 0.4 minutes").sum() == 1
    assert errors.str.contains("ValueError: always wrong").sum() == 8
    assert len(notes(cluster, "Raises")) < 8
    assert {gpu for _, gpu in notes(cluster, "Warns")} == {"0"}
    assert len({process for process, _ in notes(cluster, "Leaks")}) > 2
    for line in ("Warns warned: UserWarning: the step is large", "Warns warned: the loss is flat"):
        assert log.count(line) == 1
    assert "methods:Raises failed on a unit: ValueError: always wrong" in log
    assert "s] running: " in log
    assert "Traceback" not in log


def test_a_slow_method_is_stored_as_it_goes_and_lets_a_short_run_through(harness, cluster, tmp_path):
    long = {"models": 2000, "grid": TINY, "methods": {"estimators": [], "predictors": "methods:Slow"}}
    short = {"models": 12, "grid": TINY, "methods": {"predictors": []}}
    with started(harness, cluster, tmp_path / "long", long) as first:
        harness.wait_for(
            lambda: (cluster.folder / "Slow").exists() and len({*map(tuple, notes(cluster, "Slow"))}) == 2
        )
        with started(harness, cluster, tmp_path / "short", short, address=cluster.client) as second:
            _, log = second.communicate(timeout=400)
        assert (second.returncode, first.poll()) == (0, None), log
        assert "Traceback" not in log
        sizes = [
            len(pl.read_parquet(zipfile.ZipFile(part).read("prediction")))
            for part in tmp_path.glob("long/parts/*.zip")
        ]
    assert 0 < max(sizes) <= 6
    assert_frame_equal(read_table(tmp_path / "short", "estimation"), harness.without_ray(short, "estimation"))


def test_a_unit_that_no_node_can_hold_is_refused_by_a_dry_run(harness, cluster, tmp_path):
    grid = {"nodes": 200, "parents": 2, "sigma": 1, "horizon": 100}
    design = {"grid": grid, "methods": {"estimators": "sparse", "predictors": []}}
    with started(harness, cluster, tmp_path / "out", design, "--dry-run") as run:
        assert "GB of memory, which no node of the cluster has" in run.communicate(timeout=200)[1]


def test_large_units_ask_ray_for_their_memory(tmp_path):
    events = pl.DataFrame({"src": [0, 1], "dst": [1, 0]})[[0, 1] * 1_000_000].with_row_index("time")
    design = {"streams": {"data": events, "predictors": ["counts-plus", "edgebank"]}}
    lanes = Launch.checked(design, tmp_path, ray=True, address=None, cpus=None).plan.lanes
    assert [lane.needs.memory for lane in lanes] == [2e9, 0]


def test_a_ray_that_cannot_start_takes_one_line(study_command, tmp_path):
    (tmp_path / "file").touch()
    result = study_command(
        "run",
        ROOT / "jobs/smoke.toml",
        "--out",
        tmp_path / "out",
        env=os.environ | {"RAY_TMPDIR": str(tmp_path / "file")},
    )
    assert result.stderr.splitlines()[-1].startswith("error: cannot start a local Ray"), result.stderr
    assert "Traceback" not in result.stderr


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
outcome = study.run_study(design, out=sys.argv[1])
assert outcome.run_id and outcome.failures.is_empty(), outcome
assert dict(os.environ) == before, set(os.environ.items()) ^ set(before.items())
with connect(sys.argv[2]):
    pass
"""


def test_a_notebooks_parts_run_on_ray_and_a_cluster_can_be_joined_afterwards(harness, cluster, tmp_path):
    """The cluster has another token than the private Ray before it."""
    command = [sys.executable, "-c", NOTEBOOK, tmp_path, cluster.address]
    done = subprocess.run(
        command, cwd=ROOT, env=cluster.environment, capture_output=True, text=True, check=False
    )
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
