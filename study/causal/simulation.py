"""Histories of a causal model (Rahman, Algorithm 1, lines 12 to 30)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from study.arrays import Bools, Codes, Floats, Ints
from study.causal.model import Model, Seed
from study.compiled import compiled
from study.errors import StudyError

MAX_TRIGGERS = 200_000_000
"""A trigger takes 21 bytes in the log."""

TABLED_EDGES = 12
"""Up to here every edge's probability in every state is worked out ahead."""


@dataclass(frozen=True)
class History:
    """Every trigger of one run of `model` on `[0, horizon)`, in time order. All edges start off.

    At a trigger the edge's state is redrawn: `outcome` is the new state, on with `probability`.
    """

    model: Model
    horizon: float
    time: Floats
    edge: Codes
    outcome: Bools
    probability: Floats

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def flipped(self) -> Bools:
        """Which triggers changed their edge's state."""
        return _find_flips(self.edge, self.outcome, self.model.edges)

    @property
    def triggers(self) -> pl.DataFrame:
        """Columns `time`, `edge`, `outcome` (0 or 1) and `probability`."""
        outcome = self.outcome.astype(np.int32)
        return pl.DataFrame(
            {"time": self.time, "edge": self.edge, "outcome": outcome, "probability": self.probability}
        )

    @property
    def intervals(self) -> pl.DataFrame:
        """The temporal graph as `u`, `v`, `start`, `end`, by start. The horizon ends those still open."""
        flips = pl.DataFrame({"edge": self.edge, "start": self.time, "on": self.outcome}).filter(self.flipped)
        next_flip = pl.col("start").shift(-1, fill_value=self.horizon).over("edge")
        spells = flips.with_columns(end=next_flip).filter("on")
        u, v = self.model.endpoints[spells["edge"].to_numpy()].T
        return pl.DataFrame({"u": u, "v": v, "start": spells["start"], "end": spells["end"]})

    def until(self, horizon: float) -> "History":
        """The part of this history before `horizon`."""
        kept = slice(np.searchsorted(self.time, horizon))
        logs = (self.time[kept], self.edge[kept], self.outcome[kept], self.probability[kept])
        return History(self.model, horizon, *logs)


def simulate(model: Model, horizon: float = 10_000, seed: Seed = 0) -> History:
    """Run `model` from the empty graph until `horizon`."""
    total_rate = float(model.rate.sum())
    if not horizon > 0:
        raise StudyError(f"horizon must be positive, not {horizon}")
    if total_rate * horizon > MAX_TRIGGERS:
        raise StudyError(f"horizon gives {total_rate * horizon:.3g} triggers; the limit is {MAX_TRIGGERS:,}")
    rng = np.random.default_rng(seed)
    count = rng.poisson(total_rate * horizon)
    time = _arrival_times(rng.standard_exponential(count + 1), float(horizon))
    if (model.rate == model.rate[0]).all():
        edge = rng.integers(model.edges, size=count, dtype=np.int32)
    else:
        edge = rng.choice(model.edges, size=count, p=model.rate / total_rate).astype(np.int32)

    # The kernels overwrite each uniform draw with the probability that it was compared with.
    probability = rng.random(count)
    if model.edges <= TABLED_EDGES:
        outcome = _redraw_from_table(state_probabilities(model.theta), edge, probability)
    else:
        outcome = _redraw(*children_of(model.theta), edge, probability)
    return History(model, float(horizon), time, edge, outcome, probability)


def children_of(theta: Floats) -> tuple[Ints, Ints, Floats]:
    """Theta by parent: `starts[j]:starts[j + 1]` slices edge j's children and its weights on them."""
    parent, child = np.divmod(np.flatnonzero(theta), len(theta))
    return np.searchsorted(parent, np.arange(len(theta) + 1)), child, theta[parent, child]


@compiled(inline="always")
def expit(logit: float) -> float:
    return 1.0 / (1.0 + math.exp(-logit))


@compiled
def state_probabilities(theta: Floats) -> Floats:
    """Each edge's chance of turning on in each state, shape (2**edges, edges). Bit j of a state is edge j."""
    edges = len(theta)
    table = np.zeros((1 << edges, edges))
    for parent in range(edges):
        for state in range(1 << parent):
            for child in range(edges):
                table[state | 1 << parent, child] = table[state, child] + theta[parent, child]
    for state in range(1 << edges):
        for child in range(edges):
            table[state, child] = expit(table[state, child])
    return table


@compiled
def _arrival_times(gaps: Floats, horizon: float) -> Floats:
    """Given their number, Poisson arrivals are exponential gaps scaled to fill the horizon."""
    for index in range(1, len(gaps)):
        gaps[index] += gaps[index - 1]
    scale = horizon / gaps[-1]
    for index in range(len(gaps)):
        gaps[index] *= scale
    return gaps[:-1]


@compiled
def _redraw_from_table(table: Floats, edge: Codes, draws: Floats) -> Bools:
    outcome = np.empty(len(edge), np.bool_)
    state = 0
    for trigger in range(len(edge)):
        probability = table[state, edge[trigger]]
        on = draws[trigger] < probability
        outcome[trigger], draws[trigger] = on, probability
        state = (state & ~(1 << edge[trigger])) | (on << edge[trigger])
    return outcome


@compiled
def _redraw(starts: Ints, children: Ints, weights: Floats, edge: Codes, draws: Floats) -> Bools:
    """Keep every edge's log-odds up to date, so that a trigger touches only the edge's children."""
    outcome = np.empty(len(edge), np.bool_)
    state = np.zeros(len(starts) - 1, np.bool_)
    logits = np.zeros(len(state))
    for trigger in range(len(edge)):
        parent = edge[trigger]
        probability = expit(logits[parent])
        on = draws[trigger] < probability
        outcome[trigger], draws[trigger] = on, probability
        if on != state[parent]:
            state[parent] = on
            sign = 2.0 * on - 1.0
            for link in range(starts[parent], starts[parent + 1]):
                logits[children[link]] += sign * weights[link]
    return outcome


@compiled
def _find_flips(edge: Codes, outcome: Bools, edges: int) -> Bools:
    state = np.zeros(edges, np.bool_)
    flipped = np.empty(len(edge), np.bool_)
    for trigger in range(len(edge)):
        flipped[trigger] = state[edge[trigger]] != outcome[trigger]
        state[edge[trigger]] = outcome[trigger]
    return flipped
