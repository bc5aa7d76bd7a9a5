"""The table of pooled effects, each beside its control."""

from typing import NamedTuple

import numpy as np
import polars as pl

from study.arrays import Bools, Ints
from study.estimation.discovery import Z_95
from study.influence.pooled import EFFECT_SCALE, PooledFit
from study.influence.record import CHANGES, Record
from study.influence.risk import check_of_fit
from study.influence.surroundings import Spans, steps_by_edge
from study.progress import Progress, silent

ACTIVITY_SPANS = (1.0, 10.0)
CONTROL_SHIFTS = (3.0, 9.0)
"""In long contacts. On a ward those last 100 seconds, so the control moves edges by 5 to 15 minutes."""
CONTROLLED = 3
"""The first effects, which are about contacts that go on at the same time. A shift leaves the others."""
MAX_STEPS = 50_000_000
"""The changes at an edge's two ends, summed over the edges explained. It bounds their spells."""
UNINFORMED = 0.6
"""An error above this share of the prior's deviation is mostly the prior's."""
_SEED = 0
_SCHEMA = pl.Schema(
    {"effect": pl.String, "change": pl.String}
    | dict.fromkeys(("estimate", "standard_error", "control", "control_se", "span"), pl.Float64)
    | {"changes": pl.Int64}
)


class PooledEffects(NamedTuple):
    """`Influence.effects`, the model's rows of `Influence.check`, and each edge's own log rates."""

    table: pl.DataFrame
    checks: list[pl.DataFrame]
    edges: pl.DataFrame


def spans_of(record: Record, kind: int, memory: bool) -> Spans:
    activity = record.long_contact() * np.array(ACTIVITY_SPANS)
    return Spans(activity, record.memory_spans(kind) if memory else np.empty(0))


def shifted_control(record: Record, seed: int = _SEED) -> Record:
    """Each edge moved in time: enough to part simultaneous contacts, too little to lose the rhythm."""
    rng, edges = np.random.default_rng(seed), len(record.times)
    shifts = record.long_contact() * rng.uniform(*CONTROL_SHIFTS, edges) * rng.choice([-1, 1], edges)
    # Whole ticks, so that the control has a sensor's ties too.
    gaps = np.diff(record.changes.time)
    tick = gaps[gaps > record.rounding].min()
    return record.shifted(np.rint(shifts / tick) * tick)


def pooled_effects(
    record: Record, groups: pl.DataFrame | None, memory: bool, progress: Progress = silent
) -> PooledEffects:
    """Fit starts and ends apart. An effect is null if its fit did not converge."""
    edges, control = _explained(record), shifted_control(record)
    rows, checks, rates = [], [], record.edges[edges]
    for kind, change in enumerate(CHANGES):
        progress("pooling effects", kind, len(CHANGES))
        spans = spans_of(record, kind, memory)
        names = spans.effects()
        own = np.arange(len(names)) >= len(names) - len(spans.memory)
        controls = _estimates(_fit(control, edges, kind, spans), CONTROLLED, own)
        controls += [(None, None)] * (len(names) - CONTROLLED)
        fit = _fit(record, edges, kind, spans)
        counts = fit.risk.observed @ fit.covariates if fit else np.zeros(len(names))
        found = zip(names, _estimates(fit, len(names), own), controls, counts, strict=True)
        rows += [
            (name, change, *real, *moved, span, int(count)) for (name, span), real, moved, count in found
        ]
        log_rates = pl.lit(None, pl.Float64)
        if fit:
            if groups is not None and (same := fit.same_group(record, groups)):
                rows.append(("same_group", change, *same[:2], None, None, None, same[2]))
            cells = fit.mode.model.log_rates, fit.risk.observed, fit.mode.likelihood.expected
            checks.append(check_of_fit("pooled", change, *cells))
            log_rates = pl.lit(fit.mode.parameters[len(names) :])
        rates = rates.with_columns(log_rates.alias(f"pooled_{change}"))
    progress("pooling effects", len(CHANGES), len(CHANGES))
    margin = Z_95 * pl.col("standard_error")
    table = pl.DataFrame(rows, _SCHEMA, orient="row")
    table.insert_column(4, (pl.col("estimate") - margin).alias("low"))
    table.insert_column(5, (pl.col("estimate") + margin).alias("high"))
    table = table.with_columns(
        informed=(pl.col("standard_error") < UNINFORMED * EFFECT_SCALE).fill_null(False)
    )
    return PooledEffects(table, checks, rates)


def _explained(record: Record) -> Ints:
    """All edges, or past the limit as many as it allows, at random. Their surroundings hold every edge."""
    order = np.random.default_rng(_SEED).permutation(len(record.times))
    count = steps_by_edge(record)[order].cumsum().searchsorted(MAX_STEPS, "right")
    return np.sort(order[: max(int(count), 2)])


def _fit(record: Record, edges: Ints, kind: int, spans: Spans) -> PooledFit | None:
    if not len(record.instants[kind]):
        return None
    fit = PooledFit.of(record, edges, kind, spans)
    return fit if fit.converged else None


def _estimates(fit: PooledFit | None, count: int, own: Bools) -> list[tuple[float | None, float | None]]:
    if fit is None:
        return [(None, None)] * count
    estimates, errors = fit.estimates(count, own)
    return list(zip(estimates.tolist(), errors.tolist(), strict=True))
