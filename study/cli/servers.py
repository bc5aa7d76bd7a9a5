"""Commands that serve a study to a browser, on loopback."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from study.errors import StudyError

commands = typer.Typer()

Port = Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")]

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the notebook inside the package, and a checkout beside it.
_DASHBOARDS = (_PACKAGE if (_PACKAGE / "dashboards").is_dir() else _PACKAGE.parent) / "dashboards"
_MARIMO_OFFLINE = {"MARIMO_SERVER_SKIP_UPDATE_CHECK": "1", "MARIMO_TRACING": "false"}


@commands.command(epilog="Example: study ui results/paper --port 5000")
def ui(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A study's folder.")], port: Port = 5000
) -> None:
    """Open MLflow on a study."""
    from study.pipeline import report_study
    from study.results.local_mlflow import DATABASE, follow_folder, local_uri
    from study.results.tracking import MLFLOW_QUIET

    address = _free_address(port)
    if not (folder / DATABASE).exists() and (problem := report_study(folder).tracking_error):
        raise StudyError(f"could not log {folder} to MLflow: {problem}")
    follow_folder(folder)
    options = [
        "--backend-store-uri",
        local_uri(folder),
        "--workers",
        "1",
        "--uvicorn-opts",
        "--no-access-log",
    ]
    # A folder's own database has one experiment.
    page = f"{port}/#/experiments/1/runs?workflowType=machine_learning"
    _serve("MLflow", page, ["mlflow", "ui", *options, *address], MLFLOW_QUIET)


@commands.command(epilog="Example: study explore results/paper results/noise --port 2718")
def explore(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="One or more studies' folders.")],
    port: Port = 2718,
) -> None:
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
