"""The command that serves the explorer."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from study.errors import StudyError

commands = typer.Typer()

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the notebook inside the package, and a checkout beside it.
_DASHBOARDS = (_PACKAGE if (_PACKAGE / "dashboards").is_dir() else _PACKAGE.parent) / "dashboards"
_OFFLINE = {"MARIMO_SERVER_SKIP_UPDATE_CHECK": "1", "MARIMO_TRACING": "false"}


@commands.command(epilog="Example: study explore results/paper results/noise --port 2718")
def explore(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="One or more studies' folders.")],
    port: Annotated[int, typer.Option(min=1, max=65535)] = 2718,
) -> None:
    """Filter, chart, compare and replay studies in a browser, on this machine only."""
    import socket

    from study.tables import read_manifest

    for folder in folders:
        read_manifest(folder)
    if find_spec("marimo") is None:
        raise StudyError("the explorer needs marimo: pip install 'temporal-tradeoff[explorer]'")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise StudyError(f"port {port} is taken or not allowed: choose another --port") from None

    print(
        f"The explorer will answer at http://127.0.0.1:{port} in a few seconds. Ctrl-C stops it.", flush=True
    )
    options = ["--host", "127.0.0.1", "--port", str(port), "--headless", "--no-sandbox", "--no-check"]
    paths = dict.fromkeys(str(folder.resolve()) for folder in folders)
    command = [
        "-m",
        "marimo",
        "--quiet",
        "--yes",
        "run",
        str(_DASHBOARDS / "explorer.py"),
        *options,
        "--",
        *paths,
    ]
    os.execve(sys.executable, [sys.executable, *command], os.environ | _OFFLINE)
