"""Commands that serve a study to a browser, on loopback."""

import json
import os
import re
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import click

from study.cli.options import PATH
from study.errors import StudyError

_port = partial(click.option, "--port", type=click.IntRange(1, 65535), metavar="N", help="On 127.0.0.1.")


_PACKAGE = Path(__file__).parents[1]
# A wheel carries the notebook inside the package, and a checkout beside it.
_DASHBOARDS = (_PACKAGE if (_PACKAGE / "dashboards").is_dir() else _PACKAGE.parent) / "dashboards"
_MARIMO_OFFLINE = {"MARIMO_SERVER_SKIP_UPDATE_CHECK": "1", "MARIMO_TRACING": "false"}


@click.command(epilog="Example: study ui results/paper results/noise --port 5000")
@click.argument(
    "places",
    nargs=-1,
    required=True,
    metavar="DIR... | URI",
    help="Studies' folders, or one MLflow database.",
)
@_port(default=5000)
def ui(places: tuple[str, ...], port: int) -> None:
    """Open MLflow on one or more studies."""
    from study.pipeline import refresh_view
    from study.results.tracking import MLFLOW_QUIET, is_server, study_experiments

    address = _free_address(port)
    if not any("://" in place for place in places):
        uri, experiments = refresh_view([Path(place) for place in places])
    elif len(places) > 1:
        raise StudyError("give folders, or one URI: `study report DIR --tracking-uri URI` adds a study to it")
    elif is_server(uri := places[0]):
        print(f"That server shows its own studies: open {re.sub(r'://.*@', '://', uri)} in a browser.")
        return
    else:
        experiments = study_experiments(uri)
    if len(experiments) == 1:
        page = f"experiments/{experiments[0]}/runs?workflowType=machine_learning"
    else:
        page = f"compare-experiments/s?experiments={quote(json.dumps(experiments, separators=(',', ':')))}"
    command = ["mlflow", "ui", "--workers", "1", "--uvicorn-opts", "--no-access-log", *address]
    # The address may hold a password, which an argument would show to every user of the machine.
    _serve("MLflow", f"{port}/#/{page}", command, MLFLOW_QUIET | {"MLFLOW_BACKEND_STORE_URI": uri})


@click.command(epilog="Example: study explore results/paper results/noise --port 2718")
@click.argument(
    "folders", type=PATH, nargs=-1, required=True, metavar="DIR...", help="One or more studies' folders."
)
@_port(default=2718)
def explore(folders: tuple[Path, ...], port: int) -> None:
    """Filter, chart, compare and replay studies in a browser."""
    from study.results.folder import read_manifest

    for folder in folders:
        read_manifest(folder)
    if find_spec("marimo") is None:
        raise StudyError("the explorer needs marimo: pip install marimo")
    options = [*_free_address(port), "--headless", "--no-sandbox", "--no-check"]
    paths = dict.fromkeys(str(folder.resolve()) for folder in folders)
    command = ["marimo", "--quiet", "--yes", "run", str(_DASHBOARDS / "explorer.py"), *options, "--", *paths]
    _serve("The explorer", str(port), command, _MARIMO_OFFLINE)


def _free_address(port: int) -> list[str]:
    import socket

    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise StudyError(f"port {port} is taken or not allowed: choose another --port") from None
    return ["--host", "127.0.0.1", "--port", str(port)]


def _serve(name: str, page: str, command: list[str], variables: dict[str, str]) -> None:
    print(f"{name} will answer at http://127.0.0.1:{page} in a few seconds. Ctrl-C stops it.", flush=True)
    os.execve(sys.executable, [sys.executable, "-m", *command], os.environ | variables)
