"""The `study` command."""

import sys
from typing import Any

import click

from study.cli import check, diagnose, download, evaluate, exchange, fit, serve, servers, studies, twin
from study.collector import collect_rarely
from study.errors import StudyError
from study.terminal import printable

SECTIONS = {
    "Run a study": [
        studies.init,
        studies.run,
        studies.report,
        servers.ui,
        servers.explore,
        studies.fetch,
        studies.replay,
    ],
    "Score a model against an exact optimum": [check.check, exchange.generate, exchange.score, twin.twin],
    "Score a model on real data": [evaluate.evaluate, diagnose.diagnose, diagnose.export, download.download],
    "Use a predictor": [serve.train, serve.update, serve.top],
    "Analyse contacts": [fit.fit],
}


class Command(click.Command):
    """Click would exit with 1 on Ctrl-C, like a failure, and quote extra arguments unescaped."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(130)
        except click.UsageError as error:
            raise click.UsageError(printable(error.format_message()), error.ctx) from None


class _Sections(Command, click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{own.name:{width}}", own.get_short_help_str(200)) for own in commands])


app = _Sections(
    commands=[command for commands in SECTIONS.values() for command in commands],
    help="Separate what a temporal link predictor failed to learn from what nobody could have predicted.",
    epilog="Example: study run --out results/paper",
    context_settings={"show_default": True},
)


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
