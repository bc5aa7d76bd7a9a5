"""The result tables: the one thing that the sweep, which writes them, and the report share.

docs/tables.md explains every column.
"""

import json
from pathlib import Path
from typing import Any

import polars as pl

from study.errors import StudyError

FORMAT_VERSION = 1
"""Raise it, and add a migration, when a change alters the meaning or the values of stored rows."""

MANIFEST = "study.json"

Columns = dict[str, Any]


def _floats(*names: str) -> Columns:
    return dict.fromkeys(names, pl.Float64)


def _integers(*names: str) -> Columns:
    return dict.fromkeys(names, pl.Int64)


GRID: Columns = {
    **_integers("nodes", "objects"),
    # `parents` is null unless the design gave it in place of `p`.
    **_floats("p", "parents", "sigma", "horizon", "rate", "noise"),
}
HISTORY: Columns = {**GRID, **_integers("model", "replicate")}

ASSESSMENT: Columns = {
    # `coefficients` is how many the method had to estimate; `covered`, how many 95% intervals hold the truth.
    **_integers("triggers", "coefficients", "covered"),
    # `failed_edges` have no estimate for any reason; `separated_edges` have no maximum-likelihood estimate.
    **_integers("separated_edges", "failed_edges"),
    # `entropy` and `kl` are nats per trigger of the held-out history.
    **_floats("squared_error", "cr_bound", "entropy", "kl"),
    **_integers("held_out_triggers"),
    **_floats("auroc", "precision", "recall", "false_discovery", "noise_auroc"),
    **_integers("hamming_distance"),
}

RANKING: Columns = {
    **_integers("queries"),
    **_floats("mrr", "mrr_se", "oracle_mrr", "oracle_mrr_se"),
    **_floats("entropy", "entropy_se", "kl", "kl_se", "temperature"),
}
LADDER: Columns = _floats(
    "chance_mrr", "chance_kl", "state_mrr", "state_kl", "fitted_mrr", "fitted_kl", "fitted_squared_error"
)
COUNTERFACTUAL: Columns = _floats("shift_distance", "shifted_mrr", "shifted_kl", "shuffled_mrr")

EVALUATION_KEYS: Columns = {
    **dict.fromkeys(("data", "analysis", "predictor", "variant", "schedule", "negatives"), pl.String),
    "run": pl.Int64,
}

TABLES: dict[str, Columns] = {
    "estimation": {**HISTORY, "estimator": pl.String, "density": pl.Float64, **ASSESSMENT},
    # `error` is the estimate minus theta, flattened from [parent, child].
    "coefficients": {**HISTORY, "estimator": pl.String, "error": pl.List(pl.Float32)},
    "prediction": {
        **HISTORY,
        "predictor": pl.String,
        "status": pl.String,
        "density": pl.Float64,
        **RANKING,
        **LADDER,
        **COUNTERFACTUAL,
    },
    "timeline": {**HISTORY, **_integers("edge", "u", "v"), **_floats("start", "end")},
    "mechanism": {**HISTORY, **_integers("parent", "child"), "theta": pl.Float64},
    "evaluation": {
        **EVALUATION_KEYS,
        **_integers("events", "queries"),
        **_floats("validation_mrr", "mrr", "mrr_se", "hits10", "pooled_coverage", "pair_coverage"),
        "parameters": pl.String,
    },
    "failures": dict.fromkeys(("unit", "error", "replay"), pl.String),
}

KEYS: dict[str, list[str]] = {
    "estimation": [*HISTORY, "estimator"],
    "coefficients": [*HISTORY, "estimator"],
    "prediction": [*HISTORY, "predictor"],
    "timeline": [*HISTORY, "edge", "start"],
    "mechanism": [*HISTORY, "parent", "child"],
    "evaluation": list(EVALUATION_KEYS),
    "failures": ["unit"],
}
"""The columns that identify a row, and by which each table is sorted."""


def read_table(folder: Path, name: str) -> pl.DataFrame:
    """A stored table, or an empty one where the study has no such rows."""
    path = folder / f"{name}.parquet"
    return pl.read_parquet(path, glob=False) if path.exists() else pl.DataFrame(schema=TABLES[name])


def read_manifest(folder: Path) -> dict[str, Any]:
    """A study's `format`, `id`, `design`, `versions`, `data` fingerprints and `planned` rows per table."""
    if not (folder / MANIFEST).is_file():
        raise StudyError(f"{folder} holds no study: make one with `study run --out {folder}`")
    manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
    if manifest["format"] != FORMAT_VERSION:
        raise StudyError(
            f"{folder} is stored in format {manifest['format']} and this release reads format "
            f"{FORMAT_VERSION}: upgrade temporal-tradeoff"
        )
    return manifest
