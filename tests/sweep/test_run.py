"""Whole studies on a private local Ray, through the real command line."""

import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
import tomli_w
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import study
from study.cli.app import app
from study.pipeline import refresh_view
from study.results.contents import stored_keys
from study.results.folder import read_manifest, read_table

ROOT = Path(__file__).parents[2]
PLUGIN = """
import os
import numpy as np

class Fussy:
    def fit(self, train):
        if train.nodes == 4 and os.environ.get("FUSSY"):
            raise SystemExit("four nodes are too few")
        self.counts = np.bincount(train.dst, minlength=train.nodes)

    def score(self, src, time, candidates):
        return self.counts[candidates]

    def update(self, src, dst, time):
        np.add.at(self.counts, dst, 1)
"""
BROKEN_FIRST_WORKER = """
import os, sys

class Breaker:
    def find_spec(self, name, path, target=None):
        if name == "study.sweep.work" and "default_worker" in sys.argv[0]:
            if not os.path.exists(MARK):
                open(MARK, "w").write(str(os.getpid()))
            if open(MARK).read() == str(os.getpid()):
                raise ImportError("this worker's files are gone")

MARK = os.path.join(os.path.dirname(__file__), "broken")
sys.meta_path.insert(0, Breaker())
"""
DESIGN = """
name = "mixed"
models = {models}
[grid]
nodes = [4, 11]
parents = 2
sigma = {sigma}
horizon = 300
[methods]
estimators = ["mle:known", "firth"]
predictors = ["edgebank", "fussy:Fussy"]
[streams]
data = "events.csv"
predictors = "counts"
runs = 1
"""


def test_a_study_survives_failing_units_a_broken_worker_and_a_dead_mlflow_and_is_then_extended(
    study_command, harness, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "fussy.py").write_text(PLUGIN)
    (tmp_path / "sitecustomize.py").write_text(BROKEN_FIRST_WORKER)
    rng = np.random.default_rng(0)
    pl.DataFrame(
        {"src": rng.integers(0, 20, 500), "dst": rng.geometric(0.2, 500), "time": range(500)}
    ).write_csv("events.csv")
    design, out = tmp_path / "mixed.toml", tmp_path / "out"

    design.write_text(DESIGN.format(models=1, sigma=[1]))
    monkeypatch.setenv("FUSSY", "1")
    down = f"http://me:secret@127.0.0.1:{harness.free_port()}"
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(tmp_path)])}
    first = study_command("run", design, "--out", out, "--cpus", 1, "--tracking-uri", down, env=variables)
    assert first.returncode == 1, first.stderr
    assert (tmp_path / "broken").exists()
    for line in ("s] running: ", "fussy:Fussy failed on a unit: SystemExit", "MLflow was not updated"):
        assert line in first.stderr
    assert "Traceback" not in first.stderr
    assert "secret" not in first.stdout + first.stderr
    assert read_manifest(out)["missing"] == 1
    (failure,) = read_table(out, "failures").iter_rows(named=True)
    assert failure["error"] == "SystemExit: four nodes are too few"
    assert json.loads(failure["unit"])["predictor"] == "fussy:Fussy"
    assert [len(read_table(out, name)) for name in ("estimation", "prediction", "evaluation")] == [4, 3, 1]
    assert CliRunner().invoke(app, shlex.split(failure["replay"])[1:]).output == "four nodes are too few\n"

    monkeypatch.delenv("FUSSY")
    design.write_text(DESIGN.format(models=2, sigma=[1, 30]))
    harness.log(out)
    assert read_manifest(harness.store_rows(design, out))["history"][-1]["units"] == 25
    assert not (out / "failures.parquet").exists()
    for table in ("estimation", "prediction"):
        assert_frame_equal(read_table(out, table), harness.without_ray(design, table), check_exact=True)
    assert read_table(out, "evaluation")["mrr"].item() == study.evaluate(study.read_events("events.csv")).mrr

    out = out.rename(tmp_path / "moved 100% [a]")
    outcome = study.run_study(out=out)
    assert outcome.usage.units == 0
    assert outcome.tables["estimation"].equals(read_table(out, "estimation"))
    assert outcome.figure(outcome.figures[0]).axes
    assert not (tmp_path / "out").exists()
    runs = harness.runs(out)
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    assert len(runs) == 1 + 4 * 4 + 1
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert read_table(out, "estimation")["squared_error"].is_infinite().any()
    # A figure that turned infinite with the extension is withdrawn, as NaN.
    assert not any(abs(value) > 1e300 for run in runs for value in run.data.metrics.values())
    (child,) = (run for run in runs if run.info.run_name == "firth nodes=4 sigma=1.0")
    own = read_table(out, "estimation").filter(nodes=4, sigma=1, estimator="firth")["kl"]
    assert child.data.metrics["kl_mean"] == pytest.approx(own.mean())
    assert child.data.metrics["kl_se"] == pytest.approx(own.std() / math.sqrt(2))
    artifacts = {path.name for path in (out / "mlartifacts" / parent.info.run_id / "artifacts").iterdir()}
    assert {"design.toml", "estimation.parquet", "figures", "report.html"} <= artifacts


def test_a_run_that_is_interrupted_and_then_killed_resumes_to_the_same_tables(harness, tmp_path):
    grid, methods = {"nodes": 3, "p": 0.5, "sigma": 1}, {"estimators": [], "predictors": "edgebank"}
    design = {"name": "long", "models": 100_000, "grid": grid, "methods": methods}
    (tmp_path / "long.toml").write_text(tomli_w.dumps(design))
    arguments = ("run", tmp_path / "long.toml", "--out", tmp_path, "--cpus", 1)
    for ending in (signal.SIGINT, signal.SIGKILL):
        with harness.started("-m", "study", *arguments) as driver:
            harness.wait_for(lambda: list(tmp_path.glob("parts/*.zip")))
            family, sockets = driver.children(recursive=True), []
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    sockets += member.net_connections("inet")
            with pytest.raises(study.StudyError, match="another run"):
                study.report_study(tmp_path)
            driver.send_signal(ending)
            assert driver.wait(240) == (130 if ending == signal.SIGINT else -9)
            harness.wait_for(lambda family=family: not harness.alive(family))
        assert {
            end.ip.removeprefix("::ffff:") for found in sockets for end in (found.laddr, found.raddr) if end
        } <= {"127.0.0.1", "::1"}
        assert (
            read_manifest(tmp_path)["missing"] == 100_000 - len(read_table(tmp_path, "prediction")) < 100_000
        )
        page = (tmp_path / "report.html").read_text()
        assert "incomplete" in page
        assert ("out of date" in page) == (ending == signal.SIGKILL)
        assert {run.info.status for run in harness.runs(tmp_path) if run.info.run_name == "long"} == {
            "KILLED"
        }

    design["models"] = len(stored_keys(tmp_path, "prediction")) + 5
    harness.log(harness.store_rows(design, tmp_path))
    assert read_manifest(tmp_path)["history"][-1]["units"] == 5
    assert_frame_equal(
        read_table(tmp_path, "prediction"), harness.without_ray(design, "prediction"), check_exact=True
    )
    assert not (tmp_path / "parts").exists()
    assert {run.info.run_name: run.info.status for run in harness.runs(tmp_path)} == {
        "long": "FINISHED",
        "edgebank": "FINISHED",
    }


def test_a_ray_that_cannot_start_takes_one_line(harness, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path / "file"))
    with pytest.raises(study.StudyError, match=r"^cannot start a local Ray.*$"):
        harness.store_rows({"models": 1}, tmp_path / "out", ray=True)


UNTOUCHED = """
import logging, os, sys
from study import run_study

def state():
    return dict(os.environ), os.getcwd(), logging.root.level, list(logging.root.handlers)

before = state()
design = {"streams": {"data": sys.argv[1], "predictors": "edgebank", "runs": 1}}
outcome = run_study(design, out="a", ray=False)
assert outcome.tracking_error is None, outcome.tracking_error
assert state() == before, state()[0].items() ^ before[0].items()
assert not {"ray", "mlflow"} & sys.modules.keys()
"""


def test_a_run_leaves_its_process_alone_and_two_folders_are_shown_together(harness, tmp_path, monkeypatch):
    events = Path(__file__).parents[1] / "results" / "format-1-streams" / "a.csv"
    bare = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW", "RAY"))}
    subprocess.run([sys.executable, "-c", UNTOUCHED, events], cwd=tmp_path, env=bare, check=True)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    uri, (experiment,) = refresh_view([tmp_path / "a", shutil.copytree(tmp_path / "a", tmp_path / "b")])
    runs = {run.info.run_name: run for run in harness.runs(None, uri)}
    assert sorted(runs) == ["edgebank [a]", "edgebank [b]", "study [a]", "study [b]"]
    assert {run.info.experiment_id for run in runs.values()} == {experiment}
    assert read_table(tmp_path / "a", "evaluation")["mrr"].item() in runs["study [b]"].data.metrics.values()
