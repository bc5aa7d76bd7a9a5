"""Measures of a stream's shape, for setting a twin beside its original. None of them holds an id."""

import numpy as np
import polars as pl

from study.arrays import Codes, Floats, Ints
from study.mechanisms.copying.contexts import PERIODS
from study.streams.events import Events

_CURVE_POINTS = 60


def pair_keys(src: Codes, dst: Codes) -> Ints:
    return src.astype(np.int64) << 32 | dst


def previous(keys: np.ndarray) -> Ints:
    """The position of each key's last earlier occurrence, or -1."""
    order = np.argsort(keys, kind="stable")
    again = np.flatnonzero(np.diff(keys[order]) == 0)
    earlier = np.full(len(keys), -1)
    earlier[order[again + 1]] = order[again]
    return earlier


def measure_shape(events: Events, times: Floats) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each `measure`, with `is_share` and `value`; and points `x`, `y` of each `curve`."""
    src, dst, position = events.src, events.dst, np.arange(len(events))
    pair, own, reverse = previous(pair_keys(src, dst)), previous(src), _previous_reverse(src, dst)
    new, period = pair < 0, position * PERIODS // len(events)
    sent, received = (degree[degree > 0] for degree in map(np.bincount, (src[new], dst[new])))
    gaps = (times - times[own])[own >= 0]
    counts = {
        "nodes with an event": len(np.union1d(src, dst)),
        "distinct pairs": new.sum(),
        "median out-degree": np.median(sent),
        "largest out-degree": sent.max(),
        "median in-degree": np.median(received),
        "largest in-degree": received.max(),
        "events of the busiest source": np.bincount(src).max(),
        "events of the busiest destination": np.bincount(dst).max(),
        "median gap between a source's events": np.median(gaps) if len(gaps) else None,
    }
    shares = {
        "new pairs in the last 15%": new[int(0.85 * len(events)) :].mean(),
        "repeats of a pair": 1 - new.mean(),
        "repeats of the source's last event": (~new & (pair == own)).mean(),
        "replies": (reverse >= 0).mean(),
        "first replies": (reverse > pair).mean(),
        "self-loops": (src == dst).mean(),
    }
    measures = pl.DataFrame(
        [(name, name in shares, value) for name, value in (counts | shares).items()],
        {"measure": pl.String, "is_share": pl.Boolean, "value": pl.Float64},
        orient="row",
    )
    periods, sizes = np.unique(period, return_counts=True)
    curves = {
        "out-degree": _at_least(sent),
        "in-degree": _at_least(received),
        "new pairs": ((periods + 0.5) / PERIODS, np.bincount(period, new)[periods] / sizes),
        "repeats": _at_most((position - pair)[~new], len(events)),
        "replies": _at_most((position - reverse)[reverse >= 0], len(events)),
        "gaps": _at_most(gaps, len(gaps)),
    }
    points = [
        pl.DataFrame({"x": x, "y": y}, dict.fromkeys("xy", pl.Float64)).select(
            pl.lit(name).alias("curve"), "x", "y"
        )
        for name, (x, y) in curves.items()
    ]
    return measures, pl.concat(points)


def _previous_reverse(src: Codes, dst: Codes) -> Ints:
    """The position of the last earlier event the other way, or -1. A self-loop has no other way."""
    upward, position = pl.col("upward"), pl.col("index").cast(pl.Int64)
    pairs = pl.DataFrame({"pair": pair_keys(np.minimum(src, dst), np.maximum(src, dst)), "upward": src < dst})
    last_up, last_down = (
        pl.when(way).then(position).forward_fill().over("pair") for way in (upward, ~upward)
    )
    latest = pl.when(upward).then(last_down).otherwise(last_up).fill_null(-1)
    return pairs.with_row_index().select(latest).to_series().to_numpy()


def _steps(values: np.ndarray) -> Floats:
    return np.unique(np.geomspace(values.min(), values.max(), _CURVE_POINTS)) if len(values) else np.empty(0)


def _at_least(degrees: Ints) -> tuple[Floats, Floats]:
    steps = np.unique(_steps(degrees).round())
    return steps, 1 - np.searchsorted(np.sort(degrees), steps) / len(degrees)


def _at_most(values: np.ndarray, among: int) -> tuple[Floats, Floats]:
    steps = _steps(values)
    return steps, np.searchsorted(np.sort(values), steps, side="right") / max(among, 1)
