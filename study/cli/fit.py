"""The command that estimates influence from a file."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from study.cli import options
from study.cli.progress import progress_bar
from study.report.text import within
from study.terminal import printable

if TYPE_CHECKING:
    from study.influence.held_out import HeldOut
    from study.influence.result import Influence

LINKS_SHOWN = 5


@click.command(epilog="Example: study fit contacts.csv --out influence")
@click.argument("file", type=options.PATH, help="Intervals, calls with durations, or contacts.")
@options.out(help="By default FILE's name with -influence, in this folder.")
@click.option(
    "--columns",
    metavar="U,V,START,END",
    help="By name or 1-based position. Also U,V,START,+DURATION or U,V,TIME.",
)
@click.option("--width", type=float, metavar="W", help="A contact at time t covers [t - W, t].")
@options.skip_bad_rows
@click.option(
    "--min-changes", default=20, metavar="N", help="Fit no links for edges that start or end fewer times."
)
@click.option(
    "--max-edges", default=100, metavar="N", help="Fit links between at most this many edges, the busiest."
)
@click.option(
    "--prior-scale", default=2.5, metavar="S", help="The deviation of each link's prior, in log-odds."
)
@click.option(
    "--memory/--no-memory",
    default=True,
    help="Allow for each edge's own bursts, which otherwise pass for influence.",
)
def fit(
    file: Path,
    out: Path | None,
    columns: str | None,
    width: float | None,
    skip_bad_rows: bool,
    min_changes: int,
    max_edges: int,
    prior_scale: float,
    memory: bool,
) -> None:
    """Estimate what starts and ends contacts, and which edges influence which."""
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
    pictures = render_influence(influence.effects, influence.links, influence.check, influence.rhythm)
    write_influence(influence, pictures, out)
    lines = [influence.reading, *_effects(influence), *_links(influence), CAVEAT]
    click.echo("\n".join(map(printable, [*lines, f"Wrote {', '.join(FILES)} to {out}"])))


def _effects(influence: "Influence") -> list[str]:
    pooled, edges = influence.edges["pooled_start"].count(), len(influence.edges)
    which = f"all {edges:,} edges" if pooled in (0, edges) else f"a random {pooled:,} of the {edges:,} edges"
    cells: dict[str, dict[str, str]] = {}
    for row in influence.effects.iter_rows(named=True):
        if "active" not in row["effect"]:
            cells.setdefault(row["effect"], {})[row["change"]] = _effect(row)
    table = [("", "on starts", "on ends")]
    table += [(name, found.get("start", ""), found.get("end", "")) for name, found in cells.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        f"Pooled effects over {which}, as logs of a factor on the rate (standard error):",
        *("  " + "   ".join(map(str.ljust, row, widths)).rstrip() for row in table),
        "A control moves each edge a little in time, which keeps the rhythm: only the excess over it counts.",
    ]


def _effect(row: dict) -> str:
    if row["estimate"] is None:
        return "no fit"
    if not row["informed"]:
        return "no evidence"
    text = f"{row['estimate']:+.2f} ({row['standard_error']:.2f})"
    if row["control"] is not None:
        return f"{text}, control {row['control']:+.2f} ({row['control_se']:.2f})"
    return text if row["span"] is None else f"{text}, {within(row['span'])}"


def _links(influence: "Influence") -> list[str]:
    if influence.links.is_empty():
        from study.influence.fitting import FEWEST_CHANGES

        second = influence.edges["changes"][1]
        way_out = f"pass --min-changes {second}" if second >= FEWEST_CHANGES else "it takes a longer record"
        return [f"No single links: fewer than two edges start or end often enough. For those, {way_out}."]
    statuses = dict(influence.edges["status"].value_counts().sort("status").iter_rows())
    fitted = f"Fitted {statuses.pop('ok', 0):,} of {len(influence.edges):,} edges for single links"
    fitted += (
        ", at constant rates since they show no rhythm." if influence.steady else ", under any shared rhythm."
    )
    if statuses:
        reasons = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
        fitted += f" Left out: {reasons} (listed in influence-edges.csv)."
    selected = influence.links.filter("selected")
    lines = [fitted, f"Selected {len(selected):,} of {len(influence.links):,} links at 5% false discoveries."]
    for u, v, x, y, theta, error, *_ in selected.head(LINKS_SHOWN).iter_rows():
        lines.append(f"  {(u, v)} -> {(x, y)}: {theta:+.2f} (standard error {error:.2f})")
    if len(sizes := influence.links["detectable"].drop_nulls().sort()):
        least, median = (
            f"{size:.2f}" if size < math.inf else "no size" for size in sizes.gather([0, len(sizes) // 2])
        )
        lines.append(
            f"Least theta found four times in five: {median} for the median link, {least} for the best."
        )
    return lines + _held_out(influence.held_out)


def _held_out(result: "HeldOut | None") -> list[str]:
    if result is None:
        return ["No held-out comparison: the first 80% or the last 20% of the record has too few changes."]
    return [
        "Held-out log-likelihood of which edge changes, in nats per change, "
        f"on the last {result.changes:,} changes of {result.edges} edges in {result.blocks} blocks:",
        f"  independent edges: {result.independent_log_likelihood:.4f}",
        f"  gain with the links selected on the earlier changes ({result.links:,}): "
        f"{result.gain:+.4f} (standard error {result.gain_se:.4f})",
        f"  gain with all links: {result.dense_gain:+.4f} (standard error {result.dense_gain_se:.4f})",
    ]
