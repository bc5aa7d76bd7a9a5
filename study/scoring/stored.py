"""Scores that were made elsewhere, as a predictor."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.arrays import Bools, Codes, Floats, Ints
from study.errors import StudyError
from study.prediction.protocol import Predictor, Training
from study.streams.events import Events
from study.streams.queries import Queries
from study.streams.reading.blocks import LINE
from study.streams.reading.names import plain
from study.streams.reading.table import InputTable, open_table
from study.streams.simultaneous import group_by_source

_KEYS = ("query", "candidate")
_ROW = np.dtype([("query", np.int64), ("candidate", np.int32), ("score", np.float64)])
_SPOOLED_ROWS = 1 << 20
_WAY_OUT = "score the export's validation and test rows, and diagnose the export's folder"
_UNKNOWN = f"not among the candidates ({_WAY_OUT})"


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
        query = queries.positions()
        keys = query << 32 | queries.candidates
        if not len(self._keys):
            return np.full(len(keys), np.nan)
        found = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        return np.where(self._keys[found] == keys, self._scores[found], np.nan)


def company(events: Events, query: Ints) -> Ints:
    """How many other events have each query's source and time. The queries are positions, and do not fall."""
    span, group = _groups_around(events, query)
    return np.bincount(group)[group[query - span.start]] - 1


def answers_another(events: Events, query: Ints, candidate: Codes) -> Bools:
    """Whether each candidate is the destination of such another event, and not the query's own."""
    span, group = _groups_around(events, query)
    asked = group[query - span.start] << 32 | candidate
    return np.isin(asked, group << 32 | events.dst[span]) & (candidate != events.dst[query])


def _groups_around(events: Events, query: Ints) -> tuple[slice, Ints]:
    first, last = events.time[query[[0, -1]]]
    span = slice(events.time.searchsorted(first), events.time.searchsorted(last, "right"))
    return span, group_by_source(events.src[span], np.diff(events.time[span]) != 0)[1]


class SpooledScores(Predictor):
    """A table of `query`, `candidate` and `score` or `probability`, in any order and of any length.

    Its rows are sorted into files under `folder`, of which one is in memory at a time. Queries count from 1.

    Args:
        numbers: what the table calls each node, from 1.
        queries: the positions of the events that are ranked.
        width: the most candidates that a query has.
    """

    def __init__(self, source: Any, numbers: Ints, queries: range, width: int, folder: Path) -> None:
        table = _in_batches(open_table(source), source)
        self._name, self._numbers, self._folder = table.name, numbers, folder
        self._step, self._held = max(_SPOOLED_ROWS // width, 1), (-1, np.empty(0, _ROW))
        folder.mkdir()
        for block in _triple_blocks(table, _KEYS, _kind(table, _KEYS, ("score", "probability"))):
            asked = pl.col("query").is_between(queries.start + 1, queries.stop)
            self._refuse(block.filter(~asked | ~pl.col("candidate").is_between(1, len(numbers))), _UNKNOWN)
            for (number,), rows in block.group_by((pl.col("query") - 1) // self._step):
                with (folder / str(number)).open("ab") as file:
                    np.rec.fromarrays([column.to_numpy() for column in rows], _ROW).tofile(file)

    def fit(self, training: Training) -> None:
        """It was fitted elsewhere."""

    def replay(self, events: Events, queries: Queries) -> Floats:
        first, stop = queries.first, queries.first + len(queries)
        files = range(first // self._step, (stop - 1) // self._step + 1)
        given = np.concatenate([self._rows(number, first, stop) for number in files])
        query = queries.positions() + 1
        candidate = self._numbers[queries.candidates].astype(np.int32)
        asked = replace(queries, candidates=candidate, first=first + 1)
        scores = StoredScores(*(given[name] for name in _ROW.names or ())).replay(events, asked)
        if len(given) != len(scores) or np.isnan(scores).any():
            # A benchmark's own list may name a candidate twice, and then so may the table.
            wanted = pl.DataFrame({"query": query, "candidate": candidate})
            rows = pl.DataFrame({key: given[key].astype(np.int64) for key in _KEYS})
            self._refuse(wanted.filter(np.isnan(scores)), f"missing ({_WAY_OUT})")
            # An export adds rows to the lists of simultaneous queries, which are not ranked.
            alone = first + 1 + np.flatnonzero(company(events, np.arange(first, stop)) == 0)
            unasked = rows.join(wanted, on=_KEYS, how="anti", maintain_order="left")
            self._refuse(unasked.filter(pl.col("query").is_in(alone)), _UNKNOWN)
            once = wanted.filter(pl.struct(_KEYS).is_unique())
            self._refuse(rows.filter(pl.struct(_KEYS).is_duplicated()).join(once, on=_KEYS), "repeated")
        return scores

    def _rows(self, number: int, first: int, stop: int) -> np.ndarray:
        """Those of one file that are about the events from `first` to `stop`."""
        if number != self._held[0]:
            path = self._folder / str(number)
            rows = np.fromfile(path, _ROW) if path.exists() else np.empty(0, _ROW)
            self._held = number, rows[np.argsort(rows["query"], kind="stable")]
        rows = self._held[1]
        return rows[slice(*np.searchsorted(rows["query"], [first + 1, stop + 1]))]

    def _refuse(self, rows: pl.DataFrame, problem: str) -> None:
        if len(rows):
            query, candidate = rows.row(0)[:2]
            raise StudyError(f"{self._name}: query {query}, candidate {candidate} is {problem}")


def _in_batches(table: InputTable, source: Any) -> InputTable:
    """The reader takes whole columns from a Parquet file, and these may not fit in memory."""
    if table.form != "Parquet" or Path(source).suffix != ".parquet":
        return table
    from pyarrow.parquet import ParquetFile

    def read(columns: list[int], _: object) -> Iterator[pl.DataFrame]:
        names, line = {table.header[place]: str(place) for place in columns}, 1
        with ParquetFile(Path(source).expanduser(), pre_buffer=False) as file:
            for batch in file.iter_batches(_SPOOLED_ROWS, columns=list(names)):
                yield pl.DataFrame(batch).rename(names).with_row_index(LINE, offset=line)
                line += len(batch)

    return replace(table, read=read)


def read_triples(source: Any, keys: tuple[str, str], kinds: tuple[str, ...]) -> tuple[str, pl.DataFrame]:
    """The first of `kinds` that the source has, and its rows as the two whole-number keys and `value`."""
    table = open_table(source)
    kind = _kind(table, keys, kinds)
    rows = pl.concat(_triple_blocks(table, keys, kind))
    refuse_rows(rows.filter(~pl.struct(keys).is_first_distinct()), "repeated")
    return kind, rows


def _kind(table: InputTable, keys: tuple[str, str], kinds: tuple[str, ...]) -> str:
    header = [plain(name) for name in table.header]
    kind = next((name for name in kinds if name in header), None)
    if kind is None or not set(keys) <= set(header):
        raise StudyError(f"{table.name} needs the columns {keys[0]}, {keys[1]} and {' or '.join(kinds)}")
    return kind


def _triple_blocks(table: InputTable, keys: tuple[str, str], kind: str) -> Iterator[pl.DataFrame]:
    header = [plain(name) for name in table.header]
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
        yield rows.with_columns(pl.col(*keys).clip(-1e15, 1e15).cast(pl.Int64))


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
        raise StudyError(f"{count} {problem}: {named}{'; ...' if len(rows) > 3 else ''}")
