"""Choosing an edge's few parents among thousands: score screening, then a search on the extended BIC."""

import math

import numpy as np

from study.arrays import Floats, Ints
from study.estimation.algebra import project, vectorised
from study.estimation.edges import ridge_penalty
from study.estimation.likelihood import binomial_terms, curvature
from study.estimation.problems import Design, Packed
from study.estimation.solver import Optimum, maximise

SHORTLIST = 12
"""How many candidates each of the two screening statistics passes on in one round."""
GAMMA = 0.5
"""The extended BIC charges each parent log(triggers) + 2 GAMMA log(candidates), in deviance."""


def select_parents(design: Design, edge: int, edges: int) -> tuple[Ints, Floats]:
    """The parents chosen for `edge`, and a rough score statistic |z| for each edge as one more parent.

    Rounds alternate one pass over all packed states with a stepwise search among the best, until a
    round changes nothing. The search fits with ridge's weak penalty, so separation cannot stall it.
    """
    triggers = design.exposure.sum()
    parents = np.empty(0, np.int64)
    if triggers == 0 or edges == 1:
        return parents, np.zeros(edges)
    charge = (math.log(triggers) + 2 * GAMMA * math.log(edges - 1)) / 2
    share = _column_sums(design.packed, design.exposure, edges) / triggers
    optimum = _fit(design, parents, np.empty(0))
    while True:
        _, residual, weight = binomial_terms(design.rows(parents), optimum.theta, False)
        scores = _column_sums(design.packed, residual, edges)
        # The model has no intercept. The plain score finds parents that are nearly always on,
        # and the centred one is not misled by the many columns that only mimic an intercept.
        plain = np.abs(scores) / np.sqrt(weight.sum() * share + 1)
        centred = np.abs(scores - share * residual.sum()) / np.sqrt(weight.sum() * share * (1 - share) + 1)
        shortlist = np.setdiff1d([_best(plain, edge), _best(centred, edge)], np.append(parents, edge))
        found, optimum = _search(design, parents, optimum, np.append(parents, shortlist), charge)
        if np.array_equal(found, parents):
            return np.sort(parents), centred
        parents = found


def _best(statistic: Floats, edge: int) -> Ints:
    statistic[edge] = 0
    count = min(SHORTLIST, len(statistic))
    return np.argpartition(statistic, -count)[-count:]


def _fit(design: Design, parents: Ints, start: Floats) -> Optimum:
    rows = design.rows(parents)
    return maximise(rows, penalty=ridge_penalty(rows), start=start)


def _search(
    design: Design, parents: Ints, optimum: Optimum, pool: Ints, charge: float
) -> tuple[Ints, Optimum]:
    """Add from `pool` or drop one parent at a time, while that raises log-likelihood less `charge` each."""
    while True:
        for trial, start in _moves(design, parents, optimum, pool, charge):
            fitted = _fit(design, trial, start)
            if fitted.value - charge * len(trial) > optimum.value - charge * len(parents) + 1e-6:
                parents, optimum = trial, fitted
                break
        else:
            return parents, optimum


def _moves(
    design: Design, parents: Ints, optimum: Optimum, pool: Ints, charge: float
) -> list[tuple[Ints, Floats]]:
    """The best addition by the score test and the best removal by Wald's, where they come close to paying."""
    moves = []
    outside = pool[(pool[:, None] != parents).all(axis=1)]
    if len(outside):
        rows, inside = design.rows(np.append(parents, outside)), len(parents)
        _, residual, weight = binomial_terms(rows._replace(states=rows.states[:inside]), optimum.theta, False)
        information = curvature(rows.states, weight, np.zeros(len(rows.states)), ridge_penalty(rows))
        shared = information[inside:, :inside]
        variance = information.diagonal()[inside:] - (shared @ optimum.covariance * shared).sum(axis=1)
        gain = project(rows.states[inside:], residual) ** 2 / variance / 2
        if gain.max() > charge / 2:
            moves.append((np.append(parents, outside[gain.argmax()]), np.append(optimum.theta, 0.0)))
    if len(parents):
        loss = optimum.theta**2 / optimum.covariance.diagonal() / 2
        if loss.min() < 2 * charge:
            moves.append((np.delete(parents, loss.argmin()), np.delete(optimum.theta, loss.argmin())))
    return moves


@vectorised
def _column_sums(packed: Packed, values: Floats, edges: int) -> Floats:
    """X' values over every edge, straight from the packed states."""
    sums = np.empty(edges)
    for column in range(edges):
        word, bit, total = packed[column >> 5], np.uint32(1 << (column & 31)), 0.0
        for row in range(len(word)):
            value = values[row]
            total += value if np.uint32(word[row] & bit) else 0.0
        sums[column] = total
    return sums
