"""Maximum likelihood for constant weights, and its Cramér-Rao bound.

`chances` has a row for each event and a column for each rule: that rule's probability of what happened.
"""

import numpy as np

from study.arrays import Floats
from study.threads import one_blas_thread

_SINGULAR = 1e-12
"""Information below this share of the largest is rounding."""
_MOST_STEPS = 500
_GAIN_TOLERANCE = 1e-14
"""Nats per event."""
_SMALLEST_CHANCE = 1e-300


@one_blas_thread
def most_likely(chances: Floats) -> Floats:
    """The weights that maximise `sum log(chances @ weights)`, which is concave, on the simplex.

    Over all weights from 0 up, `mean log(chances @ weights) - sum(weights)` has the same maximum.
    A quasi-Newton method with bounds reaches it, and exact zeros, in far fewer passes than EM.
    """
    from scipy.optimize import minimize

    events, count = chances.shape

    def loss(weights: Floats) -> tuple[float, Floats]:
        mixed = np.maximum(chances @ weights, _SMALLEST_CHANCE)
        return weights.sum() - np.log(mixed).mean(), 1 - (1 / mixed) @ chances / events

    weights = np.full(count, 1 / count)
    # EM's first steps are long and safe, and give each weight its scale.
    for _ in range(20):
        weights *= 1 - loss(weights)[1]
    scale = np.sqrt(np.maximum(weights, 1 / events))

    def scaled_loss(scaled: Floats) -> tuple[float, Floats]:
        value, gradient = loss(scaled * scale)
        return value, gradient * scale

    options = {"maxiter": _MOST_STEPS, "ftol": _GAIN_TOLERANCE, "gtol": 1e-9}
    bounds = [(1e-12, None)] * count
    found = minimize(
        scaled_loss, weights / scale, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    weights = found.x * scale
    return weights / weights.sum()


@one_blas_thread
def covariance(chances: Floats, weights: Floats) -> Floats:
    """The inverse of the information `sum P P' / (w @ P)^2`, along the simplex.

    It is infinite if the rules cannot be told apart: a pseudo-inverse would call that direction certain.
    """
    count = len(weights)
    along = np.vstack([np.eye(count - 1), -np.ones(count - 1)])
    scores = chances @ along / (chances @ weights)[:, None]
    values, vectors = np.linalg.eigh(scores.T @ scores)
    if count > 1 and values[0] <= _SINGULAR * max(values[-1], 1):
        return np.full((count, count), np.inf)
    directions = along @ vectors
    return directions / values @ directions.T
