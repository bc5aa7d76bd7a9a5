"""A study's stored rows, as the summaries and figures read them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Self

import polars as pl

from study.results.causal_keys import GRID, TABLES
from study.results.folder import read_manifest, read_table

MODEL = ["nodes", "objects", "p", "sigma", "noise", "model"]
"""The columns that fix theta. Rows that agree on them are not independent draws of a model."""

SIZE = ["nodes", "horizon", "rate"]
"""The settings that move the bound without the mechanism becoming any more or less predictable."""


@dataclass(frozen=True)
class Results:
    """The tables of one folder. The large ones are left on disk until something asks for their rows."""

    folder: Path
    manifest: dict[str, Any]
    estimation: pl.DataFrame
    prediction: pl.DataFrame
    evaluation: pl.DataFrame
    failures: pl.DataFrame
    measured: dict[Callable, pl.DataFrame] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def read(cls, folder: Path) -> Self:
        manifest = read_manifest(folder)
        tables = (read_table(folder, name) for name in ("estimation", "prediction", "evaluation", "failures"))
        return cls(folder, manifest, *tables)

    def where(self, kept: dict[str, list]) -> Self:
        """Only the rows whose keys are among the given values, in each table that has that key."""

        def narrowed(rows: pl.DataFrame) -> pl.DataFrame:
            tests = (pl.col(key).is_in(values) for key, values in kept.items() if key in rows.columns)
            return rows.filter(pl.lit(True), *tests)

        estimation, prediction, evaluation = map(
            narrowed, (self.estimation, self.prediction, self.evaluation)
        )
        return replace(self, estimation=estimation, prediction=prediction, evaluation=evaluation)

    def scan(self, table: str, keys: dict[str, Any]) -> pl.DataFrame:
        """The rows of a large table that have the given keys."""
        path = self.folder / f"{table}.parquet"
        rows = pl.scan_parquet(path, glob=False) if path.exists() else pl.LazyFrame(schema=TABLES[table])
        return rows.filter(*(pl.col(key).eq_missing(value) for key, value in keys.items())).collect()

    def among_varied(self, *keys: str) -> list[str]:
        return [key for key in keys if key in self.varied]

    @cached_property
    def ranked(self) -> pl.DataFrame:
        """The prediction rows that have scores."""
        return self.prediction.filter(pl.col("status") == "ok")

    @cached_property
    def points(self) -> pl.DataFrame:
        return pl.concat([self.estimation.select(*GRID), self.prediction.select(*GRID)]).unique().sort(*GRID)

    @cached_property
    def varied(self) -> list[str]:
        """The grid keys that take several values. A `p` that only follows from `parents` is not one."""
        derived = "parents" if self.points["parents"].null_count() else "p"
        return [key for key in GRID if key != derived and self.points[key].n_unique() > 1]

    @cached_property
    def estimators(self) -> list[str]:
        """In the design's order, but led by `mle`, which the paper and its bound are about."""
        return self._ordered(self.estimation["estimator"], ["mle", *self._methods["estimators"]])

    @cached_property
    def predictors(self) -> list[str]:
        return self._ordered(self.ranked["predictor"], self._methods["predictors"])

    @cached_property
    def leading(self) -> pl.DataFrame:
        """The first estimator's rows, which give each history's entropy and bound once."""
        return self.estimation.filter(pl.col("estimator").is_in(self.estimators[:1]))

    @property
    def _methods(self) -> dict[str, Any]:
        return self.manifest["design"]["methods"]

    @staticmethod
    def _ordered(stored: pl.Series, planned: list[str]) -> list[str]:
        names = stored.unique().sort().to_list()
        return [name for name in dict.fromkeys([*planned, *names]) if name in names]


def measured_once(measure: Callable[[Results], pl.DataFrame]) -> Callable[[Results], pl.DataFrame]:
    """Let a finding, a figure and a table share one computation."""

    @wraps(measure)
    def remembered(results: Results) -> pl.DataFrame:
        if measure not in results.measured:
            results.measured[measure] = measure(results)
        return results.measured[measure]

    return remembered
