"""Histories of a causal model (Rahman, Algorithm 1, lines 12 to 30)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from study.arrays import Bools, Codes, Floats, Ints
from study.compiled import compiled, lean
from study.elementary import decay
from study.errors import StudyError
from study.mechanisms.causal.model import Model, Seed

MAX_TRIGGERS = 200_000_000
"""A trigger takes 21 bytes in the log."""

TABLED_EDGES = 12
"""Up to here every edge's probability in every state is worked out ahead."""
FIRST_CHILDREN = 4
"""How many of an edge's children are updated without a branch."""
BLOCK = 8192
"""Triggers handled at a time, few enough to stay in cache."""


@dataclass(frozen=True)
class History:
    """Every trigger of one run of `model` on `[0, horizon)`, in time order. All edges start off.

    At a trigger the edge's state is redrawn: `outcome` is the new state, on with `probability`.
    `simulate` makes one.

    Attributes:
        time, edge, outcome, probability: one entry per trigger.

    Example:
        >>> study.simulate(study.sample_model(), horizon=100).intervals.columns
        ['u', 'v', 'start', 'end']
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
        flipped = np.empty(len(self), np.bool_)
        _find_flips(self.edge, self.outcome, np.zeros(self.model.edges, np.bool_), flipped)
        return flipped

    @cached_property
    def flips(self) -> tuple[Codes, Bools]:
        """The edge and the new state of each trigger that changed it."""
        changed = np.flatnonzero(self.flipped)
        return self.edge[changed], self.outcome[changed]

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
    """Run `model` from the empty graph until `horizon`.

    Args:
        model: from `sample_model`, or your own `Model`.
        horizon: the length of the history, in the unit of the model's rates.
        seed: the same seed gives the same history.

    Returns:
        Every trigger. Its `intervals` are the temporal graph.

    Raises:
        StudyError: for a horizon that is not positive, or that gives over 200 million triggers.

    Example:
        >>> history = study.simulate(study.sample_model(sigma=2.0), horizon=10_000, seed=1)
    """
    total_rate = float(model.rate.sum())
    if not horizon > 0:
        raise StudyError(f"horizon must be positive, not {horizon}")
    if total_rate * horizon > MAX_TRIGGERS:
        raise StudyError(f"horizon gives {total_rate * horizon:.3g} triggers; the limit is {MAX_TRIGGERS:,}")
    rng = np.random.default_rng(seed)
    count = rng.poisson(total_rate * horizon)
    _turn_into_arrivals(time := rng.standard_exponential(count + 1), float(horizon))
    # Each uniform draw is overwritten with the probability that it was compared with.
    probability = rng.random(count)
    if (model.rate == model.rate[0]).all():
        _take_edges(probability, model.edges, edge := np.empty(count, np.int32))
    else:
        edge = rng.choice(model.edges, size=count, p=model.rate / total_rate).astype(np.int32)
    outcome = np.empty(count, np.bool_)
    if model.edges <= TABLED_EDGES:
        table = state_probabilities(model.theta).T
        _redraw_from_table(table.view(np.int64), edge, probability.view(np.int64), outcome)
    else:
        _redraw_in_blocks(model, edge, probability, outcome)
    return History(model, float(horizon), time[:-1], edge, outcome, probability)


def children_of(theta: Floats, support: Bools | None = None) -> tuple[Ints, Ints, Floats]:
    """Theta by parent: `starts[j]:starts[j + 1]` slices edge j's children and its weights on them."""
    parent, child = np.divmod(np.flatnonzero(theta != 0 if support is None else support), len(theta))
    return np.searchsorted(parent, np.arange(len(theta) + 1)), child, theta[parent, child]


@np.errstate(over="ignore")
def expit(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits))


def state_probabilities(theta: Floats) -> Floats:
    """Each edge's chance of turning on in each state, shape (2**edges, edges). Bit j of a state is edge j."""
    table = np.zeros((len(theta), 1 << len(theta)))
    _fill_probabilities(np.array(theta, np.float64, order="C"), table)
    return table.T


@compiled(_nrt=False, fastmath={"contract"})
def _fill_probabilities(theta: Floats, table: Floats) -> None:
    for child in range(len(theta)):
        row = table[child]
        for parent in range(len(theta)):
            on, weight = row[1 << parent :], theta[parent, child]
            for state in range(1 << parent):
                on[state] = row[state] + weight
        for state in range(len(row)):
            odds = decay(abs(row[state]))
            row[state] = (1.0 if row[state] >= 0 else odds) / (1 + odds)


@lean
def _turn_into_arrivals(gaps: Floats, horizon: float) -> None:
    """Given their number, Poisson arrivals are exponential gaps scaled to fill the horizon."""
    for index in range(1, len(gaps)):
        gaps[index] += gaps[index - 1]
    scale = horizon / gaps[-1]
    for index in range(len(gaps)):
        gaps[index] *= scale


@lean
def _take_edges(draws: Floats, edges: int, edge: Codes) -> None:
    """Split each uniform draw into a uniform edge and an independent uniform rest, of 38 bits or more."""
    for trigger in range(len(draws)):
        scaled = draws[trigger] * edges
        edge[trigger] = whole = np.int32(scaled)
        draws[trigger] = scaled - whole


@lean
def _redraw_from_table(table: Ints, edge: Codes, draws: Ints, outcome: Bools) -> None:
    """`table[edge, state]` and `draws` are the bits of non-negative floats, which order as the floats do.

    Each trigger waits on the one before, so the speed is that of the chain from one state to the next.
    """
    state = 0
    for trigger in range(len(edge)):
        child = np.uint32(edge[trigger])
        probability, bit = table[child, np.uint64(state)], 1 << child
        all_ones_if_on = (draws[trigger] - probability) >> 63
        state = (state & ~bit) | (bit & all_ones_if_on)
        outcome[trigger], draws[trigger] = all_ones_if_on != 0, probability


@np.errstate(divide="ignore")
def _redraw_in_blocks(model: Model, edge: Codes, draws: Floats, outcome: Bools) -> None:
    """Compare on the scale of log-odds, which leaves logarithms and exponentials to NumPy's SIMD loops."""
    starts, children, weights = children_of(model.theta, model.support)
    # Every edge's first children sit in a table, padded with links of weight zero to other edges.
    links = starts[:-1, None] + np.arange(FIRST_CHILDREN)
    real = links < starts[1:, None]
    first_children = (np.arange(links.size, dtype=np.uint32) % model.edges).reshape(links.shape)
    first_weights = np.zeros(links.shape)
    first_children[real], first_weights[real] = children[links[real]], weights[links[real]]
    graph = (first_children, first_weights, starts, children, weights)

    state, logits = np.zeros(model.edges, np.bool_), np.zeros(model.edges)
    for first in range(0, len(edge), BLOCK):
        block = slice(first, first + BLOCK)
        thresholds = np.log(draws[block] / (1 - draws[block]))
        _redraw(*graph, state, logits, edge[block], thresholds, outcome[block])
        draws[block] = expit(thresholds)


@lean
def _redraw(
    first_children: np.ndarray,
    first_weights: Floats,
    starts: Ints,
    children: Ints,
    weights: Floats,
    state: Bools,
    logits: Floats,
    edge: Codes,
    thresholds: Floats,
    outcome: Bools,
) -> None:
    """Keep every edge's log-odds up to date, so that a trigger touches only the edge's children.

    The first few are updated even by zero, which is cheaper than a branch that nobody can predict.
    Each threshold is overwritten with the log-odds that it was compared with.
    """
    for trigger in range(len(edge)):
        parent = np.uint32(edge[trigger])
        on = thresholds[trigger] < logits[parent]
        change = np.int64(on) - np.int64(state[parent])
        outcome[trigger], state[parent], thresholds[trigger] = on, on, logits[parent]
        for link in range(FIRST_CHILDREN):
            logits[first_children[parent, link]] += change * first_weights[parent, link]
        rest = starts[parent] + FIRST_CHILDREN
        for link in range(rest, rest + change * change * (starts[parent + 1] - rest)):
            logits[children[link]] += change * weights[link]


@lean
def _find_flips(edge: Codes, outcome: Bools, state: Bools, flipped: Bools) -> None:
    for trigger in range(len(edge)):
        flipped[trigger] = state[edge[trigger]] != outcome[trigger]
        state[edge[trigger]] = outcome[trigger]
