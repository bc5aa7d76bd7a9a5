"""A stream as both kinds of export write it, in DyGLib's columns. Events and nodes count from 1."""

import numpy as np
import polars as pl

from study.arrays import Ints
from study.errors import StudyError
from study.streams.events import Events, Split

PARTS = ("train", "validation", "test")


def check_format(format: str) -> None:
    if format not in ("csv", "parquet"):
        raise StudyError(f"unknown format {format!r}: use csv or parquet")


def node_numbers(events: Events) -> Ints:
    """What files call each node: its place in the order of the ids, with a source side first.

    Codes would not do. They go by first appearance, and so tell a model which unseen node comes next.
    """
    side = np.isin(np.arange(events.nodes), events.pool) & events.bipartite
    order = pl.DataFrame({"side": side, "id": events.ids}).select(pl.arg_sort_by("side", "id"))
    return np.argsort(order.to_series().to_numpy()) + 1


def part_sizes(events: Events, split: Split) -> dict[str, int]:
    return dict(zip(PARTS, np.diff([0, *split, len(events)]).tolist(), strict=True))


def event_table(events: Events, split: Split, numbers: np.ndarray, time: np.ndarray) -> pl.DataFrame:
    parts = pl.Series(PARTS)[np.repeat(range(len(PARTS)), list(part_sizes(events, split).values()))]
    stream = pl.DataFrame({"u": numbers[events.src], "i": numbers[events.dst], "ts": time})
    return stream.with_columns(label=0, idx=pl.int_range(1, pl.len() + 1), split=parts)


def asked_about(stream: pl.DataFrame, positions: Ints) -> pl.DataFrame:
    """The first columns of `candidates`, for rows about these events of an `event_table`."""
    return stream.select(pl.col("idx").alias("query"), "split", "u", "ts")[positions]
