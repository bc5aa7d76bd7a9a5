"""Named benchmarks from a local folder, and the one door for any stream. Nothing is downloaded."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.arrays import Codes, Ints
from study.errors import StudyError
from study.streams.events import Candidates, Events, Split
from study.streams.reading.columns import ColumnSpec, ExtraSpec
from study.streams.reading.events import number_nodes, read_events
from study.streams.reading.ids import renumber
from study.streams.reading.pickles import load_negatives
from study.streams.splits import split_events

# In these, TGB moves destinations past the last source. In the others it numbers ids by first appearance.
_SHIFTED = ("tgbl-wiki", "tgbl-uci", "tgbl-enron", "tgbl-subreddit", "tgbl-lastfm")
_SECOND_VERSION = ("tgbl-wiki", "tgbl-review", "tgbl-coin", "tgbl-flight")
TGB = (*_SHIFTED, "tgbl-review", "tgbl-coin", "tgbl-comment", "tgbl-flight")
TGB_SEQ = ("ML-20M", "Taobao", "Yelp", "GoogleLocal", "Flickr", "YouTube", "Patent", "WikiLink")
_BY_LOWER_CASE = {name.lower(): name for name in TGB + TGB_SEQ}
_MAX_ID = 100_000_000
_LISTS_AT_ONCE = 10_000


def load_stream(
    data: Any,
    *,
    columns: ColumnSpec | None = None,
    bipartite: bool | None = None,
    root: str | Path | None = None,
    extra: ExtraSpec = False,
    skip_bad_rows: bool = False,
) -> Events:
    """Events from a path, a frame, an `Events` or a benchmark's name. A file of that name comes first."""
    named = isinstance(data, str) and (data.lower() in _BY_LOWER_CASE or data.startswith("tgbl-"))
    if not named or Path(data).is_file():
        return read_events(
            data, columns=columns, bipartite=bipartite, extra=extra, skip_bad_rows=skip_bad_rows
        )
    if extra:
        raise StudyError(f"the benchmark {data} is read without other columns: pass its edge list as a file")
    if columns is not None or bipartite:
        raise StudyError(
            f"the benchmark {data} fixes its own columns and ids: drop --columns and --bipartite"
        )
    return load_benchmark(data, root)


def load_benchmark(name: str, root: str | Path | None = None) -> Events:
    """A TGB or TGB-Seq data set with its official split and negatives.

    Args:
        root: the folder that holds `tgbl_wiki/`, `Yelp/` and so on; by default the current one.
    """
    if name.lower() not in _BY_LOWER_CASE:
        raise StudyError(f"{name!r} is no file or benchmark: the benchmarks are {', '.join(TGB + TGB_SEQ)}")
    name = _BY_LOWER_CASE[name.lower()]
    if name in TGB:
        version = "_v2" if name in _SECOND_VERSION else ""
        folder = name.replace("-", "_")
        files = [
            f"{name}_edgelist{version}.csv",
            f"{name}_val_ns{version}.pkl",
            f"{name}_test_ns{version}.pkl",
        ]
    else:
        folder, files = name, [f"{name}.csv", f"{name}_test_ns.npy"]
    paths = [Path(root or ".").expanduser().absolute() / folder / file for file in files]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise StudyError(
            f"{name} needs {', '.join(missing)} in {paths[0].parent}: fetch the data set from"
            f" {'TGB' if name in TGB else 'TGB-Seq'}, or give the folder that holds {folder}/ as the root"
        )
    try:
        events = _load_tgb(name, *paths) if name in TGB else _load_tgb_seq(*paths)
    except StudyError:
        raise
    except (pl.exceptions.PolarsError, ValueError, TypeError, EOFError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise StudyError(f"{paths[0].parent} is not {name} as published ({cause}): fetch it again") from error
    parts = " and ".join(events.official_negatives or ())
    summary = f"{len(events):,} events, {events.nodes:,} nodes; official split and {parts} negatives"
    summary += f"; candidates come from its own pool of {len(events.pool):,}"
    return replace(events, reading=f"{name} ({paths[0]}): {summary}")


def _load_tgb(name: str, edges: Path, validation: Path, test: Path) -> Events:
    src, dst, time, ids = _shifted_edges(edges) if name in _SHIFTED else _named_edges(edges)
    order = np.argsort(time, kind="stable")
    src, dst, time = src[order], dst[order], time[order]
    # TGB draws from every id between the extreme destinations, whether or not it ever is one.
    events, codes = _numbered(src, dst, time, ids, np.arange(dst.min(), dst.max() + 1))
    split = split_events(events)
    parts = {"validation": (validation, slice(*split)), "test": (test, slice(split.test, None))}
    negatives = {
        part: _tgb_negatives(path, src[rows], dst[rows], time[rows], codes)
        for part, (path, rows) in parts.items()
    }
    return replace(events, bipartite=name in _SHIFTED, official_split=split, official_negatives=negatives)


def _first_columns(path: Path, *types: Any) -> list[pl.Series]:
    """The first three columns. As in TGB, the header is skipped unread, and may be shorter than the rows."""
    rows = pl.scan_csv(path, has_header=False, skip_lines=1, infer_schema=False, glob=False)
    return _complete(rows.select(pl.nth(place).cast(dtype) for place, dtype in enumerate(types)))


def _complete(rows: pl.LazyFrame) -> list[pl.Series]:
    columns = rows.collect().get_columns()
    if columns[0].is_empty() or any(column.has_nulls() for column in columns):
        raise ValueError("it has empty cells or no rows")
    return columns


def _shifted_edges(path: Path) -> tuple[Codes, Codes, Ints, pl.Series]:
    """TGB's ids and whole times, with the file's own id for each of TGB's."""
    columns = _first_columns(path, pl.Float64, pl.Float64, pl.Float64)
    src, dst, time = (column.cast(pl.Int64).to_numpy() for column in columns)
    sources, destinations = _id_count(src), _id_count(dst)
    ids = pl.Series("id", np.concatenate([np.arange(sources), np.arange(destinations)]))
    return src.astype(np.int32), (dst + sources).astype(np.int32), time, ids


def _named_edges(path: Path) -> tuple[Codes, Codes, Ints, pl.Series]:
    categories = pl.Categories.random()
    when, *ends = _first_columns(path, pl.String, pl.Categorical(categories), pl.Categorical(categories))
    if "-" in when[0]:
        # TGB reads flights' days in local time, and its negatives are keyed by the result.
        days = {day: int(datetime.strptime(day, "%Y-%m-%d").timestamp()) for day in when.unique()}
        when = when.replace_strict(days)
    src, dst = (end.to_physical().to_numpy().astype(np.int32) for end in ends)
    spellings = categories.to_series().alias("id")
    order = renumber(src, dst, len(spellings))
    return src, dst, when.cast(pl.Int64).to_numpy(), spellings.gather(order)


def _id_count(ids: np.ndarray) -> int:
    if ids.min() < 0 or ids.max() > _MAX_ID:
        raise ValueError(f"it has ids outside 0 to {_MAX_ID:,}")
    return int(ids.max()) + 1


def _numbered(src: Codes, dst: Codes, time: np.ndarray, ids: pl.Series, pool: Ints) -> tuple[Events, Codes]:
    """Events from a benchmark's own numbers, and the code of each number in `pool` (-1 for the others).

    Candidates that occur in no event take the last codes.
    """
    events = number_nodes(src.copy(), dst.copy(), time, pl.Series(np.arange(len(ids))), bipartite=False)
    seen = events.ids.to_numpy()
    numbers = np.concatenate([seen, np.setdiff1d(pool, seen)])
    pooled = np.flatnonzero(np.isin(numbers, pool)).astype(np.int32)
    codes = np.full(len(ids), -1, np.int32)
    codes[numbers[pooled]] = pooled
    return replace(events, ids=ids.gather(numbers), pool=pooled, pool_rule="benchmark"), codes


def _tgb_negatives(path: Path, src: Codes, dst: Codes, time: Ints, codes: Codes) -> Candidates:
    shipped = load_negatives(path)
    lengths, parts = [0], []
    for start in range(0, len(src), _LISTS_AT_ONCE):
        keys = zip(
            *(column[start : start + _LISTS_AT_ONCE].tolist() for column in (src, dst, time)), strict=True
        )
        try:
            lists = [shipped[key] for key in keys]
        except KeyError as error:
            raise ValueError(f"{path.name} has no negatives for the event {error}") from error
        lengths += map(len, lists)
        numbers = np.concatenate(lists).astype(np.int64)
        if ((numbers < 0) | (numbers >= len(codes))).any() or (codes[numbers] < 0).any():
            raise ValueError(f"{path.name} holds ids outside the range of destinations")
        parts.append(codes[numbers])
    return Candidates(np.cumsum(lengths), np.concatenate(parts))


def _load_tgb_seq(edges: Path, test: Path) -> Events:
    rows = pl.scan_csv(edges, infer_schema=False, glob=False)
    numbers = rows.select(pl.col("src", "dst", "split", "time").cast(pl.Float64))
    columns = _complete(numbers.with_columns(pl.col("src", "dst", "split").cast(pl.Int32)))
    src, dst, part, time = (column.to_numpy() for column in columns)
    # Patent marks its oldest history -1, and groups later rows by source.
    part = np.maximum(part, 0)
    order = np.lexsort((time, part))
    if not (np.diff(time[order]) >= 0).all() or np.unique(part).tolist() != [0, 1, 2]:
        raise ValueError("its split is not three periods in time order")
    split = Split(*np.searchsorted(part[order], [1, 2]).tolist())
    shipped = np.load(test, allow_pickle=False)
    if shipped.ndim != 2 or len(shipped) != len(time) - split.test:
        raise ValueError(f"{test.name} has not one row for each test event")
    # Its rows follow the file's test events.
    shipped = shipped.astype(np.int32)[np.searchsorted(np.flatnonzero(part == 2), order[split.test :])]
    ids = pl.Series("id", np.arange(max(map(_id_count, (src, dst, shipped)))))
    pooled = np.zeros(len(ids), np.bool_)
    pooled[dst] = pooled[shipped] = True
    time = time.astype(np.int64) if (time == np.floor(time)).all() else time
    events, codes = _numbered(src[order], dst[order], time[order], ids, np.flatnonzero(pooled))
    negatives = Candidates(np.arange(len(shipped) + 1) * shipped.shape[1], codes[shipped.ravel()])
    return replace(events, official_split=split, official_negatives={"test": negatives})
