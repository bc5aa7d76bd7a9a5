"""The files that set up a cluster, and the parts of Ray that we rely on."""

from pathlib import Path

import yaml

from study.sweep import environment

ROOT = Path(__file__).parents[2]


def test_the_cluster_file_is_valid_pinned_and_private(harness, tmp_path):
    from ray.autoscaler._private.util import prepare_config, validate_config

    with environment.temporarily(harness.loopback(tmp_path)):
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
    with environment.on_loopback(), environment.lean_head():
        assert services.get_node_ip_address() == "127.0.0.1"
    assert callable(AuthenticationTokenLoader.instance().reset_cache)
    assert callable(state.state.get_cluster_config)


def test_nodes_get_the_versions_that_are_tested():
    pins, tested = (set((ROOT / name).read_text().splitlines()) for name in ("pins.txt", ".ci/pins.txt"))
    assert pins < tested
