"""The arguments and options that several commands share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

PATH = click.Path(path_type=Path)

data = click.argument("data", help="An edge list, or a benchmark such as tgbl-wiki.")
data_root = click.option("--data-root", type=PATH, metavar="DIR", help="The folder that holds benchmarks.")
_columns = click.option("--columns", metavar="SRC,DST,TIME", help="The columns, by name or 1-based position.")
_bipartite = click.option(
    "--bipartite/--no-bipartite",
    default=None,
    help="Keep equal source and destination ids apart. By default only where the file says so.",
)
skip_bad_rows = click.option(
    "--skip-bad-rows", is_flag=True, help="Leave out and count the rows that cannot be read."
)
_protocol = click.option(
    "--protocol",
    metavar="tgb|dyglib",
    help="That leaderboard's schedule, negatives and metrics. Other options override it.",
)
_schedule = click.option(
    "--schedule",
    metavar="strict|event|batch:N",
    help="When a scored event joins the history. By default the protocol's, or strict.",
)
negatives = click.option(
    "--negatives",
    metavar="RULE",
    help="all, uniform:N, historical:N, unfiltered or official. By default a benchmark's official lists, "
    "and historical:1000 for a file.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print only a JSON list.")

# Each command gives these its own help.
out = partial(click.option, "--out", type=PATH, metavar="DIR")
predictors = partial(click.option, "--predictor", "predictors", multiple=True, metavar="NAME")
seed = partial(click.option, "--seed", type=click.IntRange(min=0), default=0, metavar="N")


def reading(command: Callable) -> Callable:
    """How an edge list is read."""
    return _columns(_bipartite(skip_bad_rows(command)))


def ranking(command: Callable) -> Callable:
    """A protocol, and the options that override it."""
    return _protocol(_schedule(negatives(command)))
