"""The log-likelihoods of one edge, each reduced to a residual and a weight per row."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import vectorised
from study.elementary import decay, log1p
from study.estimation.algebra import LOST_PIVOT, States, combine, gram, whiten
from study.estimation.changes import combine_changes

BINOMIAL, FIRTH, FLIPS = range(3)


class EdgeData(NamedTuple):
    """One edge's data. A row stands for all the occasions on which the graph was in one state.

    Attributes:
        states: the candidate parents' states, shape (columns, rows).
        events: from triggers, how many came out on; from intervals, how often the edge flipped.
        exposure: from triggers, their number; from intervals, the time spent in the state.
        sign: from intervals, +1 where the edge is off and -1 where it is on; otherwise empty.
        changes: where the rows are a record of flips in order, the one change in each. See `changes`.
    """

    states: States
    events: Floats
    exposure: Floats
    sign: Floats
    changes: Codes | None = None


@vectorised
def chances(logits: Floats) -> tuple[Floats, Floats, Floats]:
    """p, 1 - p and log p, each accurate however close p is to 0 or 1. log(1 - p) is log p - logit."""
    on, off, log_on = np.empty(len(logits)), np.empty(len(logits)), np.empty(len(logits))
    # One short loop for each series lets the processor overlap more rows.
    for row in range(len(logits)):
        off[row] = decay(abs(logits[row]))
    for row in range(len(logits)):
        log_on[row] = min(logits[row], 0.0) - log1p(off[row])
    for row in range(len(logits)):
        on[row], off[row] = _both_chances(logits[row], off[row])
    return on, off, log_on


@vectorised(inline="always")
def _both_chances(logit: float, odds: float) -> tuple[float, float]:
    """p and 1 - p, given the odds of the less likely outcome."""
    likely = 1.0 / (1.0 + odds)
    unlikely = odds * likely
    return likely if logit >= 0 else unlikely, unlikely if logit >= 0 else likely


@vectorised(inline="always")
def binomial_terms(
    states: States, events: Floats, exposure: Floats, theta: Floats, firth: bool
) -> tuple[float, Floats, Floats]:
    """Rahman's Eq. 16, with its slope and curvature in each row's log-odds.

    `firth` adds half the log-determinant of the information. That acts as half an extra success and
    half an extra failure for each unit of a row's leverage.
    """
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
    for column in range(len(states)):
        value -= math.log(root[column, column])
        whitened = combine(states[: column + 1], root[column])
        for row in range(len(on)):
            leverage[row] += weight[row] * whitened[row] ** 2
    for row in range(len(on)):
        residual[row] += leverage[row] * (0.5 - on[row])
        weight[row] += leverage[row] * on[row] * off[row]
    return value, residual, weight


@vectorised
def flip_terms(
    states: States,
    events: Floats,
    exposure: Floats,
    sign: Floats,
    changes: Codes | None,
    theta: Floats,
    terms: Floats,
) -> tuple[float, float]:
    """The likelihood of flips at rate r = rate * expit(sign * logit), and the best rate for this theta.

    Fills `terms`, shape (3, rows), with the likelihood's slope and expected curvature in each row's log-odds,
    and s. The coupling of theta with the log rate is c = X's: not knowing it takes c c' off the information.
    The caller keeps that array because fresh memory for a long record costs more than the arithmetic.
    """
    flip, stay, shared = terms[0], terms[1], terms[2]
    if changes is None:
        logits = combine(states, theta)
    else:
        logits = shared
        combine_changes(states, changes, theta, logits)
    flips = opportunity = value = 0.0
    for row in range(len(logits)):
        chance, other = _both_chances(sign[row] * logits[row], decay(abs(logits[row])))
        flip[row], stay[row] = chance, sign[row] * other
        opportunity += exposure[row] * chance
    # In a record of flips, most rows end with another edge's.
    for row in range(len(logits)):
        if events[row] != 0:
            flips += events[row]
            value += events[row] * math.log(flip[row])
    rate, scale = flips / opportunity, 1 / math.sqrt(flips)
    for row in range(len(logits)):
        expected, slope = rate * exposure[row] * flip[row], stay[row]
        flip[row], stay[row] = (events[row] - expected) * slope, expected * slope * slope
        shared[row] = expected * slope * scale
    return value + flips * (math.log(rate) - 1), rate


def trigger_information(states: States, exposure: Floats, logits: Floats) -> Floats:
    """Rahman's J: the sum over triggers of p (1 - p) x x'."""
    on, off, _ = chances(logits)
    return gram(states, on * (off * exposure))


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
