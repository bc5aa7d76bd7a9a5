"""A real MLflow server on loopback, with its artifacts in a real S3 store if SeaweedFS is there."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from polars.testing import assert_frame_equal

from study.results.artifacts import fetch_study
from study.results.folder import read_layout, read_manifest, read_table
from study.results.local_mlflow import local_uri, make_empty
from study.results.publisher import Publisher
from study.results.tracking import MLFLOW_QUIET, find_runs, open_client
from study.sweep import environment

WEED = shutil.which("weed")
needs_s3 = pytest.mark.skipif(not WEED, reason="put SeaweedFS's `weed` on the PATH: see .ci/run")
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
RAY = ("-m", "ray.scripts.scripts")
SMALL = {
    "models": 1,
    "grid": {"nodes": 3, "p": 0.5, "sigma": 1, "horizon": 200},
    "methods": {"predictors": []},
}
JOB = """
models = 4
[grid]
nodes = 3
p = 0.5
sigma = 1
horizon = 200
[methods]
estimators = ["mle", "gated:fit"]
predictors = []
"""
GATED = """
import os, threading

def fit(states, trials, successes):
    if os.environ.get("GATED"):
        threading.Event().wait()
    return 0.0 * states[0]
"""


@contextmanager
def object_store(harness, folder):
    """A bucket called `studies`, and the variables that lead to it."""
    import boto3

    ports = {name: harness.free_port() for name in ("master", "volume", "filer", "s3")}
    variables = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}",
    }
    options = [
        *(f"-{name}.port={port}" for name, port in ports.items()),
        *(f"-{name}.port.grpc={harness.free_port()}" for name in ports),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3", "-s3.port.iceberg=0"),
        *(f"-dir={folder}", "-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0"),
    ]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        with harness.started("server", *options, program=WEED, cwd=folder, **QUIET) as weed:
            harness.wait_for(lambda: harness.listens(ports["s3"]))
            boto3.client("s3").create_bucket(Bucket="studies")
            assert {found.laddr.ip for found in weed.net_connections("inet")} == {"127.0.0.1"}
            yield


@pytest.fixture(scope="module")
def server(harness, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), harness.free_port()
    make_empty(folder)
    options = [
        "--host=127.0.0.1",
        f"--port={port}",
        "--workers=1",
        f"--backend-store-uri={local_uri(folder)}",
    ]
    with ExitStack() as stack:
        if WEED:
            stack.enter_context(object_store(harness, folder))
            options.append("--artifacts-destination=s3://studies/proxied")
        variables = os.environ | MLFLOW_QUIET
        stack.enter_context(
            harness.started("-m", "mlflow", "server", *options, cwd=folder, env=variables, **QUIET)
        )
        harness.wait_for(lambda: harness.listens(port))
        yield f"http://127.0.0.1:{port}"


@contextmanager
def job_on_new_head(harness, home, arguments, variables):
    """A submitted job. Leaving kills its head with all its processes, and deletes the head's disk."""
    gcs, dashboard, agent, client = (harness.free_port() for _ in range(4))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as ray_folder:
        variables = os.environ | environment.private_home(home) | {"RAY_TMPDIR": ray_folder, **variables}
        with harness.started(
            *(*RAY, "start", "--head", "--block", "--num-cpus=2", "--node-ip-address=127.0.0.1"),
            *(f"--port={gcs}", "--dashboard-host=127.0.0.1", f"--dashboard-port={dashboard}"),
            *(f"--dashboard-agent-listen-port={agent}", f"--ray-client-server-port={client}"),
            env=variables,
            cwd=home.parent,
            **QUIET,
        ):
            harness.wait_for(lambda: all(map(harness.listens, (dashboard, agent))))
            submit = (*RAY, "job", "submit", f"--address=http://127.0.0.1:{dashboard}", "--", sys.executable)
            with harness.started(*submit, "-m", "study", "run", *arguments, stderr=subprocess.STDOUT) as job:
                yield job
    shutil.rmtree(home / "study-results")


@needs_s3
def test_a_job_whose_head_is_killed_and_replaced_ends_with_the_same_tables(
    harness, server, loopback, tmp_path, monkeypatch
):
    (tmp_path / "gated.py").write_text(GATED)
    (design := tmp_path / "survivor.toml").write_text(JOB)
    monkeypatch.syspath_prepend(tmp_path)
    expected = harness.store_rows(design, tmp_path / "expected")
    client, arguments = open_client(server), (design, "--out", "survivor", "--tracking-uri", server)

    def parents():
        return [run for run in find_runs(client, "study.key", "parent") if run.info.run_name == "survivor"]

    with job_on_new_head(harness, tmp_path / "first", arguments, {"GATED": "1"}) as job:
        harness.wait_for(
            lambda: (
                job.poll() is not None
                or any(client.list_artifacts(run.info.run_id, "parts") for run in parents())
            ),
            pause=1,
        )
        assert job.poll() is None, job.communicate()[0]
    assert [run.info.status for run in parents()] == ["RUNNING"]
    fetch_study("survivor", server, tmp_path / "partial")
    assert 4 <= (missing := read_manifest(tmp_path / "partial")["missing"]) < 8

    with job_on_new_head(harness, tmp_path / "second", (*arguments, "--no-ray"), {}) as job:
        printed, _ = job.communicate(timeout=400)
        assert job.returncode == 0, printed
    assert f"Computed {missing} units" in printed
    (parent,) = parents()
    assert parent.info.status == "FINISHED"
    run_id = parent.info.run_id
    assert not any(client.list_artifacts(run_id, run.path) for run in client.list_artifacts(run_id, "parts"))
    fetch_study("survivor", server, fetched := tmp_path / "fetched")
    for table in read_layout(expected).tables:
        assert_frame_equal(read_table(fetched, table), read_table(expected, table), check_exact=True)
    assert (fetched / "report.html").is_file()


@needs_s3
def test_an_experiment_may_keep_its_artifacts_in_s3_directly(harness, server, tmp_path):
    open_client(server).create_experiment("direct", "s3://studies/direct")
    run_id, _ = harness.log(
        folder := harness.store_rows({**SMALL, "name": "direct"}, tmp_path / "study"), server
    )
    fetch_study(run_id, server, tmp_path / "fetched")
    assert read_table(tmp_path / "fetched", "estimation").equals(read_table(folder, "estimation"))


def test_an_earlier_head_takes_in_what_a_later_one_added(harness, server, tmp_path):
    design = {**SMALL, "name": "heads"}
    earlier = harness.store_rows(design, tmp_path / "earlier")
    later = harness.store_rows({**design, "models": 3}, shutil.copytree(earlier, tmp_path / "later"))
    harness.log(later, server)
    Publisher(earlier, server, tmp_path).restore("heads", "heads")
    harness.log(harness.store_rows(design, earlier), server)
    assert read_table(earlier, "estimation").equals(read_table(later, "estimation"))


def test_a_rate_limit_is_waited_out(harness, server, tmp_path):
    refusals = {"PUT": 3, "POST": 3, "GET": 0, "DELETE": 0}

    class Limiter(BaseHTTPRequestHandler):
        def relay(self):
            body, status, answer = (
                self.rfile.read(int(self.headers["Content-Length"] or 0)),
                429,
                b'{"message": "Wait"}',
            )
            if refusals[self.command]:
                refusals[self.command] -= 1
            else:
                behind = HTTPConnection(server.removeprefix("http://"))
                behind.request(self.command, self.path, body, dict(self.headers))
                status, answer = (response := behind.getresponse()).status, response.read()
                behind.close()
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST = do_PUT = do_DELETE = relay

    folder = harness.store_rows({**SMALL, "name": "limited"}, tmp_path / "study")
    with ThreadingHTTPServer(("127.0.0.1", 0), Limiter) as limiter:
        threading.Thread(target=limiter.serve_forever, daemon=True).start()
        try:
            harness.log(folder, f"http://127.0.0.1:{limiter.server_port}")
        finally:
            limiter.shutdown()
    assert not any(refusals.values())
    fetch_study("limited", server, tmp_path / "fetched")
    assert read_table(tmp_path / "fetched", "estimation").equals(read_table(folder, "estimation"))


def test_a_job_and_a_report_fail_if_their_server_never_answers(study_command, tmp_path):
    (design := tmp_path / "design.toml").write_text(JOB.replace(', "gated:fit"', ""))
    job = {"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}", "MLFLOW_HTTP_REQUEST_TIMEOUT": "1"}
    variables = os.environ | environment.private_home(tmp_path) | job
    with socket.create_server(("127.0.0.1", 0)) as mute:
        options = "--no-ray", "--tracking-uri", f"http://me:secret@127.0.0.1:{mute.getsockname()[1]}"
        early = study_command("run", design, "--out", "relative", *options, env=variables)
        late = study_command("run", design, "--out", tmp_path / "absolute", *options, env=variables)
        report = study_command("report", tmp_path / "absolute", *options[1:], env=variables)
    assert (early.returncode, late.returncode, report.returncode) == (1, 1, 1)
    assert "MLflow was not updated" in report.stderr
    assert "results go to MLflow, which failed" in early.stderr
    assert "results are on the head only" in late.stderr
    assert len(read_table(tmp_path / "absolute", "estimation")) == 4
    assert "secret" not in early.stderr + late.stderr
