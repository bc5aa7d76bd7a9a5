"""The one solver: damped Newton steps over weighted rows, with BFGS updates where curvature is dear."""

from typing import NamedTuple

import numpy as np

from study.arrays import Floats
from study.compiled import vectorised
from study.estimation.algebra import dot, invert, project
from study.estimation.likelihood import (
    BINOMIAL,
    FIRTH,
    FLIPS,
    EdgeData,
    binomial_terms,
    curvature,
    flip_terms,
)

TOLERANCE = 1e-7
"""Converged once a Newton step moves no coefficient further. A small gradient would be no proof:
under separation it vanishes while the steps stay near one."""
LONGEST_STEP = 5.0
MAX_STEPS = 300
CHEAP_COLUMNS = 16
"""Up to here the curvature costs little more than the gradient."""


class Optimum(NamedTuple):
    """Where the solver stopped. The rest means nothing unless it `converged`.

    Attributes:
        value: the penalised log-likelihood.
        covariance: the inverse of its curvature.
        pivot: that curvature's smallest relative pivot, which says how far the inverse can be trusted.
    """

    theta: Floats
    value: float
    covariance: Floats
    pivot: float
    converged: bool


def maximise(
    rows: EdgeData,
    likelihood: int = BINOMIAL,
    penalty: Floats | None = None,
    start: Floats | None = None,
    least_gain: float = 0.0,
) -> Optimum:
    """Maximise `likelihood` less `sum(penalty * theta**2) / 2`.

    Gives up once a long step promises less than `least_gain` nats, the sign of an estimate running away.
    """
    zeros = np.zeros(len(rows.states))
    penalty, start = zeros if penalty is None else penalty, zeros if start is None else start
    return Optimum(*_climb(*rows, likelihood, penalty, start, least_gain))


@vectorised
def _evaluate(
    rows: EdgeData, likelihood: int, penalty: Floats, theta: Floats
) -> tuple[float, Floats, Floats, Floats]:
    if likelihood == FLIPS:
        value, residual, weight, coupling, _ = flip_terms(rows, theta)
    else:
        value, residual, weight = binomial_terms(rows, theta, likelihood == FIRTH)
        coupling = np.zeros(len(theta))
    gradient = project(rows.states, residual)
    for column in range(len(theta)):
        value -= penalty[column] * theta[column] ** 2 / 2
        gradient[column] -= penalty[column] * theta[column]
    return value, gradient, weight, coupling


@vectorised
def _times(matrix: Floats, vector: Floats) -> Floats:
    product = np.empty(len(vector))
    for index in range(len(vector)):
        product[index] = dot(matrix[index], vector)
    return product


@vectorised
def _moved(origin: Floats, length: float, direction: Floats) -> Floats:
    moved = np.empty(len(origin))
    for index in range(len(origin)):
        moved[index] = origin[index] + length * direction[index]
    return moved


@vectorised
def _update(inverse: Floats, step: Floats, fall: Floats, rescale: bool) -> bool:
    """BFGS: make `inverse` map the gradient's `fall` to the `step` that caused it, if the two agree."""
    mapped = _times(inverse, fall)
    agreement, size = dot(step, fall), dot(fall, mapped)
    if not agreement > 0:
        return False
    scale = agreement / size if rescale else 1.0
    stretch = 1 + scale * size / agreement
    for a in range(len(step)):
        row = inverse[a]
        along = (stretch * step[a] - scale * mapped[a]) / agreement
        across = scale * step[a] / agreement
        for b in range(len(step)):
            row[b] = scale * row[b] + along * step[b] - across * mapped[b]
    return True


@vectorised
def _climb(
    states: np.ndarray,
    events: Floats,
    exposure: Floats,
    sign: Floats,
    likelihood: int,
    penalty: Floats,
    theta: Floats,
    least_gain: float,
) -> tuple[Floats, float, Floats, float, bool]:
    # Numba is slow to recognise a named tuple that comes from Python, so it is put together here.
    rows = EdgeData(states, events, exposure, sign)
    cheap = len(theta) <= CHEAP_COLUMNS or likelihood == FIRTH
    value, gradient, weight, coupling = _evaluate(rows, likelihood, penalty, theta)
    inverse, pivot, age = np.empty((0, 0)), 0.0, 0
    for _ in range(MAX_STEPS):
        if age == 0:
            inverse, pivot = invert(curvature(states, weight, coupling, penalty))
            if pivot == 0:
                break
        step = _times(inverse, gradient)
        gain, longest = dot(step, gradient), 0.0
        for move in step:
            longest = max(longest, abs(move))
        # The last test is for directions so flat that rounding in the gradient outweighs TOLERANCE.
        settled = longest < TOLERANCE / (5 if age else 1) or (longest < 1e-3 and gain < 1e-20)
        if settled or (gain < least_gain and longest > 0.1):
            if age == 0:
                return _moved(theta, 1.0, step), value, inverse, pivot, settled
            age = 0
            continue

        length = min(1.0, LONGEST_STEP / longest)
        while True:
            trial = _moved(theta, length, step)
            reached, slope, weight, coupling = _evaluate(rows, likelihood, penalty, trial)
            if reached >= value + 1e-4 * length * gain - 1e-11 * (1 + abs(value)):
                break
            length /= 2
            if not length * longest > 1e-12:
                return theta, value, inverse, pivot, False

        # Only the binomial's curvature is exact. The others need BFGS to finish faster than linearly.
        renew = (cheap and (likelihood == BINOMIAL or gain > 1)) or age >= 30
        if renew or not _update(inverse, _moved(trial, -1.0, theta), _moved(gradient, -1.0, slope), gain > 1):
            age = 0
        else:
            age += 1
        theta, value, gradient = trial, reached, slope
    return theta, value, inverse, pivot, False
