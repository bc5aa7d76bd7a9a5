"""Choosing an edge's few parents among thousands: score screening, then a search on the extended BIC.

That is Chen and Chen's criterion with gamma = 1: deviance + s log(triggers) + 2 log C(candidates, s).
"""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Floats, Ints
from study.estimation.algebra import kernel
from study.estimation.edges import RIDGE_SCALE, EdgeFit, fit_firth, ridge_penalty
from study.estimation.likelihood import RESIDUAL, TERMS, WEIGHT, binomial_terms
from study.estimation.problems import Design, Packed
from study.estimation.solver import Optimum, maximise

SHORTLIST = 24
"""How many candidates one pass over all the edges hands to the search."""


class _Additions(NamedTuple):
    """What one Newton step says of adding each candidate to a fit.

    Attributes:
        gain: in log-likelihood, which is the score test. Zero for present parents.
        information: on the candidate's coefficient, beyond what the parents explain.
        overlap: how far each parent's coefficient falls per unit of the candidate's, (candidates, parents).
    """

    gain: Floats
    information: Floats
    overlap: Floats


def fit_sparse(design: Design, edge: int, edges: int) -> tuple[Ints, EdgeFit, Floats]:
    """The parents chosen for `edge`, Firth's fit on them, and the evidence for each edge as its parent.

    Rounds alternate one pass over all packed states with a stepwise search among the best, until a
    round changes nothing. The search fits with ridge's weak penalty, so separation cannot stall it.

    The evidence is log(1 + odds) by the same criterion, from a Wald or score statistic. It ranks a weak
    sign higher in an edge that has many parents than in one that has none.
    """
    parents, everyone = np.empty(0, np.int64), np.arange(edges)
    # charges[s] is the log-likelihood that parent number s + 1 must add.
    choices = np.maximum((edges - 1 - everyone) / (everyone + 1), 1)
    charges = math.log(max(design.exposure.sum(), 2)) / 2 + np.log(choices)
    optimum = _fit(design, parents, np.empty(0))
    while True:
        gain, information, overlap = _additions(design, parents, optimum, everyone)
        gain[edge] = overlap[edge] = 0
        pool = np.union1d(parents, np.argpartition(gain, -min(SHORTLIST, edges))[-SHORTLIST:])
        found, optimum = _search(design, parents, optimum, pool[pool != edge], charges)
        if np.array_equal(found, parents):
            break
        parents = found

    # A chosen parent may only be standing in for a similar edge that was passed over. So its variance
    # grows by the most that any one more parent would add to its variance and squared shift.
    doubt = (overlap**2 * ((1 + 2 * gain) / information)[:, None]).max(axis=0)
    fit = fit_firth(design.rows(parents))
    gain[parents] = _losses(optimum)
    return parents, fit._replace(variance=fit.variance + doubt), np.logaddexp(0, gain - charges[len(parents)])


def _fit(design: Design, parents: Ints, start: Floats) -> Optimum:
    rows = design.rows(parents)
    return maximise(rows, penalty=ridge_penalty(rows), start=start)


def _additions(design: Design, parents: Ints, optimum: Optimum, candidates: Ints) -> _Additions:
    rows = design.rows(parents)
    binomial_terms(*rows[:3], optimum.theta, terms := np.empty((TERMS, len(rows.events))))
    vectors = np.vstack([terms[RESIDUAL], terms[WEIGHT], terms[WEIGHT] * rows.states])
    _column_sums(design.packed, candidates, vectors, sums := np.empty((len(candidates), len(vectors))))
    sums[candidates.searchsorted(parents)] = 0
    shared = sums[:, 2:]
    overlap = np.einsum("ca,ab->cb", shared, optimum.covariance)
    information = sums[:, 1] - np.einsum("ca,ca->c", overlap, shared) + RIDGE_SCALE**-2
    return _Additions(sums[:, 0] ** 2 / information / 2, information, overlap)


def _losses(optimum: Optimum) -> Floats:
    """The log-likelihood that each parent would take with it, by Wald's test."""
    return optimum.theta**2 / optimum.covariance.diagonal() / 2


def _search(
    design: Design, parents: Ints, optimum: Optimum, pool: Ints, charges: Floats
) -> tuple[Ints, Optimum]:
    """Add from `pool` or drop one parent at a time, while that lowers the extended BIC."""
    while True:
        size, moves = len(parents), []
        gains, losses = _additions(design, parents, optimum, pool).gain, _losses(optimum)
        # Both tests are approximate, so any move that comes close to paying gets a real fit.
        if gains.max(initial=0) > charges[size] / 2:
            moves.append(
                (np.append(parents, pool[gains.argmax()]), np.append(optimum.theta, 0), charges[size])
            )
        if size and losses.min() < 2 * charges[size - 1]:
            kept = np.arange(size) != losses.argmin()
            moves.append((parents[kept], optimum.theta[kept], -charges[size - 1]))
        for trial, start, charge in moves:
            fitted = _fit(design, trial, start)
            if fitted.converged and fitted.value - optimum.value > charge + 1e-6:
                parents, optimum = trial, fitted
                break
        else:
            return parents, optimum


@kernel
def _column_sums(packed: Packed, columns: Ints, vectors: Floats, sums: Floats) -> None:
    """Write X' vectors', straight from the packed states, shape (columns, vectors)."""
    for index in range(len(columns)):
        word, shift = packed[columns[index] >> 5], columns[index] & 31
        # Two at a time, to unpack each bit half as often.
        for first in range(0, len(vectors), 2):
            second = min(first + 1, len(vectors) - 1)
            one, other, total, other_total = vectors[first], vectors[second], 0.0, 0.0
            for row in range(len(word)):
                on = np.float64(np.int32(word[row] >> shift & 1))
                total += one[row] * on
                other_total += other[row] * on
            sums[index, first], sums[index, second] = total, other_total
