"""Commands that keep and use a fitted predictor."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from study.errors import StudyError
from study.terminal import printable

if TYPE_CHECKING:
    import polars as pl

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
    from study.serving.fitted import fit_predictor
    from study.serving.saved import check_built_in, check_target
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
    print(f"Saved {predictor} to {printable(str(save))}")


@commands.command(epilog="Example: study update messages.predictor today.csv")
def update(
    file: Saved,
    new_events: Annotated[Path, typer.Argument(metavar="NEW_EVENTS", help="An edge list of later events.")],
    columns: Annotated[
        str | None,
        typer.Option(metavar="SRC,DST,TIME", help="Names or positions, if not those that training read."),
    ] = None,
    skip_bad_rows: SkipBadRows = False,
    allow_repeats: Annotated[
        bool, typer.Option("--allow-repeats", help="Add events that equal known ones at the last known time.")
    ] = False,
) -> None:
    """Add later events to a saved predictor, without refitting it."""
    from study.serving.saved import update_saved

    events = update_saved(
        file, new_events, columns=columns, skip_bad_rows=skip_bad_rows, allow_repeats=allow_repeats
    )
    print(f"Read {events.reading}")
    print(f"{printable(str(file))} now holds {len(events):,} events and {events.nodes:,} nodes")


@commands.command(epilog="Example: study top messages.predictor alice -k 5")
def top(
    file: Saved,
    source: Annotated[
        str | None,
        typer.Argument(metavar="[SOURCE]", help="An id. An unknown one gets popular destinations."),
    ] = None,
    every_source: Annotated[bool, typer.Option("--all", help="Answer for every source.")] = False,
    new_only: Annotated[
        bool, typer.Option("--new-only", help="Leave out the destinations that the source has had.")
    ] = False,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="How many destinations.")] = 10,
    time: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A number or a date; by default the last event's time.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="TABLE", help="Write source, destination and score to a .csv or .parquet file."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the likeliest destinations of one source, with each feature's contribution, or of all."""
    from study.serving.fitted import load_predictor
    from study.serving.tables import check_table_target, write_table

    if every_source == (source is not None):
        raise StudyError("give either a SOURCE or --all")
    if out is not None:
        check_table_target(out)
    fitted = load_predictor(file)
    if source is None:
        with progress_bar() as report:
            table = fitted.top_all(k, time, new_only=new_only, progress=report)
    else:
        table = fitted.top(source, k, time, new_only=new_only)
        if not fitted.knows(source):
            print(
                f"{source!r} is no known source, so these are the most popular destinations", file=sys.stderr
            )
    if out is not None:
        write_table(table if source is None else _with_source(table, source), out)
    if as_json:
        print(json.dumps(table.to_dicts()))
    elif out is not None:
        print(f"Wrote {len(table):,} rows to {printable(str(out))}")
    else:
        _print_table(table)


def _with_source(table: "pl.DataFrame", source: str) -> "pl.DataFrame":
    """One source's table with its id in every row, as a number if the other ids are numbers."""
    import polars as pl

    typed = pl.Series([source]).cast(table["destination"].dtype, strict=False).item()
    return table.with_columns(source=pl.lit(source if typed is None else typed))


def _print_table(table: "pl.DataFrame") -> None:
    import polars as pl

    table = table.with_columns(pl.col(pl.String).map_elements(printable, return_dtype=pl.String))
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
