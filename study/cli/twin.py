"""The command that makes a twin of a real stream."""

from pathlib import Path
from typing import Annotated

import typer

from study.cli.evaluate import Bipartite, Columns, Data, DataRoot, SkipBadRows
from study.cli.progress import progress_bar
from study.errors import StudyError
from study.terminal import printable

commands = typer.Typer()


@commands.command(epilog="Example: study twin messages.csv --out messages-twin")
def twin(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or that of an earlier twin.")],
    predictors: Annotated[
        list[str] | None,
        typer.Option(
            "--predictor",
            metavar="NAME",
            help="Score it on both streams for the page. Repeat it for more. By default every built-in "
            "predictor but counts-plus.",
        ),
    ] = None,
    no_scores: Annotated[
        bool, typer.Option("--no-scores", help="Score no predictor, which is quicker.")
    ] = False,
    columns: Columns = None,
    bipartite: Bipartite = None,
    skip_bad_rows: SkipBadRows = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="For the drawn stream.")] = 0,
    data_root: DataRoot = None,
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
