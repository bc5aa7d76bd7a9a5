"""A generated graph as files, with its truth in a folder apart."""

import json
import math
import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from study.errors import StudyError
from study.mechanisms.causal.model import Model
from study.mechanisms.causal.oracles import activations, other_nodes
from study.mechanisms.causal.simulation import History
from study.mechanisms.ladder import RankingTask, reference_rungs

EXPORT_VERSION = 1
FORMATS = ("csv", "parquet")
MAX_CANDIDATES = 200_000_000
_LAST_TICK = 2**31 - 1
"""TGM takes whole times up to here."""


def export_graph(history: History, out: str | Path, *, format: str = "csv", seed: int = 0) -> dict[str, int]:
    """Write a history's events, intervals, splits and candidates to the new folder `out`.

    Nodes count from 1, since DyGLib pads with 0, and times are distinct whole ticks. `seed` picks each
    event's source. Gives the number of events in each split.
    """
    out = Path(out)
    if format not in FORMATS:
        raise StudyError(f"unknown format {format!r}: use csv or parquet")
    if out.exists() and any(out.iterdir()):
        raise StudyError(f"{out} is not empty: choose another --out")
    ticks = 10.0 ** math.floor(math.log10((_LAST_TICK - len(history)) / history.horizon))
    task = RankingTask.on(activations(_in_ticks(history, ticks), seed))
    events, split, model = task.stream.events, task.split, history.model
    if (candidates := (len(events) - split.validation) * (model.nodes - 1)) > MAX_CANDIDATES:
        raise StudyError(
            f"{candidates:,} candidates are past the limit of {MAX_CANDIDATES:,}: shorten the horizon"
        )

    manifest = {"format": EXPORT_VERSION, "files": format, "ticks": ticks, "ladder": reference_rungs(task)}
    # The folder appears whole or not at all.
    draft = out.resolve().with_name(f".{uuid.uuid4().hex}.draft")
    (draft / "truth").mkdir(parents=True)
    try:
        for name, table in {**_task_tables(task), **_model_tables(model)}.items():
            with (draft / f"{name}.{format}").open("wb") as file:
                (table.write_csv if format == "csv" else table.write_parquet)(file)
        (draft / "truth" / "graph.json").write_text(json.dumps(manifest, indent=2))
        out.mkdir(exist_ok=True)
        for entry in sorted(draft.iterdir()):
            shutil.move(entry, out)
    finally:
        shutil.rmtree(draft)
    sizes = np.diff([0, *split, len(events)]).tolist()
    return dict(zip(("train", "validation", "test"), sizes, strict=True))


def _in_ticks(history: History, ticks: float) -> History:
    """Triggers that would share a tick move on by one, so that order survives any loader's sort."""
    order = np.arange(len(history), dtype=np.float64)
    time = np.maximum.accumulate(np.floor(history.time * ticks) - order) + order
    return replace(
        history, time=time, horizon=max(math.ceil(history.horizon * ticks), time.max(initial=0) + 1)
    )


def _task_tables(task: RankingTask) -> dict[str, pl.DataFrame]:
    events, split = task.stream.events, task.split
    index = pl.int_range(1, pl.len() + 1)
    part = (
        pl.when(index <= split.validation)
        .then(pl.lit("train"))
        .when(index <= split.test)
        .then(pl.lit("validation"))
        .otherwise(pl.lit("test"))
    )
    stream = pl.DataFrame({"u": events.src + 1, "i": events.dst + 1, "ts": events.time.astype(np.int64)})
    stream = stream.with_columns(label=0, idx=index, split=part)
    candidates = (
        stream[np.repeat(np.arange(split.validation, len(events)), events.nodes - 1)]
        .select("split", "u", "ts", query="idx")
        .with_columns(candidate=other_nodes(events.src[split.validation :], events.nodes).ravel() + 1)
    )
    probability = np.exp(np.concatenate(task.truth)).ravel()
    return {
        "events": stream,
        "intervals": task.stream.history.intervals.select(
            pl.col("u", "v") + 1, pl.col("start", "end").cast(pl.Int64)
        ),
        "candidates": candidates.select("query", "split", "u", "ts", "candidate"),
        "truth/oracle": candidates.select("query", "candidate", probability=probability),
    }


def _model_tables(model: Model) -> dict[str, pl.DataFrame]:
    u, v = model.endpoints.T + 1
    parent, child = np.nonzero(model.support)
    edges = pl.DataFrame({"edge": np.arange(model.edges), "u": u, "v": v})
    return {
        "edges": edges,
        "truth/edges": edges.with_columns(rate=model.rate, noisy=model.noisy),
        "truth/theta": pl.DataFrame({"parent": parent, "child": child, "theta": model.theta[parent, child]}),
    }
