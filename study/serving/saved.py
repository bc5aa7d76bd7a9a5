"""The file of a saved predictor: a zip of JSON, Parquet and NumPy arrays, none of which is run.

The events lie in parts, so that an update encodes only the last and copies the rest.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import polars as pl

from study import __version__
from study.errors import StudyError
from study.files import parquet_bytes, write_atomically
from study.prediction.registry import PREDICTORS, make_predictor
from study.streams.events import Convention, Events, restored_events, stored_tables
from study.streams.reading.appending import append_events
from study.streams.reading.events import EventSource

if TYPE_CHECKING:
    from study.prediction.protocol import Predictor

FORMAT_VERSION = 3
PART_EVENTS = 1 << 18
_HEADER = "predictor.json"
# Another release may mean something else by the same arrays, so each finds only its own.
_MEMORY = f"memory-{__version__}/"
# Fewer events are replayed in a moment, and the file stays small.
MIN_EVENTS_FOR_MEMORY = 200_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError)

Header = dict[str, Any]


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


def write_predictor(target: Path, name: str, predictor: "Predictor", events: Events) -> None:
    # An update that is under way would mix the two files, or put the old fit back.
    with _turn(target) if target.exists() else nullcontext(), _replacing(target) as archive:
        _write_stream(archive, name, predictor.parameters(), events, {})
        if _keeps_memory(name, events):
            _write_memory(archive, predictor, events)


def read_predictor(path: str | Path) -> tuple[str, "Predictor", Events]:
    with _opened(path) as archive:
        header, events = _read_stream(archive)
        return header["predictor"], _restored(archive, header, events), events


def update_saved(path: str | Path, new_events: EventSource, **options: Any) -> Events:
    """Add events as `append_events` does, under a lock so that of two updates at once neither is lost."""
    with _turn(target := Path(path).resolve()):
        with _opened(path) as old:
            header, known = _read_stream(old)
            full = range(0, len(known) - PART_EVENTS, PART_EVENTS) if header["version"] > 2 else ()
            parts = {start: old.read(_part_name(start)) for start in full}
        events, name = append_events(known, new_events, **options), header["predictor"]
        # A first fraction among whole times changes the type of every part.
        parts = parts if events.time.dtype == known.time.dtype else {}
        with _replacing(target) as archive:
            _write_stream(archive, name, header["parameters"], events, parts)
            if _keeps_memory(name, events):
                with _opened(path) as old:
                    if not (memory := _recent_memory(old, events)):
                        _write_memory(archive, _restored(old, header, events), events)
                while memory:
                    archive.writestr(*memory.popitem())
    return events


def _turn(target: Path) -> AbstractContextManager:
    from filelock import FileLock

    return FileLock(target.with_name(f".{target.name}.lock"))


@contextmanager
def _replacing(target: Path) -> Iterator[zipfile.ZipFile]:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        yield archive
    write_atomically(target, buffer.getvalue())


@contextmanager
def _opened(path: str | Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except StudyError:
        raise
    except (*_DAMAGE, KeyError, TypeError, pl.exceptions.PolarsError) as error:
        raise StudyError(
            f"{path} is damaged or is not a saved predictor: make one with study train"
        ) from error


def _part_name(start: int) -> str:
    return f"events/{start}.parquet"


def _write_stream(
    archive: zipfile.ZipFile, name: str, parameters: dict[str, Any], events: Events, encoded: dict[int, bytes]
) -> None:
    """The header, the nodes and the events, some of whose parts may be `encoded` already."""
    header = {
        "version": FORMAT_VERSION,
        "predictor": name,
        "parameters": parameters,
        "events": len(events),
        "bipartite": events.bipartite,
        "dated": events.dated,
        "pool_rule": events.pool_rule,
        "convention": events.convention and events.convention._asdict(),
    }
    tables = stored_tables(events)
    archive.writestr(_HEADER, json.dumps(header))
    archive.writestr("nodes.parquet", parquet_bytes(tables["nodes"]))
    for start in range(0, len(events), PART_EVENTS):
        part = encoded.get(start) or parquet_bytes(tables["events"].slice(start, PART_EVENTS))
        archive.writestr(_part_name(start), part)


def _read_stream(archive: zipfile.ZipFile) -> tuple[Header, Events]:
    header = json.loads(archive.read(_HEADER))
    if (version := header["version"]) not in range(1, FORMAT_VERSION + 1):
        raise StudyError(
            f"{archive.filename} has format version {version!r}, not 1 to {FORMAT_VERSION}: "
            "use the release that wrote it, or train again"
        )
    check_built_in(header["predictor"])
    parts = map(_part_name, range(0, header["events"], PART_EVENTS)) if version > 2 else ["events.parquet"]
    convention = header.get("convention")
    return header, restored_events(
        pl.read_parquet([archive.read(part) for part in parts]),
        pl.read_parquet(archive.read("nodes.parquet")),
        bipartite=header["bipartite"],
        dated=header["dated"],
        pool_rule=header["pool_rule"] if version > 1 else "destinations",
        convention=convention and Convention(**convention),
    )


def _restored(archive: zipfile.ZipFile, header: Header, events: Events) -> "Predictor":
    predictor = make_predictor(header["predictor"])
    predictor.restore(header["parameters"])
    if _keeps_memory(header["predictor"], events):
        # The memory only spares a replay of the events, so if it is damaged the predictor goes without.
        with suppress(*_DAMAGE, MemoryError):
            names = _memory_members(archive)
            predictor.remember(
                {name.removeprefix(_MEMORY): _read_array(archive.open(name)) for name in names}
            )
    return predictor


def _keeps_memory(name: str, events: Events) -> bool:
    """The baselines replay quickly, and `counts` has a shortcut to its first answers."""
    return name == "counts-plus" and len(events) >= MIN_EVENTS_FOR_MEMORY


def _memory_members(archive: zipfile.ZipFile) -> list[str]:
    return [name for name in archive.namelist() if name.startswith(_MEMORY)]


def _recent_memory(archive: zipfile.ZipFile, events: Events) -> dict[str, bytes]:
    """The saved memory as it is, if it is whole and the events that it lacks are replayed in a moment."""
    with suppress(*_DAMAGE, KeyError):
        if len(events) - _read_array(archive.open(f"{_MEMORY}held")).item() < MIN_EVENTS_FOR_MEMORY:
            return {name: archive.read(name) for name in _memory_members(archive)}
    return {}


def _write_memory(archive: zipfile.ZipFile, predictor: "Predictor", events: Events) -> None:
    from study.streams.queries import Queries

    # A query after the last event makes the predictor take in all of them.
    everything = np.array([len(events)])
    predictor.replay(
        events, Queries(events.src[-1:], events.elapsed[-1:], everything, np.arange(2), events.pool[:1])
    )
    arrays = predictor.memory()
    for name in list(arrays):
        with archive.open(f"{_MEMORY}{name}", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, arrays.pop(name), allow_pickle=False)


def _read_array(member: IO[bytes]) -> np.ndarray:
    with member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # The checksum is tested only on reaching the end.
    if array.base is None or not array.flags.c_contiguous:
        return array
    # NumPy gives a view of a flat array, and a predictor would copy an array that does not own its data.
    array.base.resize(array.shape, refcheck=False)
    return array.base
