"""Named benchmarks from a local folder, and the one door for any stream."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.arrays import Codes, Ints
from study.errors import StudyError
from study.progress import Progress, silent
from study.streams.events import Candidates, Events, Split
from study.streams.reading.catalogue import SHIFTED, TGB, benchmark_named, is_benchmark_name
from study.streams.reading.columns import ColumnSpec, ExtraSpec
from study.streams.reading.events import EventSource, number_nodes, read_events
from study.streams.reading.ids import renumber
from study.streams.splits import split_events
from study.terminal import printable

_MAX_ID = 100_000_000


def load_stream(
    data: EventSource,
    *,
    columns: ColumnSpec | None = None,
    bipartite: bool | None = None,
    root: str | Path | None = None,
    extra: ExtraSpec = False,
    skip_bad_rows: bool = False,
) -> Events:
    """Events from a path, a frame, an `Events` or a benchmark's name. A file of that name comes first."""
    if not isinstance(data, str) or not is_benchmark_name(data) or Path(data).is_file():
        return read_events(
            data, columns=columns, bipartite=bipartite, extra=extra, skip_bad_rows=skip_bad_rows
        )
    if columns is not None or bipartite:
        raise StudyError(
            f"the benchmark {data} fixes its own columns and ids: drop --columns and --bipartite"
        )
    return load_benchmark(data, root, extra=extra)


def load_benchmark(
    name: str,
    root: str | Path | None = None,
    *,
    download: bool = False,
    extra: ExtraSpec = False,
    progress: Progress = silent,
) -> Events:
    """Load a TGB or TGB-Seq data set with its official split and negatives.

    Args:
        name: such as "tgbl-wiki" or "Yelp", in any case.
        root: the folder that holds `tgbl_wiki/`, `Yelp/` and so on; by default the current one. What TGB's
            own loader fetched under the same `root` is found too.
        download: fetch missing files from the publisher. Without it, nothing is contacted.
        extra: other columns of the edge list to keep in `Events.extra`, as for `read_events`.
        progress: called while downloading with the stage's name, the megabytes done and those in all.

    Returns:
        The events, with `official_split`, `official_negatives` and the benchmark's own pool.

    Raises:
        StudyError: for an unknown name, a failed download, or files that are missing or not as published.

    Example:
        >>> events = load_benchmark("tgbl-wiki", "datasets", download=True)
    """
    benchmark = benchmark_named(name)
    if download and benchmark.find(root) is None:
        from study.streams.reading.download import fetch_benchmark

        fetch_benchmark(benchmark, benchmark.own_folder(root), progress)
    if (folder := benchmark.find(root)) is None:
        raise benchmark.not_found(root)
    name, paths = benchmark.name, [folder / file for file in benchmark.files]
    try:
        events = _load_tgb(name, *paths) if name in TGB else _load_tgb_seq(*paths)
    except StudyError:
        raise
    except (pl.exceptions.PolarsError, ValueError, TypeError, EOFError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise StudyError(
            f"{folder} is not {name} as published ({printable(cause)}): remove it and download it again"
        ) from error
    parts = " and ".join(events.official_negatives or ())
    summary = f"{len(events):,} events, {events.nodes:,} nodes; official split and {parts} negatives"
    summary += f"; candidates come from its own pool of {len(events.pool):,}"
    others = _extra_columns(name, paths[0], events, extra) if extra else None
    return replace(events, reading=f"{name} ({printable(str(paths[0]))}): {summary}", extra=others)


def _extra_columns(name: str, edges: Path, events: Events, extra: ExtraSpec) -> pl.DataFrame | None:
    columns = "1,2,3" if name in SHIFTED else "2,3,1" if name in TGB else "src,dst,time"
    plain = read_events(edges, columns=columns, bipartite=events.bipartite, extra=extra)
    if not (np.array_equal(plain.src, events.src) and np.array_equal(plain.dst, events.dst)):
        raise StudyError(f"{edges} is not in the benchmark's order, so its other columns cannot be matched")
    return plain.extra


def _load_tgb(name: str, edges: Path, validation: Path, test: Path) -> Events:
    src, dst, time, ids = _shifted_edges(edges) if name in SHIFTED else _named_edges(edges)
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
    return replace(events, bipartite=name in SHIFTED, official_split=split, official_negatives=negatives)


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
    from study.streams.reading.pickles import load_negatives

    offsets, numbers = load_negatives(path, src, dst, time)
    if numbers.min() < 0 or numbers.max() >= len(codes) or (listed := codes[numbers]).min() < 0:
        raise ValueError(f"{path.name} holds ids outside the range of destinations")
    return Candidates(offsets, listed)


def _load_tgb_seq(edges: Path, test: Path) -> Events:
    rows = pl.scan_csv(edges, infer_schema=False, glob=False)
    numbers = rows.select(pl.col("src", "dst", "split", "time").cast(pl.Float64))
    columns = _complete(numbers.with_columns(pl.col("src", "dst", "split").cast(pl.Int32)))
    src, dst, part, time = (column.to_numpy() for column in columns)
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
