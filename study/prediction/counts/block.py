"""The unit of work that crosses into a kernel."""

from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean


class Block(NamedTuple):
    """Consecutive queries and the events to absorb among them. Positions count from the block's start.

    A context is a source's latest destinations, newest first, then EMPTY.

    Attributes:
        contexts, query_contexts: of each event's source just before it, and of each query's source.
    """

    src: Codes
    dst: Codes
    time: Floats
    contexts: Codes
    query_src: Codes
    query_time: Floats
    query_contexts: Codes
    visible: Ints
    offsets: Ints
    candidates: Codes

    @property
    def longest(self) -> int:
        """The most candidates that a query has."""
        return int(np.diff(self.offsets).max(initial=0))


def take_contexts(
    history: Codes, src: Codes, dst: Codes, query_src: Codes, visible: Ints
) -> tuple[Codes, Codes]:
    """The contexts of the events and of the queries. `history`, each node's context, takes in the events."""
    contexts, query_contexts = (
        np.empty((len(codes), history.shape[1]), np.int32) for codes in (src, query_src)
    )
    _take_contexts(history, src, dst, query_src, visible, contexts, query_contexts)
    return contexts, query_contexts


@lean
def _take_contexts(
    history: Codes, src: Codes, dst: Codes, query_src: Codes, visible: Ints, contexts: Codes, asked: Codes
) -> None:
    query, depth = 0, history.shape[1]
    for event in range(len(src) + 1):
        while query < len(visible) and visible[query] == event:
            for k in range(depth):
                asked[query, k] = history[query_src[query], k]
            query += 1
        if event < len(src):
            newer = dst[event]
            for k in range(depth):
                contexts[event, k], history[src[event], k] = history[src[event], k], newer
                newer = contexts[event, k]
