"""A history as a link-prediction task, and the best possible answers to it.

Neither paper defines this task; docs/ladder.md does.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from study.arrays import Bools, Codes, Floats, Ints
from study.compiled import compiled
from study.mechanisms.causal.model import Model, Seed
from study.mechanisms.causal.simulation import History, children_of
from study.streams.events import Events


@dataclass(frozen=True)
class Activations:
    """One event each time that an edge turns on. A fair coin picks which end is the source."""

    history: History
    events: Events

    def log_weights(self, theta: Floats, rate: Floats, start: int) -> Floats:
        """Log-odds of each destination, for the events from `start` on, if `theta` and `rate` were true.

        Given that the source activates an edge now, edge i is the one with probability proportional to
        `rate[i] * (1 - x[i]) * p_i(x)`. Shape (events, nodes - 1), in the order of `other_nodes`.
        """
        history, model = self.history, self.history.model
        edge_between = np.zeros((model.nodes, model.nodes), np.int64)
        edge_between[tuple(model.endpoints.T)] = np.arange(model.edges)
        edge_between += edge_between.T
        nodes = np.arange(model.nodes, dtype=np.int32)
        edges_of = np.take_along_axis(edge_between, other_nodes(nodes, model.nodes), axis=1)
        flips = history.edge[history.flipped], history.outcome[history.flipped]
        return _log_weights(*children_of(theta), np.log(rate), edges_of, *flips, self.events.src, start)


def activations(history: History, seed: Seed) -> Activations:
    """The history's activation stream. One direction only: the mirror event would give the answer away."""
    turned_on = np.flatnonzero(history.flipped & history.outcome)
    edge = history.edge[turned_on]
    coin = np.random.default_rng(seed).integers(2, size=len(edge))
    ends = history.model.endpoints
    events = Events.from_codes(
        ends[edge, coin], ends[edge, 1 - coin], history.time[turned_on], history.model.nodes
    )
    return Activations(history, events)


def other_nodes(src: Codes, nodes: int) -> Codes:
    """Every node but the source, in rising order, shape (sources, nodes - 1)."""
    slots = np.arange(nodes - 1, dtype=np.int32)
    return slots + (slots >= src[:, None])


def shift_mechanism(model: Model, share: float, seed: Seed) -> Model:
    """A model with the same causal graph and scale of weights, with `share` of their variance redrawn."""
    weights = model.theta[model.support]
    scale = np.linalg.norm(weights) / math.sqrt(max(len(weights), 1))
    fresh = np.random.default_rng(seed).normal(0, scale, len(weights))
    theta = np.zeros_like(model.theta)
    theta[model.support] = math.sqrt(1 - share) * weights + math.sqrt(share) * fresh
    return replace(model, theta=theta)


@compiled
def _log_weights(
    starts: Ints,
    children: Ints,
    weights: Floats,
    log_rate: Floats,
    edges_of: Ints,
    flip_edge: Codes,
    flip_on: Bools,
    src: Codes,
    start: int,
) -> Floats:
    result = np.empty((len(src) - start, edges_of.shape[1]))
    state = np.zeros(len(log_rate), np.bool_)
    logits = np.zeros(len(log_rate))
    event = 0
    for flip in range(len(flip_edge)):
        parent, on = flip_edge[flip], flip_on[flip]
        if on and event >= start:
            for slot, edge in enumerate(edges_of[src[event]]):
                log_chance = -np.logaddexp(0.0, -logits[edge])
                result[event - start, slot] = -np.inf if state[edge] else log_rate[edge] + log_chance
        event += on
        state[parent] = on
        for link in range(starts[parent], starts[parent + 1]):
            logits[children[link]] += weights[link] if on else -weights[link]
    return result
