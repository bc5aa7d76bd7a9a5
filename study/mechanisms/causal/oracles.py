"""A history as a link-prediction task, and the forecasts that know every edge's state.

Neither paper defines this task; docs/ladder.md does.
"""

import numpy as np

from study.arrays import Bools, Codes, Floats, Ints
from study.compiled import compiled
from study.mechanisms.causal.model import Seed
from study.mechanisms.causal.simulation import History, children_of
from study.prediction.protocol import Reference
from study.streams.events import Events
from study.streams.queries import Queries


def activations(history: History, seed: Seed) -> Events:
    """One event each time that an edge turns on.

    A fair coin picks which end is the source. The mirror event is left out: it would give the answer away.
    """
    turned_on = np.flatnonzero(history.flipped & history.outcome)
    edge = history.edge[turned_on]
    coin = np.random.default_rng(seed).integers(2, size=len(edge))
    ends = history.model.endpoints
    return Events.from_codes(
        ends[edge, coin], ends[edge, 1 - coin], history.time[turned_on], history.model.nodes
    )


class StateOracle(Reference):
    """Sees every state of `history`, and believes in `theta` and `rate`.

    Given that the source activates an edge now, edge i is the one with probability proportional to
    `rate[i] * (1 - x[i]) * p_i(x)`. Event j of the scored stream is the history's activation `j + offset`.
    """

    def __init__(self, history: History, theta: Floats, rate: Floats, offset: int = 0) -> None:
        self._belief = (*children_of(theta), np.log(rate), history.model.edge_between)
        self._flips, self._offset = history.flips, offset
        self._start()

    def _start(self) -> None:
        edges = len(self._belief[3])
        self._state, self._logits, self._passed = np.zeros(edges, np.bool_), np.zeros(edges), np.zeros(2, int)

    def replay(self, events: Events, queries: Queries) -> Floats:
        from scipy.special import log_softmax

        activation = queries.visible + self._offset
        if activation[0] < self._passed[1]:
            self._start()
        lists = np.array(queries.src), activation, queries.offsets, queries.candidates
        weights = _log_weights(*self._belief, *self._flips, self._state, self._logits, self._passed, *lists)
        # Equal chances differ by the rounding of running sums. Normalising by rows settles which then tie.
        return log_softmax(weights.reshape(len(queries), -1), axis=1).ravel()


@compiled
def _log_weights(
    starts: Ints,
    children: Ints,
    weights: Floats,
    log_rate: Floats,
    edge_between: Ints,
    flip_edge: Codes,
    flip_on: Bools,
    state: Bools,
    logits: Floats,
    passed: Ints,
    src: Codes,
    activation: Ints,
    offsets: Ints,
    candidates: Codes,
) -> Floats:
    """`passed` counts the flips, and the activations among them, that `state` and `logits` reflect."""
    scores = np.empty(len(candidates))
    flip, event = passed
    for query in range(len(src)):
        while event < activation[query] or not flip_on[flip]:
            parent, on = flip_edge[flip], flip_on[flip]
            state[parent] = on
            for link in range(starts[parent], starts[parent + 1]):
                logits[children[link]] += weights[link] if on else -weights[link]
            flip, event = flip + 1, event + on
        for index in range(offsets[query], offsets[query + 1]):
            edge = edge_between[src[query], candidates[index]]
            possible = edge >= 0 and not state[edge]
            scores[index] = log_rate[edge] - np.logaddexp(0.0, -logits[edge]) if possible else -np.inf
    passed[0], passed[1] = flip, event
    return scores
