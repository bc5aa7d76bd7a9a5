"""The log-likelihoods of one edge, each reduced to a residual and a weight per row."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.elementary import decay, log1p
from study.estimation.algebra import (
    LOST_PIVOT,
    TILE,
    States,
    gram,
    inlined,
    kernel,
    whiten,
    write_gram,
    write_logits,
)
from study.estimation.changes import follow_logits

BINOMIAL, FIRTH, FLIPS = range(3)
RESIDUAL, WEIGHT, SHARED, _ON, _OFF, SCRATCH = range(6)
TERMS = SCRATCH + TILE
"""The rows of `terms`, where a likelihood leaves its slope and curvature in each row's log-odds."""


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


def chances(logits: Floats) -> tuple[Floats, Floats, Floats]:
    """p, 1 - p and log p, each accurate however close p is to 0 or 1. log(1 - p) is log p - logit."""
    on, off, log_on = np.empty(len(logits)), np.empty(len(logits)), np.empty(len(logits))
    _write_chances(logits, on, off, log_on)
    return on, off, log_on


@kernel
def _write_chances(logits: Floats, on: Floats, off: Floats, log_on: Floats) -> None:
    # One short loop for each series lets the processor overlap more rows.
    for row in range(len(logits)):
        off[row] = decay(abs(logits[row]))
    for row in range(len(logits)):
        log_on[row] = min(logits[row], 0.0) - log1p(off[row])
    for row in range(len(logits)):
        on[row], off[row] = _both_chances(logits[row], off[row])


@inlined
def _both_chances(logit: float, odds: float) -> tuple[float, float]:
    """p and 1 - p, given the odds of the less likely outcome."""
    likely = 1.0 / (1.0 + odds)
    unlikely = odds * likely
    return likely if logit >= 0 else unlikely, unlikely if logit >= 0 else likely


@inlined
def binomial_terms(states: States, events: Floats, exposure: Floats, theta: Floats, terms: Floats) -> float:
    """Rahman's Eq. 16."""
    residual, weight, logits, on, off = terms[RESIDUAL], terms[WEIGHT], terms[SHARED], terms[_ON], terms[_OFF]
    log_on, value = terms[SCRATCH], 0.0
    write_logits(states, theta, logits)
    _write_chances(logits, on, off, log_on)
    for row in range(len(on)):
        failures = exposure[row] - events[row]
        value += exposure[row] * log_on[row] - failures * logits[row]
        residual[row] = events[row] * off[row] - failures * on[row]
        weight[row] = exposure[row] * on[row] * off[row]
    return value


@inlined
def firth_terms(states: States, terms: Floats, matrix: Floats, root: Floats) -> float:
    """What Firth adds to `binomial_terms`: half the log-determinant of the information.

    That acts as half an extra success and half an extra failure for each unit of a row's leverage.
    """
    residual, weight, on, off = terms[RESIDUAL], terms[WEIGHT], terms[_ON], terms[_OFF]
    whitened, leverage, value = terms[SHARED], terms[SCRATCH], 0.0
    write_gram(states, weight, matrix, terms[SCRATCH:])
    if whiten(matrix, LOST_PIVOT, root) == 0:
        return -np.inf
    for row in range(len(on)):
        leverage[row] = 0.0
    for column in range(len(states)):
        value -= math.log(root[column, column])
        write_logits(states, root[column][: column + 1], whitened)
        for row in range(len(on)):
            leverage[row] += weight[row] * (whitened[row] * whitened[row])
    for row in range(len(on)):
        residual[row] += leverage[row] * (0.5 - on[row])
        weight[row] += leverage[row] * on[row] * off[row]
    return value


@kernel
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

    The curvature is the expected one. With s the row SHARED of `terms`, theta's coupling with the log rate
    is c = X's: not knowing the rate takes c c' off the information.
    """
    flip, stay, shared = terms[RESIDUAL], terms[WEIGHT], terms[SHARED]
    logits = shared
    if changes is None:
        write_logits(states, theta, logits)
    else:
        follow_logits(states, changes, theta, logits)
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


def trigger_losses(exposure: Floats, truth: Floats, estimate: Floats) -> tuple[float, float]:
    """Summed entropy and KL divergence in nats (Rahman, Eq. 19), from true and estimated log-odds."""
    _, off, log_on = chances(truth)
    return _sum_losses(exposure, truth, estimate, off, log_on, chances(estimate)[2])


@kernel
def _sum_losses(
    exposure: Floats, truth: Floats, estimate: Floats, off: Floats, log_on: Floats, log_estimate: Floats
) -> tuple[float, float]:
    entropy = divergence = 0.0
    for row in range(len(truth)):
        entropy += exposure[row] * (off[row] * truth[row] - log_on[row])
        gap = log_on[row] - log_estimate[row] - off[row] * (truth[row] - estimate[row])
        divergence += exposure[row] * gap
    return entropy, max(divergence, 0.0)
