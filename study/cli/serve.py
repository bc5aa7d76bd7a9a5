"""Commands that keep and use a fitted predictor."""

from pathlib import Path
from typing import Annotated

import typer

from study.cli.evaluate import (
    Bipartite,
    Columns,
    Data,
    DataRoot,
    Json,
    Negatives,
    Schedule,
    Seed,
    SkipBadRows,
)
from study.cli.progress import progress_bar

commands = typer.Typer()

Saved = Annotated[
    Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="A saved predictor.")
]


@commands.command(epilog="Example: study train messages.csv --save messages.predictor")
def train(
    data: Data,
    save: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the predictor.")],
    predictor: Annotated[str, typer.Option(metavar="NAME", help="Any built-in predictor.")] = "counts",
    schedule: Schedule = "strict",
    negatives: Negatives = None,
    columns: Columns = None,
    bipartite: Bipartite = None,
    skip_bad_rows: SkipBadRows = False,
    seed: Seed = 0,
    data_root: DataRoot = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace a saved predictor, and the events fed to it.")
    ] = False,
) -> None:
    """Fit a predictor as `study evaluate` does, and save it with all the events."""
    from study.serving import check_built_in, check_target, fit_predictor
    from study.streams.reading.benchmarks import load_stream

    check_built_in(predictor)
    check_target(save, replace)
    events = load_stream(
        data, columns=columns, bipartite=bipartite, root=data_root, skip_bad_rows=skip_bad_rows
    )
    print(f"Read {events.reading}", flush=True)
    with progress_bar() as report:
        fitted = fit_predictor(
            events, predictor, schedule=schedule, negatives=negatives, seed=seed, progress=report
        )
    fitted.save(save, replace=replace)
    print(f"Saved {predictor} to {save}")


@commands.command(epilog="Example: study update messages.predictor today.csv")
def update(
    file: Saved,
    new_events: Annotated[Path, typer.Argument(metavar="NEW_EVENTS", help="An edge list of later events.")],
    columns: Columns = None,
) -> None:
    """Add later events to a saved predictor, without refitting it."""
    from study.serving import update_saved

    events = update_saved(file, new_events, columns=columns).events
    print(f"Read {events.reading}")
    print(f"{file} now holds {len(events):,} events and {events.nodes:,} nodes")


@commands.command(epilog="Example: study top messages.predictor alice -k 5")
def top(
    file: Saved,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="An id from the events.")],
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="How many destinations.")] = 10,
    time: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A number or a date; by default the last event's time.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List a source's likeliest destinations, with each feature's contribution."""
    import polars as pl

    from study.serving import load_predictor

    table = load_predictor(file).top(source, k, time)
    if as_json:
        print(table.write_json())
        return
    with pl.Config(
        tbl_formatting="NOTHING",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_cell_numeric_alignment="RIGHT",
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=-1,
        fmt_str_lengths=1000,
        float_precision=3,
    ):
        print(table)
