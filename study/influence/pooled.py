"""Effects that all edges share: a conditional logit of which edge starts, and another of which ends."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import polars as pl

from study.arrays import Bools, Codes, Floats, Ints
from study.compiled import compiled
from study.influence.newton import Linearised, LinearMap, Point, Posterior, find_mode
from study.influence.record import BLOCKS, Record, block_ends
from study.influence.risk import RiskSets, conditional, levels, running
from study.influence.surroundings import Spans, node_codes, surround

EFFECT_SCALE = 2.5
EDGE_SCALES = (10.0, 1.0)
"""The deviations of the priors. An edge's own log rate of starting is all but free. That of ending is held
in, since few edges are on together, and free rates would fit those few comparisons perfectly."""
ERROR_ACCURACY = 3e-3


@dataclass(frozen=True)
class PooledFit:
    """The fit for one kind of change. Its parameters are the effects, then each edge's own log rate.

    Attributes:
        edges: the record's edges whose changes are explained.
        edge, covariates: each cell's position in `edges`, and its row of zeros and ones.
        block: each instant's block of time.
    """

    edges: Ints
    risk: RiskSets
    edge: Ints
    covariates: Floats
    block: Ints
    mode: Point
    converged: bool

    @classmethod
    def of(cls, record: Record, edges: Ints, kind: int, spans: Spans) -> Self:
        risk, edge, pattern = surround(record, edges, kind, spans)
        covariates = spans.covariates()[pattern]
        effects = covariates.shape[1]
        exposure = np.bincount(edge, risk.by_cell(levels(risk, np.ones(risk.cells))[1]), len(edges))
        crude = np.log((np.bincount(edge, risk.observed, len(edges)) + 0.5) / (exposure + 0.5))
        precision = np.repeat([EFFECT_SCALE, EDGE_SCALES[kind]], [effects, len(edges)]) ** -2.0
        model, likelihood = partial(_linearise, covariates, edge), partial(conditional, risk)
        posterior = Posterior(model, likelihood, risk.observed, np.zeros(len(precision)), precision)
        block = block_ends(record.times_of(kind), BLOCKS).searchsorted(record.instants[kind])
        return cls(
            edges, risk, edge, covariates, block, *find_mode(posterior, np.append(np.zeros(effects), crude))
        )

    def estimates(self, count: int, own: Bools) -> tuple[Floats, Floats]:
        """The first `count` effects and their standard errors. `own` marks the effects of an edge's own past.

        An error is the larger of the posterior's deviation and a sandwich over blocks of time, since real
        contacts come in bursts, which the likelihood takes for independent evidence.
        """
        risk, rates, size = self.risk, np.exp(self.mode.model.log_rates), len(self.mode.parameters)
        _, level = levels(risk, rates)
        columns = self.mode.solve(list(np.eye(count, size)), ERROR_ACCURACY)
        variances = []
        for effect, column in enumerate(columns):
            pull = self.mode.model.forward(column)
            by_instant = np.bincount(risk.events[1], pull[risk.events[0]], risk.instants)
            shifts = np.bincount(self.block, by_instant - level * risk.by_instant(rates * pull))
            sandwich = len(shifts) * shifts.var(ddof=1) if len(shifts) > 1 else 0.0
            variances.append(max(column[effect], sandwich))
        correction = np.array(columns)[:, : len(own)] @ np.where(own, self._lost_score(rates, level), 0.0)
        return self.mode.parameters[:count] + correction, np.sqrt(variances)

    def _lost_score(self, rates: Floats, level: Floats) -> Floats:
        """What fitting each edge's own rate takes from the effects' scores, to first order.

        An edge's rate is fitted to the same few changes that open its memory's spans, which biases their
        effects by about one over its changes (Nickell's bias). The loss is the covariance of an edge's
        surplus of changes so far with its centred covariates, over its number of changes.
        """
        risk, expected = self.risk, self.mode.likelihood.expected
        spells = risk.cell, risk.first, risk.stop, risk.changed
        surplus = _surplus(*spells, self.edge, rates, running(level), np.zeros(risk.cells))
        totals = np.bincount(self.edge, expected) + np.finfo(float).tiny
        means = _by_edge(self.covariates, self.edge, expected, len(totals)) / totals[:, None]
        return (surplus / np.maximum(totals + self.mode.posterior.precision[-1], 1)[self.edge]) @ (
            self.covariates - means[self.edge]
        )

    def same_group(self, record: Record, groups: pl.DataFrame) -> tuple[float, float, int] | None:
        """The log ratio of the rates within and across groups, its error, and the changes within.

        Each edge's own rate absorbs this effect, so it is read from those rates, with the other effects held
        fixed. The error is a jackknife over nodes, since a node's edges are alike. None if a side is empty.
        """
        ends, ids = node_codes(record)
        ends, own_rate = ends[:, self.edges], np.exp(self.mode.parameters[-len(self.edges) :])
        group = ids.replace_strict(groups["node"], groups["group"].rank("dense"), default=0).to_numpy()[ends]
        observed, expected = (
            np.bincount(self.edge, values, len(self.edges))
            for values in (self.risk.observed, self.mode.likelihood.expected)
        )
        known, within = (group > 0).all(axis=0) & (observed > 0), group[0] == group[1]
        sides = [known & within, known & ~within]
        if not all(side.any() for side in sides):
            return None
        exposure = expected / own_rate
        exposure *= observed[known].sum() / exposure[known].sum()

        def log_rate(side: Bools) -> Floats:
            """With each node left out in turn, and then none. Half a change keeps it finite."""
            changes, time = (
                values[side].sum()
                + 0.5
                - np.bincount(ends[:, side].ravel(), np.tile(values[side], 2), len(ids) + 1)
                for values in (observed, exposure)
            )
            return np.log(changes / time)

        ratios = log_rate(sides[0]) - log_rate(sides[1])
        left_out = ratios[np.unique(ends[:, known])]
        variance = max((len(left_out) - 1) * left_out.var(), sum(1 / observed[side].sum() for side in sides))
        return float(ratios[-1]), float(np.sqrt(variance)), int(observed[sides[0]].sum())


def _linearise(covariates: Floats, edge: Ints, parameters: Floats) -> Linearised:
    effects = covariates.shape[1]
    edges = len(parameters) - effects

    def forward(vector: Floats) -> Floats:
        return covariates @ vector[:effects] + vector[effects:][edge]

    def backward(values: Floats) -> Floats:
        return np.append(values @ covariates, np.bincount(edge, values, edges))

    def inverse(weights: Floats, precision: Floats) -> LinearMap:
        diagonal = np.bincount(edge, weights, edges) + precision[effects:]
        means = _by_edge(covariates, edge, weights, edges) / diagonal[:, None]
        within = (covariates.T * weights) @ covariates - (means.T * diagonal) @ means
        covariance = np.linalg.inv(within + np.diag(precision[:effects]))

        def times(vector: Floats) -> Floats:
            shared = covariance @ (vector[:effects] - vector[effects:] @ means)
            return np.append(shared, vector[effects:] / diagonal - means @ shared)

        return times

    return Linearised(forward(parameters), forward, backward, inverse)


def _by_edge(covariates: Floats, edge: Ints, weights: Floats, edges: int) -> Floats:
    return np.column_stack([np.bincount(edge, weights * column, edges) for column in covariates.T])


@compiled
def _surplus(
    cell: Codes,
    first: Codes,
    stop: Codes,
    changed: Bools,
    edge: Ints,
    rates: Floats,
    clock: Floats,
    sums: Floats,
) -> Floats:
    """Each cell's expected changes, times its edge's surplus before them less its surplus after them."""
    surplus = 0.0
    for spell in range(len(cell)):
        here = cell[spell]
        if spell and edge[here] != edge[cell[spell - 1]]:
            surplus = 0.0
        expected = rates[here] * (clock[stop[spell]] - clock[first[spell]])
        # An edge's surpluses add up to zero, so the one after is minus the one before.
        sums[here] += expected * (2 * surplus - expected)
        surplus -= expected
        if changed[spell]:
            sums[here] += rates[here] * (clock[stop[spell]] - clock[stop[spell] - 1])
            surplus += 1
    return sums
