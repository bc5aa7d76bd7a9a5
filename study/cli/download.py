"""The command that fetches a benchmark."""

from pathlib import Path

import click

from study.cli import options
from study.cli.progress import progress_bar


@click.command(epilog="Example: study download tgbl-wiki --data-root datasets")
@click.argument("name", help="A benchmark, such as tgbl-wiki or Yelp.")
@options.data_root
def download(name: str, data_root: Path | None) -> None:
    """Fetch a benchmark from its publisher, whose terms apply to it, and make it ready to load."""
    from study.streams.reading.benchmarks import load_benchmark

    with progress_bar() as report:
        events = load_benchmark(name, data_root, download=True, progress=report)
    print(f"Ready: {events.reading}")
