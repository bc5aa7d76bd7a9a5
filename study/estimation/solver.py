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
from study.compiled import vectorised_subroutine
from study.estimation.algebra import (
    LOST_PIVOT,
    States,
    count_overlaps,
    kernel,
    whiten,
    write_gram,
    write_square,
)
from study.estimation.changes import follow_gram, write_row_sums
from study.estimation.likelihood import (
    BINOMIAL,
    FIRTH,
    FLIPS,
    RESIDUAL,
    SCRATCH,
    SHARED,
    TERMS,
    WEIGHT,
    EdgeData,
    binomial_terms,
    firth_terms,
    flip_terms,
)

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
_THETA, _PENALTY, _STEP, _GRADIENT, _TRIAL, _SLOPE, _SPARE, _VECTORS = range(8)
"""The rows of the solver's `vectors`. The slope is the gradient at the trial."""
_step = vectorised_subroutine(_nrt=False)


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
    size = len(rows.states)
    vectors, matrices = np.zeros((_VECTORS, size)), np.zeros((3, size, size))
    if start is not None:
        vectors[_THETA] = start
    if penalty is not None:
        vectors[_PENALTY] = penalty
    # Numba is slow to recognise a named tuple, and compiles nothing for the branches that a None rules out.
    sign, changes = (rows.sign, rows.changes) if likelihood == FLIPS else (None, None)
    terms = np.empty((TERMS, len(rows.events)))
    # At zero every single trigger has the weight 1/4, so counting gives the first curvature.
    if counted := bool(
        size > CHEAP_COLUMNS and likelihood == BINOMIAL and start is None and (rows.exposure == 1).all()
    ):
        matrices[1] = count_overlaps(rows.states) / 4
    value, pivot, converged = _climb(
        *rows[:3], sign, changes, likelihood, least_gain, counted, vectors, matrices, terms
    )
    return Optimum(vectors[_THETA], value, matrices[0], pivot, converged)


@kernel
def _climb(
    states: States,
    events: Floats,
    exposure: Floats,
    sign: Floats | None,
    changes: Codes | None,
    likelihood: int,
    least_gain: float,
    counted: bool,
    vectors: Floats,
    matrices: Floats,
    terms: Floats,
) -> tuple[float, float, bool]:
    """Leaves theta in `vectors`. `matrices` are H, the curvature (given if `counted`) and its root."""
    inverse, matrix, root = matrices[0], matrices[1], matrices[2]
    problem = states, events, exposure, likelihood == FIRTH, vectors, terms, matrix, root
    cheap = len(states) <= CHEAP_COLUMNS or likelihood == FIRTH
    # A first step of nothing, from below every value, evaluates the start.
    value, gain, longest, pivot, updates = -np.inf, 0.0, 0.0, 0.0, _MAX_UPDATES
    for _ in range(_MAX_STEPS):
        rose, reached = _line_search(problem, sign, changes, value, gain, longest)
        if not rose:
            break
        value = reached
        _accept(vectors)
        updated = not _needs_renewal(cheap, likelihood, gain, updates) and _update_inverse(
            inverse, vectors, gain > _FAR_GAIN
        )
        updates = updates + 1 if updated else 0
        while True:
            if updates == 0:
                _write_curvature(problem, sign, changes, counted)
                pivot, counted = whiten(matrix, LOST_PIVOT, root), False
                write_square(root, inverse)
                if pivot == 0:
                    return value, pivot, False
            gain, longest = _times(inverse, vectors[_GRADIENT], vectors[_STEP])
            settled = _is_settled(longest, gain, updates)
            if not (settled or _is_running_away(longest, gain, least_gain)):
                break
            if updates == 0:
                _move(vectors, 1.0, _THETA)
                return value, pivot, settled
            updates = 0
    return value, pivot, False


@_step
def _line_search(
    problem: tuple, sign: Floats | None, changes: Codes | None, value: float, gain: float, longest: float
) -> tuple[bool, float]:
    """Halve the step until the value rises enough. Gives whether it did, and the value at the last trial."""
    states, events, exposure, firth, vectors, terms, matrix, root = problem
    length = _LONGEST_STEP / longest if longest > _LONGEST_STEP else 1.0
    while True:
        _move(vectors, length, _TRIAL)
        if sign is None:
            reached = binomial_terms(states, events, exposure, vectors[_TRIAL], terms)
            if firth:
                reached += firth_terms(states, terms, matrix, root)
        else:
            reached = flip_terms(states, events, exposure, sign, changes, vectors[_TRIAL], terms)[0]
        write_row_sums(states, changes, terms[RESIDUAL], vectors[_SLOPE])
        reached -= _penalise(vectors)
        rose = reached >= value + _SUFFICIENT_RISE * length * gain - _VALUE_ROUNDING * (1 + abs(value))
        length /= 2
        if rose or not length * longest > _SHORTEST_STEP:
            return rose, reached


@_step
def _move(vectors: Floats, length: float, target: int) -> None:
    for column in range(vectors.shape[1]):
        vectors[target, column] = vectors[_THETA, column] + length * vectors[_STEP, column]


@_step
def _penalise(vectors: Floats) -> float:
    """The penalty at the trial, whose gradient is taken off the slope."""
    total = 0.0
    for column in range(vectors.shape[1]):
        pull = vectors[_PENALTY, column] * vectors[_TRIAL, column]
        vectors[_SLOPE, column] -= pull
        total += pull * vectors[_TRIAL, column] / 2
    return total


@_step
def _accept(vectors: Floats) -> None:
    """Move to the trial. The step becomes the one that was taken, and the slope the gradient's fall."""
    for column in range(vectors.shape[1]):
        trial, slope = vectors[_TRIAL, column], vectors[_SLOPE, column]
        vectors[_STEP, column], vectors[_THETA, column] = trial - vectors[_THETA, column], trial
        vectors[_SLOPE, column], vectors[_GRADIENT, column] = vectors[_GRADIENT, column] - slope, slope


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
def _write_curvature(problem: tuple, sign: Floats | None, changes: Codes | None, counted: bool) -> None:
    """X' diag(weight) X + diag(penalty), less what not knowing the rate of flips takes off."""
    states, _, _, _, vectors, terms, matrix, _ = problem
    if changes is not None:
        follow_gram(states, changes, terms[WEIGHT], matrix)
    elif not counted:
        write_gram(states, terms[WEIGHT], matrix, terms[SCRATCH:])
    for a in range(len(matrix)):
        matrix[a, a] += vectors[_PENALTY, a]
    if sign is not None:
        coupling = vectors[_SPARE]
        write_row_sums(states, changes, terms[SHARED], coupling)
        for a in range(len(matrix)):
            for b in range(len(matrix)):
                matrix[a, b] -= coupling[a] * coupling[b]


@_step
def _update_inverse(inverse: Floats, vectors: Floats, rescale: bool) -> bool:
    """BFGS: make `inverse` map the gradient's fall to the step that caused it, if the two agree."""
    step, fall, mapped = vectors[_STEP], vectors[_SLOPE], vectors[_SPARE]
    size, agreement = _times(inverse, fall, mapped)[0], 0.0
    for a in range(len(step)):
        agreement += step[a] * fall[a]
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


@_step
def _times(matrix: Floats, vector: Floats, product: Floats) -> tuple[float, float]:
    """Write the product. Returns its dot product with `vector`, and its largest magnitude."""
    dot = longest = 0.0
    for a in range(len(vector)):
        row, total = matrix[a], 0.0
        for b in range(len(vector)):
            total += row[b] * vector[b]
        product[a] = total
        dot += total * vector[a]
        if abs(total) > longest:
            longest = abs(total)
    return dot, longest
