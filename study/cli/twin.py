"""The command that makes a twin of a real stream."""

from pathlib import Path

import click

from study.cli import options
from study.cli.progress import progress_bar
from study.errors import StudyError
from study.terminal import printable


@click.command(epilog="Example: study twin messages.csv --out messages-twin")
@options.data
@options.out(required=True, help="A new folder, or that of an earlier twin.")
@options.predictors(
    help="Score it on both streams for the page. Repeat it for more. By default every built-in predictor "
    "but counts-plus."
)
@click.option("--no-scores", is_flag=True, help="Score no predictor, which is quicker.")
@options.reading
@options.seed(help="For the drawn stream.")
@options.data_root
def twin(
    data: str,
    out: Path,
    predictors: tuple[str, ...],
    no_scores: bool,
    columns: str | None,
    bipartite: bool | None,
    skip_bad_rows: bool,
    seed: int,
    data_root: Path | None,
) -> None:
    """Fit a generator with a known optimum to a stream, and compare the two."""
    from study import twinning
    from study.mechanisms.copying.twin_folder import EVENTS, check_folder
    from study.streams.reading.benchmarks import load_stream

    if no_scores and predictors:
        raise StudyError("give --predictor or --no-scores, not both")
    check_folder(out, Path(data))
    events = load_stream(
        data, columns=columns, bipartite=bipartite, root=data_root, skip_bad_rows=skip_bad_rows
    )
    print(f"Read {printable(events.reading)}", flush=True)
    with progress_bar() as report:
        named = () if no_scores else predictors or twinning.BASELINES
        made = twinning.twin(events, out, seed=seed, predictors=named, progress=report)
    print(f"\n{made}\n")
    for finding in made.findings:
        print(f"- {printable(finding)}")
    print(f"\nPage: {out / 'report.html'}\nStream: {out / EVENTS}\nNext: study evaluate {out}")
