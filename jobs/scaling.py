"""Strong and weak scaling over CPUs and nodes, plotted and logged to MLflow.

python jobs/scaling.py --out results/scaling
"""

import secrets
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import click
import numpy as np
import polars as pl
from matplotlib.figure import Figure

import study
from study.cli.app import Command
from study.cli.progress import progress_bar
from study.results import tracking
from study.results.local_mlflow import local_uri
from study.sweep import environment, plan
from study.sweep.homes import results_folder

_TOKEN = secrets.token_hex(32)
SHARES = {"tasks": "#0072B2", "actors": "#009E73", "transfer": "#E69F00", "idle": "#BBBBBB"}


@contextmanager
def local_nodes(count: int) -> Iterator[str]:
    """A head without CPUs and `count` nodes of one CPU each, all on this machine's loopback."""
    from ray.cluster_utils import Cluster

    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN}
    with tempfile.TemporaryDirectory() as home, environment.temporarily(token), environment.on_loopback():
        with environment.temporarily(environment.private_home(Path(home))), environment.lean_head():
            cluster = Cluster(
                initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False}
            )
        try:
            for _ in range(count):
                cluster.add_node(num_cpus=1)
            yield cluster.address
        finally:
            cluster.shutdown()


def design_of(models: int) -> dict[str, Any]:
    return {"name": "scaling", "models": models, "methods": {"estimators": ["mle"], "predictors": []}}


def project_large_cluster(cores: int, models: int, address: str | None) -> dict[str, float]:
    """The driver's cost with the long batches of a long study on a large cluster.

    What the driver spends while no batch comes or goes does not grow with the cluster. It is taken as the
    median between two reports of progress, and left out.
    """
    readings = []

    def read_clock(stage: str, done: int, total: int) -> None:
        if stage == "running":
            readings.append(time.process_time())

    seconds = plan.MOST_STRETCH * plan.LONGEST_BATCH
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.multiple(plan, SHORTEST_BATCH=seconds, LONGEST_BATCH=seconds),
    ):
        options = {"cpus": cores, "address": address, "progress": read_clock}
        usage = study.run_study(design_of(models), out=folder, **options).usage
    driver = usage.driver - len(readings) * np.median(np.diff(readings))
    return {
        "long_batch_driver_microseconds_per_history": 1e6 * driver / usage.units,
        "long_batch_projected_saturation_cores": (usage.tasks + usage.actors) / driver,
    }


def measure(axis: str, cores: int, models: int, address: str | None) -> dict[str, Any]:
    """Time the paper's grid, estimation only, from the first batch sent to the last one stored."""
    design = design_of(models)
    cluster = local_nodes(cores) if axis == "nodes" else nullcontext(address)
    with tempfile.TemporaryDirectory() as folder, progress_bar() as progress, cluster as address:
        outcome = study.run_study(design, out=folder, cpus=cores, address=address, progress=progress)
    usage = outcome.usage
    if len(outcome.failures) or usage.most_cpus < cores:
        raise SystemExit(
            f"the run on {cores} CPUs got {usage.most_cpus} and had {len(outcome.failures)} failures"
        )
    offered = usage.wall * cores
    return {
        "histories": usage.units,
        "seconds": usage.wall,
        "throughput": usage.units / usage.wall,
        "tasks": usage.tasks / offered,
        "actors": usage.actors / offered,
        "transfer": usage.transfer / offered,
        "idle": 1 - usage.slots / offered,
        "driver": usage.driver / usage.wall,
        "driver_microseconds_per_history": 1e6 * usage.driver / usage.units,
        "projected_saturation_cores": (usage.tasks + usage.actors) / usage.driver,
    }


def draw(table: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    throughput, efficiency, shares = figure.subplots(1, 3, width_ratios=[1, 1, 1.5])
    for (axis, kind), rows in table.group_by("axis", "kind", maintain_order=True):
        style = {"color": "#0072B2" if axis == "cpus" else "#D55E00", "ls": "-" if kind == "strong" else "--"}
        throughput.plot(rows["cores"], rows["throughput"], marker="o", label=f"{kind}, over {axis}", **style)
        efficiency.plot(rows["cores"], rows["efficiency"], marker="o", **style)
    ticks = table["cores"].unique().to_list()
    throughput.set(xlabel="Cores", ylabel="Histories per second", ylim=(0, None), xticks=ticks)
    efficiency.set(xlabel="Cores", ylabel="Efficiency against the fewest cores", ylim=(0, 1.1), xticks=ticks)
    throughput.legend(frameon=False)

    labels = [f"{kind}, {axis} = {cores}" for kind, axis, cores in table["kind", "axis", "cores"].rows()]
    left = pl.zeros(len(table), eager=True)
    for share, colour in SHARES.items():
        shares.barh(labels, table[share], left=left, color=colour, label=share)
        left += table[share]
    shares.plot(table["driver"], labels, "k|", markersize=10, label="driver (of one core)")
    shares.set(xlabel="Share of the cores' time", xlim=(0, 1))
    shares.invert_yaxis()
    shares.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return figure


def log(table: pl.DataFrame, projection: dict[str, float], folder: Path, uri: str | None) -> None:
    client = tracking.open_client(uri or local_uri(folder))
    experiment = tracking.experiment_for(client, "scaling", folder)
    parent = client.create_run(experiment, run_name="scaling")
    for row in table.iter_rows(named=True):
        params = {key: str(row.pop(key)) for key in ("kind", "axis", "cores")}
        tags = {"mlflow.parentRunId": parent.info.run_id}
        tracking.update_run(
            client, client.create_run(experiment, tags=tags, run_name=" ".join(params.values())), params, row
        )
    for name in ("scaling.csv", "scaling.png"):
        client.log_artifact(parent.info.run_id, str(folder / name))
    tracking.update_run(client, parent, {}, projection)


@click.command(cls=Command, context_settings={"show_default": True})
@click.option("--out", required=True, help="A folder for scaling.csv, scaling.png and mlflow.db.")
@click.option("--cores", default="1,2", help="The core counts to try.")
@click.option(
    "--models",
    type=click.IntRange(min=1),
    default=550,
    help="Models per grid point and core, at the most cores.",
)
@click.option("--address", help="Scale over this cluster's CPUs.")
@click.option("--tracking-uri")
def main(out: str, cores: str, models: int, address: str | None, tracking_uri: str | None) -> None:
    """Strong scaling keeps the work fixed; weak scaling keeps the work per core fixed."""
    folder = results_folder(out, tracking_uri)
    counts = sorted(map(int, cores.split(",")))
    rows, measured = [], {}
    for axis in ("cpus",) if address or environment.inside_job() else ("cpus", "nodes"):
        for kind in ("strong", "weak"):
            for count in counts:
                setting = axis, count, models * (count if kind == "weak" else counts[-1])
                measured[setting] = measured.get(setting) or measure(*setting, address)
                rows.append({"axis": axis, "kind": kind, "cores": count, **measured[setting]})
    per_core = pl.col("throughput") / pl.col("cores")
    table = pl.DataFrame(rows).with_columns(efficiency=per_core / per_core.first().over("axis", "kind"))

    folder.mkdir(parents=True, exist_ok=True)
    table.write_csv(folder / "scaling.csv")
    draw(table).savefig(folder / "scaling.png", dpi=130)
    projection = project_large_cluster(counts[-1], models * counts[-1], address)
    log(table, projection, folder, tracking_uri)
    print(table.write_csv(float_precision=3), end="")
    saturation = table.filter(cores=counts[-1])["projected_saturation_cores"].min()
    cost, cores_at_most = projection.values()
    print("Projections, not measurements, of the busy cores at which the driver saturates:")
    print(f"{saturation:,.0f} with these runs' batches")
    print(f"{cores_at_most:,.0f} with a large cluster's, at {cost:.1f} microseconds a history")


if __name__ == "__main__":
    main()
