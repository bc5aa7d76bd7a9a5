"""Which edges of an observed temporal graph influence which."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtr

from study.arrays import Floats
from study.errors import StudyError
from study.estimation.discovery import Z_95, select_links
from study.influence.observed import Mechanism, fit_mechanism
from study.influence.timeline import Timeline, inside, list_changes, memory_spans, times_of
from study.mechanisms.causal.methods import MAX_INTERVAL_EDGES
from study.progress import Progress, silent
from study.streams.reading.columns import ColumnSpec
from study.streams.reading.intervals import read_intervals

TRAINING_SHARE = 0.8
JACKKNIFE_BLOCKS = 30
HELD_OUT_BLOCKS = 20
FEWEST_CHANGES = 4
MAX_CELLS = 1_000_000_000
"""Fitted edges times their changes, which bounds the bytes of one edge's design."""


@dataclass(frozen=True)
class HeldOut:
    """How the whole procedure, run on the first 80% of the changes, predicts the rest.

    Gains are in nats per held-out change over independent edges, with a standard error over blocks of time.
    `gain` is that of the selected links, refitted alone, and `dense_gain` that of all links at once.
    """

    edges: int
    links: int
    changes: int
    blocks: int
    independent_log_likelihood: float
    gain: float
    gain_se: float
    dense_gain: float
    dense_gain_se: float


@dataclass(frozen=True)
class Influence:
    """Conditional dependences between edges. On observational data they need not be causes.

    Attributes:
        links: a row for each ordered pair of fitted edges, strongest evidence first.
        edges: a row for each edge in the data, with its `status`: "ok", or why it has no fit.
        held_out: None if the early part has too little to fit, or the late part too little to score.
        memory: the spans of an edge's own memory, in the data's unit of time.
        reading: one line that says how the source was read.
    """

    links: pl.DataFrame
    edges: pl.DataFrame
    held_out: HeldOut | None
    memory: list[float]
    reading: str


@dataclass(frozen=True)
class _Settings:
    min_changes: int
    max_edges: int
    prior_scale: float
    memory: bool

    def __post_init__(self) -> None:
        if self.min_changes < FEWEST_CHANGES:
            raise StudyError(f"--min-changes must be at least {FEWEST_CHANGES}, not {self.min_changes}")
        if not 2 <= self.max_edges <= MAX_INTERVAL_EDGES:
            raise StudyError(f"--max-edges must be between 2 and {MAX_INTERVAL_EDGES}, not {self.max_edges}")
        if not 0.01 <= self.prior_scale <= 100:
            raise StudyError(f"--prior-scale must be between 0.01 and 100, not {self.prior_scale}")


def fit_influence(
    source: Any,
    *,
    columns: ColumnSpec | None = None,
    width: float | None = None,
    min_changes: int = 20,
    max_edges: int = 100,
    prior_scale: float = 2.5,
    memory: bool = True,
    progress: Progress = silent,
) -> Influence:
    """Estimate how each edge's being on changes the log-odds of every other, from intervals alone.

    Args:
        source, columns, width: as for `read_intervals`.
        min_changes, max_edges: fit the busiest `max_edges` edges that start or end `min_changes` times.
        prior_scale: the deviation of the normal prior that keeps each influence finite.
        memory: whether an edge also depends on the time since its own last change. Without that, as in
            Rahman's model, two edges whose bursts overlap by chance appear to influence each other.
    """
    settings = _Settings(min_changes, max_edges, prior_scale, memory)
    intervals = read_intervals(source, columns=columns, width=width)
    changes, end = list_changes(intervals.frame)
    edges = _choose_edges(changes, end, settings)
    fitted = edges.filter(status="ok")
    if len(fitted) < 2:
        second = edges["changes"][1] if len(edges) > 1 else 0
        way_out = f"pass --min-changes {second}" if second >= FEWEST_CHANGES else "it takes a longer record"
        raise StudyError(f"fewer than two edges start or end at least {min_changes} times: {way_out}")
    if (cells := len(fitted) * int(fitted["changes"].sum())) > MAX_CELLS:
        raise StudyError(f"edges times changes is {cells:,}; the limit is {MAX_CELLS:,}: lower --max-edges")

    timeline = _timeline(changes, fitted, end, settings)
    mechanism = fit_mechanism(timeline, _all_links(fitted), prior_scale, "fitting edges", progress)
    held_out = _hold_out(changes, end, settings, progress)
    tables = _link_table(fitted, mechanism), _edge_table(edges, mechanism)
    return Influence(*tables, held_out, timeline.memory.tolist(), intervals.reading)


def _choose_edges(changes: pl.DataFrame, end: float, settings: _Settings) -> pl.DataFrame:
    """Every edge's changes before `end`, and its status. Those to fit come first, in order of id."""
    counts = changes.group_by("u", "v").agg(changes=inside(0, end).sum().cast(pl.Int64))
    status = (
        pl.when(pl.col("changes") < settings.min_changes)
        .then(pl.lit("too few changes"))
        .when(pl.int_range(pl.len()) >= settings.max_edges)
        .then(pl.lit("not among the busiest"))
        .otherwise(pl.lit("ok"))
    )
    ranked = counts.sort("changes", "u", "v", descending=[True, False, False]).with_columns(status=status)
    return pl.concat([ranked.filter(status="ok").sort("u", "v"), ranked.remove(status="ok")])


def _timeline(changes: pl.DataFrame, edges: pl.DataFrame, end: float, settings: _Settings) -> Timeline:
    times = [own[own < end] for own in times_of(changes, edges)]
    return Timeline.of(
        times, 0, end, JACKKNIFE_BLOCKS, memory_spans(times) if settings.memory else np.empty(0)
    )


def _all_links(edges: pl.DataFrame) -> np.ndarray:
    return ~np.eye(len(edges), dtype=np.bool_)


def _hold_out(changes: pl.DataFrame, end: float, settings: _Settings, progress: Progress) -> HeldOut | None:
    """The edges, the memory and the links are all chosen afresh, without the held-out period."""
    times = changes["time"].to_numpy()
    last = times[int(TRAINING_SHARE * len(times))]
    # Between two instants, so that no change falls on the border.
    cut = (last + times[min(times.searchsorted(last, "right"), len(times) - 1)]) / 2
    edges = _choose_edges(changes, cut, settings).filter(status="ok")
    if len(edges) < 2 or cut == end:
        return None
    early = _timeline(changes, edges, cut, settings)
    late = Timeline.of(times_of(changes, edges), cut, end, HELD_OUT_BLOCKS, early.memory)
    if len(late.group) < HELD_OUT_BLOCKS:
        return None

    dense = fit_mechanism(early, _all_links(edges), settings.prior_scale, "fitting the first 80%", progress)
    selected = select_links(dense.z)
    sparse, independent = (
        fit_mechanism(early, allowed, settings.prior_scale, "refitting on fewer links", progress)
        for allowed in (selected, np.zeros_like(selected))
    )
    scores = np.array([model.log_likelihood(late) for model in (independent, sparse, dense)])
    counts = np.array([late.changes_by_block(edge) for edge in range(len(edges))])
    scored = np.isfinite(scores).all(axis=(0, 2))
    base, *others = scores[:, scored].sum(axis=1)
    count = counts[scored].sum(axis=0)
    if not count.any():
        return None
    gains = (figure for other in others for figure in _ratio(other - base, count))
    sizes = int(scored.sum()), int(selected.sum()), int(count.sum()), len(count)
    return HeldOut(*sizes, _ratio(base, count)[0], *gains)


def _ratio(totals: Floats, counts: Floats) -> tuple[float, float]:
    """Nats per change and its standard error, from each block's total and count."""
    mean = totals.sum() / counts.sum()
    return float(mean), float((totals - mean * counts).std(ddof=1) * math.sqrt(len(counts)) / counts.sum())


def _link_table(edges: pl.DataFrame, mechanism: Mechanism) -> pl.DataFrame:
    parent, child = np.nonzero(_all_links(edges))
    theta, error, z = (values[parent, child] for values in (mechanism.estimate, mechanism.error, mechanism.z))
    roles = {"parent": parent, "child": child}
    table = {f"{role}_{end}": edges[end].gather(index) for role, index in roles.items() for end in "uv"} | {
        "theta": theta,
        "standard_error": error,
        "low": theta - Z_95 * error,
        "high": theta + Z_95 * error,
        "z": z,
        "p_value": 2 * ndtr(-np.abs(z)),
        "selected": select_links(mechanism.z)[parent, child],
    }
    links = pl.DataFrame(table, nan_to_null=True)
    return links.sort(pl.col("z").abs(), descending=True, nulls_last=True, maintain_order=True)


def _edge_table(edges: pl.DataFrame, mechanism: Mechanism) -> pl.DataFrame:
    estimate, error, count = mechanism.estimate, mechanism.error, mechanism.estimate.shape[1]
    rate = np.exp(estimate[-1])
    terms = {
        "intercept": estimate[count],
        "intercept_se": error[count],
        "rate": rate,
        "rate_se": rate * error[-1],
    }
    fitted = edges.head(count).hstack(pl.DataFrame(terms, nan_to_null=True))
    status = pl.when(pl.col("rate").is_null()).then(pl.lit("unconverged")).otherwise("status")
    return pl.concat([fitted.with_columns(status=status), edges.slice(count)], how="diagonal")
