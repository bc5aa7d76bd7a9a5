"""Commands that run studies and show their results."""

import shlex
import sys
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from study.cli import options
from study.cli.dry_run import print_needs
from study.cli.progress import progress_bar
from study.errors import StudyError
from study.terminal import printable

if TYPE_CHECKING:
    from study.pipeline import Outcome

_folder = click.argument("folder", type=options.PATH, metavar="DIR", help="A study's folder.")
_tracking_uri = click.option(
    "--tracking-uri", metavar="URI", help="An MLflow server or database. Default: mlflow.db in the folder."
)


@click.command(epilog="Example: study init design.toml")
@click.argument(
    "path", type=options.PATH, default="design.toml", help="The file to write. Default: design.toml."
)
def init(path: Path) -> None:
    """Write a commented design to start from."""
    if path.exists():
        raise StudyError(f"{path} exists: name another file")
    path.write_bytes(files("study.cli").joinpath("template.toml").read_bytes())
    print(f"Wrote {path}. Edit it, then: study run {shlex.quote(str(path))} --out results/first")


@click.command(epilog="Example: study run design.toml --out results/first --cpus 4")
@click.argument(
    "design",
    type=options.PATH,
    required=False,
    help="A TOML design. Default: the folder's own, or the first paper's.",
)
@options.out(type=str, required=True, help="The folder for the results.")
@click.option("--cpus", type=int, metavar="N", help="Use at most this many CPUs.")
@click.option("--address", metavar="HOST:PORT", help="A Ray cluster to join. Default: a private local one.")
@_tracking_uri
@click.option(
    "--ray/--no-ray", default=True, help="--no-ray runs in this process, for debugging and small work."
)
@click.option(
    "--changed-code",
    type=click.Choice(["refuse", "recompute", "keep"]),
    default="refuse",
    help="What to do with stored rows of your own methods or mechanism if their code changed.",
)
@click.option("--dry-run", is_flag=True, help="Only say what the run would take.")
def run(
    design: Path | None,
    out: str,
    cpus: int | None,
    address: str | None,
    tracking_uri: str | None,
    ray: bool,
    changed_code: Literal["refuse", "recompute", "keep"],
    dry_run: bool,
) -> None:
    """Run, resume or extend a study."""
    from study.pipeline import run_study
    from study.sweep.homes import home_is_mlflow, results_folder

    if dry_run:
        from study.sweep.launch import Launch

        folder = results_folder(out, tracking_uri)
        print_needs(
            Launch.checked(design, folder, ray=ray, address=address, cpus=cpus, changed_code=changed_code)
        )
        return
    try:
        with progress_bar(lines=True) as progress:
            outcome = run_study(
                design,
                out=out,
                ray=ray,
                cpus=cpus,
                address=address,
                tracking_uri=tracking_uri,
                changed_code=changed_code,
                progress=progress,
            )
    except KeyboardInterrupt:
        print("Stopped. Finished work is kept: run the same command to go on.", file=sys.stderr)
        raise
    print(
        f"Computed {outcome.usage.units:,} units."
        if outcome.usage.units
        else "Every unit was already stored."
    )
    _print_outcome(outcome, tracking_uri)
    if len(outcome.failures):
        first = outcome.failures.row(0, named=True)
        raise StudyError(
            f"units that kept failing: {len(outcome.failures):,} (see failures.parquet; a new run retries). "
            f"The first: {first['error'].splitlines()[0]}\nTo replay it alone: {first['replay']}"
        )
    if outcome.tracking_error and home_is_mlflow(tracking_uri):
        raise StudyError("the results are on the head only: submit the job again to send them to MLflow")


@click.command(epilog="Example: study report results/paper")
@_folder
@_tracking_uri
def report(folder: Path, tracking_uri: str | None) -> None:
    """Redraw the report from stored rows, and update MLflow."""
    from study.pipeline import report_study

    with progress_bar() as progress:
        outcome = report_study(folder, tracking_uri=tracking_uri, progress=progress)
    _print_outcome(outcome, tracking_uri)
    if outcome.tracking_error and tracking_uri:
        sys.exit(1)


@click.command(epilog="Example: study fetch paper --tracking-uri http://127.0.0.1:5000 --out results/paper")
@click.argument("name", metavar="RUN", help="The id of the study's parent run, or its name.")
@click.option(
    "--tracking-uri",
    required=True,
    metavar="URI",
    help="The MLflow server or database that it was logged to.",
)
@options.out(required=True, help="A new folder.")
def fetch(name: str, tracking_uri: str, out: Path) -> None:
    """Download a study's tables, figures and report from MLflow."""
    from study.results.artifacts import fetch_study

    fetch_study(name, tracking_uri, out)
    print(f"Report: {out / 'report.html'}")


@click.command(epilog="""Example: study replay results/paper '{"table": "estimation", "nodes": 5, ...}'""")
@_folder
@click.argument("unit", help="A `unit` from failures.parquet.")
def replay(folder: Path, unit: str) -> None:
    """Run one failed unit without Ray, to see its traceback."""
    from study.sweep.replaying import replay_unit

    print(replay_unit(folder, unit).write_ndjson(), end="")


def _print_outcome(outcome: "Outcome", tracking_uri: str | None) -> None:
    for finding in outcome.findings:
        print(f"- {printable(finding)}")
    folder = shlex.quote(str(outcome.folder))
    print(f"Report: {outcome.folder / 'report.html'}\nTables and figures: {outcome.folder}")
    # The address may hold a password, so it is never echoed.
    option = " --tracking-uri URI" if tracking_uri else ""
    if outcome.tracking_error:
        print(f"MLflow was not updated ({outcome.tracking_error}).", file=sys.stderr)
        print(f"To log the study later: study report {folder}{option}", file=sys.stderr)
    elif tracking_uri:
        print(f"MLflow: study fetch {outcome.run_id}{option} --out DIR")
    else:
        print(f"MLflow: study ui {folder}")
