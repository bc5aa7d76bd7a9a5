"""The file of a saved predictor: a zip of JSON, Parquet and NumPy arrays, none of which is run."""

import io
import json
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from study import __version__
from study.errors import StudyError
from study.files import parquet_bytes, write_atomically
from study.prediction.protocol import Predictor
from study.prediction.registry import PREDICTORS, make_predictor
from study.streams.events import Events, restored_events, stored_tables
from study.streams.queries import Queries

FORMAT_VERSION = 2
_HEADER = "predictor.json"
# Another release may mean something else by the same arrays, so each finds only its own.
_MEMORY = f"memory-{__version__}/"
# Fewer events are replayed in a moment, and the file stays small.
MIN_EVENTS_FOR_MEMORY = 200_000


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
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(_HEADER, json.dumps(header))
        for member, table in stored_tables(events).items():
            archive.writestr(f"{member}.parquet", parquet_bytes(table))
        if len(events) >= MIN_EVENTS_FOR_MEMORY and type(predictor).memory is not Predictor.memory:
            _write_memory(archive, predictor, events)
    write_atomically(target, buffer.getvalue())


def _write_memory(archive: zipfile.ZipFile, predictor: Predictor, events: Events) -> None:
    # A query after the last event makes the predictor take in all of them.
    everything = np.array([len(events)])
    predictor.replay(
        events, Queries(events.src[-1:], events.elapsed[-1:], everything, np.arange(2), events.pool[:1])
    )
    arrays = predictor.memory()
    for name in list(arrays):
        with archive.open(f"{_MEMORY}{name}", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, arrays.pop(name), allow_pickle=False)


def _read_memory(archive: zipfile.ZipFile, predictor: Predictor) -> None:
    """The memory only spares a replay of the events, so if it is damaged the predictor goes without."""
    with suppress(zipfile.BadZipFile, zlib.error, EOFError, ValueError, MemoryError):
        arrays = {}
        for name in archive.namelist():
            if name.startswith(_MEMORY):
                with archive.open(name) as member:
                    arrays[name.removeprefix(_MEMORY)] = _read_array(member)
        predictor.remember(arrays)


def _read_array(member: IO[bytes]) -> np.ndarray:
    array = np.lib.format.read_array(member, allow_pickle=False)
    member.read()  # The checksum is tested only on reaching the end.
    if array.base is None or not array.flags.c_contiguous:
        return array
    # NumPy gives a view of a flat array, and a predictor would copy an array that does not own its data.
    array.base.resize(array.shape, refcheck=False)
    return array.base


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
            _read_memory(archive, predictor)
        rule = "destinations" if header["version"] == 1 else header["pool_rule"]
        events = restored_events(
            stream, nodes, bipartite=header["bipartite"], dated=header["dated"], pool_rule=rule
        )
        return header["predictor"], predictor, events
    except StudyError:
        raise
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise StudyError(
            f"{path} is damaged or is not a saved predictor: make one with study train"
        ) from error
