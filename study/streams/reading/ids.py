"""Users' ids as node codes."""

import itertools

import numpy as np
import polars as pl

from study.arrays import Codes, Ints
from study.streams.reading.layout import SHEET_ERROR

MANY_IDS = 1 << 17
"""Fewer are sorted in much less time than it takes to load a kernel."""
MISSING = r"(?i)^(na|n/a|nan|-?inf|null|none|\\n|\?|-|<na>)$"
# A spreadsheet's 1.23457E+18, like a float's 1.2e+18, has lost the digits that told ids apart.
_ROUNDED = r"^\d[.,]\d{1,5}E\+(1[1-9]|[2-9]\d)$|^\d(\.\d{1,16})?e\+(1[6-9]|[2-9]\d)$"
# Spellings of a whole number: pandas' 7.0, a spreadsheet's 1,007, and R's and NumPy's 1e+05.
_WHOLE = r"^-?(\d+|[1-9]\d{0,2}([,\s]\d{3})+)(\.0+)?$"
_EXPONENT = r"^-?\d(\.\d+)?[eE]\+(0\d|1[0-5])$"


def compact(ids: pl.Series) -> pl.Series:
    """A block's ids as Int64 if each is a whole number's one plain spelling, and otherwise as text."""
    if ids.dtype.is_signed_integer():
        return ids.cast(pl.Int64)
    text = ids.cast(pl.String)
    if text.head(1).cast(pl.Int64, strict=False).has_nulls():
        return text
    integers = text.cast(pl.Int64, strict=False)
    # A sign sorts before every digit, and so does a leading zero.
    suspect = text.filter(text < "1")
    return text if integers.has_nulls() or _as_integers(suspect) is None else integers


def key_ids(blocks: list[pl.Series], numeric: bool | None) -> tuple[Codes, pl.Series]:
    """The blocks, end to end, as keys into a series of distinct ids in which an unusable id is null.

    `numeric` says whether 7.0 is the number 7. By default it is if every id is a number.
    """
    blocks = [block for block in blocks if len(block)]
    if all(block.dtype == pl.Int64 for block in blocks):
        keys, ids = _key_integers(pl.concat(blocks))
        return keys, ids.cast(pl.String) if numeric is False else ids
    keys, spellings = _key_text(pl.concat([block.cast(pl.String) for block in blocks]))
    ids = _clean(spellings, numeric)
    if ids.equals(spellings, check_dtypes=True):
        return keys, ids
    distinct = ids.unique()
    return find_codes(distinct, ids)[keys], distinct


def _key_integers(values: pl.Series) -> tuple[Codes, pl.Series]:
    low, high = values.to_frame("id").select(low=pl.min("id"), high=pl.max("id")).row(0)
    # Most files number their nodes densely, and then an id serves as its own key.
    if low >= 0 and high < len(values):
        keys = np.concatenate([part.to_numpy() for part in values.get_chunks()], dtype=np.int32)
        return keys, pl.Series("id", np.arange(high + 1))
    numbers = values.to_numpy()
    keys, firsts = _first_appearances(numbers)
    return keys, pl.Series("id", numbers[firsts])


def _key_text(cells: pl.Series) -> tuple[Codes, pl.Series]:
    """Keying hashes is faster than keying text. If two ids share a hash, the next seed parts them."""
    for seed in itertools.count():
        keys, firsts = _first_appearances(cells.hash(seed).reinterpret(signed=True).to_numpy())
        spellings = cells.gather(firsts).alias("id")
        same = pl.lit(spellings).gather(pl.col("key")) == pl.col("cell")
        if pl.LazyFrame({"key": keys, "cell": cells}).select(same.all()).collect().item():
            break
    return keys, spellings


def _first_appearances(values: Ints | Codes) -> tuple[Codes, Ints]:
    """Each value's key, counting up in order of first appearance, and where each key first occurs."""
    if len(values) > MANY_IDS:
        from study.streams.reading.numbering import first_appearances

        return first_appearances(values)
    _, firsts, keys = np.unique(values, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return np.argsort(order).astype(np.int32)[keys], firsts[order]


def renumber(src: Codes, dst: Codes, keys: int) -> Codes:
    """Overwrite keys with codes in order of first appearance, source first. Returns each code's key."""
    if 2 * len(src) > MANY_IDS:
        from study.streams.reading.numbering import renumber_ends

        order = np.empty(keys, np.int32)
        return order[: renumber_ends(src, dst, np.full(keys, -1, np.int32), order)]
    ends = np.column_stack([src, dst]).ravel()
    codes, firsts = _first_appearances(ends)
    src[:], dst[:] = codes[::2], codes[1::2]
    return ends[firsts]


def _as_integers(ids: pl.Series) -> pl.Series | None:
    """Integers if each id is an integer's one plain spelling, so that 007 stays apart from 7."""
    integers = ids.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(ids) else None


def _clean(ids: pl.Series, numeric: bool | None) -> pl.Series:
    """Ids without padding and in one Unicode form; null where an id cannot be trusted."""
    if ids.str.contains(r"^ | $|[^ -~]").any():
        ids = ids.str.strip_chars().str.normalize("NFC")
    ids = ids.set(ids.str.contains(rf"^$|\n|^{SHEET_ERROR}$|{_ROUNDED}"), None)
    if numeric is False or not (numeric or ids.str.contains(f"{_WHOLE}|{_EXPONENT}|{MISSING}").all()):
        return ids
    values = ids.cast(pl.Float64, strict=False)
    whole = ids.str.contains(_EXPONENT) & (values == values.floor()) & (values.abs() < 2**53)
    numbers = values.cast(pl.Int64, strict=False).cast(pl.String).zip_with(whole.fill_null(False), ids)
    numbered, missing = numbers.str.contains(_WHOLE), ids.str.contains(MISSING)
    if not (numeric or (numbered.any() and (numbered | missing).all())):
        return ids
    digits = numbers.str.normalize("NFKC").str.replace_all(r"\.0+$|[,\s]", "")
    # Among numbers, NA is a gap and no name.
    ids = digits.zip_with(numbered.fill_null(False), ids.set(missing.fill_null(False), None))
    return ids if (integers := _as_integers(ids)) is None else integers


def are_numbers(ids: pl.Series) -> bool:
    return ids.dtype.is_integer() or ids.str.contains(r"^-?\d+$").all()


def find_codes(known: pl.Series, ids: pl.Series) -> Codes:
    """The position of each id in `known`, or -1."""
    lookup = known.to_frame("id").with_row_index("code")
    found = ids.to_frame("id").join(lookup, on="id", how="left", maintain_order="left", nulls_equal=True)
    return found["code"].cast(pl.Int32).fill_null(-1).to_numpy()
