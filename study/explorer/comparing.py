"""One measure of two studies, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from study.errors import StudyError
from study.explorer.studies import Studies, implied_keys, stack, varying
from study.report.streams import error_note
from study.report.table import Cell, ReportTable, error_cell, number_cell, plain_cell, quartiles_cell
from study.report.text import counted, listed, plain, symbol
from study.results.summaries import evaluation_summary, summarise
from study.results.tables import Results, distinct

_LEADING = ("avoidable", "hidden", "best_mrr", "mrr", "squared_error")


class Measure(NamedTuple):
    table: str
    column: str
    statistic: str

    @property
    def summary(self) -> str:
        return f"{self.column}_{self.statistic}"

    def __str__(self) -> str:
        return f"{self.table}: {self.statistic} {self.column}"


def measures(studies: Studies) -> list[Measure]:
    """All that any study has: first those that several have, and among them the usual ones."""
    found = [
        Measure(table, *column.name.rsplit("_", 1))
        for results in studies.values()
        for table, summary in summarise(results).items()
        for column in summary.drop(results.grid, strict=False)
        if column.name.endswith(("_mean", "_median")) and column.count()
    ]
    order = [*_LEADING, *(measure.column for measure in found)]
    return sorted(
        dict.fromkeys(found), key=lambda measure: (found.count(measure) < 2, order.index(measure.column))
    )


@dataclass(frozen=True)
class _Side:
    """One study's summary: its keys, then the measure's columns under names that start with its letter."""

    letter: str
    rows: pl.DataFrame
    varied: list[str]
    fixed: dict[str, Any]

    def values(self, key: str) -> set[str]:
        return {*map(plain, self.rows[key])} if key in self.rows.columns else set()


def compare(first: Results, second: Results, measure: Measure) -> ReportTable:
    """The measure at the settings that both studies ran. Its title says how the studies differ.

    A key that a study holds at a value which the other lacks is not matched on: it is what they compare.

    Raises:
        StudyError: with the reason, if they cannot be compared.
    """
    a, b = sides = _side("A", first, measure), _side("B", second, measure)
    varied = distinct(*a.varied, *b.varied)
    matched = [
        key for key in varied if a.values(key) & b.values(key) or (key in a.varied and key in b.varied)
    ]
    own = [[key for key in side.varied if key not in matched] for side in sides]
    if all(own):
        raise StudyError(
            f"Only A varies {listed(own[0])}, and only B {listed(own[1])}. "
            "Filter those of one study to a single value each."
        )
    differing = {
        side.letter: {
            key: value
            for key, value in side.fixed.items()
            if key not in matched and plain(value) != plain(other.fixed.get(key))
        }
        for side, other in ((a, b), (b, a))
    }
    both = _joined(sides, matched, differing)
    if both.is_empty():
        raise StudyError(f"A and B have no setting of {listed(matched)} in common.")

    difference = (pl.col(f"B {measure.summary}") - pl.col(f"A {measure.summary}")).fill_nan(None)
    both = both.select(*varied, pl.exclude(varied), difference.alias("B minus A"))
    count = "Runs" if measure.table == "evaluation" else "Models"
    note = f"{counted(len(both), 'setting')} compared, of {len(a.rows):,} in A and {len(b.rows):,} in B."
    note += f" {_legend(measure, both)}"
    if measure == ("evaluation", "mrr", "mean"):
        note += f" {error_note(pl.concat(map(evaluation_summary, (first, second))))}"
    return ReportTable(
        "compared",
        _contrast(differing),
        note,
        both,
        varied,
        {letter: _value_cell(f"{letter} {measure.column}", measure, both) for letter in "AB"}
        | {"B minus A": number_cell("B minus A")}
        | {f"{count} in {letter}": plain_cell(f"{letter} count") for letter in "AB"},
    )


def _joined(sides: Sequence[_Side], on: list[str], differing: dict[str, dict[str, Any]]) -> pl.DataFrame:
    frames = [
        side.rows.select(
            *distinct(*on, *side.varied),
            *(pl.lit(value).alias(f"{side.letter} {key}") for key, value in differing[side.letter].items()),
            pl.selectors.starts_with(f"{side.letter} "),
        )
        for side in sides
    ]
    # Stacking gives a shared key one type on both sides.
    stacked, split = stack(frames), len(frames[0])
    ours, theirs = stacked[:split].select(frames[0].columns), stacked[split:].select(frames[1].columns)
    if not on:
        return ours.join(theirs, how="cross", maintain_order="left_right")
    return ours.join(theirs, on=on, nulls_equal=True, maintain_order="left_right")


def _side(letter: str, results: Results, measure: Measure) -> _Side:
    summary = summarise(results).get(measure.table, pl.DataFrame())
    if measure.summary not in summary.columns or not summary[measure.summary].count():
        raise StudyError(
            f"{letter} has no {measure.column} among the {measure.table} rows that pass the filters."
        )
    ends = ("mean", "se") if measure.statistic == "mean" else ("median", "q25", "q75")
    names = [name for end in ends if (name := f"{measure.column}_{end}") in summary.columns]
    count = next(name for name in (f"{measure.column}_count", "models", "runs") if name in summary.columns)
    keys = [key for key in results.layout.keys(measure.table) if key in summary.columns]
    keys = [key for key in keys if key not in implied_keys(results)]
    rows = summary.drop_nulls(measure.summary).select(
        *keys, pl.col(names).name.prefix(f"{letter} "), pl.col(count).alias(f"{letter} count")
    )
    varied = varying(rows, keys)
    fixed = {key: rows[key][0] for key in keys if key not in varied}
    return _Side(letter, rows, varied, _design(results, measure.table) | fixed)


def _design(results: Results, table: str) -> dict[str, Any]:
    """What sets a table's rows without being one of their keys."""
    design = results.manifest["design"]
    settings = {"seed": design.get("seed", 0)}
    if table != "evaluation":
        settings["mechanism"] = str(design.get("mechanism", results.layout.family))
    if table == "prediction":
        settings["negatives"] = listed(results.ranked["negatives"].drop_nulls().unique().sort().to_list())
    return settings


def _contrast(settings: dict[str, dict[str, Any]]) -> str:
    said = [
        f"{letter} has " + listed([f"{symbol(key)} = {plain(value)}" for key, value in own.items()])
        for letter, own in settings.items()
        if own
    ]
    return "; ".join(said) or "A and B agree in all that each holds fixed"


def _value_cell(column: str, measure: Measure, numbers: pl.DataFrame) -> Cell:
    if measure.statistic == "median":
        return quartiles_cell(column)
    if f"{column}_se" in numbers.columns:
        return error_cell(f"{column}_mean", f"{column}_se")
    return number_cell(f"{column}_mean")


def _legend(measure: Measure, numbers: pl.DataFrame) -> str:
    if measure.statistic == "median":
        return f"Medians of {measure.column} across models, with quartiles in brackets."
    errors = [column for column in numbers if column.name.endswith(f" {measure.column}_se")]
    spread = ", ± one standard error" if any((column > 0).any() for column in errors) else ""
    return f"Means of {measure.column}{spread}."
