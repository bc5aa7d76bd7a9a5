"""Commands that keep and use a fitted predictor."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from study.cli import options
from study.cli.progress import progress_bar
from study.errors import StudyError
from study.terminal import printable

if TYPE_CHECKING:
    import polars as pl

_saved = click.argument(
    "file", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A saved predictor."
)


@click.command(epilog="Example: study train messages.csv --save messages.predictor")
@options.data
@click.option(
    "--save", type=options.PATH, required=True, metavar="FILE", help="Where to write the predictor."
)
@click.option("--predictor", default="counts", metavar="NAME", help="Any built-in predictor.")
@click.option(
    "--schedule",
    default="strict",
    metavar="strict|event|batch:N",
    help="When a scored event joins the history.",
)
@options.negatives
@options.reading
@options.seed(help="For the negatives and the fit.")
@options.data_root
@click.option("--replace", is_flag=True, help="Replace a saved predictor, and the events fed to it.")
def train(
    data: str,
    save: Path,
    predictor: str,
    schedule: str,
    negatives: str | None,
    columns: str | None,
    bipartite: bool | None,
    skip_bad_rows: bool,
    seed: int,
    data_root: Path | None,
    replace: bool,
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


@click.command(epilog="Example: study update messages.predictor today.csv")
@_saved
@click.argument("new_events", type=options.PATH, help="An edge list of later events.")
@click.option(
    "--columns", metavar="SRC,DST,TIME", help="Names or positions, if not those that training read."
)
@options.skip_bad_rows
@click.option(
    "--allow-repeats", is_flag=True, help="Add events that equal known ones at the last known time."
)
def update(
    file: Path, new_events: Path, columns: str | None, skip_bad_rows: bool, allow_repeats: bool
) -> None:
    """Add later events to a saved predictor, without refitting it."""
    from study.serving.saved import update_saved

    events = update_saved(
        file, new_events, columns=columns, skip_bad_rows=skip_bad_rows, allow_repeats=allow_repeats
    )
    print(f"Read {events.reading}")
    print(f"{printable(str(file))} now holds {len(events):,} events and {events.nodes:,} nodes")


@click.command(epilog="Example: study top messages.predictor alice -k 5")
@_saved
@click.argument("source", required=False, help="An id. An unknown one gets popular destinations.")
@click.option("--all", "every_source", is_flag=True, help="Answer for every source.")
@click.option("--new-only", is_flag=True, help="Leave out the destinations that the source has had.")
@click.option("-k", type=click.IntRange(min=1), default=10, metavar="N", help="How many destinations.")
@click.option("--time", metavar="WHEN", help="A number or a date; by default the last event's time.")
@options.out(metavar="TABLE", help="Write source, destination and score to a .csv or .parquet file.")
@options.as_json
def top(
    file: Path,
    source: str | None,
    every_source: bool,
    new_only: bool,
    k: int,
    time: str | None,
    out: Path | None,
    as_json: bool,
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
