"""A study's diagnosed streams, as means over runs."""

import hashlib
import re

import polars as pl

from study.results.contents import DIAGNOSES
from study.results.folder import read_table
from study.results.schema import SIGNALS
from study.results.tables import Results, measured_once

PAGE_KEYS = ["data", "schedule", "negatives", "pool"]
"""What the models on one page share."""
OVER_RUNS = "Means over runs, which share their test events. A gain is found only if every run finds it."


def page_folder(*conditions: str) -> str:
    """In a study's folder. A name may hold any character, so it is cut down and a digest tells them apart."""
    words = re.sub(r"[^a-z0-9]+", "-", " ".join(conditions[:2]).lower()).strip("-")[:40]
    return f"{DIAGNOSES}/{words}-{hashlib.blake2b(repr(conditions).encode(), digest_size=3).hexdigest()}"


@measured_once
def scores(results: Results) -> pl.DataFrame:
    runs = read_table(results.folder, "diagnosis", results.layout)
    return runs.group_by(*PAGE_KEYS, "predictor", maintain_order=True).agg(
        pl.len().alias("runs"),
        pl.first("queries", "blocks"),
        pl.col(pl.Float64).exclude("temperature").mean(),
        pl.col(pl.Boolean).all(),
    )


def signals(results: Results) -> pl.DataFrame:
    rows = scores(results)
    return pl.concat(
        rows.select(
            *PAGE_KEYS,
            *("predictor", "runs", "queries"),
            signal=pl.lit(signal),
            **{column: f"{signal}_{column}" for column in ("gain", "gain_se", "found")},
        )
        for signal in SIGNALS
    )


def by_page(rows: pl.DataFrame) -> dict[tuple[str, ...], pl.DataFrame]:
    return rows.partition_by(PAGE_KEYS, as_dict=True)
