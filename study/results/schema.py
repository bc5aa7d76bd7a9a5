"""The result tables: the one thing that the sweep, which writes them, and the report share.

docs/tables.md explains every column.
"""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

FORMAT_VERSION = 2
"""Raise it, and add a migration, when a change alters the meaning or the values of stored rows."""

MANIFEST = "study.json"

TYPES: dict[str, Any] = {
    "int": pl.Int64,
    "float": pl.Float64,
    "text": pl.String,
    "bool": pl.Boolean,
    "ints": pl.List(pl.Int64),
    "floats": pl.List(pl.Float64),
    "singles": pl.List(pl.Float32),
}
Columns = dict[str, str]
"""Each column's type, as a key of `TYPES`."""


def typed(kind: str, names: str) -> Columns:
    return dict.fromkeys(names.split(), kind)


_HISTORY = typed("int", "model replicate")
METHOD_KEY = {
    **dict.fromkeys(("estimation", "coefficients"), "estimator"),
    **dict.fromkeys(("prediction", "evaluation", "diagnosis", "queries"), "predictor"),
}
EVALUATION_KEYS = typed("text", "data analysis predictor variant schedule negatives pool") | {"run": "int"}

GENERATED: dict[str, Columns] = {
    # `coefficients` is how many the method had to estimate; `covered`, how many 95% intervals hold the truth.
    "estimation": typed("int", "nodes coefficients covered")
    | typed("float", "squared_error cr_bound entropy kl"),
    # `error` is the estimate minus the truth, flattened.
    "coefficients": {"error": "singles"},
    "prediction": typed("text", "status negatives ties")
    | typed("int", "nodes queries blocks")
    | typed("float", "mrr mrr_se best_mrr best_mrr_se oracle_mrr oracle_mrr_se entropy entropy_se")
    | typed("float", "hidden hidden_se avoidable avoidable_se kl kl_se temperature")
    | typed("float", "chance_mrr chance_kl chance_avoidable pair_entropy"),
}
"""The columns that every mechanism's rows have, after their keys."""

SIGNALS = ("repeats", "replies", "activity", "neighbours", "sequences")

STREAM_TABLES: dict[str, Columns] = {
    "evaluation": EVALUATION_KEYS
    | typed("int", "events queries")
    | typed("float", "validation_mrr mrr mrr_se hits10 pooled_coverage pair_coverage")
    | {"block_mrr": "floats", "block_queries": "ints"}
    | typed("text", "ties parameters"),
    "diagnosis": EVALUATION_KEYS
    | typed("int", "queries blocks fitted_queries")
    | typed(
        "float", "mrr mrr_se log_loss log_loss_se chance_log_loss avoidable_at_least avoidable_at_least_se"
    )
    | typed("float", "improved_mrr improved_mrr_se temperature")
    | {"read_as": "text", "found": "bool"}
    | {f"{signal}_{end}": "float" for signal in SIGNALS for end in ("gain", "gain_se")}
    | {f"{signal}_found": "bool" for signal in SIGNALS},
    # Of each diagnosis's first run. Ids are text and dates are seconds since 1970, as streams differ in both.
    "queries": EVALUATION_KEYS
    | typed("int", "query block source_history candidates")
    | typed("text", "source destination")
    | typed("bool", "new_source new_destination new_pair")
    | typed("float", "time source_idle rank log_loss confidence hit improved_rank improved_log_loss")
    | {f"{signal}_log_loss": "float" for signal in SIGNALS},
}
_OTHERS = STREAM_TABLES | {"failures": typed("text", "unit error replay")}


@dataclass(frozen=True)
class Layout:
    """What a study's mechanism adds to the tables. It is stored with them, so a reader needs no mechanism.

    Attributes:
        family: which findings and figures apply, such as "causal". Empty for a study of real streams only.
        grid: the grid's keys, with which every row about a generated history begins.
        model_keys: those that, with `model`, fix a model's parameters.
        size_keys: those that change the amount of data, and so move errors and bounds by themselves.
        derived: a key whose value follows from another's, wherever that other is not null.
        columns: further columns by table, and further tables.
        row_keys: for each further table, what tells apart the rows of one history.
    """

    family: str = ""
    grid: Columns = field(default_factory=dict)
    model_keys: list[str] = field(default_factory=list)
    size_keys: list[str] = field(default_factory=list)
    derived: dict[str, str] = field(default_factory=dict)
    columns: dict[str, Columns] = field(default_factory=dict)
    row_keys: dict[str, list[str]] = field(default_factory=dict)

    @property
    def tables(self) -> list[str]:
        return [*self.generated_tables, *_OTHERS]

    @property
    def generated_tables(self) -> list[str]:
        return list(GENERATED | self.columns)

    @property
    def history_keys(self) -> list[str]:
        return [*self.grid, *_HISTORY]

    def keys(self, table: str) -> list[str]:
        """The columns that identify a row, and by which the table is sorted."""
        if table in STREAM_TABLES:
            return [*EVALUATION_KEYS, "query"] if table == "queries" else list(EVALUATION_KEYS)
        if table in _OTHERS:
            return ["unit"]
        return self.history_keys + ([METHOD_KEY[table]] if table in METHOD_KEY else self.row_keys[table])

    def schema(self, table: str) -> dict[str, Any]:
        if table in _OTHERS:
            columns = _OTHERS[table]
        else:
            method = typed("text", METHOD_KEY.get(table, ""))
            columns = self.grid | _HISTORY | method | GENERATED.get(table, {}) | self.columns.get(table, {})
        return {name: TYPES[kind] for name, kind in columns.items()}
