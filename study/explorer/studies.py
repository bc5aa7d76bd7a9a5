"""Several studies, each with its own layout, filtered and stacked as one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from study.errors import StudyError
from study.report.streams import CONDITIONS, SCORES
from study.report.text import plain
from study.results.summaries import BEST_GAP, MRR_GAP, NO_ESTIMATE
from study.results.tables import Results, distinct

Studies = Mapping[str, Results]
STUDY = "study"
POSITION = "position in study"
"""Leads from a stacked row back to the stored one. No grid key can have this name."""


@dataclass(frozen=True)
class RowKind:
    """The rows that one chart can hold.

    Attributes:
        table, kept, added: the stored table, the test that its rows pass, and further columns.
        series: the columns whose values are never drawn alike, nor summarised together.
        views: pairs of x and y. The chart opens on the first that has values.
        measures: what a list of rows shows.
    """

    table: str
    series: list[str]
    views: list[tuple[str, str]]
    measures: list[str]
    added: Sequence[pl.Expr] = ()
    kept: Sequence[pl.Expr] = ()

    @property
    def generated(self) -> bool:
        return self.table != "evaluation"


KINDS = {
    "prediction": RowKind(
        "prediction",
        ["predictor"],
        [("best_mrr", "avoidable"), ("entropy", "mrr")],
        ["avoidable", "hidden", "best_mrr", "mrr"],
        added=[BEST_GAP, MRR_GAP],
    ),
    "estimation": RowKind(
        "estimation",
        ["estimator"],
        [("cr_bound", "squared_error")],
        ["squared_error", "cr_bound", "entropy"],
        added=[NO_ESTIMATE.alias("no_estimate")],
    ),
    "real streams": RowKind(
        "evaluation",
        ["predictor", *CONDITIONS],
        [("predictor", "mrr")],
        ["mrr", "mrr_se", "validation_mrr", "hits10"],
        kept=[pl.col("analysis") == SCORES],
    ),
    "analyses of streams": RowKind(
        "evaluation",
        ["analysis", "predictor", *CONDITIONS],
        [("validation_mrr", "mrr")],
        ["mrr", "mrr_se", "validation_mrr", "hits10"],
        kept=[pl.col("analysis") != SCORES],
    ),
}
_TABLES = distinct(*(kind.table for kind in KINDS.values()))
_UNFILTERED = ("model", "replicate", "run", "analysis", "variant")


def read_studies(folders: list[Path]) -> tuple[dict[str, Results], list[str]]:
    """Each study by its folder's name, or by its path where two names are the same; and why others failed."""
    names, studies, problems = [folder.name for folder in folders], {}, []
    for folder in folders:
        if not folder.is_dir():
            problems.append(f"{folder} is no longer there. Start the explorer again with its new path.")
            continue
        try:
            studies[folder.name if names.count(folder.name) == 1 else str(folder)] = Results.read(folder)
        except (StudyError, OSError) as error:
            problems.append(str(error))
    return studies, problems


def filter_options(studies: Studies) -> dict[str, list[str]]:
    """As text, the values of each grid key, method and stream's condition that takes more than one."""
    options: dict[str, list[str]] = {}
    for table in _TABLES:
        for results in studies.values():
            rows, unsaid = getattr(results, table), (*_UNFILTERED, *implied_keys(results))
            for key in results.layout.keys(table):
                if key not in unsaid:
                    options[key] = distinct(*options.get(key, ()), *map(plain, rows[key].unique().sort()))
    return {key: values for key, values in options.items() if len(values) > 1}


def implied_keys(results: Results) -> list[str]:
    """The grid keys that were never set, or that vary only because another does."""
    points = results.points
    return [
        key
        for key in results.grid
        if key not in results.varied and (points[key].n_unique() > 1 or not points[key].count())
    ]


def filtered(results: Results, kept: Mapping[str, list[str]]) -> Results:
    """The rows whose keys read as one of the given texts. An empty list keeps all, as does an absent key."""
    tables = {}
    for table in _TABLES:
        rows = getattr(results, table)
        for key in results.layout.keys(table):
            if kept.get(key):
                values = [value for value in rows[key].unique() if plain(value) in kept[key]]
                wanted = pl.Series(values, dtype=rows[key].dtype).implode()
                tables[table] = rows = rows.filter(pl.col(key).is_in(wanted, nulls_equal=True))
    return replace(results, **tables) if tables else results


def stack(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """With the columns of all. One that holds different kinds of value in different frames becomes text."""
    kinds: dict[str, set] = {}
    for column in (column for frame in frames for column in frame):
        kinds.setdefault(column.name, set()).add("number" if column.dtype.is_numeric() else column.dtype)
    mixed = pl.selectors.by_name([name for name, found in kinds.items() if len(found) > 1], require_all=False)
    return pl.concat([frame.with_columns(mixed.cast(pl.String)) for frame in frames], how="diagonal_relaxed")


def stacked_rows(studies: Studies, kind: RowKind) -> pl.DataFrame:
    """The rows of all studies, after the study's name. A study with no such rows adds no columns."""
    frames = [
        getattr(results, kind.table)
        .with_row_index(POSITION)
        .filter(True, *kind.kept)
        .select(pl.lit(name).alias(STUDY), pl.all(), *kind.added)
        for name, results in studies.items()
    ]
    frames = [frame for frame in frames if len(frame)]
    return stack(frames) if frames else pl.DataFrame()


def stored_row(studies: Studies, kind: RowKind, row: Mapping[str, Any]) -> dict[str, Any]:
    """A stacked row with its own study's columns and types."""
    return getattr(studies[row[STUDY]], kind.table).row(row[POSITION], named=True)


def row_keys(studies: Studies, kind: RowKind, rows: pl.DataFrame) -> list[str]:
    """The columns that tell these rows apart, from the broadest. Being absent from a study is not enough."""
    keys = [STUDY, *kind.series]
    for results in studies.values():
        keys += [key for key in results.layout.keys(kind.table) if key not in implied_keys(results)]
    return [key for key in varying(rows, keys) if rows[key].drop_nulls().n_unique() > 1]


def listed_columns(studies: Studies, kind: RowKind, rows: pl.DataFrame, *charted: str) -> list[str]:
    """For a list of rows: whose they are, then the results, so that both are in view, then the other keys."""
    keys = row_keys(studies, kind, rows)
    names = distinct(*varying(rows, [STUDY]), kind.series[0], *kind.measures, *charted, *keys)
    return [name for name in names if name in rows.columns]


def varying(rows: pl.DataFrame, keys: Iterable[str]) -> list[str]:
    return [key for key in distinct(*keys) if key in rows.columns and rows[key].n_unique() > 1]
