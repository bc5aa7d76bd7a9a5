"""The file of a saved predictor: a zip of JSON and Parquet, from which nothing is run or imported."""

import json
import zipfile
from pathlib import Path
from typing import Any, get_args

import numpy as np
import polars as pl

from study.errors import StudyError
from study.files import parquet_bytes, write_atomically, zip_bytes
from study.prediction.protocol import Predictor
from study.prediction.registry import PREDICTORS, make_predictor
from study.streams.events import Events, PoolRule

FORMAT_VERSION = 2
_HEADER = "predictor.json"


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


def write_predictor(target: Path, name: str, predictor: Predictor, events: Events) -> None:
    header = {
        "version": FORMAT_VERSION,
        "predictor": name,
        "parameters": predictor.parameters(),
        "bipartite": events.bipartite,
        "dated": events.dated,
        "pool_rule": events.pool_rule,
    }
    tables = {
        "events": pl.DataFrame({"src": events.src, "dst": events.dst, "time": events.time}),
        "nodes": pl.DataFrame({"id": events.ids, "pool": np.isin(np.arange(events.nodes), events.pool)}),
    }
    members = {f"{member}.parquet": parquet_bytes(table) for member, table in tables.items()}
    write_atomically(target, zip_bytes({_HEADER: json.dumps(header).encode(), **members}))


def read_predictor(path: str | Path) -> tuple[str, Predictor, Events]:
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read(_HEADER))
            if header["version"] not in range(1, FORMAT_VERSION + 1):
                raise StudyError(
                    f"{path} has format version {header['version']!r}, not 1 to {FORMAT_VERSION}: "
                    "use the release that wrote it, or train again"
                )
            stream, nodes = (pl.read_parquet(archive.read(f"{name}.parquet")) for name in ("events", "nodes"))
        predictor = make_predictor(check_built_in(header["predictor"]))
        predictor.restore(header["parameters"])
        return header["predictor"], predictor, _checked_events(stream, nodes, header)
    except StudyError:
        raise
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise StudyError(
            f"{path} is damaged or is not a saved predictor: make one with study train"
        ) from error


def _checked_events(stream: pl.DataFrame, nodes: pl.DataFrame, header: dict[str, Any]) -> Events:
    """Kernels check no bounds, so nothing out of range may reach them."""
    src, dst = (stream[name].cast(pl.Int32).to_numpy(writable=True) for name in ("src", "dst"))
    time = stream["time"].to_numpy(writable=True)
    in_range = all(
        codes.dtype == np.int32 and 0 <= codes.min() <= codes.max() < len(nodes) for codes in (src, dst)
    )
    pool = np.flatnonzero(nodes["pool"].to_numpy()).astype(np.int32)
    rule: PoolRule = "destinations" if header["version"] == 1 else header["pool_rule"]
    if not (in_range and (time[1:] >= time[:-1]).all() and len(pool) and rule in get_args(PoolRule)):
        raise ValueError("the events are out of range or out of order, or have no pool")
    return Events(src, dst, time, nodes["id"], pool, header["bipartite"], header["dated"], pool_rule=rule)
