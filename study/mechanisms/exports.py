"""A generated stream as files, with its truth in a folder apart."""

import json
import math
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.arrays import Codes, Floats
from study.errors import StudyError
from study.scoring.event_table import PARTS, asked_about, check_format, event_table, node_numbers, part_sizes
from study.scoring.losses import Distribution
from study.scoring.optimum import SCHEDULE, RankingTask, reference_columns
from study.scoring.scorer import walk
from study.streams.events import Candidates, Events, Split

EXPORT_VERSION = 2
"""Version 1 had causal graphs only, so it names no mechanism, and it has no `truth/best`."""
MAX_CANDIDATES = 200_000_000
_LAST_TICK = 2**31 - 1
"""TGM takes whole times up to here."""
_MANIFEST = "truth/graph.json"


def ticks_per_unit(count: int, duration: float) -> float:
    """The finest power of ten at which `count` distinct whole times fit."""
    return 10.0 ** math.floor(math.log10((_LAST_TICK - count) / duration))


def in_ticks(time: np.ndarray, ticks: float) -> Floats:
    """Times that would share a tick move on by one, so that order survives any loader's sort."""
    order = np.arange(len(time), dtype=np.float64)
    return np.maximum.accumulate(np.floor(time * ticks) - order) + order


def check_destination(out: Path, format: str) -> None:
    check_format(format)
    if out.exists() and any(out.iterdir()):
        raise StudyError(f"{out} is not empty: choose another --out")


def write_export(
    task: RankingTask,
    out: Path,
    format: str,
    manifest: Mapping[str, Any],
    tables: Mapping[str, pl.DataFrame] | None = None,
) -> dict[str, int]:
    """Write a task's events, candidates and probabilities, and a mechanism's `tables`, to a new folder.

    Nodes count from 1, since DyGLib pads with 0. Times are turned into distinct whole ticks, unless
    `manifest`, which names the `mechanism`, says in `ticks` that they are. Gives the size of each split.
    """
    check_destination(out, format)
    events, split = task.sampler.events, task.sampler.split
    if (candidates := (len(events) - split.validation) * task.sampler.width("test")) > MAX_CANDIDATES:
        raise StudyError(
            f"{candidates:,} candidates are past the limit of {MAX_CANDIDATES:,}: "
            "generate fewer events, or pass --negatives uniform:100"
        )
    ticks = manifest.get("ticks") or ticks_per_unit(len(events), float(events.elapsed[-1]))
    time = events.time if "ticks" in manifest else in_ticks(events.elapsed, ticks)
    numbers = node_numbers(events).astype(np.int32)
    stream = event_table(events, split, numbers, time.astype(np.int64))
    files = {"events": stream, **_candidate_tables(task, stream, numbers), **(tables or {})}
    ladder = {name: value for name, value in reference_columns(task).items() if not name.endswith("_se")}
    record = {"format": EXPORT_VERSION, "files": format, "ticks": ticks, **manifest, "ladder": ladder}
    # The folder appears whole or not at all.
    draft = out.resolve().with_name(f".{uuid.uuid4().hex}.draft")
    (draft / "truth").mkdir(parents=True)
    try:
        for name, table in files.items():
            with (draft / f"{name}.{format}").open("wb") as file:
                (table.write_csv if format == "csv" else table.write_parquet)(file)
        (draft / _MANIFEST).write_text(json.dumps(record, indent=2))
        out.mkdir(exist_ok=True)
        for entry in sorted(draft.iterdir()):
            shutil.move(entry, out)
    finally:
        shutil.rmtree(draft)
    return part_sizes(events, split)


def _candidate_tables(task: RankingTask, stream: pl.DataFrame, numbers: Codes) -> dict[str, pl.DataFrame]:
    laws = {"oracle": task.oracle}
    if task.best is not None and task.best is not task.oracle:
        laws["best"] = task.best
    chunks = (chunk for part in PARTS[1:] for chunk in task.sampler.chunks(part, SCHEDULE))
    pieces = []
    for chunk, scores in walk(laws, task.sampler.events, chunks):
        offsets = chunk.queries.offsets
        query = chunk.queries.positions() + 1
        chances = {name: Distribution(own, offsets).probability for name, own in scores.items()}
        candidate = numbers[chunk.queries.candidates]
        # The order of the codes would tell which unseen node comes next.
        order = np.argsort(query << 32 | candidate, kind="stable")
        pieces.append(pl.DataFrame({"query": query, "candidate": candidate, **chances})[order])
    rows = pl.concat(pieces)
    asked = asked_about(stream, rows["query"].to_numpy() - 1)
    truth = {f"truth/{name}": rows.select("query", "candidate", probability=name) for name in laws}
    return {"candidates": asked.with_columns(rows["candidate"]), **truth}


def is_export(folder: Path) -> bool:
    return (folder / _MANIFEST).is_file()


class Export:
    """A folder that `write_export` wrote, in any version."""

    def __init__(self, folder: Path) -> None:
        if not is_export(folder):
            raise StudyError(f"{folder} has no {_MANIFEST}: name a folder that `study generate` wrote")
        self.folder, self.manifest = folder, json.loads((folder / _MANIFEST).read_text())
        if self.manifest["format"] > EXPORT_VERSION:
            raise StudyError(f"{folder} is in format {self.manifest['format']}: upgrade temporal-tradeoff")

    def read(self, name: str) -> pl.DataFrame:
        path = self.folder / f"{name}.{self.manifest['files']}"
        if path.suffix == ".csv":
            return pl.read_csv(path, glob=False, schema_overrides={"probability": pl.Float64})
        return pl.read_parquet(path, glob=False)

    @cached_property
    def _stream(self) -> pl.DataFrame:
        return self.read("events")

    @cached_property
    def split(self) -> Split:
        train, validation = (int((self._stream["split"] == part).sum()) for part in PARTS[:2])
        return Split(train, train + validation)

    def events(self) -> Events:
        """The stream, with nodes from 0, and with the exported lists as its official negatives."""
        src, dst, time = (self._stream[name].to_numpy() for name in ("u", "i", "ts"))
        query, candidate = (
            own.to_numpy() - 1 for own in self.read("candidates").select("query", "candidate")
        )
        events = Events.from_codes(src - 1, dst - 1, time, max(src.max(), dst.max(), candidate.max() + 1))
        negative = candidate != events.dst[query]
        query, candidate = query[negative], candidate[negative].astype(np.int32)
        lists = {}
        for part, start, stop in (("validation", *self.split), ("test", self.split.test, len(events))):
            lists[part] = Candidates(np.searchsorted(query, np.arange(start, stop + 1)), candidate)
        return replace(events, official_split=self.split, official_negatives=lists)
