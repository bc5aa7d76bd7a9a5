"""Hard negatives for training, each with its known chance of being drawn.

Subtracting the logarithm of that chance from a candidate's score makes a softmax over the drawn list
estimate the softmax over all destinations (McFadden's correction). So the fit does not depend on how
these negatives were drawn, and knows nothing of how an evaluator draws its own.
"""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Bools, Codes, Floats, Ints
from study.compiled import lean_subroutine
from study.prediction.plus.paths import NEIGHBOURS, RECENT, Paths
from study.prediction.sparse import EMPTY

# Draws per query: the source's partner of rank r with chance _PARTNER / r, about _PATH ends of short paths,
# _RECENT destinations from each window of the stream's latest events, and _UNIFORM from the pool.
_PARTNER, _PATH, _RECENT, _UNIFORM = 8, 6, 6, 10
_WINDOWS = (128, 8192)
# Of these, one with probability p under the screening model stays with chance _KEPT * sqrt(p).
_KEPT, _LEAST_CHANCE = 4.0, 0.02
_QUERY, _RANDOM = range(2)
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
        drawn, chances: the latest query's list, and each entry's chance.
        counters: the number of the next query, and the state of the random numbers.
    """

    dst: Codes
    pool: Codes
    in_pool: Bools
    windows: Codes
    simultaneous: Codes
    bounds: Ints
    missed: Floats
    listed: Ints
    drawn: Codes
    chances: Floats
    counters: Ints


def new_proposer(
    dst: Codes, pool: Codes, nodes: int, simultaneous: Codes, bounds: Ints, seed: int
) -> Proposer:
    return Proposer(
        dst.astype(np.int32),
        pool.astype(np.int32),
        np.isin(np.arange(nodes), pool),
        np.zeros((nodes, len(_WINDOWS)), np.int32),
        simultaneous.astype(np.int32),
        bounds,
        np.ones(nodes),
        np.full(nodes, EMPTY),
        np.empty(MAX_LIST + 1, np.int32),
        np.empty(MAX_LIST),
        np.array([0, np.random.default_rng([seed, 0]).integers(1 << 63)]),
    )


def idle_proposer() -> Proposer:
    """One without events. Passing it in place of None lets scoring and training share one compiled kernel."""
    nothing = np.empty(0, np.int32)
    return new_proposer(nothing, nothing, 0, nothing, np.empty((0, 2), np.int64), 0)


@lean_subroutine
def _uniform(counters: Ints) -> float:
    """The high bits of Knuth's 64-bit linear congruential generator, from 0 to below 1."""
    counters[_RANDOM] = counters[_RANDOM] * 6364136223846793005 + 1442695040888963407
    return (counters[_RANDOM] >> 32 & 0xFFFFFFFF) * 2.0**-32


@lean_subroutine
def slide(dst: Codes, windows: Codes, event: int) -> None:
    """Move the proposer's windows on to include this event."""
    for window in range(len(_WINDOWS)):
        windows[dst[event], window] += 1
        if event >= _WINDOWS[window]:
            windows[dst[event - _WINDOWS[window]], window] -= 1


@lean_subroutine
def propose(proposer: Proposer, partners: Codes, paths: Paths, held: int, true: int) -> int:
    """Fill `drawn` with the true destination and then negatives, and `chances`. Return their number.

    Args:
        partners, paths: those of the query's source.
        held: how many events the query sees.
    """
    dst, pool, in_pool, windows, simultaneous, bounds, missed, listed, drawn, chances, counters = proposer
    to, reached = paths
    drawn[0], offered = true, 1
    for rank in range(NEIGHBOURS):
        if partners[rank] != EMPTY:
            missed[partners[rank]] = 0.0 if rank < _PARTNER else 1 - _PARTNER / (rank + 1)
            drawn[offered] = partners[rank]
            offered += _uniform(counters) >= missed[partners[rank]]
    reach, ends = 1e-9, 0
    while reached[ends] != EMPTY:
        reach += to[reached[ends], RECENT] / _PATH
        ends += 1
    # Systematic sampling: one random number gives every node its chance of `RECENT / reach`.
    position = _uniform(counters) * reach
    for z in reached[:ends]:
        position += to[z, RECENT] if to[z, RECENT] < reach else reach
        if position >= reach:
            position -= reach
            drawn[offered] = z
            offered += 1
    for draw in range(len(_WINDOWS) * _RECENT if held else 0):
        length = _WINDOWS[draw // _RECENT]
        drawn[offered] = dst[held - 1 - int(_uniform(counters) * (length if length < held else held))]
        offered += 1
    for _ in range(_UNIFORM):
        drawn[offered] = pool[int(_uniform(counters) * len(pool))]
        offered += 1

    query, count = counters[_QUERY], 0
    also_true = simultaneous[bounds[query, 0] : bounds[query, 1]]
    missed_by_pool = (1 - 1 / len(pool)) ** _UNIFORM
    for j in range(offered):
        z = drawn[j]
        if j == 0 or (listed[z] != query and in_pool[z] and not _holds(also_true, z)):
            by_path = to[z, RECENT] / reach
            never = missed_by_pool * missed[z] * (1 - by_path if by_path < 1 else 0.0)
            for window in range(len(_WINDOWS) if held else 0):
                never *= (
                    1 - windows[z, window] / (_WINDOWS[window] if _WINDOWS[window] < held else held)
                ) ** _RECENT
            listed[z], drawn[count], chances[count] = query, z, 1 - never
            count += 1
    for z in partners:
        if z != EMPTY:
            missed[z] = 1.0
    counters[_QUERY] += 1
    return count


@lean_subroutine
def _holds(ordered: Codes, z: int) -> bool:
    low, high = 0, len(ordered)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if ordered[middle] <= z else (low, middle)
    return ordered[low] == z


@lean_subroutine
def thin(chances: Floats, counters: Ints, scores: Floats, kept: Ints) -> int:
    """Drop most of the negatives that the screening scores already rule out, and return how many stay.

    `kept` receives their positions, the true destination first, and `chances` is brought up to date.
    A list without a negative teaches nothing, and is dropped whole.
    """
    highest, total, count = -np.inf, 0.0, 0
    for score in scores:
        highest = score if score > highest else highest
    for j in range(len(scores)):
        scores[j] = math.exp(scores[j] - highest) / chances[j]
        total += scores[j]
    for j in range(len(scores)):
        chance = _KEPT * math.sqrt(scores[j] / total)
        chance = 1.0 if chance > 1 else chance if chance > _LEAST_CHANCE else _LEAST_CHANCE
        chances[j] *= chance
        kept[count] = j
        count += j == 0 or _uniform(counters) < chance
    return count if count > 1 else 0
