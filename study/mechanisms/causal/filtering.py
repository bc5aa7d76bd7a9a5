"""The best forecast from activations alone: the forward filter of the chain of states.

A vector b holds the chance of each of the 2**edges states. While no edge turns on, it follows

    db(x)/dt = sum over the edges i that are off in x of off_i(x + i) * b(x + i)  -  leaving(x) * b(x)

where `leaving` counts all moves, since a move to on would have been seen. The forecast for edge i is the sum
of b(x) * on_i(x). When i turns on, b is multiplied by on_i, bit i is set, and b is normalised.

The flow is solved by uniformisation, whose terms are all positive, so single precision is enough.
"""

import numpy as np
from numpy.typing import NDArray

from study.arrays import Floats, Ints
from study.compiled import vectorised, vectorised_subroutine
from study.mechanisms.causal.model import Model
from study.mechanisms.causal.simulation import state_probabilities
from study.prediction.protocol import Reference
from study.streams.events import Events
from study.streams.queries import Queries

MAX_FILTER_EDGES = 15
"""Six nodes. The cost doubles with each edge."""

Singles = NDArray[np.float32]

_GROUP = 5
"""Edges whose moves are added in one pass over b."""
_TOLERANCE = 1e-4
"""For the last term that is added. What is left out is about a fifth of that."""
_LONGEST_STEP = 20.0
"""In expected moves. The series' terms grow as its exponential."""
# With these floors no product is subnormal, which would be slow, and no event is ruled out by rounding.
_TOTAL, _LEAST_MASS, _LEAST_CHANCE = 1e15, 1e-10, 1e-12
_RUN_IN, _FORGOTTEN = 50, 1e-5


class BestForecast(Reference):
    """Knows the model, and sees what a predictor sees: edges turning on, and never off.

    `unit` is the length of the model's unit of time in the events' times.
    """

    def __init__(self, model: Model, unit: float = 1.0) -> None:
        states, pace = 1 << model.edges, model.rate.sum()
        is_on = np.arange(states) >> np.arange(model.edges)[:, None] & 1 == 1
        share, chance = model.rate[:, None] / pace, state_probabilities(model.theta).T
        on = np.where(is_on, 0, share * chance.clip(_LEAST_CHANCE))
        # No edge is its own parent, so its chance is the same whether it is on or off.
        off = share * state_probabilities(-model.theta).T.clip(_LEAST_CHANCE)
        leaving = np.where(is_on, off, on).sum(axis=0)
        # Rows whose length is a power of two would all compete for the same lines of the processor's cache.
        padding = ((0, -model.edges % _GROUP), (0, 48))
        self._on, self._stay = on.astype(np.float32), (leaving.max() - leaving).astype(np.float32)
        self._arriving = np.pad(np.where(is_on, 0, off), padding).astype(np.float32)
        self._model, self._pace, self._fastest = model, pace / unit, float(leaving.max())
        self._belief, self._seen = np.empty(0, np.float32), np.inf

    def replay(self, events: Events, queries: Queries) -> Floats:
        first = int(queries.visible[0])
        if first < self._seen:
            self._belief, self._seen = self._belief_after(events, first), first
        stop = int(queries.visible[-1]) + 1
        source = np.repeat(queries.src, np.diff(queries.offsets))
        event = np.repeat(queries.visible - int(self._seen), np.diff(queries.offsets))
        edge = self._model.edge_between[source, queries.candidates]
        forecasts = self._advance(self._belief, events, int(self._seen), stop)
        self._seen = stop
        with np.errstate(divide="ignore"):
            return np.log(np.where(edge >= 0, forecasts[event, edge], 0))

    def _belief_after(self, events: Events, count: int) -> Singles:
        """The filter forgets its start. Go back until starting from all off and from all on agree."""
        run_in = _RUN_IN
        while True:
            all_off, all_on = np.full((2, len(self._stay)), _LEAST_MASS, np.float32)
            all_off[0] = all_on[-1] = _TOTAL
            self._advance(all_off, events, max(count - run_in, 0), count)
            if run_in >= count:
                return all_off
            self._advance(all_on, events, count - run_in, count)
            if np.abs(all_off - all_on).sum() < _FORGOTTEN * _TOTAL:
                return all_off
            run_in *= 4

    def _advance(self, belief: Singles, events: Events, start: int, stop: int) -> Floats:
        waits = np.diff(events.time[start:stop], prepend=events.time[start - 1] if start else 0) * self._pace
        edges = self._model.edge_between[events.src[start:stop], events.dst[start:stop]]
        return _filter(belief, self._on, self._arriving, self._stay, self._fastest, waits, edges)


@vectorised
def _filter(
    given: Singles, on: Singles, arriving: Singles, stay: Singles, fastest: float, waits: Floats, edges: Ints
) -> Floats:
    """Take the belief `given` past each wait and activation. Gives each edge's intensity just before each."""
    states = len(given)
    forecasts = np.empty((len(edges), len(on)))
    # Numba's own arrays are aligned for SIMD.
    belief, on, arriving, stay = given.copy(), on.copy(), arriving.copy(), stay.copy()
    # Zeros beyond the end let a state read its neighbour above without a test.
    term, following = np.zeros(states + (1 << (len(arriving) - 1)), np.float32), np.empty(states, np.float32)
    for event, edge in enumerate(edges):
        steps = int(waits[event] * fastest / _LONGEST_STEP) + 1
        for _ in range(steps):
            _wait(belief, arriving, stay, waits[event] / steps, term, following)
        for other in range(len(on)):
            intensity, row = np.float32(0), on[other]
            for state in range(states):
                intensity += row[state] * belief[state]
            forecasts[event, other] = intensity
        bit, scale, row = 1 << edge, np.float32(_TOTAL / forecasts[event, edge]), on[edge]
        for state in range(states):
            term[state] = row[state] * belief[state] * scale
            belief[state] = _LEAST_MASS
        # `row` is zero where the edge is on, so this shift sets its bit.
        moved = belief[bit:]
        for state in range(states - bit):
            moved[state] += term[state]
    for state in range(states):
        given[state] = belief[state]
    return forecasts


@vectorised_subroutine(_nrt=False)
def _wait(
    belief: Singles, arriving: Singles, stay: Singles, wait: float, term: Singles, following: Singles
) -> None:
    """Replace `belief`, whose sum is `_TOTAL`, by the sum over n of (wait * M)**n / n! times it."""
    states = len(belief)
    for state in range(states):
        term[state] = belief[state]
        following[state] = stay[state] * belief[state]
    total, mass, order = _TOTAL, _TOTAL, 1
    while mass > _TOLERANCE * total:
        for first in range(0, len(arriving), _GROUP):
            _add_arrivals(following, term, arriving, first)
        factor, added = np.float32(wait / order), np.float32(0)
        for state in range(states):
            value = following[state] * factor
            term[state], following[state] = value, stay[state] * value
            belief[state] += value
            added += value
        total, mass, order = total + added, added, order + 1
    scale = np.float32(_TOTAL / total)
    for state in range(states):
        belief[state] = belief[state] * scale + np.float32(_LEAST_MASS)


@vectorised_subroutine(_nrt=False)
def _add_arrivals(following: Singles, term: Singles, arriving: Singles, first: int) -> None:
    """What flows into each state as one of five edges, from `first` on, turns off."""
    a, b, c, d, e = (
        arriving[first],
        arriving[first + 1],
        arriving[first + 2],
        arriving[first + 3],
        arriving[first + 4],
    )
    bit = 1 << first
    ta, tb, tc, td, te = term[bit:], term[2 * bit :], term[4 * bit :], term[8 * bit :], term[16 * bit :]
    for x in range(len(following)):
        following[x] += a[x] * ta[x] + b[x] * tb[x] + c[x] * tc[x] + d[x] * td[x] + e[x] * te[x]
