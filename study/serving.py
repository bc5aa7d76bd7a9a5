"""A fitted predictor in use: saved, fed new events, and asked for a source's likeliest destinations."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from filelock import FileLock

from study.errors import StudyError
from study.files import parquet_bytes, write_atomically, zip_bytes
from study.prediction.protocol import Predictor
from study.prediction.registry import PREDICTORS, make_predictor
from study.progress import Progress, silent
from study.scoring.evaluation import thread_count, training_for
from study.streams.events import Events
from study.streams.negatives import Sampler, default_negatives
from study.streams.queries import Queries
from study.streams.reading.columns import ColumnSpec
from study.streams.reading.events import append_events, parse_time, read_events
from study.streams.schedules import check_schedule
from study.streams.splits import split_events

FORMAT_VERSION = 2
_HEADER = "predictor.json"


class FittedPredictor:
    """Fixed parameters, and every event so far. `fit_predictor` and `load_predictor` make one."""

    def __init__(self, name: str, predictor: Predictor, events: Events) -> None:
        self.name, self.events, self._predictor = name, events, predictor

    def __repr__(self) -> str:
        return f"<fitted {self.name}: {len(self.events):,} events, {self.events.nodes:,} nodes>"

    def parameters(self) -> dict[str, Any]:
        return self._predictor.parameters()

    def update(self, new_events: Any, *, columns: ColumnSpec | None = None) -> None:
        """Remember later events, from a file or a frame, which may bring new ids. Nothing is refitted."""
        self.events = append_events(self.events, new_events, columns=columns)

    def top(self, source: Any, k: int = 10, time: Any = None) -> pl.DataFrame:
        """The source's `k` likeliest destinations at `time`, by default that of the last event.

        The columns are `destination`, `score`, and each feature's contribution, which add up to the score.
        Equal scores go by first appearance. The source itself is left out unless the stream has self-loops.
        """
        if k < 1:
            raise StudyError(f"k must be 1 or more, not {k}")
        events, code = self.events, self._source_code(source)
        elapsed = events.elapsed[-1] if time is None else parse_time(events, time)
        if elapsed < events.elapsed[-1]:
            last = events.to_frame()["time"][-1]
            raise StudyError(f"the time {time} is before the last known event: give {last} or later")
        listed = events.pool if (events.src == events.dst).any() else events.pool[events.pool != code]
        offsets = np.array([0, len(listed)])
        query = Queries(
            np.array([code], np.int32), np.array([elapsed]), np.array([len(events)]), offsets, listed
        )
        shares = self._predictor.contributions(events, query)
        scores = np.sum(list(shares.values()), axis=0)
        best = np.argsort(-scores, kind="stable")[:k]
        return pl.DataFrame(
            {"destination": events.ids.gather(listed[best]), "score": scores[best]}
            | {feature: share[best] for feature, share in shares.items()}
        )

    def save(self, path: str | Path, *, replace: bool = True) -> None:
        """Write one zip file of JSON and Parquet. It may replace a saved predictor, but no other file."""
        target, events = check_target(path, replace), self.events
        header = {
            "version": FORMAT_VERSION,
            "predictor": self.name,
            "parameters": self.parameters(),
            "bipartite": events.bipartite,
            "dated": events.dated,
            "pool_rule": events.pool_rule,
        }
        tables = {
            "events": pl.DataFrame({"src": events.src, "dst": events.dst, "time": events.time}),
            "nodes": pl.DataFrame({"id": events.ids, "pool": np.isin(np.arange(events.nodes), events.pool)}),
        }
        members = {f"{name}.parquet": parquet_bytes(table) for name, table in tables.items()}
        write_atomically(target, zip_bytes({_HEADER: json.dumps(header).encode(), **members}))

    def _source_code(self, source: Any) -> int:
        ids = self.events.ids
        wanted = pl.Series([str(source)]).cast(ids.dtype, strict=False)
        codes = ids.eq_missing(wanted).arg_true().to_numpy()
        if self.events.bipartite:
            codes = np.setdiff1d(codes, self.events.pool)
        if len(codes) == 0:
            example = ids[int(self.events.src[-1])]
            raise StudyError(f"unknown source {source!r}: give an id from the events, such as {example!r}")
        return int(codes[0])


def fit_predictor(
    events: Any,
    name: str = "counts",
    *,
    schedule: str = "strict",
    negatives: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> FittedPredictor:
    """The built-in predictor that `evaluate` scores under the same arguments, remembering all the events."""
    predictor, events = make_predictor(check_built_in(name), **settings), read_events(events)
    split = split_events(events)
    sampler = Sampler(events, split, negatives or default_negatives(events), seed)
    predictor.fit(
        training_for(events, split, sampler, check_schedule(schedule), seed, thread_count(threads), progress)
    )
    return FittedPredictor(name, predictor, events)


def load_predictor(path: str | Path) -> FittedPredictor:
    """Read what `save` wrote. Nothing in the file is run or imported. The first `top` rebuilds the tables."""
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read(_HEADER))
            if header["version"] not in range(1, FORMAT_VERSION + 1):
                raise StudyError(
                    f"{path} has format version {header['version']}, not 1 to {FORMAT_VERSION}: "
                    "use the release that wrote it, or train again"
                )
            stream, nodes = (pl.read_parquet(archive.read(f"{name}.parquet")) for name in ("events", "nodes"))
        predictor = make_predictor(check_built_in(header["predictor"]))
        predictor.restore(header["parameters"])
        return FittedPredictor(header["predictor"], predictor, _checked_events(stream, nodes, header))
    except StudyError:
        raise
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise StudyError(
            f"{path} is damaged or is not a saved predictor: make one with study train"
        ) from error


def update_saved(path: str | Path, new_events: Any, *, columns: ColumnSpec | None = None) -> FittedPredictor:
    """Load, update and save, under a lock so that of two updates at once neither is lost."""
    target = Path(path).resolve()
    with FileLock(target.with_name(f".{target.name}.lock")):
        fitted = load_predictor(path)
        fitted.update(new_events, columns=columns)
        fitted.save(path)
    return fitted


def check_built_in(name: str) -> str:
    if name not in PREDICTORS:
        raise StudyError(
            f"only built-in predictors are saved and loaded, not {name!r}: use {', '.join(PREDICTORS)}"
        )
    return name


def check_target(path: str | Path, replace: bool) -> Path:
    """Where a predictor may be saved, with links followed."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise StudyError(f"the folder {target.parent} does not exist: create it, or save elsewhere")
    if target.exists() and not (zipfile.is_zipfile(target) and zipfile.Path(target, _HEADER).exists()):
        raise StudyError(f"{path} exists and is not a saved predictor: choose another name")
    if target.exists() and not replace:
        raise StudyError(
            f"{path} already holds a predictor and its events: choose another name, or pass --replace"
        )
    return target


def _checked_events(stream: pl.DataFrame, nodes: pl.DataFrame, header: dict[str, Any]) -> Events:
    """Kernels check no bounds, so nothing out of range may reach them."""
    src, dst = (stream[name].cast(pl.Int32).to_numpy(writable=True) for name in ("src", "dst"))
    time = stream["time"].to_numpy(writable=True)
    in_range = all(
        codes.dtype == np.int32 and 0 <= codes.min() <= codes.max() < len(nodes) for codes in (src, dst)
    )
    if not (in_range and (time[1:] >= time[:-1]).all()):
        raise ValueError("the events are out of range or out of order")
    pool = np.flatnonzero(nodes["pool"].to_numpy()).astype(np.int32)
    rule = "destinations" if header["version"] == 1 else header["pool_rule"]
    return Events(src, dst, time, nodes["id"], pool, header["bipartite"], header["dated"], pool_rule=rule)
