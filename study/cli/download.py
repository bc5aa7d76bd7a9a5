"""The command that fetches a benchmark."""

from typing import Annotated

import typer

from study.cli.evaluate import DataRoot
from study.cli.progress import progress_bar

commands = typer.Typer()


@commands.command(epilog="Example: study download tgbl-wiki --data-root datasets")
def download(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A benchmark, such as tgbl-wiki or Yelp.")],
    data_root: DataRoot = None,
) -> None:
    """Fetch a benchmark from its publisher, whose terms apply to it, and make it ready to load."""
    from study.streams.reading.benchmarks import load_benchmark

    with progress_bar() as report:
        events = load_benchmark(name, data_root, download=True, progress=report)
    print(f"Ready: {events.reading}")
