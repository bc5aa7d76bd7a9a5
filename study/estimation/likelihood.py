"""The log-likelihoods of one edge, each reduced to a residual and a weight per row."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Floats
from study.compiled import vectorised
from study.estimation.algebra import LOST_PIVOT, States, combine, gram, project, whiten

BINOMIAL, FIRTH, FLIPS = range(3)


class EdgeData(NamedTuple):
    """One edge's data. A row stands for all the occasions on which the graph was in one state.

    Attributes:
        states: the candidate parents' states, shape (columns, rows).
        events: from triggers, how many came out on; from intervals, how often the edge flipped.
        exposure: from triggers, their number; from intervals, the time spent in the state.
        sign: from intervals, +1 where the edge is off and -1 where it is on; otherwise empty.
    """

    states: States
    events: Floats
    exposure: Floats
    sign: Floats


@vectorised
def _decay(distance: float) -> float:
    """exp(-distance) to rounding. A call into the C library would keep the loops below from using SIMD."""
    power = min(distance, 700.0) * (-1 / math.log(2))
    whole = np.rint(power)
    rest, value = (power - whole) * math.log(2), 1.0
    for order in range(12, 0, -1):
        value = 1.0 + value * (rest * (1.0 / order))
    return value * np.int64((np.int64(whole) + 1023) << 52).view(np.float64)


@vectorised
def _log1p(small: float) -> float:
    """log(1 + small) for `small` in [0, 1], by the series of 2 artanh(small / (2 + small))."""
    ratio = small / (2.0 + small)
    value = 0.0
    for order in range(31, 0, -2):
        value = 2.0 / order + value * (ratio * ratio)
    return ratio * value


@vectorised
def chances(logits: Floats) -> tuple[Floats, Floats, Floats]:
    """p, 1 - p and log p, each accurate however close p is to 0 or 1. log(1 - p) is log p - logit."""
    on, off, log_on = np.empty(len(logits)), np.empty(len(logits)), np.empty(len(logits))
    # One short loop for each series lets the processor overlap more rows.
    for row in range(len(logits)):
        off[row] = _decay(abs(logits[row]))
    for row in range(len(logits)):
        log_on[row] = min(logits[row], 0.0) - _log1p(off[row])
    for row in range(len(logits)):
        likely = 1.0 / (1.0 + off[row])
        unlikely = off[row] * likely
        on[row] = likely if logits[row] >= 0 else unlikely
        off[row] = unlikely if logits[row] >= 0 else likely
    return on, off, log_on


@vectorised
def binomial_terms(rows: EdgeData, theta: Floats, firth: bool) -> tuple[float, Floats, Floats]:
    """Rahman's Eq. 16, with its slope and curvature in each row's log-odds.

    `firth` adds half the log-determinant of the information. That acts as half an extra success and
    half an extra failure for each unit of a row's leverage.
    """
    states, events, exposure, _ = rows
    logits = combine(states, theta)
    on, off, log_on = chances(logits)
    residual, weight, value = np.empty(len(on)), np.empty(len(on)), 0.0
    for row in range(len(on)):
        failures = exposure[row] - events[row]
        value += exposure[row] * log_on[row] - failures * logits[row]
        residual[row] = events[row] * off[row] - failures * on[row]
        weight[row] = exposure[row] * on[row] * off[row]
    if not firth:
        return value, residual, weight

    root, pivot = whiten(gram(states, weight), LOST_PIVOT)
    if pivot == 0:
        return -np.inf, residual, weight
    leverage = np.zeros(len(on))
    for column in range(len(theta)):
        value -= math.log(root[column, column])
        whitened = combine(states[: column + 1], root[column])
        for row in range(len(on)):
            leverage[row] += weight[row] * whitened[row] ** 2
    for row in range(len(on)):
        residual[row] += leverage[row] * (0.5 - on[row])
        weight[row] += leverage[row] * on[row] * off[row]
    return value, residual, weight


@vectorised
def flip_terms(rows: EdgeData, theta: Floats) -> tuple[float, Floats, Floats, Floats, float]:
    """The likelihood of flips at rate r = rate * expit(sign * logit), at the best rate for this theta.

    Returns its value, its slope and expected curvature in each row's log-odds, the `coupling` c of theta
    with the log rate, and the rate. Not knowing the rate takes c c' off the information.
    """
    states, events, exposure, sign = rows
    logits = combine(states, theta)
    for row in range(len(logits)):
        logits[row] *= sign[row]
    flip, stay, log_flip = chances(logits)
    flips = opportunity = value = 0.0
    for row in range(len(flip)):
        flips += events[row]
        opportunity += exposure[row] * flip[row]
        value += events[row] * log_flip[row]
    rate, scale = flips / opportunity, 1 / math.sqrt(flips)
    residual, weight, shared = np.empty(len(flip)), np.empty(len(flip)), np.empty(len(flip))
    for row in range(len(flip)):
        expected, slope = rate * exposure[row] * flip[row], sign[row] * stay[row]
        residual[row] = (events[row] - expected) * slope
        weight[row] = expected * slope * slope
        shared[row] = expected * slope * scale
    return value + flips * (math.log(rate) - 1), residual, weight, project(states, shared), rate


@vectorised
def curvature(states: States, weight: Floats, coupling: Floats, penalty: Floats) -> Floats:
    """X' diag(weight) X - coupling coupling' + diag(penalty)."""
    matrix = gram(states, weight)
    for a in range(len(matrix)):
        matrix[a, a] += penalty[a]
        for b in range(len(matrix)):
            matrix[a, b] -= coupling[a] * coupling[b]
    return matrix


@vectorised
def trigger_information(states: States, exposure: Floats, logits: Floats) -> Floats:
    """Rahman's J: the sum over triggers of p (1 - p) x x'."""
    weight, off, _ = chances(logits)
    for row in range(len(weight)):
        weight[row] *= off[row] * exposure[row]
    return gram(states, weight)


@vectorised
def trigger_losses(exposure: Floats, truth: Floats, estimate: Floats) -> tuple[float, float]:
    """Summed entropy and KL divergence in nats (Rahman, Eq. 19), from true and estimated log-odds."""
    _, off, log_on = chances(truth)
    log_estimate = chances(estimate)[2]
    entropy = divergence = 0.0
    for row in range(len(truth)):
        entropy += exposure[row] * (off[row] * truth[row] - log_on[row])
        gap = log_on[row] - log_estimate[row] - off[row] * (truth[row] - estimate[row])
        divergence += exposure[row] * gap
    return entropy, max(divergence, 0.0)
