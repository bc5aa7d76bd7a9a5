"""Users' ids as node codes."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import polars as pl

from study.arrays import Codes
from study.compiled import compiled
from study.streams.cells import Cells
from study.streams.layout import SHEET_ERROR
from study.streams.spellings import Spellings

_MISSING = r"(?i)^(na|n/a|nan|-?inf|null|none|\\n|\?|-|<na>)$"
# A spreadsheet's 1.23457E+18, like a float's 1.2e+18, has lost the digits that told ids apart.
_ROUNDED = r"^\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)$|^\d(\.\d{1,16})?e\+(1[6-9]|[2-9]\d)$"
_BLOCKS_IN_FLIGHT = 4


class IdColumns:
    """Collects the two id columns. `worker`, a single thread, looks ids up while the next block is split."""

    def __init__(self, worker: ThreadPoolExecutor) -> None:
        self._worker = worker
        self._spellings = Spellings()
        self._parts: tuple[list[Future], list[Future]] = ([], [])

    def add(self, columns: list[Cells]) -> None:
        for parts, cells in zip(self._parts, columns, strict=True):
            parts.append(self._worker.submit(self._spellings.keys, cells))
            if len(parts) > _BLOCKS_IN_FLIGHT:
                parts[-1 - _BLOCKS_IN_FLIGHT].result()

    def finish(self, keep_text: bool) -> tuple[Codes, Codes, pl.Series]:
        """Both columns as keys into a series of distinct ids, in which an unusable id is null."""
        first, second = (np.concatenate([part.result() for part in parts]) for parts in self._parts)
        self._parts = ([], [])
        spellings = self._spellings.to_series().alias("id")
        if spellings.dtype == pl.Int64:
            return first, second, spellings.cast(pl.String) if keep_text else spellings
        ids = _clean(spellings, keep_text)
        if ids.equals(spellings, check_dtypes=True):
            return first, second, ids
        distinct = ids.unique()
        keys = find_codes(distinct, ids)
        return keys[first], keys[second], distinct


def _as_integers(ids: pl.Series) -> pl.Series | None:
    """Integers if each id is an integer's one plain spelling, so that 007 stays apart from 7."""
    integers = ids.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(ids) else None


def _clean(ids: pl.Series, keep_text: bool) -> pl.Series:
    """Ids without padding and in one Unicode form; null where an id cannot be trusted."""
    if ids.str.contains(r"^ | $|[^ -~]").any():
        ids = ids.str.strip_chars().str.normalize("NFC")
    ids = ids.set(ids.str.contains(rf"^$|\n|^{SHEET_ERROR}$|{_ROUNDED}"), None)
    numbered = ids.str.contains(r"^-?\d+(\.0+)?$")
    if keep_text or not numbered.any() or not (numbered | ids.str.contains(_MISSING)).all():
        return ids
    # Among numbers, NA is a gap and no name, and 7.0 is how pandas writes a column that once had a gap.
    ids = ids.set(~numbered.fill_null(False), None).str.replace(r"\.0+$", "")
    return ids if (integers := _as_integers(ids)) is None else integers


def find_codes(known: pl.Series, ids: pl.Series) -> Codes:
    """The position of each id in `known`, or -1."""
    lookup = known.to_frame("id").with_row_index("code")
    found = ids.to_frame("id").join(lookup, on="id", how="left", maintain_order="left", nulls_equal=True)
    return found["code"].cast(pl.Int32).fill_null(-1).to_numpy()


@compiled
def renumber(src: Codes, dst: Codes, keys: int) -> Codes:
    """Overwrite keys with codes in order of first appearance, source first. Returns each code's key."""
    codes = np.full(keys, -1, np.int32)
    order = np.empty(keys, np.int32)
    count = 0
    for event in range(len(src)):
        for end in (src, dst):
            key = end[event]
            if codes[key] < 0:
                codes[key], order[count] = count, key
                count += 1
            end[event] = codes[key]
    return order[:count]
