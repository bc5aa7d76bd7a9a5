"""The `study` command."""

import sys
from typing import Any

import typer
from typer.core import TyperGroup

from study.cli import check, diagnose, download, evaluate, exchange, fit, serve, servers, studies, twin
from study.collector import collect_rarely
from study.errors import StudyError
from study.terminal import printable

SECTIONS = {
    "Run a study": "init run report ui explore fetch replay",
    "Score a model against an exact optimum": "check generate score twin",
    "Score a model on real data": "evaluate diagnose export download",
    "Use a predictor": "train update top",
    "Analyse contacts": "fit",
}


class _Sections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in SECTIONS.items():
            listed = [(name, self.commands[name]) for name in names.split()]
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), own.get_short_help_str(200)) for name, own in listed])


app = typer.Typer(
    cls=_Sections,
    help="Separate what a temporal link predictor failed to learn from what nobody could have predicted.",
    epilog="Example: study run --out results/paper",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (studies, servers, evaluate, check, diagnose, download, serve, exchange, fit, twin):
    app.add_typer(group.commands)


def main() -> None:
    collect_rarely()
    try:
        app(prog_name="study")
    except (StudyError, OSError) as error:
        sys.exit("\n".join(map(printable, f"error: {error}".split("\n"))))
    except MemoryError:
        sys.exit(
            "error: out of memory: use a smaller input, or a larger machine (sizes are in docs/speed.md)"
        )
