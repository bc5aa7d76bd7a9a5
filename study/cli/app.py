"""The `study` command."""

import sys

import typer

from study.cli import check, diagnose, download, evaluate, exchange, fit, serve, servers, studies
from study.errors import StudyError
from study.terminal import printable

app = typer.Typer(
    help="Separate what a temporal link predictor failed to learn from what nobody could have predicted.",
    epilog="Example: study run --out results/paper",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (studies, servers, evaluate, diagnose, check, diagnose, download, serve, exchange, fit):
    app.add_typer(group.commands)


def main() -> None:
    try:
        app(prog_name="study")
    except (StudyError, OSError) as error:
        sys.exit("\n".join(map(printable, f"error: {error}".split("\n"))))
    except MemoryError:
        sys.exit(
            "error: out of memory: use a smaller input, or a larger machine (sizes are in docs/speed.md)"
        )
