"""The result tables: the one thing that the sweep, which writes them, and the report share.

docs/tables.md explains every column.
"""

from typing import Any

import polars as pl

FORMAT_VERSION = 1
"""Raise it, and add a migration, when a change alters the meaning or the values of stored rows."""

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
    **_floats("mrr", "mrr_se", "oracle_mrr", "entropy", "entropy_se", "kl", "kl_se", "temperature"),
}
LADDER: Columns = _floats(
    "chance_mrr", "chance_kl", "state_mrr", "state_kl", "fitted_mrr", "fitted_kl", "fitted_squared_error"
)
COUNTERFACTUAL: Columns = _floats(
    "shift_distance", "shifted_mrr", "shifted_kl", "matched_mrr", "matched_kl", "shuffled_mrr"
)

EVALUATION_KEYS: Columns = {
    **dict.fromkeys(("data", "analysis", "predictor", "variant", "schedule", "negatives"), pl.String),
    "run": pl.Int64,
}

TABLES: dict[str, Columns] = {
    "estimation": {**HISTORY, "estimator": pl.String, "density": pl.Float64, **ASSESSMENT},
    "coefficients": {
        **HISTORY,
        "estimator": pl.String,
        **_integers("parent", "child"),
        **_floats("theta", "estimate", "standard_error"),
    },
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
