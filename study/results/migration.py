"""Folders in earlier formats, brought up to date as they are read.

Format 1 knew one mechanism and did not store its layout. It had no best forecast, took queries as
independent for its standard errors, and ranked a file's events among its destinations only. In its rows the
columns that came later are null, but for those that say how it scored.
"""

from dataclasses import asdict
from typing import Any

import polars as pl

from study.results.schema import FORMAT_VERSION, Layout, typed

_FORMAT_1 = Layout(
    "causal",
    typed("int", "nodes objects") | typed("float", "p parents sigma horizon rate noise"),
    model_keys=["nodes", "objects", "p", "sigma", "noise"],
    size_keys=["nodes", "horizon", "rate"],
    derived={"p": "parents"},
    columns={
        "estimation": typed("int", "triggers held_out_triggers separated_edges failed_edges hamming_distance")
        | typed("float", "density auroc precision recall false_discovery noise_auroc"),
        "prediction": typed("float", "density state_mrr state_kl fitted_mrr fitted_kl fitted_squared_error")
        | typed("float", "shift_distance shifted_mrr shifted_kl shuffled_mrr"),
        "timeline": typed("int", "edge u v") | typed("float", "start end"),
        "mechanism": typed("int", "parent child") | typed("float", "theta"),
    },
    row_keys={"timeline": ["edge", "start"], "mechanism": ["parent", "child"]},
)

_BENCHMARK = (pl.col("negatives") == "official") | pl.col("data").str.starts_with("tgbl-")
_HOW_FORMAT_1_SCORED = {
    "prediction": {"negatives": pl.lit("all"), "ties": pl.lit("expected")},
    "evaluation": {
        "pool": pl.when(_BENCHMARK).then(pl.lit("benchmark")).otherwise(pl.lit("destinations")),
        "ties": pl.lit("midrank"),
    },
}


def current_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    if manifest["format"] == FORMAT_VERSION:
        return manifest
    design, old = dict(manifest["design"]), manifest["design"]["methods"]
    if "grid" not in design:
        del design["methods"]
    return {
        **manifest,
        "format": FORMAT_VERSION,
        "design": design,
        "layout": asdict(_FORMAT_1),
        "methods": {
            "estimation": old["estimators"] if "grid" in design else [],
            "prediction": old["predictors"] if "grid" in design else [],
            "evaluation": design.get("streams", {}).get("predictors", []),
        },
        "pinned": {
            "seed": design["seed"],
            "mechanism": "causal",
            "methods.negatives": "all",
            "methods.counterfactual": old["counterfactual"],
        },
    }


def current_rows(rows: pl.DataFrame, table: str, layout: Layout) -> pl.DataFrame:
    """The rows with exactly the layout's columns, in its order and types."""
    known = _HOW_FORMAT_1_SCORED.get(table, {})
    return rows.select(
        (pl.col(name) if name in rows.columns else known.get(name, pl.lit(None))).cast(kind).alias(name)
        for name, kind in layout.schema(table).items()
    )
