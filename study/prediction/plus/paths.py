"""Short paths from a source through its latest partners and theirs."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import lean_subroutine
from study.prediction.sparse import EMPTY

NEIGHBOURS = 24
# Of the paths u - w - y: their sum with less weight for a well-connected w, their sum with more weight for
# recent partners, the latest time by which both links were seen, and the latest time of a link w - y.
RARE, RECENT, BOTH_SEEN, FAR_SEEN = range(4)
_BY_RANK = 1 / np.arange(1, NEIGHBOURS + 1)


class Neighbourhood(NamedTuple):
    """Who has met whom lately.

    Attributes:
        partners, met: each node's latest distinct partners in either direction, newest first, and when.
        degrees: each node's distinct destinations plus its distinct sources.
    """

    partners: Codes
    met: Floats
    degrees: Floats


def new_neighbourhood(nodes: int) -> Neighbourhood:
    partners = np.full((nodes, NEIGHBOURS), EMPTY, np.int32)
    return Neighbourhood(partners, np.zeros((nodes, NEIGHBOURS)), np.zeros(nodes))


@lean_subroutine
def meet(partners: Codes, met: Floats, partner: int, time: float) -> None:
    """Move the partner to the front of one node's lists."""
    newer, when = np.int64(partner), time
    for place in range(NEIGHBOURS):
        older, then = np.int64(partners[place]), met[place]
        partners[place], met[place] = newer, when
        if (older == partner) | (older == EMPTY):
            break
        newer, when = older, then


class Paths(NamedTuple):
    """Scratch space for one source at a time.

    Attributes:
        to: each node's path sums, shape (nodes, 4).
        reached: the nodes with a path, and then EMPTY.
    """

    to: Floats
    reached: Codes


def new_paths(nodes: int) -> Paths:
    return Paths(
        np.tile([0.0, 0.0, -np.inf, -np.inf], (nodes, 1)), np.full(NEIGHBOURS**2 + 1, EMPTY, np.int32)
    )


@lean_subroutine
def spread(neighbourhood: Neighbourhood, paths: Paths, u: int) -> None:
    """Replace the last source's paths of two links by those of u."""
    (partners, met, degrees), (to, reached) = neighbourhood, paths
    for y in reached:
        if y == EMPTY:
            break
        sums = to[np.uint32(y)]
        sums[RARE], sums[RECENT], sums[BOTH_SEEN], sums[FAR_SEEN] = 0.0, 0.0, -np.inf, -np.inf
    count = np.uint64(0)
    for near in range(NEIGHBOURS):
        w, time = partners[u, near], met[u, near]
        if w == EMPTY:
            break
        rare, theirs, their_times = 1 / math.sqrt(degrees[w]), partners[w], met[w]
        for far in range(NEIGHBOURS):
            y, then = theirs[far], their_times[far]
            if y == EMPTY:
                break
            if y != u:
                sums, both = to[np.uint32(y)], then if then < time else time
                reached[count] = y
                count += np.uint64(sums[RARE] == 0)
                sums[RARE] += rare
                sums[RECENT] += _BY_RANK[near] * _BY_RANK[far]
                sums[BOTH_SEEN] = both if both > sums[BOTH_SEEN] else sums[BOTH_SEEN]
                sums[FAR_SEEN] = then if then > sums[FAR_SEEN] else sums[FAR_SEEN]
    reached[count] = EMPTY


@lean_subroutine
def three_links(partners: Codes, to: Floats) -> tuple[float, float, float]:
    """The RARE and RECENT sums carried one link on to a node, and how many of its `partners` carry them.

    Where sources are never destinations, these are the shortest paths to a new destination.
    """
    rare = recent = carriers = 0.0
    for rank in range(NEIGHBOURS):
        y = partners[rank]
        if y == EMPTY:
            break
        rare += to[np.uint32(y), RARE]
        recent += to[np.uint32(y), RECENT] * _BY_RANK[rank]
        carriers += to[np.uint32(y), RARE] > 0
    return rare, recent, carriers
