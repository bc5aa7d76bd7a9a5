"""The interval likelihood on observed data: an intercept, weak priors, and errors that survive bursts."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from study.arrays import Bools, Floats, Ints
from study.estimation.algebra import LOST_PIVOT, combine, gram, invert, project, whiten
from study.estimation.likelihood import FLIPS, EdgeData, chances, flip_terms
from study.estimation.solver import maximise
from study.influence.timeline import Timeline
from study.progress import Progress, silent

INTERCEPT_SCALE = 10.0
"""The deviation of the intercept's prior. An edge that is on a millionth of the time needs -14."""
MEMORY_SCALE = 2.5


@dataclass(frozen=True)
class Mechanism:
    """Estimates and standard errors with a column for each child. A child whose fit failed is NaN throughout.

    The rows are the parents, then the intercept, the terms of the child's own memory, and its log rate.
    """

    estimate: Floats
    error: Floats

    @property
    def z(self) -> Floats:
        """Theta over its standard error, `z[parent, child]`. NaN where theta was held at zero."""
        edges = self.estimate.shape[1]
        with np.errstate(invalid="ignore"):
            return self.estimate[:edges] / self.error[:edges]

    def log_likelihood(self, timeline: Timeline) -> Floats:
        """In nats, of each child in each block of a timeline of the same edges and memory."""
        edges, blocks = self.estimate.shape[1], []
        for child, estimate in enumerate(self.estimate.T):
            parents = np.flatnonzero(estimate[:edges])
            rows, block = timeline.rows(child, parents)
            logits = combine(rows.states, np.append(estimate[parents], estimate[edges:-1]))
            log_rate = estimate[-1] + chances(rows.sign * logits)[2]
            blocks.append(np.bincount(block, rows.events * log_rate - rows.exposure * np.exp(log_rate)))
        return np.array(blocks)


def fit_mechanism(
    timeline: Timeline, allowed: Bools, prior_scale: float, stage: str = "", progress: Progress = silent
) -> Mechanism:
    """Fit each child on its own terms and the parents `allowed[:, child]`, under normal priors."""
    edges, own_scales = len(allowed), [INTERCEPT_SCALE] + [MEMORY_SCALE] * len(timeline.memory)
    estimate, error = np.zeros((2, edges + len(own_scales) + 1, edges))

    def fit(child: int) -> None:
        parents = np.flatnonzero(allowed[:, child])
        rows, block = timeline.rows(child, parents)
        penalty = np.array([prior_scale] * len(parents) + own_scales) ** -2.0
        start = np.zeros(len(penalty))
        start[len(parents)] = np.log(rows.exposure[rows.sign < 0].sum() / rows.exposure[rows.sign > 0].sum())
        optimum = maximise(rows, FLIPS, penalty, start)
        if not optimum.converged:
            estimate[:, child] = error[:, child] = np.nan
            return
        rate, entries = (
            flip_terms(rows, optimum.theta)[-1],
            np.append(parents, np.arange(edges, len(estimate))),
        )
        estimate[entries, child] = np.append(optimum.theta, np.log(rate))
        error[entries, child] = _standard_errors(rows, optimum.theta, rate, penalty, block)

    # Each thread holds a copy of the design.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for done, _ in enumerate(pool.map(fit, range(edges)), 1):
            progress(stage, done, edges)
    return Mechanism(estimate, error)


def _standard_errors(rows: EdgeData, theta: Floats, rate: float, penalty: Floats, block: Ints) -> Floats:
    """For theta and the log rate, the larger of the posterior's deviation and a block jackknife's.

    Real contacts come in bursts, which the model takes for independent evidence. The jackknife leaves out
    each block of time in turn and takes one Newton step, so a link that rests on one episode gets an error
    as large as itself. Where the data say nothing it gives zero, and there the posterior gives the prior.
    """
    flip, stay, _ = chances(rows.sign * combine(rows.states, theta))
    expected, slope = rate * rows.exposure * flip, rows.sign * stay
    blocks = []
    for start, end in pairwise(block.searchsorted(np.arange(block[-1] + 2))):
        part = slice(start, end)
        states, surplus = rows.states[:, part].copy(), rows.events[part] - expected[part]
        information = np.empty((len(theta) + 1,) * 2)
        information[:-1, :-1] = gram(states, expected[part] * slope[part] ** 2)
        shared = np.append(project(states, expected[part] * slope[part]), expected[part].sum())
        information[-1] = information[:, -1] = shared
        blocks.append((np.append(project(states, surplus * slope[part]), surplus.sum()), information))
    whole = np.diag(np.append(penalty, 0)) + sum(information for _, information in blocks)
    roots = ((whiten(whole - information, LOST_PIVOT)[0], score) for score, information in blocks)
    shifts = [root @ score @ root for root, score in roots]
    return np.sqrt(np.maximum(invert(whole)[0].diagonal(), (len(blocks) - 1) * np.var(shifts, axis=0)))
