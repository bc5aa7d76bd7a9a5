"""A copying law as files: in a twin's folder, and among an export's truth."""

import io
import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.errors import StudyError
from study.files import digest, parquet_bytes, write_atomically
from study.mechanisms.copying.contexts import DESTINATION_CONTEXTS, GAPS, IDLES, SOURCE_CONTEXTS
from study.mechanisms.copying.model import (
    KIND_OF,
    MAX_EVENTS,
    MAX_NODES,
    ONE_SIDED,
    CopyingModel,
    CopyingOracle,
    CopyRule,
    Mixture,
    Setting,
)
from study.mechanisms.copying.twin_folder import EVENTS, FORMAT_VERSION, LAW, MANIFEST, is_twin, read_manifest
from study.mechanisms.exports import Export, is_export
from study.streams.events import Events

_ROLES = {"source": SOURCE_CONTEXTS, "destination": DESTINATION_CONTEXTS}
_SOURCE_RULES = {"active", "popular", "arrived", "new", "uniform"}


def describe_model(model: CopyingModel) -> tuple[dict[str, Any], dict[str, pl.DataFrame]]:
    """Plain JSON values, and tables by name. A table of weights has a column for each rule, in order."""
    setting = model.setting
    record: dict[str, Any] = {"nodes": setting.nodes, "sources": setting.sources}
    record |= {"gaps": setting.gaps.tolist(), "idles": setting.idles.tolist()}
    tables = {"times": pl.DataFrame({"time": setting.times})}
    for role, mixture in zip(_ROLES, (model.source, model.destination), strict=True):
        record[role] = [rule._asdict() for rule in mixture.rules]
        names = [f"{name} {memory!r}{' fresh' if fresh else ''}" for name, memory, fresh in mixture.rules]
        tables[f"{role}-weights"] = pl.DataFrame(mixture.weights, names, orient="row")
    return record, tables


def write_twin(model: CopyingModel, events: Events, words: str, seed: int, folder: Path) -> None:
    record, tables = describe_model(model)
    contents = {f"{name}.parquet": parquet_bytes(table) for name, table in tables.items()}
    contents |= {EVENTS: events.to_frame().write_csv().encode(), "weights.txt": f"{words}\n".encode()}
    files = {name: digest(content) for name, content in contents.items()}
    manifest = {"twin_format": FORMAT_VERSION, "seed": seed, "files": files, LAW: record}
    folder.mkdir(parents=True, exist_ok=True)
    # The manifest is first, since it marks the others as ours.
    for name, content in {MANIFEST: json.dumps(manifest, indent=1).encode(), **contents}.items():
        write_atomically(folder / name, content)


def read_twin(folder: Path) -> CopyingModel:
    return _model(
        folder, read_manifest(folder), lambda name: pl.read_parquet(_unchanged(folder, f"{name}.parquet"))
    )


def read_generated(folder: Path) -> tuple[Events, CopyingOracle] | None:
    """The events of a twin or of a copying export, with their oracle. None for anything else."""
    if is_twin(folder):
        model = read_twin(folder)
        src, dst = pl.read_csv(_unchanged(folder, EVENTS), columns=["src", "dst"]).to_numpy().T
        events, kind = model.setting.events(src, dst), "a twin"
    elif is_export(folder) and LAW in (export := Export(folder)).manifest:
        model = _model(folder, export.manifest, lambda name: export.read(f"truth/{name}"))
        given = export.events()
        if len(given) != len(model.setting.times):
            raise StudyError(f"the events in {folder} are not those that its truth is about")
        events, kind = model.setting.events(given.src, given.dst), "an export of the copying mechanism"
        events = replace(
            events,
            time=given.time,
            official_split=given.official_split,
            official_negatives=given.official_negatives,
        )
    else:
        return None
    ends = np.concatenate([events.src, events.dst])
    if ends.min() < 0 or ends.max() >= events.nodes:
        raise StudyError(f"the events in {folder} have nodes that its law does not")
    return replace(
        events, reading=f"{len(events):,} events among {events.nodes:,} nodes of {kind}"
    ), model.oracle()


def _unchanged(folder: Path, name: str) -> io.BytesIO:
    content = (folder / name).read_bytes()
    if digest(content) != read_manifest(folder)["files"].get(name):
        raise StudyError(f"{folder / name} has changed since `study twin` wrote it: make the twin again")
    return io.BytesIO(content)


def _model(folder: Path, manifest: dict[str, Any], table: Callable[[str], pl.DataFrame]) -> CopyingModel:
    """Kernels check no bounds, so all that they index by is checked here."""
    try:
        record = manifest[LAW]
        arrays = (
            np.array(own, np.float64) for own in (table("times")["time"], record["gaps"], record["idles"])
        )
        setting = Setting(int(record["nodes"]), int(record["sources"]), *arrays)
        mixtures = [
            Mixture(
                tuple(
                    CopyRule(own["name"], float(own["memory"]), bool(own["fresh"])) for own in record[role]
                ),
                np.array(table(f"{role}-weights").to_numpy(), np.float64, order="C"),
            )
            for role in _ROLES
        ]
        if _is_sound(model := CopyingModel(setting, *mixtures)):
            return model
    except (LookupError, TypeError, ValueError, pl.exceptions.PolarsError):
        pass
    raise StudyError(f"the law in {folder} is damaged: make it again")


def _is_sound(model: CopyingModel) -> bool:
    setting = model.setting
    edges = setting.gaps.shape, setting.idles.shape
    if edges not in (((0,), (0,)), ((GAPS - 1,), (IDLES - 1,))) or not 0 < len(setting.times) <= MAX_EVENTS:
        return False
    if not (2 <= setting.nodes <= MAX_NODES and 0 <= setting.sources < setting.nodes):
        return False
    allowed = _SOURCE_RULES, set(KIND_OF)
    if setting.sources:
        allowed = _SOURCE_RULES - {"popular"}, set(KIND_OF) - set(ONE_SIDED)
    return not any(rule.fresh for rule in model.source.rules) and all(
        mixture.weights.shape == (math.prod(shape) if len(setting.gaps) else 1, len(mixture.rules))
        and all(rule.name in names and 0 <= rule.memory <= 1 for rule in mixture.rules)
        and (mixture.weights >= 0).all()
        and np.allclose(mixture.weights.sum(axis=1), 1)
        for mixture, shape, names in zip(
            (model.source, model.destination), _ROLES.values(), allowed, strict=True
        )
    )
