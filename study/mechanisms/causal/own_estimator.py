"""A user's estimator of one edge: `function(states, trials, successes)`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from study.arrays import Floats
from study.errors import StudyError
from study.estimation.algebra import combine, invert
from study.estimation.edges import EdgeFit
from study.estimation.likelihood import EdgeData, trigger_information
from study.estimation.separation import check_separation
from study.resolver import first_line


def fit_own(function: Callable[..., Any], name: str, rows: EdgeData) -> EdgeFit:
    """A coefficient that is not finite means that the estimate does not exist.

    Without standard errors, those of the Fisher information at the estimate are used.
    """
    # Floats, since products of bytes overflow; and copies, which the function may change.
    answer = function(rows.states.T.astype(np.float64), rows.exposure.copy(), rows.events.copy())
    has_errors = isinstance(answer, tuple) and len(answer) == 2
    theta, *errors = (_vector(part, len(rows.states), name) for part in (answer if has_errors else [answer]))
    separated, _ = check_separation(rows)
    if not np.isfinite(theta).all():
        return EdgeFit("separated" if separated else "unconverged", separated=separated)
    if errors:
        return EdgeFit("ok", theta, errors[0] ** 2, separated)
    covariance, pivot = invert(trigger_information(rows.states, rows.exposure, combine(rows.states, theta)))
    return EdgeFit("ok", theta, covariance.diagonal() if pivot else np.inf, separated)


def _vector(answer: Any, edges: int, name: str) -> Floats:
    try:
        values = np.array(answer, np.float64)
    except (TypeError, ValueError) as error:
        raise StudyError(f"{name} must return numbers: {first_line(error)}") from error
    if values.shape != (edges,):
        got = "None" if answer is None else f"shape {values.shape}"
        raise StudyError(
            f"{name} returned {got} for {edges} edges: return coefficients of shape ({edges},), "
            "or a tuple of them and their standard errors"
        )
    return values
