"""Whether an edge's maximum-likelihood estimate exists.

Let A hold x for each state seen to come out on and -x for each seen to come out off. The outcomes are
separated, and no estimate exists, if some direction d has A d >= 0 and A d != 0. By Stiemke's lemma the
only alternative is that some y > 0 has A'y = 0. Each function here looks for one of those two proofs.
"""

import numpy as np

from study.arrays import Floats
from study.compiled import lean
from study.estimation.algebra import SAFE_PIVOT, States, whitened_gram
from study.estimation.likelihood import EdgeData
from study.estimation.solver import CHEAP_COLUMNS, Optimum, maximise

RUNAWAY_GAIN = 1e-7
"""A fit is stopped for inspection once a long step gains fewer nats than this."""


def is_interior(optimum: Optimum) -> bool:
    """Whether a fit stopped at a true maximum, rather than where rounding hid the slope."""
    variance = optimum.covariance.diagonal().max(initial=0)
    return optimum.converged and optimum.pivot > SAFE_PIVOT and variance < 1 / SAFE_PIVOT


def check_separation(rows: EdgeData) -> tuple[bool, Optimum | None]:
    """Whether the outcomes are separated, and the estimate if it was found on the way."""
    # The two cheap proofs: states seen with both outcomes pin d to zero, or d is a single column.
    mixed, columns = np.empty(len(rows.events)), len(rows.states)
    if _mark_mixed(rows.events, rows.exposure, mixed) >= columns and whitened_gram(rows.states, mixed)[1] > 0:
        return False, None
    if _one_column_separates(rows.states, rows.events, rows.exposure):
        return True, None
    if columns > CHEAP_COLUMNS:
        # If a Newton step moves no row's log-odds by 1 or more, the residuals that it predicts are such a y.
        optimum = maximise(rows, least_gain=RUNAWAY_GAIN)
        if is_interior(optimum):
            return False, optimum
        if (_signed_rows(rows) @ optimum.theta > 1e-6).all():
            return True, None
    return _solve_alternative(_signed_rows(rows)), None


@lean
def _mark_mixed(events: Floats, exposure: Floats, mixed: Floats) -> int:
    count = 0
    for row in range(len(events)):
        mixed[row] = both = (events[row] > 0) & (events[row] < exposure[row])
        count += both
    return count


@lean
def _one_column_separates(states: States, events: Floats, exposure: Floats) -> bool:
    for column in range(len(states)):
        succeeded = failed = False
        for row in range(len(events)):
            if states[column, row]:
                succeeded |= events[row] > 0
                failed |= events[row] < exposure[row]
                if succeeded and failed:
                    break
        if succeeded != failed:
            return True
    return False


def _signed_rows(rows: EdgeData) -> Floats:
    row, failed = np.column_stack([rows.events > 0, rows.events < rows.exposure]).nonzero()
    return np.where(failed, -1.0, 1.0)[:, None] * rows.states.T[row].astype(np.float64)


def _solve_alternative(signed: Floats) -> bool:
    """Decide by minimising |A'y| over y >= 1: the minimum is zero, or else A'y is itself a direction d.

    That is many times quicker than a linear program, which is kept for when rounding spoils both proofs.
    """
    from scipy.optimize import linprog, nnls

    if not signed.size:
        return False
    total = np.ones(len(signed)) @ signed
    extra, _ = nnls(signed.T, -total, maxiter=100 * sum(signed.shape))
    direction = total + extra @ signed
    length = np.abs(direction).max()
    if length < 1e-8:
        return False
    if length > 1e-4 and (signed @ direction).min() > -1e-9 * length:
        return True
    balance = linprog(np.zeros(len(signed)), A_eq=signed.T, b_eq=np.zeros_like(total), bounds=(1, None))
    return not balance.success
