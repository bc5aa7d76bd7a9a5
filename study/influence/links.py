"""The model of single links, fitted jointly for all edges.

Edge i starts at `a(t) * rate[i] * expit(z)` and ends at `b(t) * rate[i] * expit(-z)`, where z is linear in
its own memory and its parents' states. The levels a and b are the rhythm: free at every instant, or else 1.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from study.arrays import Bools, Floats
from study.influence.design import LinkDesign
from study.influence.newton import Linearised, LinearMap, Posterior, find_mode
from study.influence.risk import Expansion, conditional, levels

INTERCEPT_SCALE = 10.0
"""The deviation of the intercept's prior. An edge that is on a millionth of the time needs -14."""
MEMORY_SCALE = 2.5
RATE_SCALE = 1.0
"""That of the log rate, around its value without parents or rhythm. An edge that is only ever on alone has
nothing to be compared with when it ends, and keeps that value."""
TOTALS_WEIGHT = 0.05


class Coefficients(NamedTuple):
    """A column for each child. `own` has its log rate, intercept and memory, and `theta` its parents."""

    own: Floats
    theta: Floats


@dataclass(frozen=True)
class LinkFit:
    """The posterior mode, with each cell's fitted log rate. `steady` says that the levels were held at 1."""

    design: LinkDesign
    steady: bool
    prior_scale: float
    coefficients: Coefficients
    log_rates: Floats
    converged: bool

    @classmethod
    def of(
        cls, design: LinkDesign, steady: bool, prior_scale: float, start: Coefficients | None = None
    ) -> Self:
        crude = _crude(design)
        centre = crude._replace(own=np.vstack([crude.own[:1], np.zeros_like(crude.own[1:])]))
        likelihood = partial(_steady if steady else _rhythmic, design)
        priors = _pack(design, centre), _precision(design, prior_scale)
        posterior = Posterior(partial(_linearise, design), likelihood, design.risk.observed, *priors)
        mode, converged = find_mode(posterior, _pack(design, start or crude))
        return cls(
            design, steady, prior_scale, _unpack(design, mode.parameters), mode.model.log_rates, converged
        )

    @cached_property
    def rates(self) -> Floats:
        return np.exp(self.log_rates)

    @cached_property
    def slopes(self) -> Floats:
        """The derivative of each cell's log rate in its z."""
        return (1 - 2 * self.design.kind) * -np.expm1(
            self.log_rates - self.coefficients.own[0, self.design.child]
        )

    @cached_property
    def clocks(self) -> tuple[Floats, Floats]:
        """At each instant, the level, and the level over the summed rate of the edges at risk."""
        total, level = levels(self.design.risk, self.rates)
        return level, level / total

    @cached_property
    def expected(self) -> Floats:
        """The changes in each cell."""
        return self.rates * (self.design.dwell if self.steady else self.design.risk.by_cell(self.clocks[0]))

    @cached_property
    def weights(self) -> Floats:
        """Each cell's information. Under a rhythm, a change says less the fewer others were at risk."""
        if self.steady:
            return self.expected
        return np.maximum(self.expected - self.rates**2 * self.design.risk.by_cell(self.clocks[1]), 0)

    @cached_property
    def variances(self) -> Coefficients:
        """The posterior's, for each child with the other children's coefficients held fixed."""
        precision = _precision(self.design, self.prior_scale)
        return _unpack(
            self.design, self.design.blocks.covariance(self.slopes, self.weights, precision).diagonal()
        )


def _mask(design: LinkDesign) -> Bools:
    return np.hstack([np.ones((len(design.links), 2 + len(design.memory)), np.bool_), design.links.T])


def _pack(design: LinkDesign, coefficients: Coefficients) -> Floats:
    """The parameters, one child after another: the log rate, and then the columns of its states."""
    return np.vstack(coefficients).T[_mask(design)]


def _unpack(design: LinkDesign, parameters: Floats) -> Coefficients:
    full = np.zeros((mask := _mask(design)).shape)
    full[mask] = parameters
    return Coefficients(*np.split(full.T.copy(), [2 + len(design.memory)]))


def _precision(design: LinkDesign, prior_scale: float) -> Floats:
    own = [RATE_SCALE, INTERCEPT_SCALE] + [MEMORY_SCALE] * len(design.memory)
    mask = _mask(design)
    return np.broadcast_to(np.array(own + [prior_scale] * len(mask)) ** -2.0, mask.shape)[mask]


def _crude(design: LinkDesign) -> Coefficients:
    """Independent two-state chains."""
    edges, sides = len(design.links), 2 * design.child + design.kind
    changes, dwell = (
        np.bincount(sides, values, 2 * edges) for values in (design.risk.observed, design.dwell)
    )
    starts, ends = (changes / dwell).reshape(edges, 2).T
    own = np.vstack([np.log(starts + ends), np.log(starts / ends), np.zeros((len(design.memory), edges))])
    return Coefficients(own, np.zeros((edges, edges)))


def _steady(design: LinkDesign, log_rates: Floats) -> Expansion:
    expected = np.exp(log_rates) * design.dwell
    return Expansion(
        design.risk.observed @ log_rates - expected.sum(), expected, partial(np.multiply, expected)
    )


def _rhythmic(design: LinkDesign, log_rates: Floats) -> Expansion:
    """The partial likelihood, and a little of that of each edge's numbers of starts and ends at a level of 1.

    Free levels could absorb any factor on all rates, or on an edge that is active while the others sleep.
    The totals settle what a level of 1 means.
    """
    which, side = conditional(design.risk, log_rates), 2 * design.child + design.kind
    steady = TOTALS_WEIGHT * np.exp(log_rates) * design.dwell
    observed, totals = TOTALS_WEIGHT * np.bincount(side, design.risk.observed), np.bincount(side, steady)
    shares = steady / totals[side]

    def information(direction: Floats) -> Floats:
        return which.information(direction) + steady * np.bincount(side, shares * direction)[side]

    value = which.value + observed @ np.log(totals) - totals.sum()
    return Expansion(value, which.expected + steady - shares * observed[side], information)


def _linearise(design: LinkDesign, parameters: Floats) -> Linearised:
    blocks, signs = design.blocks, 1 - 2 * design.kind
    signed = signs * blocks.logits(parameters)
    log_chances = np.minimum(signed, 0) - np.log1p(np.exp(-np.abs(signed)))
    slopes = signs * np.exp(log_chances - signed)

    def forward(vector: Floats) -> Floats:
        return blocks.log_rates(vector) + slopes * blocks.logits(vector)

    def inverse(weights: Floats, precision: Floats) -> LinearMap:
        return blocks.covariance(slopes, np.abs(weights), precision).dot

    return Linearised(
        blocks.log_rates(parameters) + log_chances, forward, partial(blocks.backward, slopes), inverse
    )
