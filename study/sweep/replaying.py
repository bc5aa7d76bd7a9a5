"""One history or one unit of a stored study, made again in this process."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.errors import StudyError
from study.mechanisms.causal.simulation import History
from study.mechanisms.protocol import Cell, Cost, Realisation
from study.results.folder import read_manifest
from study.results.parts import unpack
from study.results.schema import METHOD_KEY
from study.streams.events import Events
from study.sweep import work
from study.sweep.batches import HistoryBatch, Span, StreamBatch
from study.sweep.design import Design, Generation, load_design
from study.sweep.fingerprints import code_fingerprint
from study.sweep.plan import log
from study.sweep.streams import read_streams, stream_runs

_UNMEASURED = Cost(0, 0)


def replay(folder: str | Path, row: Mapping[str, Any]) -> History | Events:
    """Generate again the history behind a row of one of a study's tables.

    Args:
        folder: the study's.
        row: with the grid's keys, `model` and `replicate`, as from `table.row(0, named=True)`.

    Returns:
        A `History` for a causal model, and the `Events` for a mechanism that generates a stream.

    Raises:
        StudyError: if the folder holds no study, or the row lacks a key.

    Example:
        >>> study.replay(outcome.folder, outcome.tables["prediction"].row(0, named=True))
    """
    return _realisation_of(Path(folder), row).replayed()


def _realisation_of(folder: Path, row: Mapping[str, Any]) -> Realisation:
    """The history that a row of one of the folder's tables describes."""
    manifest = read_manifest(folder)
    # Only the mechanism is needed, and the latest design may have named none.
    designs = [*(run["design"] for run in manifest["history"]), manifest["design"]]
    if not (generating := [design for design in designs if "grid" in design]):
        raise StudyError("this study generates no histories")
    kept = {key: value for key, value in generating[-1].items() if key in ("seed", "grid", "mechanism")}
    generation = _generation(load_design(kept))
    source, accepted = generation.source, manifest["code"].get("mechanism", {})
    if source.own and code_fingerprint(source) not in accepted[source.label]:
        log.warning("The code of %s has changed, so this may not be the row's history", source.label)
    if missing := [key for key in generation.layout.history_keys if key not in row]:
        raise StudyError(f"the row has no {missing[0]}: pass a whole row about a generated history")
    # A key is stored as a fraction if any design gave it one, and this design may need whole numbers.
    whole = {
        key: int(row[key])
        for key, kind in generation.layout.grid.items()
        if kind == "int" and isinstance(row[key], float) and row[key].is_integer()
    }
    return generation.mechanism.realise(Cell.of_row(generation.seed, generation.layout, {**row, **whole}))


def replay_unit(folder: Path, unit: str) -> pl.DataFrame:
    """Compute one unit, so that a failure shows its traceback. Nothing is stored."""
    design = load_design(read_manifest(folder)["design"])
    try:
        keys = json.loads(unit)
        table = keys.pop("table")
        batch = None if table == "evaluation" else _history_unit(design, table, keys)
    except (ValueError, KeyError, AttributeError, TypeError):
        raise StudyError(
            "that is not a unit of this design: copy one from the `replay` column of failures.parquet"
        ) from None
    part = work.compute(batch) if batch else _compute_run(design, keys, folder)
    return unpack(io.BytesIO(part), design.layout, [table])[table]


def _compute_run(design: Design, keys: dict[str, Any], folder: Path) -> bytes:
    streams = read_streams(design.streams)
    for run in stream_runs(design.streams, design.stream_predictors, design.seed, streams):
        if keys.items() <= run.keys.items():
            return work.compute(StreamBatch(run, _UNMEASURED), streams[run.data])
    raise StudyError(f"the design in {folder} has no such unit")


def _history_unit(design: Design, table: str, keys: dict[str, Any]) -> HistoryBatch:
    generation, parts = _generation(design), design.estimators if table == "estimation" else design.predictors
    method = {part.label: part for part in parts}[keys[METHOD_KEY[table]]]
    cell = Cell.of_row(design.seed, generation.layout, keys)
    span = Span(cell.point, (method,), np.array([cell.model]), np.array([cell.replicate]), _UNMEASURED)
    return HistoryBatch(table, generation, (span,))


def _generation(design: Design) -> Generation:
    if design.generation is None:
        raise StudyError("this study generates no histories")
    return design.generation
