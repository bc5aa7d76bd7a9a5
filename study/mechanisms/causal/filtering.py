"""The best forecast from activations alone: the forward filter of the chain of states.

A vector b holds the chance of each of the 2**edges states. While no edge turns on, it follows

    db(x)/dt = sum over the edges i that are off in x of off_i(x + i) * b(x + i)  -  leaving(x) * b(x)

where `leaving` counts all moves, since a move to on would have been seen. The forecast for edge i is the sum
of b(x) * on_i(x). When i turns on, b is multiplied by on_i, bit i is set, and b is normalised.

The flow is solved by the exponential's series, in single precision. Adding a constant to the diagonal only
scales b, so the one is added with which the series is shortest.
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
_CENTRE = 0.8
"""The constant on the diagonal, as a share of the mean rate of leaving a state."""
_LONGEST_STEP = 4.0
"""Times the diagonal's largest entry. Terms of both signs grow as its exponential, and cost digits."""
# With these floors no product is subnormal, which would be slow, and no event is ruled out by rounding.
_TOTAL, _LEAST_MASS, _LEAST_CHANCE = 1e15, 1e-10, 1e-12
_RUN_IN, _FORGOTTEN = 50, 1e-5


class BestForecast(Reference):
    """Knows the model, and sees what a predictor sees: edges turning on, and never off.

    Each query must be about the event after those that it sees. `unit` is the length of the model's unit of
    time in the events' times.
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
        self._on, self._stay = on.astype(np.float32), (_CENTRE * leaving.mean() - leaving).astype(np.float32)
        self._arriving = np.pad(np.where(is_on, 0, off), padding).astype(np.float32)
        self._model, self._pace, self._largest = model, pace / unit, float(np.abs(self._stay).max())
        self._belief, self._seen = np.empty(0, np.float32), np.inf

    def replay(self, events: Events, queries: Queries) -> Floats:
        first = int(queries.visible[0])
        if first < self._seen:
            self._belief, self._seen = self._belief_after(events, first), first
        stop = int(queries.visible[-1]) + 1
        event = np.repeat(queries.visible - int(self._seen), np.diff(queries.offsets))
        forecasts = self._advance(self._belief, events, int(self._seen), stop)
        self._seen = stop
        with np.errstate(divide="ignore"):
            return np.log(forecasts[event, queries.candidates])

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
        dst = events.dst[start:stop].astype(np.int64)
        rivals = self._model.edge_between[events.src[start:stop]]
        return _filter(belief, self._on, self._arriving, self._stay, self._largest, waits, rivals, dst)


@vectorised
def _filter(
    given: Singles,
    on: Singles,
    arriving: Singles,
    stay: Singles,
    largest: float,
    waits: Floats,
    rivals: Ints,
    dst: Ints,
) -> Floats:
    """Take the belief `given` past each wait and activation.

    `rivals[event, node]` is the edge from the event's source to that node, or -1 for the source itself. The
    result has each one's intensity just before the event.
    """
    states = len(given)
    forecasts = np.zeros(rivals.shape)
    # Numba's own arrays are aligned for SIMD.
    belief, on, arriving, stay = given.copy(), on.copy(), arriving.copy(), stay.copy()
    # Zeros beyond the end let a state read its neighbour above without a test.
    term, following = np.zeros(states + (1 << (len(arriving) - 1)), np.float32), np.empty(states, np.float32)
    for event, node in enumerate(dst):
        steps = int(waits[event] * largest / _LONGEST_STEP) + 1
        for _ in range(steps):
            _wait(belief, arriving, stay, waits[event] / steps, term, following)
        for other, edge in enumerate(rivals[event]):
            intensity, row = np.float32(0), on[edge]
            for state in range(states if edge >= 0 else 0):
                intensity += row[state] * belief[state]
            forecasts[event, other] = intensity
        edge = rivals[event, node]
        bit, scale, row = 1 << edge, np.float32(_TOTAL / forecasts[event, node]), on[edge]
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
    total, size, order = _TOTAL, _TOTAL, 1
    while size > _TOLERANCE * total:
        for first in range(0, len(arriving), _GROUP):
            _add_arrivals(following, term, arriving, first)
        factor, added, moved = np.float32(wait / order), np.float32(0), np.float32(0)
        for state in range(states):
            value = following[state] * factor
            term[state], following[state] = value, stay[state] * value
            belief[state] += value
            added += value
            moved += abs(value)
        total, size, order = total + float(added), float(moved), order + 1
    scale = np.float32(_TOTAL / total)
    for state in range(states):
        belief[state] = abs(belief[state]) * scale + np.float32(_LEAST_MASS)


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
