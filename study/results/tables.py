"""A study's stored rows, as the summaries and figures read them."""

from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial, wraps
from pathlib import Path
from typing import Any, Self, TypeVar

import polars as pl

from study.results.folder import read_manifest, read_table, reading
from study.results.schema import Layout

Measured = TypeVar("Measured")


@dataclass(frozen=True)
class Results:
    """The tables of one folder. The large ones are left on disk until something asks for their rows.

    Read it once and hand it on: it remembers each summary that is made of it.
    """

    folder: Path
    manifest: dict[str, Any]
    estimation: pl.DataFrame
    prediction: pl.DataFrame
    evaluation: pl.DataFrame
    failures: pl.DataFrame
    aliases: dict[str, str] = field(default_factory=dict, repr=False)
    measured: dict[Callable, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def read(cls, folder: Path) -> Self:
        manifest = read_manifest(folder)
        table = partial(read_table, folder, layout=Layout(**manifest["layout"]))
        return cls(
            folder, manifest, table("estimation"), table("prediction"), table("evaluation"), table("failures")
        )

    def with_keys_apart_from(self, taken: Collection[str]) -> Self:
        """The same rows, with an underscore after each grid key that has one of these names."""
        if not (aliases := {key: f"{key}_" for key in self.grid if key in taken}):
            return self
        layout = replace(
            self.layout,
            grid={aliases.get(key, key): kind for key, kind in self.layout.grid.items()},
            model_keys=[aliases.get(key, key) for key in self.layout.model_keys],
        )
        return replace(
            self,
            manifest=self.manifest | {"layout": asdict(layout)},
            estimation=self.estimation.rename(aliases),
            prediction=self.prediction.rename(aliases),
            aliases=aliases,
        )

    def scan(self, table: str, keys: dict[str, Any]) -> pl.DataFrame:
        """The rows of a large table that have the given keys."""
        path, schema = self.folder / f"{table}.parquet", self.layout.schema(table)
        if not path.exists():
            return pl.DataFrame(schema=schema)
        with reading(path):
            rows = (
                pl.scan_parquet(path, glob=False)
                .rename(self.aliases)
                .cast({key: schema[key] for key in self.grid})
            )
            return rows.filter(
                True, *(pl.col(key).eq_missing(value) for key, value in keys.items())
            ).collect()

    @cached_property
    def layout(self) -> Layout:
        return Layout(**self.manifest["layout"])

    @property
    def grid(self) -> list[str]:
        return list(self.layout.grid)

    @property
    def history_keys(self) -> list[str]:
        return self.layout.history_keys

    @property
    def model_keys(self) -> list[str]:
        """The columns that fix a model. Rows that agree on them are not independent draws of one."""
        return [*self.layout.model_keys, "model"]

    @cached_property
    def size_keys(self) -> list[str]:
        """The columns that move errors and bounds by themselves. `nodes` is one wherever a point fixes it."""
        sizes = pl.concat(rows.select(*distinct(*self.grid, "nodes")) for rows in self._generated).unique()
        fixed = len(sizes.drop_nulls("nodes")) <= len(self.points)
        return distinct(*(["nodes"] if fixed else []), *self.layout.size_keys)

    def among_varied(self, *keys: str) -> list[str]:
        return [key for key in distinct(*keys) if key in self.varied]

    @cached_property
    def ranked(self) -> pl.DataFrame:
        """The prediction rows that have scores."""
        return self.prediction.filter(pl.col("status") == "ok")

    @cached_property
    def points(self) -> pl.DataFrame:
        """The grid points that have rows. A grid with no keys is one point, with no columns but `point`."""
        keys = self.grid or ["point"]
        stored = (rows.with_columns(point=0) if not self.grid else rows for rows in self._generated)
        return pl.concat(rows.select(keys) for rows in stored).unique().sort(keys)

    @cached_property
    def varied(self) -> list[str]:
        """The grid keys that take several values. Of a key and the one that it follows from, only one is."""
        derived = [
            source if self.points[source].null_count() else key for key, source in self.layout.derived.items()
        ]
        return [key for key in self.grid if key not in derived and self.points[key].n_unique() > 1]

    @cached_property
    def estimators(self) -> list[str]:
        """Those that have rows, in the design's order."""
        return _ordered(self.estimation["estimator"], self.manifest["methods"]["estimation"])

    @cached_property
    def predictors(self) -> list[str]:
        return _ordered(self.ranked["predictor"], self.manifest["methods"]["prediction"])

    @property
    def _generated(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        return self.estimation, self.prediction


def distinct(*keys: str) -> list[str]:
    return list(dict.fromkeys(keys))


def _ordered(stored: pl.Series, planned: list[str]) -> list[str]:
    names = stored.unique().sort().to_list()
    return [name for name in distinct(*planned, *names) if name in names]


def measured_once(measure: Callable[[Results], Measured]) -> Callable[[Results], Measured]:
    """Let a finding, a figure and a table share one computation."""

    @wraps(measure)
    def remembered(results: Results) -> Measured:
        if measure not in results.measured:
            results.measured[measure] = measure(results)
        return results.measured[measure]

    return remembered
