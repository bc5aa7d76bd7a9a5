"""Studies on real clusters, all on loopback."""

import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from study.sweep import environment

ROOT = Path(__file__).parents[2]
RAY = ("-m", "ray.scripts.scripts")


def named(processes, part):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if part in " ".join(process.cmdline()[:1]):
                found.append(process)
    return found


def test_losing_an_actor_and_then_a_node_changes_nothing(harness, long_study, loopback, tmp_path):
    from ray.cluster_utils import Cluster

    design, check = long_study
    out, before = tmp_path / "out", set(psutil.Process().children(recursive=True))
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
    try:
        nodes = [cluster.add_node(num_cpus=1) for _ in range(2)]
        with harness.started(
            "-m", "study", "run", design, "--out", out, "--address", cluster.address
        ) as driver:
            survivor = psutil.Process(nodes[1].all_processes["raylet"][0].process.pid)
            harness.wait_for(lambda: list(out.glob("parts/*.zip")))
            (actor,) = harness.wait_for(lambda: named(survivor.children(recursive=True), "ray::Estimator"))
            family = set(psutil.Process().children(recursive=True)) - before
            actor.kill()
            cluster.remove_node(nodes[0], allow_graceful=False)
            assert not (out / "estimation.parquet").exists()
            _, errors = driver.communicate(timeout=400)
            assert driver.returncode == 0, errors
    finally:
        cluster.shutdown()
    check(out)
    harness.wait_for(lambda: not harness.alive(family))


def test_a_job_grows_a_cluster_from_no_workers_and_delivers_through_mlflow(
    study_command, harness, long_study, loopback, tmp_path
):
    design, check = long_study
    gcs, dashboard, agent, mlflow = (harness.free_port() for _ in range(4))
    worker = {
        "resources": {"CPU": 1, "object_store_memory": 500_000_000},
        "node_config": {},
        "min_workers": 0,
        "max_workers": 2,
    }
    provider = {
        "type": "fake_multinode",
        "gcs_address": f"127.0.0.1:{gcs}",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    }
    no_commands = "initialization setup head_setup worker_setup head_start_ray worker_start_ray"
    config = {
        "cluster_name": "fake",
        "max_workers": 2,
        "idle_timeout_minutes": 0.05,
        "upscaling_speed": 1.0,
        "provider": provider,
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "cpu": worker,
        },
        "file_mounts_sync_continuously": False,
        **{key: {} for key in ("auth", "docker", "file_mounts")},
        **{key: [] for key in ("cluster_synced_files", "rsync_exclude", "rsync_filter")},
        **{f"{kind}_commands": [] for kind in no_commands.split()},
    }
    (tmp_path / "fake.yaml").write_text(yaml.safe_dump(config))
    uri, quiet = f"http://127.0.0.1:{mlflow}", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as ray_folder,
        harness.started(
            "-m",
            "mlflow",
            "server",
            "--host=127.0.0.1",
            f"--port={mlflow}",
            "--workers=1",
            cwd=tmp_path,
            **quiet,
        ),
        harness.started(
            *(*RAY, "start", "--head", "--block", "--num-cpus=0", "--node-ip-address=127.0.0.1"),
            *(f"--port={gcs}", "--dashboard-host=127.0.0.1", f"--dashboard-port={dashboard}"),
            *(f"--dashboard-agent-listen-port={agent}", f"--ray-client-server-port={harness.free_port()}"),
            f"--autoscaling-config={tmp_path / 'fake.yaml'}",
            env=os.environ
            | {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_TMPDIR": ray_folder},
            **quiet,
        ) as head,
    ):

        def workers():
            return len(named(harness.alive(head.children(recursive=True)), "raylet/raylet")) - 1

        harness.wait_for(lambda: all(map(harness.listens, (dashboard, agent))))
        assert workers() == 0
        entry = (sys.executable, "jobs/run.py", design, "--out", "long", "--tracking-uri", uri)
        submit = (
            *RAY,
            "job",
            "submit",
            f"--address=http://127.0.0.1:{dashboard}",
            "--working-dir",
            ".",
            "--",
        )
        with harness.started(*submit, *entry, cwd=ROOT, stderr=subprocess.STDOUT) as job:
            harness.wait_for(lambda: workers() == 2 or job.poll() is not None)
            grew = workers()
            printed, _ = job.communicate(timeout=400)
        assert (job.returncode, grew) == (0, 2), printed
        fetched = study_command("fetch", "long", "--tracking-uri", uri, "--out", tmp_path / "fetched")
        assert fetched.returncode == 0, fetched.stderr + printed
        check(tmp_path / "fetched", uri)
        harness.wait_for(lambda: workers() == 0)


def test_the_cluster_file_is_valid_pinned_and_private(loopback):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    (pin,) = (line for line in (ROOT / "pins.txt").read_text().splitlines() if line.startswith("ray=="))
    assert f"ray:{pin.removeprefix('ray==')}-" in config["docker"]["image"]
    commands = " ".join(command for key in config if key.endswith("_commands") for command in config[key])
    assert "--dashboard-host=127.0.0.1" in commands
    assert "0.0.0.0" not in commands
    assert "ray-wheels" not in commands
    types = config["available_node_types"]
    assert types["head"]["resources"]["CPU"] == types["worker"]["min_workers"] == 0
    assert all("ubuntu-24.04" in kind["node_config"]["ImageId"] for kind in types.values())


def test_a_jobs_environment_changes_with_the_pins(tmp_path, monkeypatch):
    from ray.runtime_env import RuntimeEnv

    settings, pins = (
        yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text()),
        (ROOT / "pins.txt").read_text(),
    )
    monkeypatch.chdir(tmp_path)
    keys = []
    for text in (pins, pins.replace("numpy==", "numpy>=")):
        (tmp_path / "pins.txt").write_text(text)
        keys.append(RuntimeEnv(**settings).pip_uri())
    assert keys[0] != keys[1]


def test_the_private_names_of_ray_that_we_use_have_not_moved():
    from ray._private import ray_constants, services, state
    from ray._raylet import AuthenticationTokenLoader

    assert isinstance(ray_constants.ENABLE_RAY_CLUSTER, bool)
    with environment.on_loopback():
        assert services.get_node_ip_address() == "127.0.0.1"
    assert callable(AuthenticationTokenLoader.instance().reset_cache)
    assert callable(state.state.get_cluster_config)


def test_nodes_get_the_versions_that_are_tested():
    pins, tested = (set((ROOT / name).read_text().splitlines()) for name in ("pins.txt", ".ci/pins.txt"))
    assert pins < tested
