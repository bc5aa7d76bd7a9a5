"""Folders in earlier formats, brought up to date as they are read.

Format 1 knew one mechanism and did not store its layout. It had no best forecast, took queries as
independent for its standard errors, and ranked a file's events among its destinations only. In its rows the
columns that came later are null, but for those that say how it scored.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from study.files import digest
from study.results.schema import FORMAT_VERSION, METHOD_KEY, Layout, typed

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
        "design_file": digest(tomli_w.dumps(manifest["design"]).encode()),
        "history": [{"id": "format-1", "design": design, "versions": manifest["versions"], "discarded": {}}],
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
    schema, known = layout.schema(table), _HOW_FORMAT_1_SCORED.get(table, {})
    if list(rows.schema.items()) == list(schema.items()):
        return rows
    return rows.select(
        (pl.col(name) if name in rows.columns else known.get(name, pl.lit(None))).cast(kind).alias(name)
        for name, kind in schema.items()
    )


def unplanned_rows(rows: pl.DataFrame, table: str, manifest: dict[str, Any]) -> int:
    """How many rows only an earlier design asked for, which format 1 did not record."""
    design = manifest["design"]
    if not manifest["planned"][table]:
        return len(rows)
    asked = pl.col(METHOD_KEY[table]).is_in(manifest["methods"][table])
    if table == "evaluation":
        streams = design["streams"]
        labels = [source.get("name") or Path(source["path"]).name for source in streams["data"]]
        scores = asked & (pl.col("analysis") == "scores") & pl.col("schedule").is_in(streams["schedules"])
        tests = [scores | pl.col("analysis").is_in(streams["analyses"]), pl.col("data").is_in(labels)]
        tests.append(pl.col("run") < streams["runs"])
        if "negatives" in streams:
            tests.append(pl.col("negatives") == streams["negatives"])
    else:
        tests = [asked, pl.col("model") < design["models"], pl.col("replicate") < design["replicates"]]
        for key in design["grid"].keys() & set(rows.columns):
            tests.append(pl.col(key).is_in(pl.Series(design["grid"][key], dtype=rows.schema[key]).implode()))
    return len(rows) - len(rows.filter(tests))


def format_1_params(table: str, params: dict[str, str]) -> dict[str, str]:
    """The parameters by which format 1 knew an MLflow run: without `pool`, where it had that one."""
    if table != "evaluation":
        return params
    pool = pl.DataFrame([params]).select(_HOW_FORMAT_1_SCORED[table]["pool"]).item()
    return {key: value for key, value in params.items() if (key, value) != ("pool", pool)}
