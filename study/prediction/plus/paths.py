"""Short paths from a source through its latest partners and theirs."""

from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import lean
from study.prediction.plus.traces import NEIGHBOURS, PARTNERS, Traces
from study.prediction.sparse import EMPTY

# Of the paths u - w - y: their sum with less weight for a well-connected w, their sum with more weight for
# recent partners, the latest time by which both links were seen, and the latest time of a link w - y.
RARE, RECENT, BOTH_SEEN, FAR_SEEN = range(4)
_BY_RANK = 1 / np.arange(1, NEIGHBOURS + 1)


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


@lean
def spread(traces: Traces, paths: Paths, u: int) -> None:
    """Replace the last source's paths of two links by those of u."""
    to = paths.to
    for y in paths.reached:
        if y == EMPTY:
            break
        to[y, RARE], to[y, RECENT], to[y, BOTH_SEEN], to[y, FAR_SEEN] = 0.0, 0.0, -np.inf, -np.inf
    count = 0
    for near in range(NEIGHBOURS):
        w, time = traces.neighbours[u, near], traces.met[u, near]
        if w == EMPTY:
            break
        rare = 1 / np.sqrt(traces.sent[w, PARTNERS] + traces.received[w, PARTNERS])
        for far in range(NEIGHBOURS):
            y = traces.neighbours[w, far]
            if y == EMPTY:
                break
            if y != u:
                sums = to[np.uint32(y)]
                paths.reached[count] = y
                count += sums[RARE] == 0
                sums[RARE] += rare
                sums[RECENT] += _BY_RANK[near] * _BY_RANK[far]
                sums[BOTH_SEEN] = max(sums[BOTH_SEEN], min(time, traces.met[w, far]))
                sums[FAR_SEEN] = max(sums[FAR_SEEN], traces.met[w, far])
    paths.reached[count] = EMPTY


@lean
def three_links(traces: Traces, paths: Paths, z: int) -> tuple[float, float, float]:
    """The RARE and RECENT sums carried one link on to z, and how many of z's partners carry them.

    Where sources are never destinations, these are the shortest paths to a new destination.
    """
    rare = recent = carriers = 0.0
    for rank in range(NEIGHBOURS):
        y = traces.neighbours[z, rank]
        if y == EMPTY:
            break
        rare += paths.to[y, RARE]
        recent += paths.to[y, RECENT] * _BY_RANK[rank]
        carriers += paths.to[y, RARE] > 0
    return rare, recent, carriers
