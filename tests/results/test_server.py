"""A real MLflow server on loopback, with its artifacts in a real S3 store if SeaweedFS is there."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import yaml
from click.testing import CliRunner
from polars.testing import assert_frame_equal

from study.cli.app import app
from study.results.artifacts import fetch_study
from study.results.folder import read_layout, read_manifest, read_table
from study.results.local_mlflow import local_uri, make_empty
from study.results.publisher import Publisher
from study.results.tracking import MLFLOW_QUIET, find_runs, open_client
from study.sweep import environment

ROOT = Path(__file__).parents[2]
INSIDE_JOB = {"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}"}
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
import os, time

def fit(states, trials, successes):
    while not os.path.exists(GATE):
        time.sleep(0.1)
    return 0.0 * states[0]
"""


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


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


def autoscaling_config(gcs):
    """Up to two workers, which Ray's autoscaler starts on this machine."""
    worker = {"resources": {"CPU": 1, "object_store_memory": 500_000_000}, "node_config": {}}
    no_commands = "initialization setup head_setup worker_setup head_start_ray worker_start_ray"
    return {
        "cluster_name": "fake",
        "max_workers": 2,
        "idle_timeout_minutes": 0.05,
        "upscaling_speed": 1.0,
        "provider": {
            "type": "fake_multinode",
            "gcs_address": f"127.0.0.1:{gcs}",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "cpu": worker | {"min_workers": 0, "max_workers": 2},
        },
        "file_mounts_sync_continuously": False,
        **{key: {} for key in ("auth", "docker", "file_mounts")},
        **{key: [] for key in ("cluster_synced_files", "rsync_exclude", "rsync_filter")},
        **{f"{kind}_commands": [] for kind in no_commands.split()},
    }


@contextmanager
def autoscaling_head(harness, home):
    """A head with no CPUs. Yields a way to submit a job from a folder, and one to count the workers."""
    gcs, dashboard, agent, client = (harness.free_port() for _ in range(4))
    patience = {"RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "240"}
    variables = os.environ | harness.loopback(home) | patience
    (home / "fake.yaml").write_text(yaml.safe_dump(autoscaling_config(gcs)))
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as ray_folder,
        harness.started(
            *(*RAY, "start", "--head", "--block", "--num-cpus=0", "--node-ip-address=127.0.0.1"),
            *(f"--port={gcs}", "--dashboard-host=127.0.0.1", f"--dashboard-port={dashboard}"),
            *(f"--dashboard-agent-listen-port={agent}", f"--ray-client-server-port={client}"),
            *(f"--autoscaling-config={home / 'fake.yaml'}", "--include-log-monitor=false"),
            env=variables
            | {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_TMPDIR": ray_folder},
            **QUIET,
        ) as head,
    ):

        def submit(folder, *entry):
            options = f"--address=http://127.0.0.1:{dashboard}", f"--working-dir={folder}"
            command = *RAY, "job", "submit", *options, "--", sys.executable, *entry
            return harness.started(*command, env=variables, stderr=subprocess.STDOUT)

        def workers():
            raylets, nodes = harness.named(harness.alive(head.children(recursive=True)), "raylet/raylet"), 0
            for raylet in raylets:
                # A raylet's child has its name until it has started.
                with suppress(psutil.NoSuchProcess):
                    nodes += raylet.parent() not in raylets
            return nodes - 1

        harness.wait_for(lambda: all(map(harness.listens, (dashboard, agent))))
        yield submit, workers


def test_a_job_that_loses_its_head_grows_a_new_cluster_and_delivers_the_same_tables(
    harness, server, tmp_path, monkeypatch
):
    upload, gate = tmp_path / "upload", tmp_path / "gate"
    for name in ("study", "jobs"):
        shutil.copytree(ROOT / name, upload / name)
    (upload / "gated.py").write_text(f"GATE = {str(gate)!r}{GATED}")
    (upload / "survivor.toml").write_text(JOB)
    entry = "jobs/run.py", "survivor.toml", "--out", "survivor", "--tracking-uri", server
    client = open_client(server)

    def parents():
        return [run for run in find_runs(client, "study.key", "parent") if run.info.run_name == "survivor"]

    def has_sent_parts():
        return any(client.list_artifacts(run.info.run_id, "parts") for run in parents())

    # All that matters of the first head is the job's own process, and a disk that the second cannot see.
    first_head = os.environ | environment.private_home(tmp_path / "first") | INSIDE_JOB
    with harness.started(*entry, "--no-ray", cwd=upload, env=first_head) as job:
        harness.wait_for(lambda: job.poll() is not None or has_sent_parts(), pause=1)
        assert job.poll() is None, job.communicate()
    shutil.rmtree(tmp_path / "first" / "study-results")
    assert [run.info.status for run in parents()] == ["RUNNING"]
    fetch_study("survivor", server, tmp_path / "partial")
    assert 4 <= (missing := read_manifest(tmp_path / "partial")["missing"]) < 8

    with autoscaling_head(harness, tmp_path / "second") as (submit, workers):
        assert workers() == 0
        with submit(upload, *entry) as job:
            harness.wait_for(lambda: workers() == 2 or job.poll() is not None, pause=0.5)
            grew = job.poll() is None
            gate.touch()
            printed, _ = job.communicate(timeout=400)
        assert (job.returncode, grew) == (0, True), printed
        harness.wait_for(lambda: workers() == 0, pause=0.5)
    assert f"Computed {missing} units" in printed
    (parent,) = parents()
    assert parent.info.status == "FINISHED"
    run_id, fetched = parent.info.run_id, tmp_path / "fetched"
    assert not any(client.list_artifacts(run_id, run.path) for run in client.list_artifacts(run_id, "parts"))
    assert len(client.search_runs([parent.info.experiment_id])) == 3
    assert "Report: " in command("fetch", "survivor", "--tracking-uri", server, "--out", fetched).output
    monkeypatch.setattr(sys, "path", [*sys.path, str(upload)])
    expected = harness.store_rows(upload / "survivor.toml", tmp_path / "expected")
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


def test_a_job_and_a_report_fail_if_their_server_never_answers(tmp_path, caplog):
    (design := tmp_path / "design.toml").write_text(JOB.replace(', "gated:fit"', ""))
    patience = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "1", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    with (
        environment.temporarily(environment.private_home(tmp_path) | INSIDE_JOB | patience),
        socket.create_server(("127.0.0.1", 0)) as mute,
    ):
        options = "--no-ray", "--tracking-uri", f"http://me:secret@127.0.0.1:{mute.getsockname()[1]}"
        early = command("run", design, "--out", "relative", *options)
        late = command("run", design, "--out", tmp_path / "absolute", *options)
        report = command("report", tmp_path / "absolute", *options[1:])
    assert (early.exit_code, late.exit_code, report.exit_code) == (1, 1, 1)
    assert "MLflow was not updated" in report.stderr
    assert "results go to MLflow, which failed" in str(early.exception)
    assert "results are on the head only" in str(late.exception)
    assert len(read_table(tmp_path / "absolute", "estimation")) == 4
    assert "secret" not in f"{early.exception}{late.output}{report.output}{caplog.text}"
