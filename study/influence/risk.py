"""Which edges could have changed at each instant, and the likelihood of the one that did.

A cell is an edge in one pattern of covariates, and a spell is a run of instants that an edge spends in one
cell. Every sum over the edges at risk is then a running total, and costs one step for each spell.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from study.arrays import Bools, Codes, Floats, Ints
from study.compiled import compiled

CHECK_BINS = 10
CHECK_COLUMNS = pl.Schema({"model": str, "change": str, "bin": int, "observed": int, "expected": float})


@dataclass(frozen=True)
class RiskSets:
    """Spells in order of edge and time. Spell s covers the instants from `first[s]` up to `stop[s]`.

    `changed` marks those that end in a change, which then falls on their last instant.
    """

    cell: Codes
    first: Codes
    stop: Codes
    changed: Bools
    cells: int
    instants: int

    @cached_property
    def events(self) -> tuple[Codes, Codes]:
        """Each change's cell and instant."""
        return self.cell[self.changed], self.stop[self.changed] - 1

    @cached_property
    def observed(self) -> Ints:
        """The changes in each cell."""
        return np.bincount(self.events[0], minlength=self.cells)

    @cached_property
    def ties(self) -> Ints:
        """The changes at each instant."""
        return np.bincount(self.events[1], minlength=self.instants)

    def by_instant(self, values: Floats) -> Floats:
        """At each instant, the sum of the values of the cells at risk."""
        return _by_instant(self.cell, self.first, self.stop, values, np.zeros(self.instants + 1)).cumsum()[
            :-1
        ]

    def by_cell(self, values: Floats) -> Floats:
        """For each cell, the sum of the values of the instants at which it is at risk."""
        return _by_cell(self.cell, self.first, self.stop, running(values), np.zeros(self.cells))


def running(values: Floats) -> Floats:
    """The sums of the first 0, 1, 2, ... values."""
    return np.concatenate([[0.0], values.cumsum()])


@compiled
def _by_instant(cell: Codes, first: Codes, stop: Codes, values: Floats, steps: Floats) -> Floats:
    for spell in range(len(cell)):
        value = values[np.uint32(cell[spell])]
        steps[np.uint32(first[spell])] += value
        steps[np.uint32(stop[spell])] -= value
    return steps


@compiled
def _by_cell(cell: Codes, first: Codes, stop: Codes, totals: Floats, sums: Floats) -> Floats:
    for spell in range(len(cell)):
        sums[np.uint32(cell[spell])] += totals[np.uint32(stop[spell])] - totals[np.uint32(first[spell])]
    return sums


class Expansion(NamedTuple):
    """A log-likelihood around the cells' log rates.

    Its gradient is the observed changes less `expected`, and `information` multiplies by minus its Hessian.
    """

    value: float
    expected: Floats
    information: Callable[[Floats], Floats]


def levels(risk: RiskSets, rates: Floats) -> tuple[Floats, Floats]:
    """At each instant the summed rate of the edges at risk, and the common level that fits best (Breslow)."""
    # An instant at which none of these edges changes says nothing, and may have none at risk.
    total = np.where(risk.ties > 0, risk.by_instant(rates), 1.0)
    return total, risk.ties / total


def conditional(risk: RiskSets, log_rates: Floats) -> Expansion:
    """Cox's partial likelihood: given that a change took place, the chance that it was this edge's.

    Any factor that all edges share at an instant cancels. Simultaneous changes share one risk set.
    """
    rates = np.exp(log_rates)
    total, level = levels(risk, rates)
    expected = rates * risk.by_cell(level)

    def information(direction: Floats) -> Floats:
        mean = risk.by_instant(rates * direction) / total
        return expected * direction - rates * risk.by_cell(level * mean)

    return Expansion(float(risk.observed @ log_rates - risk.ties @ np.log(total)), expected, information)


def check_of_fit(
    model: str, change: str, log_rates: Floats, observed: Ints, expected: Floats
) -> pl.DataFrame:
    """Cells' observed and expected changes, in bins of the fitted rate that expect about equally many."""
    middle = (pl.col("expected").cum_sum() - pl.col("expected") / 2) / pl.sum("expected")
    return (
        pl.DataFrame({"rate": log_rates, "observed": observed, "expected": expected})
        .filter(pl.col("expected") > 0)
        .sort("rate", maintain_order=True)
        .group_by(bin=(middle * CHECK_BINS).cast(pl.Int64).clip(0, CHECK_BINS - 1) + 1, maintain_order=True)
        .agg(pl.sum("observed", "expected"))
        .select(pl.lit(model).alias("model"), pl.lit(change).alias("change"), pl.all())
    )
