"""How often a test query has transition counts to go on."""

import numpy as np

from study.prediction.counts.block import take_contexts
from study.prediction.sparse import EMPTY
from study.streams.events import Events, Split
from study.streams.schedules import visible_history


def coverage(events: Events, split: Split, schedule: str) -> tuple[float, float]:
    """The pooled and the pair coverage of the test queries.

    Pooled: the share for which any source has gone on from the query's latest destination v_1.
    Pair: the share for which the query's own source has. A source without history counts for neither.
    """
    count, src = len(events), events.src.astype(np.int64)
    visible = visible_history(events, schedule, split.test, count, split.test)
    history = np.full((events.nodes, 1), EMPTY, np.int32)
    codes = events.src.astype(np.int32), events.dst.astype(np.int32)
    left = take_contexts(history, *codes, np.empty(0, np.int32), np.empty(0, np.int64))[0][:, 0]
    # The source's first event that the query cannot see leaves the query's v_1. It may be the query itself.
    by_source = np.sort(src * count + np.arange(count))
    unseen = by_source[np.searchsorted(by_source, src[split.test :] * count + visible)] % count

    def share(keys: np.ndarray) -> float:
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return float(np.mean((left[unseen] != EMPTY) & (first[group[unseen]] < visible)))

    return share(left), share(src * (events.nodes + 1) + left)
