"""What `fit_influence` returns, and its tables of links and edges."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr

from study.estimation.discovery import Z_95
from study.influence.effects import PooledEffects
from study.influence.held_out import HeldOut
from study.influence.links import LinkFit
from study.influence.record import CHANGES
from study.influence.rhythm import RHYTHM_COLUMNS, rhythm_table
from study.influence.risk import CHECK_COLUMNS, check_of_fit
from study.influence.selection import Selection

_NO_ESTIMATES = pl.DataFrame(
    schema=dict.fromkeys(("theta", "standard_error", "low", "high", "z", "p_value"), pl.Float64)
    | {"selected": pl.Boolean, "detectable": pl.Float64}
)
_OWN_TERMS = "intercept", "intercept_se", "rate", "rate_se"


@dataclass(frozen=True)
class Influence:
    """What starts and ends the contacts of a record. On observational data these need not be causes.

    Attributes:
        links: a row for each ordered pair of fitted edges, strongest evidence first: `parent_u`, `parent_v`,
            `child_u`, `child_v`, `theta` in log-odds, `standard_error`, the 95% interval `low` and `high`,
            `z`, `p_value`, `selected`, and `detectable`, the least theta that this record would probably have
            shown.
        edges: a row for each edge: `u`, `v`, `changes` and `status` ("ok", or why it has no links). A fitted
            one has `intercept`, `rate` and `memory_1`, `memory_2`, ..., each with an error such as `rate_se`.
            `pooled_start` and `pooled_end` are its own log rates in the pooled model.
        held_out: None if the early part has too little to fit, or the late part too little to score.
        memory: the spans of the edges' `memory_1`, `memory_2`, ..., in the data's unit of time.
        reading: one line that says how the source was read.
        effects: a row for each pooled `effect` and kind of `change` ("start" or "end"): the `estimate` of a
            log ratio of rates, `standard_error`, `low`, `high`, the same estimate on shifted edges as
            `control` and `control_se`, the effect's `span` of time, the `changes` at which it applied, and
            `informed`, which is false where the record says next to nothing about it.
        check: `observed` beside `expected` changes, by `model` ("pooled" or "links"), `change` and `bin`,
            which is a tenth of the expected changes, from the lowest fitted rates to the highest.
        rhythm: for equal periods from `start` to `end`, the fitted edges' `starts` and `ends`, and their
            common `start_level` and `end_level`.
        steady: whether the links were fitted at constant levels, since a few edges showed no rhythm.
    """

    links: pl.DataFrame
    edges: pl.DataFrame
    held_out: HeldOut | None
    memory: list[float]
    reading: str
    effects: pl.DataFrame
    check: pl.DataFrame
    rhythm: pl.DataFrame
    steady: bool


def influence_of(
    reading: str,
    edges: pl.DataFrame,
    pooled: PooledEffects,
    found: Selection | None,
    held_out: HeldOut | None,
) -> Influence:
    """`edges` has the fitted rows first. Nothing is `found` where there were no two edges to fit."""
    if found is None:
        links = edges.select(**{f"{role}_{end}": end for role in ("parent", "child") for end in "uv"}).clear()
        links, rhythm = links.hstack(_NO_ESTIMATES), pl.DataFrame(schema=RHYTHM_COLUMNS)
        edges = edges.with_columns(**dict.fromkeys(_OWN_TERMS, pl.lit(None, pl.Float64)))
        checks, memory, steady = [], [], False
    else:
        fit = found.fit
        links, edges, rhythm = _link_table(found), _edge_table(edges, fit), rhythm_table(fit)
        checks, memory, steady = _link_checks(fit), fit.design.memory.tolist(), fit.steady
    edges = edges.join(pooled.edges, on=["u", "v"], how="left", maintain_order="left")
    check = pl.concat([pl.DataFrame(schema=CHECK_COLUMNS), *pooled.checks, *checks])
    return Influence(links, edges, held_out, memory, reading, pooled.table, check, rhythm, steady)


def _link_table(found: Selection) -> pl.DataFrame:
    edges, evidence = found.fit.design.record.edges, found.evidence
    parent, child = pairs = np.nonzero(~np.eye(len(edges), dtype=np.bool_))
    known = 1.0 if found.fit.converged else np.nan
    theta, error = known * evidence.theta[pairs], known * evidence.error[pairs]
    roles = {"parent": parent, "child": child}
    table = {f"{role}_{end}": edges[end].gather(index) for role, index in roles.items() for end in "uv"} | {
        "theta": theta,
        "standard_error": error,
        "low": theta - Z_95 * error,
        "high": theta + Z_95 * error,
        "z": theta / error,
        "p_value": 2 * ndtr(-np.abs(theta / error)),
        "selected": found.selected[pairs],
        "detectable": known * evidence.detectable()[pairs],
    }
    links = pl.DataFrame(table, nan_to_null=True)
    return links.sort(pl.col("z").abs(), descending=True, nulls_last=True, maintain_order=True)


def _edge_table(edges: pl.DataFrame, fit: LinkFit) -> pl.DataFrame:
    known = 1.0 if fit.converged else np.nan
    own, errors = known * fit.coefficients.own, known * np.sqrt(fit.variances.own)
    rate = np.exp(own[0])
    terms = dict(zip(_OWN_TERMS, (own[1], errors[1], rate, rate * errors[0]), strict=True))
    for span in range(1, len(own) - 1):
        terms |= {f"memory_{span}": own[span + 1], f"memory_{span}_se": errors[span + 1]}
    fitted = edges.head(len(rate)).hstack(pl.DataFrame(terms, nan_to_null=True))
    if not fit.converged:
        fitted = fitted.with_columns(status=pl.lit("unconverged"))
    return pl.concat([fitted, edges.slice(len(rate))], how="diagonal")


def _link_checks(fit: LinkFit) -> list[pl.DataFrame]:
    design = fit.design
    return [
        check_of_fit("links", change, fit.log_rates[cells], design.risk.observed[cells], fit.expected[cells])
        for kind, change in enumerate(CHANGES)
        for cells in [design.kind == kind]
    ]
