"""Each link's estimate and error, given the links that are in the model.

A link's likelihood is taken from its score, its information and their skew, in a form that is exact for
counts of rare starts and for a normal likelihood. So no pair of edges needs a fit of its own.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import exprel, ndtri, stdtrit

from study.arrays import Bools, Floats
from study.estimation.discovery import FALSE_DISCOVERY_RATE, Z_95
from study.influence.links import LinkFit
from study.influence.overlaps import overlaps
from study.influence.record import BLOCKS

POWER = 0.8
LARGEST_DETECTABLE = 8.0
_STEPS, _LONGEST_STEP, _SMALLEST_STEP = 40, 1.0, 1e-5
_BISECTIONS = 12


class _Curves(NamedTuple):
    """Log-likelihoods `score d - information (exp(skew d) - 1 - skew d) / skew^2`, with d = theta - at."""

    at: Floats
    score: Floats
    information: Floats
    skew: Floats

    def curvature(self, theta: Floats) -> Floats:
        return self.information * np.exp(self.skew * (theta - self.at))

    def slope(self, theta: Floats) -> Floats:
        return self.score - self.information * (theta - self.at) * exprel(self.skew * (theta - self.at))

    def value(self, theta: Floats) -> Floats:
        return (theta - self.at) * self.score - self.information * _bend(self.skew, theta - self.at)

    def possible(self) -> Self:
        """With no score past the one that a count of zero would give."""
        beyond = self.score * self.skew < -self.information
        return self._replace(
            score=np.divide(-self.information, self.skew, out=self.score.copy(), where=beyond)
        )

    def mode(self, precision: float, start: Floats) -> Floats:
        theta = start
        for _ in range(_STEPS):
            step = (self.slope(theta) - precision * theta) / (self.curvature(theta) + precision)
            theta = theta + step.clip(-_LONGEST_STEP, _LONGEST_STEP)
            if np.abs(step).max(initial=0) < _SMALLEST_STEP:
                break
        return theta


def _bend(skew: Floats, change: Floats) -> Floats:
    product = skew * change
    return change**2 * np.divide(
        exprel(product) - 1, product, out=np.full_like(product, 0.5), where=abs(product) > 1e-6
    )


@dataclass(frozen=True)
class Evidence:
    """Matrices by parent and child. The diagonal is no link, and has a theta of zero.

    Attributes:
        share: how much of the child's information lies in the time that the parent is on.
        null_information, skew: of the link's likelihood at a theta of zero.
    """

    theta: Floats
    error: Floats
    share: Floats
    null_information: Floats
    skew: Floats
    precision: float

    @property
    def z(self) -> Floats:
        return self.theta / self.error

    @classmethod
    def of(cls, fit: LinkFit) -> Self:
        """An error is the largest of three: the posterior's deviation, the one that makes z the root of the
        likelihood ratio, which holds for small counts, and a jackknife over blocks of time, for bursts."""
        scores, informations = overlaps(fit)
        precision, links = fit.prior_scale**-2.0, fit.design.links
        while_on, whole = informations[-1, :-1].clip(0), informations[-1, -1].clip(np.finfo(float).tiny)
        np.fill_diagonal(while_on, 0)
        # The child's intercept takes up whatever a parent's state has in common with a constant.
        share = (while_on / whole).clip(max=1)
        score, information = scores[-1, :-1] - share * scores[-1, -1], while_on * (1 - share)
        np.fill_diagonal(score, 0)
        squares, cubes = (np.bincount(fit.design.child, fit.expected * fit.slopes**power) for power in (2, 3))
        skew = (1 - share) * cubes * whole / squares**2
        curves = _Curves(fit.coefficients.theta, score, information, skew).possible()

        theta = np.where(links, curves.at, curves.mode(precision, curves.at))
        alone = 1 / (curves.curvature(theta) + precision)
        ratio = 2 * (curves.value(theta) - curves.value(0 * theta)) - precision * theta**2
        variance = np.fmax(alone, np.divide(theta**2, ratio, out=alone.copy(), where=ratio > 1e-6))

        # An error only grows, so the jackknife is spared where the interval holds zero already.
        parent, child = tested = np.nonzero(theta**2 > Z_95**2 * variance)
        mean = share[tested]
        block_scores = scores[:, parent, child] - mean * scores[:, -1, child]
        block_informations = (1 - 2 * mean) * informations[:, parent, child] + mean**2 * informations[
            :, -1, child
        ]
        rest = (sums[-1] - np.diff(sums, axis=0, prepend=0) for sums in (block_scores, block_informations))
        without = _Curves(curves.at[tested], next(rest), next(rest).clip(0), skew[tested]).possible()
        jackknife = (len(scores) - 1) * without.mode(precision, theta[tested]).var(axis=0)
        variance[tested] = np.maximum(variance[tested], jackknife)

        joint = fit.variances.theta + (0 if fit.steady else _reference_variance(while_on, links, precision))
        variance *= np.where(links, np.maximum(joint / alone, 1), 1)
        return cls(theta, np.sqrt(variance), share, curves.curvature(0 * theta), skew, precision)

    def detectable(self) -> Floats:
        """The least positive theta that would be selected four times in five, as the only link there is.

        Infinite where even `LARGEST_DETECTABLE` would not be.
        """
        edges = len(self.theta)
        # Student's threshold, since a link must also outweigh an error estimated from the blocks.
        needed = (ndtri(POWER) - stdtrit(BLOCKS - 1, FALSE_DISCOVERY_RATE / (2 * edges * (edges - 1)))) ** 2

        def enough(theta: Floats) -> Bools:
            ratio = 2 * self.null_information * np.exp(self.skew * theta) * _bend(self.skew, -theta)
            return ratio - self.precision * theta**2 >= needed

        largest = np.full_like(self.theta, LARGEST_DETECTABLE)
        log_theta, step = np.log(largest), 4.0
        for _ in range(_BISECTIONS):
            log_theta -= step * enough(np.exp(log_theta - step))
            step /= 2
        return np.where(enough(largest), np.exp(log_theta), np.inf)


def _reference_variance(information: Floats, links: Bools, precision: float) -> Floats:
    """A rhythm absorbs what a parent does to all its children, so a link is measured against those outside
    the model. This is what that adds to the variance of measuring it against all others."""
    prior = precision * np.maximum(links.sum(axis=1, keepdims=True), 1)
    outside = np.where(links, 0, information).sum(axis=1, keepdims=True)
    others = np.maximum(information.sum(axis=1, keepdims=True) - information, outside)
    return 1 / (outside + prior) - 1 / (others + prior)
