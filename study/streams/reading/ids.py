"""Users' ids as node codes."""

import itertools

import numpy as np
import polars as pl

from study.arrays import Codes, Ints
from study.compiled import compiled
from study.prefetch import prefetch
from study.streams.reading.layout import SHEET_ERROR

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


def key_ids(blocks: list[pl.Series], keep_text: bool) -> tuple[Codes, pl.Series]:
    """The blocks, end to end, as keys into a series of distinct ids in which an unusable id is null."""
    blocks = [block for block in blocks if len(block)]
    if all(block.dtype == pl.Int64 for block in blocks):
        keys, ids = _key_integers(pl.concat(blocks))
        return keys, ids.cast(pl.String) if keep_text else ids
    keys, spellings = _key_text(pl.concat([block.cast(pl.String) for block in blocks]))
    ids = _clean(spellings, keep_text)
    if ids.equals(spellings, check_dtypes=True):
        return keys, ids
    distinct = ids.unique()
    return find_codes(distinct, ids)[keys], distinct


def _key_integers(values: pl.Series) -> tuple[Codes, pl.Series]:
    low, high = values.to_frame("id").select(low=pl.min("id"), high=pl.max("id")).row(0)
    # Most files number their nodes densely, and then an id serves as its own key.
    if low >= 0 and high < len(values):
        return np.concatenate([part.to_numpy() for part in values.get_chunks()], dtype=np.int32), pl.Series(
            "id", np.arange(high + 1)
        )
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


@compiled
def _first_appearances(values: Ints) -> tuple[Codes, Ints]:
    """Each value's key, and where each key first occurs. Several times faster than Arrow's or Polars' own."""
    keys, firsts = np.empty(len(values), np.int32), np.empty(len(values), np.int64)
    count, bits, position = 0, 10, 0
    while position < len(values):
        # An open-addressed table of values and their keys, built anew when it is half full.
        bits += 2
        slots = np.full((1 << bits, 2), -1)
        for key in range(count):
            slot = _slot(slots, values[firsts[key]], bits)
            slots[slot, 0], slots[slot, 1] = values[firsts[key]], key
        while position < len(values) and 2 * count < len(slots):
            prefetch(slots, 2 * _home(values[min(position + 16, len(values) - 1)], bits))
            slot = _slot(slots, values[position], bits)
            if slots[slot, 1] < 0:
                slots[slot, 0], slots[slot, 1], firsts[count] = values[position], count, position
                count += 1
            keys[position] = slots[slot, 1]
            position += 1
    return keys, firsts[:count].copy()


@compiled(inline="always")
def _home(value: int, bits: int) -> np.int64:
    return np.int64(np.uint64(value) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))


@compiled(inline="always")
def _slot(slots: Ints, value: int, bits: int) -> np.int64:
    slot = _home(value, bits)
    while slots[slot, 1] >= 0 and slots[slot, 0] != value:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


def _as_integers(ids: pl.Series) -> pl.Series | None:
    """Integers if each id is an integer's one plain spelling, so that 007 stays apart from 7."""
    integers = ids.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(ids) else None


def _clean(ids: pl.Series, keep_text: bool) -> pl.Series:
    """Ids without padding and in one Unicode form; null where an id cannot be trusted."""
    if ids.str.contains(r"^ | $|[^ -~]").any():
        ids = ids.str.strip_chars().str.normalize("NFC")
    ids = ids.set(ids.str.contains(rf"^$|\n|^{SHEET_ERROR}$|{_ROUNDED}"), None)
    if keep_text or not ids.str.contains(f"{_WHOLE}|{_EXPONENT}|{MISSING}").all():
        return ids
    values = ids.cast(pl.Float64, strict=False)
    whole = (ids.str.contains(_EXPONENT) & (values == values.floor()) & (values.abs() < 2**53)).fill_null(
        False
    )
    numbers = values.cast(pl.Int64, strict=False).cast(pl.String).zip_with(whole, ids)
    numbered = numbers.str.contains(_WHOLE)
    if not numbered.any() or not (numbered | ids.str.contains(MISSING)).all():
        return ids
    # Among numbers, NA is a gap and no name.
    ids = (
        numbers.set(~numbered.fill_null(False), None)
        .str.normalize("NFKC")
        .str.replace_all(r"\.0+$|[,\s]", "")
    )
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
