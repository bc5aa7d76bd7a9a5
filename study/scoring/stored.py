"""Scores that were made elsewhere, as a predictor."""

from typing import Any

import numpy as np
import polars as pl

from study.arrays import Floats, Ints
from study.errors import StudyError
from study.prediction.protocol import Predictor, Training
from study.streams.events import Events
from study.streams.queries import Queries
from study.streams.reading.names import plain
from study.streams.reading.table import open_table


class StoredScores(Predictor):
    """Looks up `scores` by each one's `query`, an event's position, and `candidate`, a node's code."""

    def __init__(self, query: Ints, candidate: Ints, scores: Floats, *, rules_out: bool = False) -> None:
        keys = query.astype(np.int64) << 32 | candidate
        order = np.argsort(keys, kind="stable")
        self._keys, self._scores, self.rules_out = keys[order], scores[order], rules_out

    def fit(self, training: Training) -> None:
        """It was fitted elsewhere."""

    def replay(self, events: Events, queries: Queries) -> Floats:
        """NaN, which the scorer refuses, for a candidate that has no score."""
        query = np.repeat(np.arange(queries.first, queries.first + len(queries)), np.diff(queries.offsets))
        keys = query << 32 | queries.candidates
        found = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[found] == keys, self._scores[found], np.nan)


def read_triples(source: Any, keys: tuple[str, str], kinds: tuple[str, ...]) -> tuple[str, pl.DataFrame]:
    """The first of `kinds` that the source has, and its rows as the two whole-number keys and `value`."""
    table = open_table(source)
    header = [plain(name) for name in table.header]
    kind = next((name for name in kinds if name in header), None)
    if kind is None or not set(keys) <= set(header):
        raise StudyError(f"{table.name} needs the columns {keys[0]}, {keys[1]} and {' or '.join(kinds)}")
    blocks = []
    for block in table.blocks([header.index(name) for name in (*keys, kind)]):
        cells = [*block.ids, *block.times]
        rows = pl.DataFrame(dict(zip((*keys, "value"), map(_numbers, cells), strict=True)))
        for name, column, text in zip((*keys, kind), rows, cells, strict=True):
            good = (column.is_finite() & ((column == column.floor()) | (name == kind))).fill_null(False)
            if not good.all():
                bad, wanted = (~good).arg_true()[0], "finite" if name == kind else "whole"
                where = f"{keys[0]} {cells[0][bad]}, {keys[1]} {cells[1][bad]}"
                raise table.error(
                    block.lines[bad], f"{name} {text[bad]!r} is not a {wanted} number ({where})"
                )
        blocks.append(rows.with_columns(pl.col(*keys).clip(-1e15, 1e15).cast(pl.Int64)))
    rows = pl.concat(blocks)
    refuse_rows(rows.filter(~pl.struct(keys).is_first_distinct()), "repeated")
    return kind, rows


def _numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def refuse_rows(rows: pl.DataFrame, problem: str) -> None:
    """Name the first few of `rows` by their first two columns, if there are any."""
    if len(rows):
        first, second = rows.columns[:2]
        named = "; ".join(f"{first} {row[0]}, {second} {row[1]}" for row in rows.head(3).rows())
        count = "1 row is" if len(rows) == 1 else f"{len(rows):,} rows are"
        raise StudyError(f"{count} {problem}: {named}{'; ...' * (len(rows) > 3)}")
