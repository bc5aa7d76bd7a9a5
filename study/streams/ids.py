"""Users' ids as node codes."""

import numpy as np
import polars as pl

from study.arrays import Codes

_MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-", "<na>"]
_SLICE = 1 << 20


class IdColumns:
    """Collects the two id columns block by block, holding each distinct spelling once."""

    def __init__(self, textual: bool) -> None:
        self._textual = textual
        self._categories = pl.Categories.random()
        self._parts: tuple[list[pl.Series], list[pl.Series]] = ([], [])
        self._numeric = True

    def add(self, first: pl.Series, second: pl.Series) -> None:
        for parts, cells in zip(self._parts, (first, second), strict=True):
            self._numeric &= self._textual or cells.dtype.is_numeric()
            parts.append(cells.cast(pl.String).cast(pl.Categorical(self._categories)))

    def finish(self) -> tuple[Codes, Codes, pl.Series]:
        """Both columns as keys into a series of distinct ids, in no particular order. An unusable id is null."""
        spellings = self._categories.to_series()
        first, second = (
            np.concatenate([part.to_physical().to_numpy() for part in parts]).view(np.int32)
            for parts in self._parts
        )
        self._parts = ([], [])
        ids = _clean(spellings, self._numeric)
        if ids.n_unique() == len(ids):
            return first, second, ids
        distinct = ids.unique()
        keys = find_codes(distinct, ids)
        return keys[first], keys[second], distinct


def _clean(spellings: pl.Series, numeric: bool) -> pl.Series:
    """Ids without padding, as integers if each is an integer's one plain spelling, so 007 stays text."""
    ids = spellings.str.strip_chars().str.normalize("NFC")
    unusable = (ids == "") | ids.str.contains("\n")
    # A spreadsheet's 1.23457E+18 has lost the digits that told ids apart.
    unusable |= ids.str.contains(r"^\d\.\d{1,5}E\+\d\d$|^\d(\.\d{1,16})?e\+(1[6-9]|[2-9]\d)$")
    missing = ids.str.to_lowercase().is_in(_MISSING)
    # A column that once held a gap comes back from pandas as floats.
    if numeric and (ids.str.contains(r"^-?\d+(\.0+)?$") | missing | unusable).all() and not missing.all():
        ids, unusable = ids.str.replace(r"\.0+$", ""), unusable | missing
        integers = ids.cast(pl.Int64, strict=False)
        if (integers.cast(pl.String).eq_missing(ids) | unusable).all():
            ids = integers
    return ids.set(unusable, None).alias("id")


def find_codes(known: pl.Series, ids: pl.Series) -> Codes:
    """The position of each id in `known`, or -1."""
    lookup = known.to_frame("id").with_row_index("code")
    found = ids.to_frame("id").join(lookup, on="id", how="left", maintain_order="left", nulls_equal=True)
    return found["code"].cast(pl.Int32).fill_null(-1).to_numpy()


def first_appearances(src: Codes, dst: Codes, keys: int) -> Codes:
    """The keys that occur, in order of first appearance, source before destination."""
    never = 2 * len(src)
    first = np.full(keys, never, np.int32)
    for start in range(0, len(src), _SLICE):
        turns = np.arange(2 * start, min(2 * (start + _SLICE), never), 2, dtype=np.int32)
        np.minimum.at(first, src[start : start + _SLICE], turns)
        np.minimum.at(first, dst[start : start + _SLICE], turns + np.int32(1))
    used = np.flatnonzero(first < never).astype(np.int32)
    return used[np.argsort(first[used])]
