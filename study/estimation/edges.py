"""The estimators of one edge's coefficients, each a thin layer over the shared solver."""

from typing import NamedTuple

import numpy as np

from study.arrays import Floats
from study.errors import StudyError
from study.estimation.algebra import SAFE_PIVOT, combine, gram, independent_columns, invert
from study.estimation.changes import write_row_sums
from study.estimation.likelihood import FIRTH, FLIPS, SHARED, TERMS, EdgeData, flip_terms, trigger_information
from study.estimation.separation import RUNAWAY_GAIN, check_separation, is_interior
from study.estimation.solver import Optimum, maximise

RIDGE_SCALE = 2.5
"""Ridge is the posterior mode under independent normal priors with this deviation."""


class EdgeFit(NamedTuple):
    """One edge's estimate, with a coefficient and its variance for each column of its rows."""

    status: str
    theta: Floats | float = np.nan
    variance: Floats | float = np.nan
    separated: bool = False
    rate: float = np.nan
    rate_error: float = np.nan


def has_full_rank(rows: EdgeData) -> bool:
    return len(independent_columns(rows.states)) == len(rows.states)


def check_scale(scale: object) -> None:
    if not isinstance(scale, int | float) or not 1e-6 <= scale <= 1e6:
        raise StudyError(f"scale must be a number from 1e-6 to 1e6, not {scale!r}")


def ridge_penalty(rows: EdgeData, scale: float = RIDGE_SCALE) -> Floats:
    check_scale(scale)
    return np.full(len(rows.states), float(scale) ** -2)


def _from(optimum: Optimum, separated: bool) -> EdgeFit:
    if not optimum.converged:
        return EdgeFit("unconverged", separated=separated)
    return EdgeFit("ok", optimum.theta, optimum.covariance.diagonal(), separated)


def fit_mle(rows: EdgeData) -> EdgeFit:
    """Rahman's Eq. 16, where it has a solution."""
    separated, optimum = check_separation(rows)
    if separated:
        return EdgeFit("separated", separated=True)
    optimum = optimum or maximise(rows)
    if optimum.pivot < SAFE_PIVOT and not has_full_rank(rows):
        return EdgeFit("singular")
    return _from(optimum, False)


def fit_ridge(rows: EdgeData, scale: float = RIDGE_SCALE) -> EdgeFit:
    """Exists for any data. The variance is the posterior's, by Laplace's approximation."""
    separated, optimum = check_separation(rows)
    optimum = maximise(rows, penalty=ridge_penalty(rows, scale), start=optimum and optimum.theta)
    return _from(optimum, separated)


def fit_firth(rows: EdgeData) -> EdgeFit:
    """The mode under Jeffreys' prior, which is finite under separation.

    A singular design is fitted on its independent columns, so that the result can still predict.
    The other coefficients are zero, and all that the data cannot tell apart have infinite variance.
    """
    separated, optimum = check_separation(rows)
    kept = independent_columns(rows.states)
    if len(kept) == len(rows.states):
        return _firth(rows, separated, optimum and optimum.theta)
    reduced = _firth(rows._replace(states=rows.states[kept]), separated, None)
    theta, variance = np.zeros(len(rows.states)), np.full(len(rows.states), np.inf)
    theta[kept], variance[kept] = reduced.theta, reduced.variance
    overlap = gram(rows.states, np.ones(len(rows.events)))[kept]
    aliases = invert(overlap[:, kept])[0] @ np.delete(overlap, kept, axis=1)
    variance[kept[np.abs(aliases).max(axis=1) > 1e-6]] = np.inf
    return EdgeFit("singular", theta, variance, separated)


def _firth(rows: EdgeData, separated: bool, start: Floats | None) -> EdgeFit:
    optimum = maximise(rows, FIRTH, start=start)
    information = trigger_information(rows.states, rows.exposure, combine(rows.states, optimum.theta))
    return _from(optimum._replace(covariance=invert(information)[0]), separated)


def fit_flips(rows: EdgeData) -> EdgeFit:
    """Theta and the trigger rate from flips and dwell times. The edge's own state must be no column.

    This likelihood is not concave, so "separated" means that the climb from zero ran off to infinity.
    """
    flips = rows.events.sum()
    if flips == 0:
        return EdgeFit("singular")
    optimum = maximise(rows, FLIPS, least_gain=RUNAWAY_GAIN)
    if not is_interior(optimum):
        return EdgeFit("separated", separated=True) if has_full_rank(rows) else EdgeFit("singular")
    terms, coupling = np.empty((TERMS, len(rows.events))), np.empty(len(rows.states))
    _, rate = flip_terms(*rows, optimum.theta, terms)
    write_row_sums(rows.states, rows.changes, terms[SHARED], coupling)
    error = rate * np.sqrt((1 + coupling @ optimum.covariance @ coupling) / flips)
    return EdgeFit("ok", optimum.theta, optimum.covariance.diagonal(), False, rate, error)
