"""Hard negatives for training, each with its known chance of being drawn.

Subtracting the logarithm of that chance from a candidate's score makes a softmax over the drawn list
estimate the softmax over all destinations (McFadden's correction). So the fit does not depend on how
these negatives were drawn, and knows nothing of how an evaluator draws its own.
"""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Bools, Codes, Floats, Ints
from study.compiled import lean
from study.prediction.plus.paths import RECENT, Paths
from study.prediction.plus.traces import NEIGHBOURS, Traces
from study.prediction.sparse import EMPTY
from study.streams.events import Events

# Draws per query: the source's partner of rank r with chance _PARTNER / r, about _PATH ends of short paths,
# _RECENT destinations from each window of the stream's latest events, and _UNIFORM from the pool.
_PARTNER, _PATH, _RECENT, _UNIFORM = 8, 6, 6, 10
_WINDOWS = (128, 8192)
# Of these, one with probability p under the screening model stays with chance _KEPT * sqrt(p).
_KEPT, _LEAST_CHANCE = 4.0, 0.02
MAX_LIST = 1 + NEIGHBOURS + _PATH + 1 + len(_WINDOWS) * _RECENT + _UNIFORM


class Proposer(NamedTuple):
    """The state of the draws.

    Attributes:
        dst: every training event's destination.
        windows: how often each node is among the destinations of each window, shape (nodes, windows).
        simultaneous: sorted destinations of each group of events with one source and one time.
        bounds: where each query's group lies in `simultaneous`, shape (queries, 2).
        missed: scratch; each node's chance of not being drawn as a partner.
        listed: scratch; the last query that listed each node.
    """

    dst: Codes
    pool: Codes
    in_pool: Bools
    windows: Codes
    simultaneous: Codes
    bounds: Ints
    missed: Floats
    listed: Ints


def new_proposer(events: Events, chosen: Ints, stop: int) -> Proposer:
    """For queries on the `chosen` events, which are in order and before `stop`."""
    start = int(np.searchsorted(events.time, events.time[chosen[0]]))
    moment = np.searchsorted(events.time[:stop], events.time[start:stop])
    group = moment * events.nodes + events.src[start:stop]
    order = np.lexsort((events.dst[start:stop], group))
    bounds = np.column_stack(
        [np.searchsorted(group[order], group[chosen - start], side) for side in ("left", "right")]
    )
    return Proposer(
        events.dst[:stop].astype(np.int32),
        events.pool.astype(np.int32),
        np.isin(np.arange(events.nodes), events.pool),
        np.zeros((events.nodes, len(_WINDOWS)), np.int32),
        events.dst[start:stop][order].astype(np.int32),
        bounds,
        np.ones(events.nodes),
        np.full(events.nodes, EMPTY),
    )


@lean
def slide(proposer: Proposer, event: int) -> None:
    """Move the windows on to include this event."""
    for window, length in enumerate(_WINDOWS):
        proposer.windows[proposer.dst[event], window] += 1
        if event >= length:
            proposer.windows[proposer.dst[event - length], window] -= 1


@lean
def propose(
    proposer: Proposer, traces: Traces, paths: Paths, query: int, u: int, candidates: Codes, chances: Floats
) -> int:
    """List negatives after the true `candidates[0]`, fill in all chances, and return the length."""
    held, count = int(traces.length[0]), 1
    proposer.listed[candidates[0]] = query
    for rank, z in enumerate(traces.neighbours[u]):
        if z != EMPTY:
            proposer.missed[z] = max(0.0, 1 - _PARTNER / (rank + 1))
            if np.random.random() >= proposer.missed[z]:
                count = _offer(proposer, query, z, candidates, count)
    reach = 1e-9
    for z in paths.reached:
        if z == EMPTY:
            break
        reach += paths.to[z, RECENT] / _PATH
    # Systematic sampling: one random number gives every node its chance of `RECENT / reach`.
    position = np.random.random() * reach
    for z in paths.reached:
        if z == EMPTY:
            break
        position += min(paths.to[z, RECENT], reach)
        if position >= reach:
            position -= reach
            count = _offer(proposer, query, z, candidates, count)
    for length in _WINDOWS:
        for _ in range(_RECENT if held else 0):
            z = proposer.dst[held - 1 - int(np.random.random() * min(length, held))]
            count = _offer(proposer, query, z, candidates, count)
    for _ in range(_UNIFORM):
        z = proposer.pool[int(np.random.random() * len(proposer.pool))]
        count = _offer(proposer, query, z, candidates, count)

    missed_by_pool = (1 - 1 / len(proposer.pool)) ** _UNIFORM
    for j in range(count):
        z = candidates[j]
        missed = missed_by_pool * proposer.missed[z] * max(0.0, 1 - paths.to[z, RECENT] / reach)
        for window, length in enumerate(_WINDOWS):
            missed *= (1 - proposer.windows[z, window] / max(1, min(length, held))) ** _RECENT
        chances[j] = 1 - missed
    for z in traces.neighbours[u]:
        if z != EMPTY:
            proposer.missed[z] = 1.0
    return count


@lean
def _offer(proposer: Proposer, query: int, z: int, candidates: Codes, count: int) -> int:
    """Append z unless it is listed, no possible destination, or a true one of this source at this time."""
    if proposer.listed[z] == query or not proposer.in_pool[z]:
        return count
    proposer.listed[z] = query
    low, high = proposer.bounds[query, 0], proposer.bounds[query, 1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if proposer.simultaneous[middle] <= z else (low, middle)
    candidates[count] = z
    return count + (proposer.simultaneous[low] != z)


@lean
def thin(scores: Floats, chances: Floats, kept: Ints) -> int:
    """Drop most of the negatives that the screening scores already rule out, and return how many stay.

    `kept` receives their positions, the true destination first, and `chances` is brought up to date.
    """
    highest, total, count = -np.inf, 0.0, 0
    for score in scores:
        highest = max(highest, score)
    for j in range(len(scores)):
        scores[j] = math.exp(scores[j] - highest) / chances[j]
        total += scores[j]
    for j in range(len(scores)):
        chance = min(1.0, max(_LEAST_CHANCE, _KEPT * math.sqrt(scores[j] / total)))
        chances[j] *= chance
        if j == 0 or np.random.random() < chance:
            kept[count] = j
            count += 1
    return count
