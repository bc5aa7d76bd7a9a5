"""The command that estimates influence from a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from study.cli.evaluate import SkipBadRows
from study.cli.progress import progress_bar

if TYPE_CHECKING:
    from study.influence.fitting import HeldOut, Influence

commands = typer.Typer()

LINKS_SHOWN = 5


@commands.command(epilog="Example: study fit contacts.csv --out influence")
def fit(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Intervals, calls with durations, or contacts.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="By default FILE's name with -influence, in this folder."),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="U,V,START,END", help="By name or 1-based position. Also U,V,START,+DURATION or U,V,TIME."
        ),
    ] = None,
    width: Annotated[
        float | None, typer.Option(metavar="W", help="A contact at time t covers [t - W, t].")
    ] = None,
    skip_bad_rows: SkipBadRows = False,
    min_changes: Annotated[
        int, typer.Option(metavar="N", help="Leave out edges that start or end fewer times.")
    ] = 20,
    max_edges: Annotated[int, typer.Option(metavar="N", help="Fit at most this many, the busiest.")] = 100,
    prior_scale: Annotated[
        float, typer.Option(metavar="S", help="The deviation of each influence's prior, in log-odds.")
    ] = 2.5,
    memory: Annotated[
        bool, typer.Option(help="Allow for each edge's own bursts, which otherwise pass for influence.")
    ] = True,
) -> None:
    """Estimate which edges influence which, from intervals or contacts."""
    from study.influence.files import CAVEAT, FILES, check_folder, write_influence
    from study.influence.fitting import fit_influence
    from study.report.influence import render_influence
    from study.streams.reading.intervals import read_intervals

    out = out or Path(f"{file.stem}-influence")
    check_folder(out, file)
    with progress_bar() as progress:
        influence = fit_influence(
            read_intervals(file, columns=columns, width=width, skip_bad_rows=skip_bad_rows),
            min_changes=min_changes,
            max_edges=max_edges,
            prior_scale=prior_scale,
            memory=memory,
            progress=progress,
        )
    write_influence(influence, render_influence(influence.links), out)
    lines = [influence.reading, *_findings(influence), *_held_out(influence.held_out), CAVEAT]
    typer.echo("\n".join([*lines, f"Wrote {', '.join(FILES)} to {out}"]))


def _findings(influence: "Influence") -> list[str]:
    statuses = dict(influence.edges["status"].value_counts().sort("status").iter_rows())
    fitted = f"Fitted {statuses.pop('ok', 0):,} of {len(influence.edges):,} edges."
    if statuses:
        reasons = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
        fitted += f" Left out: {reasons} (listed in influence-edges.csv)."
    selected = influence.links.filter("selected")
    lines = [fitted, f"Selected {len(selected):,} of {len(influence.links):,} links at 5% false discoveries."]
    # repr() of the ids keeps control characters away from the terminal.
    for u, v, x, y, theta, error, *_ in selected.head(LINKS_SHOWN).iter_rows():
        lines.append(f"  {(u, v)} -> {(x, y)}: {theta:+.2f} (standard error {error:.2f})")
    return lines


def _held_out(result: "HeldOut | None") -> list[str]:
    if result is None:
        return ["No held-out comparison: the first 80% or the last 20% of the record has too few changes."]
    return [
        f"Held-out log-likelihood in nats per change, on the last {result.changes:,} changes "
        f"of {result.edges} edges in {result.blocks} blocks:",
        f"  independent edges: {result.independent_log_likelihood:.4f}",
        f"  gain with the {result.links:,} links selected on the earlier changes: "
        f"{result.gain:+.4f} (standard error {result.gain_se:.4f})",
        f"  gain with all links: {result.dense_gain:+.4f} (standard error {result.dense_gain_se:.4f})",
    ]
