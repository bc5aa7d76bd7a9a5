"""The rows of `queries.parquet`: what was measured on each test query, and what the query was about."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from study.arrays import Ints
from study.scoring.blocks import time_blocks
from study.scoring.diagnosis.measuring import Measured
from study.streams.events import Events

_UNREPORTED = ("query", "visible", "reciprocal_rank")


def query_rows(events: Events, measured: Mapping[str, Measured]) -> pl.DataFrame:
    """A row for each model and test query, in the user's ids. Queries count from 1, as in an export."""
    first = next(iter(measured.values())).test
    about = _about(events, first["query"], first["visible"])
    return pl.concat(
        about.select(pl.lit(name).alias("predictor"), pl.all()).hstack(
            pl.DataFrame({column: own.test[column] for column in own.test if column not in _UNREPORTED})
        )
        for name, own in measured.items()
    )


def _about(events: Events, query: Ints, visible: Ints) -> pl.DataFrame:
    """Each query's event, and how it stands to the events that the query may see."""
    src, dst, count = events.src[query], events.dst[query], len(events)
    by_source = np.sort(events.src.astype(np.int64) * count + np.arange(count))
    start, stop = (np.searchsorted(by_source, src.astype(np.int64) * count + end) for end in (0, visible))
    idle = (events.time[query] - events.time[by_source[stop - 1] % count]) / (1e9 if events.dated else 1)

    first_seen = np.full(events.nodes, count)
    for codes in (events.src, events.dst):
        np.minimum.at(first_seen, codes, np.arange(count))
    pairs = events.src.astype(np.int64) * events.nodes + events.dst
    distinct, first_met = np.unique(pairs, return_index=True)

    time = pl.Series(events.time[query])
    return pl.DataFrame(
        {
            "query": query + 1,
            "source": events.ids.gather(src),
            "destination": events.ids.gather(dst),
            "time": time.cast(pl.Datetime("ns")) if events.dated else time,
            "block": time_blocks(events.time[query]) + 1,
            "source_history": stop - start,
            "source_idle": pl.Series(np.where(stop > start, idle, np.nan), nan_to_null=True),
            "new_source": first_seen[src] >= visible,
            "new_destination": first_seen[dst] >= visible,
            "new_pair": first_met[np.searchsorted(distinct, pairs[query])] >= visible,
        }
    )
