"""What starts and ends the contacts of an observed temporal graph."""

from dataclasses import dataclass

import polars as pl

from study.arrays import Ints
from study.errors import StudyError
from study.influence.effects import pooled_effects
from study.influence.held_out import HeldOut, compare, training_end
from study.influence.record import Record
from study.influence.result import Influence, influence_of
from study.influence.selection import select
from study.progress import Progress, silent
from study.streams.reading.columns import ColumnSpec
from study.streams.reading.intervals import Intervals, read_intervals
from study.streams.reading.table import TableSource
from study.threads import one_blas_thread

FEWEST_CHANGES = 4
MAX_EDGES = 435
MAX_CELLS = 1_000_000_000
"""Fitted edges times their changes, which is the work of one look at every link."""


@dataclass(frozen=True)
class _Settings:
    min_changes: int
    max_edges: int
    prior_scale: float
    memory: bool

    def __post_init__(self) -> None:
        if self.min_changes < FEWEST_CHANGES:
            raise StudyError(f"--min-changes must be at least {FEWEST_CHANGES}, not {self.min_changes}")
        if not 2 <= self.max_edges <= MAX_EDGES:
            raise StudyError(f"--max-edges must be between 2 and {MAX_EDGES}, not {self.max_edges}")
        if not 0.01 <= self.prior_scale <= 100:
            raise StudyError(f"--prior-scale must be between 0.01 and 100, not {self.prior_scale}")


@one_blas_thread
def fit_influence(
    source: TableSource | Intervals,
    *,
    columns: ColumnSpec | None = None,
    width: float | None = None,
    min_changes: int = 20,
    max_edges: int = 100,
    prior_scale: float = 2.5,
    memory: bool = True,
    progress: Progress = silent,
) -> Influence:
    """Estimate what starts and ends contacts: effects pooled over all edges, and links between the busiest.

    Edges are compared with each other at the instant of each change, so a rhythm, a shock or an unobserved
    night that they all share passes for nothing. The same source always gives the same result.

    Args:
        source: a path, a Polars or pandas frame, or the result of `read_intervals`.
        columns: "U,V,START,END", "U,V,START,+DURATION" or "U,V,TIME", by name or 1-based position.
            By default, what the data make evident.
        width: a contact at time t covers [t - width, t]. By default, the step of a sensor's clock.
        min_changes: fit links only between edges that start or end this many times. At least 4.
        max_edges: fit links between at most this many edges, the busiest. From 2 to 435.
        prior_scale: the deviation, in log-odds, of the normal prior that keeps each link finite.
        memory: whether an edge also depends on the time since its own last change. Without that, as in
            Rahman's model, two edges whose bursts overlap by chance appear to influence each other.
        progress: called with a stage's name, the work done and the work in all.

    Returns:
        An `Influence`: the pooled `effects`, the single `links`, the `edges`' own terms, the shared `rhythm`,
        a `check` of fit and the `held_out` comparison. If fewer than two edges reach `min_changes`, it has
        the pooled effects, and `links` and `rhythm` are empty.

    Raises:
        StudyError: if the source cannot be read, an option is out of range, the record has a single edge,
            or the fitted edges times their changes exceed a billion.

    Example:
        >>> import study
        >>> model = study.sample_model(nodes=4, p=0.25, sigma=1.5, seed=1)
        >>> influence = study.fit_influence(study.simulate(model, horizon=5000).intervals)
        >>> shared = influence.effects.filter(effect="shared_partner", change="start")
        >>> found = influence.links.filter("selected")
    """
    settings = _Settings(min_changes, max_edges, prior_scale, memory)
    intervals = read_intervals(source, columns=columns, width=width)
    record = Record.of(intervals.frame)
    if len(record.times) < 2:
        raise StudyError("the record has a single edge, and the fit compares edges with each other")
    edges, fitted = _choose_edges(record, settings)
    if (cells := len(fitted) * int(record.counts()[fitted].sum())) > MAX_CELLS:
        raise StudyError(f"edges times changes is {cells:,}; the limit is {MAX_CELLS:,}: lower --max-edges")

    pooled = pooled_effects(record, intervals.groups, memory, progress)
    held_out = _hold_out(record, settings, progress)
    found = (
        select(record.only(fitted), memory, prior_scale, "fitting links", progress) if len(fitted) else None
    )
    return influence_of(intervals.reading, edges, pooled, found, held_out)


def _choose_edges(record: Record, settings: _Settings) -> tuple[pl.DataFrame, Ints]:
    """Every edge's changes and status, led by those to fit in order of id, and their places in `record`."""
    enough = pl.col("changes") >= settings.min_changes
    status = (
        pl.when(~enough)
        .then(pl.lit("too few changes"))
        .when(enough.sum() < 2)
        .then(pl.lit("alone with enough changes"))
        .when(pl.int_range(pl.len()) >= settings.max_edges)
        .then(pl.lit("not among the busiest"))
        .otherwise(pl.lit("ok"))
    )
    counted = record.edges.with_columns(changes=record.counts(), place=pl.int_range(pl.len()))
    ranked = counted.sort("changes", descending=True, maintain_order=True).with_columns(status=status)
    fitted = ranked.filter(status="ok").sort("place")
    return pl.concat([fitted, ranked.remove(status="ok")]).drop("place"), fitted["place"].to_numpy()


def _hold_out(record: Record, settings: _Settings, progress: Progress) -> HeldOut | None:
    """The edges, the memory, the rhythm and the links are all chosen afresh, without the held-out period."""
    early = record.until(training_end(record))
    _, fitted = _choose_edges(early, settings)
    if not len(fitted):
        return None
    found = select(
        early.only(fitted), settings.memory, settings.prior_scale, "fitting the first 80%", progress
    )
    return compare(found, record.only(fitted))
