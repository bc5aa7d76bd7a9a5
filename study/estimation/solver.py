"""The one solver: damped Newton steps over weighted rows, with BFGS updates where curvature costs much.

It maximises f(theta) = likelihood(theta) - sum(penalty * theta**2) / 2, and each iteration has these steps
(Nocedal and Wright, Numerical Optimization, algorithms 3.1 and 6.1):

1. `_line_search` moves along the last step until f has risen enough.
2. `_update_inverse` corrects the inverse curvature H by BFGS, unless `_needs_renewal` has it computed anew.
3. The next step is H times the gradient.
4. `_is_settled` and `_is_running_away` say whether to stop. Only a newly computed H can confirm either.
"""

from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import vectorised
from study.estimation.algebra import States, dot, gram, invert
from study.estimation.changes import gram_changes, project_rows
from study.estimation.likelihood import BINOMIAL, FIRTH, FLIPS, EdgeData, binomial_terms, flip_terms

TOLERANCE = 1e-7
"""Converged once a Newton step moves no coefficient further. A small gradient would be no proof:
under separation it vanishes while the steps stay near one."""
CHEAP_COLUMNS = 16
"""Up to here the curvature costs little more than the gradient."""
_MAX_STEPS = 300
_MAX_UPDATES = 30
"""BFGS updates in a row, after which the curvature is computed anew."""
_UPDATED_MARGIN = 5
"""A step by BFGS must be this much shorter than TOLERANCE, so that one computed curvature will confirm it."""
_FLAT_STEP, _FLAT_GAIN = 1e-3, 1e-20
"""Also converged: a direction so flat that rounding in the gradient outweighs TOLERANCE."""
_RUNAWAY_STEP = 0.1
_FAR_GAIN = 1.0
"""While a step promises more nats than this, the curvature still changes much from one to the next."""
_LONGEST_STEP, _SHORTEST_STEP = 5.0, 1e-12
_SUFFICIENT_RISE = 1e-4
"""Armijo's condition: the share of the promised gain that a step must deliver."""
_VALUE_ROUNDING = 1e-11

# Compiled as part of the caller. Each level of ordinary calls would optimise all the code below it again.
_step = vectorised(inline="always")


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
    # Numba is slow to recognise a named tuple, and compiles nothing for the branches that a None rules out.
    sign, changes = (rows.sign, rows.changes) if likelihood == FLIPS else (None, None)
    return Optimum(*_climb(*rows[:3], sign, changes, likelihood, penalty, start, least_gain))


@vectorised
def _climb(
    states: States,
    events: Floats,
    exposure: Floats,
    sign: Floats | None,
    changes: Codes | None,
    likelihood: int,
    penalty: Floats,
    theta: Floats,
    least_gain: float,
) -> tuple[Floats, float, Floats, float, bool]:
    terms = np.empty((3, 0 if sign is None else len(events)))
    problem = states, events, exposure, likelihood == FIRTH, penalty, terms
    cheap = len(theta) <= CHEAP_COLUMNS or likelihood == FIRTH
    # A first step of nothing, from below every value, evaluates the start.
    step = gradient = np.zeros(len(theta))
    value, gain, longest = -np.inf, 0.0, 0.0
    inverse, pivot, updates = np.zeros((0, 0)), 0.0, _MAX_UPDATES
    for _ in range(_MAX_STEPS):
        rose, trial, reached, slope, weight = _line_search(
            problem, sign, changes, theta, value, step, gain, longest
        )
        if not rose:
            break
        updated = not _needs_renewal(cheap, likelihood, gain, updates) and _update_inverse(
            inverse, _moved(trial, -1.0, theta), _moved(gradient, -1.0, slope), gain > _FAR_GAIN
        )
        updates = updates + 1 if updated else 0
        theta, value, gradient = trial, reached, slope
        while True:
            if updates == 0:
                inverse, pivot = invert(_curvature(states, sign, changes, weight, terms[2], penalty))
                if pivot == 0:
                    return theta, value, inverse, pivot, False
            step = _times(inverse, gradient)
            gain, longest = dot(step, gradient), _longest(step)
            settled = _is_settled(longest, gain, updates)
            if not (settled or _is_running_away(longest, gain, least_gain)):
                break
            if updates == 0:
                return _moved(theta, 1.0, step), value, inverse, pivot, settled
            updates = 0
    return theta, value, inverse, pivot, False


@_step
def _line_search(
    problem: tuple,
    sign: Floats | None,
    changes: Codes | None,
    theta: Floats,
    value: float,
    step: Floats,
    gain: float,
    longest: float,
) -> tuple[bool, Floats, float, Floats, Floats]:
    """Halve the step until the value rises enough. Gives whether it did, the point, and `_evaluate` there."""
    length = _LONGEST_STEP / longest if longest > _LONGEST_STEP else 1.0
    while True:
        trial = _moved(theta, length, step)
        reached, slope, weight = _evaluate(problem, sign, changes, trial)
        rose = reached >= value + _SUFFICIENT_RISE * length * gain - _VALUE_ROUNDING * (1 + abs(value))
        length /= 2
        if rose or not length * longest > _SHORTEST_STEP:
            return rose, trial, reached, slope, weight


@_step
def _needs_renewal(cheap: bool, likelihood: int, gain: float, updates: int) -> bool:
    # Only the binomial's curvature is exact. The others need BFGS to finish faster than linearly.
    return (cheap and (likelihood == BINOMIAL or gain > _FAR_GAIN)) or updates >= _MAX_UPDATES


@_step
def _is_settled(longest: float, gain: float, updates: int) -> bool:
    tolerance = TOLERANCE / _UPDATED_MARGIN if updates else TOLERANCE
    return longest < tolerance or (longest < _FLAT_STEP and gain < _FLAT_GAIN)


@_step
def _is_running_away(longest: float, gain: float, least_gain: float) -> bool:
    return gain < least_gain and longest > _RUNAWAY_STEP


@_step
def _evaluate(
    problem: tuple, sign: Floats | None, changes: Codes | None, theta: Floats
) -> tuple[float, Floats, Floats]:
    """The value, the gradient, and each row's weight in the curvature."""
    states, events, exposure, firth, penalty, terms = problem
    if sign is None:
        value, residual, weight = binomial_terms(states, events, exposure, theta, firth)
    else:
        value, _ = flip_terms(states, events, exposure, sign, changes, theta, terms)
        residual, weight = terms[0], terms[1]
    gradient = project_rows(states, changes, residual)
    for column in range(len(theta)):
        value -= penalty[column] * theta[column] ** 2 / 2
        gradient[column] -= penalty[column] * theta[column]
    return value, gradient, weight


@_step
def _curvature(
    states: States,
    sign: Floats | None,
    changes: Codes | None,
    weight: Floats,
    shared: Floats,
    penalty: Floats,
) -> Floats:
    """X' diag(weight) X + diag(penalty), less what not knowing the rate of flips takes off."""
    matrix = gram(states, weight) if changes is None else gram_changes(states, changes, weight)
    for a in range(len(matrix)):
        matrix[a, a] += penalty[a]
    if sign is not None:
        coupling = project_rows(states, changes, shared)
        for a in range(len(matrix)):
            for b in range(len(matrix)):
                matrix[a, b] -= coupling[a] * coupling[b]
    return matrix


@vectorised
def _update_inverse(inverse: Floats, step: Floats, fall: Floats, rescale: bool) -> bool:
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


@_step
def _longest(step: Floats) -> float:
    longest = 0.0
    for move in step:
        longest = max(longest, abs(move))
    return longest
