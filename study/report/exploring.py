"""What the explorer computes and draws, apart from its widgets."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from study.arrays import Bools, Floats
from study.report.marks import cloud, curves, quartiles, thinned
from study.report.scales import Scale, frame
from study.report.style import canvas, distinct_looks, graded_looks
from study.report.text import plain, symbol
from study.results.summaries import MRR_GAP, NO_ESTIMATE, across_models, summarise
from study.results.tables import Results

_MOST_COLOURS = 12


def read_studies(folders: list[Path]) -> dict[str, Results]:
    """Each study by its folder's name, or by its whole path where two names are the same."""
    names = [folder.name for folder in folders]
    return {
        name if names.count(name) == 1 else str(folder): Results.read(folder)
        for name, folder in zip(names, folders, strict=True)
    }


def filter_options(studies: dict[str, Results]) -> dict[str, list]:
    """The values of each grid key, method, stream and schedule that takes more than one."""
    first = next(iter(studies.values()))
    joined = replace(
        first,
        estimation=pl.concat(results.estimation for results in studies.values()),
        prediction=pl.concat(results.prediction for results in studies.values()),
    )
    options = {key: joined.points[key].unique().sort().to_list() for key in joined.varied}
    runs = pl.concat(results.evaluation for results in studies.values())
    options |= {
        "estimator": joined.estimators,
        "predictor": sorted({*joined.predictors, *runs["predictor"].unique()}),
        **{key: runs[key].unique().sort().to_list() for key in ("data", "schedule")},
    }
    return {key: values for key, values in options.items() if len(values) > 1}


def stacked_rows(studies: dict[str, Results], table: str) -> pl.DataFrame:
    """The "estimation" or "prediction" rows of all studies, without the columns that are empty."""
    rows = pl.concat(
        results.estimation.select(pl.lit(name).alias("study"), pl.all(), no_estimate=NO_ESTIMATE)
        if table == "estimation"
        else results.ranked.select(pl.lit(name).alias("study"), pl.all(), MRR_GAP)
        for name, results in studies.items()
    )
    grid = next(iter(studies.values())).grid
    return rows.select(
        column.name for column in rows if column.name in grid or column.count() or not len(rows)
    )


class Chart:
    """One column against another. Along a grid key it shows quartiles across models, and otherwise rows."""

    def __init__(
        self, results: Results, rows: pl.DataFrame, x: str, y: str, colour: str, log_x: bool, log_y: bool
    ) -> None:
        self._rows, self._columns = rows, (x, y)
        log_x, log_y = log_x and not (rows[x] < 0).any(), log_y and not (rows[y] < 0).any()
        values = rows[colour].unique().sort().to_list()
        looks = graded_looks(values) if rows[colour].dtype.is_numeric() else distinct_looks(values)
        named = values[:: -(-len(values) // _MOST_COLOURS)]
        prefix = f"{symbol(colour)} = " * rows[colour].dtype.is_numeric()
        summarised = x in results.grid and y not in (*results.history_keys, colour)
        legend = {prefix + plain(key): replace(looks[key], line="-" * summarised) for key in named}
        _, (axes,) = canvas(1, legend=legend, height=2.6, wide=True)
        self.axes: Axes = axes

        if summarised:
            # Methods and studies are never averaged together: each pair has its own curve.
            apart = [
                key for key in ("study", "estimator", "predictor") if key in rows.columns and key != colour
            ]
            summary = across_models(results, rows, list(dict.fromkeys([*apart, colour, x])), quartiles=[y])
            self._x = Scale.of(symbol(x), log=log_x, marked=summary[x].drop_nulls().unique().to_list())
            self._y = Scale.of(y, quartiles(y).of(summary), log=log_y)
            for part in summary.partition_by(apart):
                curves(axes, part, (x, self._x), (quartiles(y), self._y), colour, looks)
            self.caption = (
                f"Medians and quartiles across the models of {len(rows):,} rows, for each study and method."
            )
        else:
            shown, sampled = thinned(rows, 3)
            self._x, self._y = Scale.of(x, shown[x], log=log_x), Scale.of(y, shown[y], log=log_y)
            frame(axes, self._x, self._y)
            cloud(axes, shown, (x, self._x), (y, self._y), colour, looks)
            crosses = " Crosses have no estimate." * (
                "no_estimate" in rows.columns and rows["no_estimate"].any()
            )
            self.caption = f"One point for each of {len(rows):,} rows.{crosses}{sampled}"

    def rows_within(self, inside: Callable[[Floats, Floats], Bools]) -> pl.DataFrame:
        """The rows for which `inside` holds, given their coordinates on the axes."""
        x, y = self._columns
        return self._rows.filter(
            np.asarray(inside(self._x.place(self._rows[x]), self._y.place(self._rows[y])))
        )


def comparable(first: Results, second: Results) -> dict[str, tuple[str, str]]:
    """The measures that both studies have, by label, as (table, column)."""
    ours, theirs = summarise(first), summarise(second)
    return {
        f"{table}: {column}": (table, column)
        for table in ours
        if table in theirs
        for column in ours[table].columns
        if column.endswith(("_mean", "_median")) and ours[table][column].count()
    }


def compare(first: Results, second: Results, table: str, column: str) -> pl.DataFrame:
    """One measure at the settings that both studies ran, each side with its uncertainty and count.

    A key that each study holds fixed is not matched on: it is what the studies compare.
    """
    stem, _, kind = column.rpartition("_")
    beside = ("_se", "_sd", "_count") if kind == "mean" else ("_q25", "_q75")
    sides = [summarise(results)[table] for results in (first, second)]
    keys = [key for key in first.layout.keys(table) if key in sides[0].columns]
    fixed = [key for key in keys if all(side[key].n_unique() == 1 for side in sides)]
    differing = [key for key in fixed if sides[0][key][0] != sides[1][key][0]]
    keys = [key for key in keys if key not in fixed]
    counts = ["runs"] if table == "evaluation" else ["models"] * (kind != "mean")
    shown = {key: key for key in differing} | {kind: column}
    shown |= {end[1:]: stem + end for end in beside if stem + end in sides[0].columns}
    shown |= {name: name for name in counts}
    ours, theirs = (
        side.select(*keys, **{f"{letter} {name}": source for name, source in shown.items()})
        for letter, side in zip("AB", sides, strict=True)
    )
    both = (
        ours.join(theirs, on=keys, nulls_equal=True, maintain_order="left") if keys else ours.hstack(theirs)
    )
    leading = [*keys, f"A {kind}", f"B {kind}"]
    difference = (pl.col(f"B {kind}") - pl.col(f"A {kind}")).fill_nan(None)
    return both.select(*leading, difference.alias("difference"), pl.exclude(leading))
