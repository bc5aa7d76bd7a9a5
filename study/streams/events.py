"""The event stream that every predictor reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from study.arrays import Codes, Floats, Ints

PoolRule = Literal["nodes", "destinations", "benchmark"]


class Split(NamedTuple):
    """Where validation and test begin, as event positions."""

    validation: int
    test: int


class Candidates(NamedTuple):
    """Ragged lists of node codes: list j is `codes[offsets[j]:offsets[j + 1]]`."""

    offsets: Ints
    codes: Codes


class Convention(NamedTuple):
    """How a source was read, so that later events of the same stream can be read alike.

    Attributes:
        header: each column's name, or "" where it has none.
        places: the positions of the source, the destination, and the one or more parts of the time.
        given: whether the user chose those columns.
        time_reading: how the times were spelled, in the words of the reading line; "" if they fit several.
        numeric_ids: whether every id was a whole number.
    """

    header: list[str]
    places: list[int]
    given: bool
    time_reading: str
    numeric_ids: bool


@dataclass(frozen=True)
class Events:
    """Events in time order, with nodes numbered from zero.

    `read_events` and `load_benchmark` make one from data, and `Events.from_codes` from arrays.

    Attributes:
        src, dst: node codes, shape (events,).
        time: as exact as it was given: int64 (dates are nanoseconds since 1970) or float64.
        ids: the user's id of each code.
        pool: sorted codes that may be a destination, which is the predictors' vocabulary.
        bipartite: whether an id has one code as a source and another as a destination.
        dated: whether `time` came from dates.
        reading: one line that says how the source was read.
        official_split: a benchmark's own split, used in place of the time quantiles.
        official_negatives: a benchmark's own negatives for "validation" and "test", one list per event.
        pool_rule: what `pool` holds: "nodes" (all of them), "destinations" (those that are ever one, as
            where sources and destinations are different kinds of thing) or "benchmark" (its own choice).
        extra: the source's other columns, one row per event, if `read_events` was asked for them.
        convention: the columns and spellings that `read_events` found, which a predictor's `update` follows.

    Example:
        >>> events = Events.from_codes([0, 1], [1, 2], [10, 20], nodes=3)
        >>> events.head(1).to_frame().rows()
        [(0, 1, 10)]
    """

    src: Codes
    dst: Codes
    time: Ints | Floats
    ids: pl.Series
    pool: Codes
    bipartite: bool = False
    dated: bool = False
    reading: str = ""
    official_split: Split | None = None
    official_negatives: dict[str, Candidates] | None = None
    pool_rule: PoolRule = "nodes"
    extra: pl.DataFrame | None = None
    convention: Convention | None = None

    @classmethod
    def from_codes(cls, src: ArrayLike, dst: ArrayLike, time: ArrayLike, nodes: int) -> "Events":
        """Events, already in time order, whose ids are 0 to `nodes - 1` and may all be destinations."""
        pool = np.arange(nodes, dtype=np.int32)
        src, dst = np.asarray(src, np.int32), np.asarray(dst, np.int32)
        return cls(src, dst, np.asarray(time), pl.Series("id", pool), pool)

    def __len__(self) -> int:
        return len(self.src)

    @property
    def nodes(self) -> int:
        return len(self.ids)

    @cached_property
    def elapsed(self) -> Floats:
        """Time since the first event. Subtracting first keeps the digits that a huge timestamp would lose."""
        return (self.time - self.time[0]).astype(np.float64, copy=False)

    def head(self, count: int) -> "Events":
        """The first `count` events, with the same nodes and pool."""
        src, dst, time = self.src[:count], self.dst[:count], self.time[:count]
        extra = None if self.extra is None else self.extra.head(count)
        return replace(
            self, src=src, dst=dst, time=time, extra=extra, official_split=None, official_negatives=None
        )

    def to_frame(self) -> pl.DataFrame:
        """Columns `src`, `dst` and `time`, in the user's own ids."""
        time = pl.Series(self.time).cast(pl.Datetime("ns")) if self.dated else self.time
        return pl.DataFrame(
            {"src": self.ids.gather(self.src), "dst": self.ids.gather(self.dst), "time": time}
        )


def stored_tables(events: Events) -> dict[str, pl.DataFrame]:
    """The tables `events` and `nodes`, as a saved predictor and a diagnosis keep them."""
    return {
        "events": pl.DataFrame({"src": events.src, "dst": events.dst, "time": events.time}),
        "nodes": pl.DataFrame({"id": events.ids, "pool": np.isin(np.arange(events.nodes), events.pool)}),
    }


def restored_events(stream: pl.DataFrame, nodes: pl.DataFrame, **fields: Any) -> Events:
    """Events from `stored_tables` and their other `fields`, or a ValueError if they are unsound."""
    src, dst = (stream[name].cast(pl.Int32).to_numpy(writable=True) for name in ("src", "dst"))
    time = stream["time"].to_numpy(writable=True)
    pool = np.flatnonzero(nodes["pool"].to_numpy()).astype(np.int32)
    events = Events(src, dst, time, nodes["id"], pool, **fields)
    # Kernels check no bounds, so nothing out of range may reach them.
    sound = are_codes(src, len(nodes)) and are_codes(dst, len(nodes)) and len(src) and len(pool)
    in_order = time.dtype.kind in "if" and (time[1:] >= time[:-1]).all()
    if not (sound and in_order and events.pool_rule in get_args(PoolRule)):
        raise ValueError("the events are out of range or out of order, or have no pool")
    return events


def are_codes(codes: np.ndarray, nodes: int) -> bool:
    return codes.dtype == np.int32 and (not len(codes) or bool(0 <= codes.min() <= codes.max() < nodes))
