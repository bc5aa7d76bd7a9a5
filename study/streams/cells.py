"""Cells as spans of bytes, so that a large file's ids and times never become strings."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from study.arrays import Ints
from study.compiled import compiled
from study.streams.machine import STRIDE, bit_count, lowest_bit, matches

PADDING = bytes(STRIDE)
_LINE_FEED = 10


class Cells(NamedTuple):
    """Cell j is `data[starts[j]:ends[j]]`. `data` ends with `PADDING`, so that it can be read in words."""

    data: np.ndarray
    starts: Ints
    ends: Ints

    @classmethod
    def from_series(cls, series: pl.Series) -> "Cells":
        array = series.cast(pl.String).to_arrow(compat_level=pl.CompatLevel.oldest())
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int64)[array.offset :][: len(array) + 1].copy()
        return cls(np.frombuffer(b"".join([data, PADDING]), np.uint8), bounds[:-1], bounds[1:])

    def to_series(self) -> pl.Series:
        """Int64 if every cell is a whole number's plain digits, otherwise text."""
        values = np.empty(len(self.starts), np.int64)
        if _parse_whole(words_of(self.data), self.starts, self.ends, values):
            return pl.Series(values)
        offsets = np.concatenate([[0], np.cumsum(self.ends - self.starts)])
        buffers = pa.py_buffer(offsets), pa.py_buffer(_packed(self.data, self.starts, offsets))
        return pl.Series(pa.LargeStringArray.from_buffers(len(self.starts), *buffers))


def split_regular(text: bytes, separator: str, width: int, columns: list[int]) -> list[Cells] | None:
    """The given columns of unquoted lines, unless a line has not `width` fields or a wanted cell is empty."""
    data = np.frombuffer(b"".join([text, b"" if text.endswith(b"\n") else b"\n", PADDING]), np.uint8)
    starts, ends = _split_fields(data, ord(separator), width, np.array(columns))
    return [Cells(data, *bounds) for bounds in zip(starts, ends, strict=True)] if starts.size else None


def words_of(data: np.ndarray) -> np.ndarray:
    """The little-endian 8-byte word that begins at each byte."""
    words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    words.flags.writeable = False
    return words


@compiled
def _split_fields(data: np.ndarray, separator: int, width: int, columns: Ints) -> tuple[Ints, Ints]:
    marks = np.empty(len(data) + 1, np.int32)
    marks[0] = -1
    found, rows = 1, 0
    for place in range(0, len(data) - STRIDE, STRIDE):
        address = data.ctypes.data + np.uint64(place)
        feeds = matches(address, np.uint8(_LINE_FEED))
        bits = feeds | matches(address, np.uint8(separator))
        rows += bit_count(feeds)
        stop = found + bit_count(bits)
        # Four at a time, surplus to be overwritten, because the exact count cannot be predicted.
        for group in range(found, stop, 4):
            for step in range(4):
                marks[np.uint64(group + step)] = place + lowest_bit(bits)
                bits &= bits - np.uint64(1)
        found = stop
    regular = found == rows * width + 1
    rows *= regular
    for row in range(rows):
        regular &= data[np.uint64(marks[np.uint64((row + 1) * width)])] == _LINE_FEED
    starts, ends = np.empty((len(columns), rows), np.int64), np.empty((len(columns), rows), np.int64)
    for column in range(len(columns)):
        first = columns[column]
        for row in range(rows):
            start, end = marks[np.uint64(first + row * width)] + 1, marks[np.uint64(first + row * width + 1)]
            starts[column, row], ends[column, row] = start, end
            regular &= start < end
    kept = len(columns) if regular else 0
    return starts[:kept], ends[:kept]


@compiled
def digits(word: np.uint64, length: int) -> np.int64:
    """The value of a word's first 1 to 8 bytes as decimal digits, or -1. All are converted at once."""
    value = (word ^ np.uint64(0x3030303030303030)) << np.uint64(64 - 8 * length)
    if (value | (value + np.uint64(0x0606060606060606))) & np.uint64(0xF0F0F0F0F0F0F0F0):
        return np.int64(-1)
    value = (value * np.uint64(10 << 8 | 1)) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    value = (value * np.uint64(100 << 16 | 1)) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return np.int64((value * np.uint64(10_000 << 32 | 1)) >> np.uint64(32))


@compiled
def is_plain(word: np.uint64, length: int) -> bool:
    """Whether a cell that begins with `word` is neither empty nor padded with zeros."""
    return (length == 1) | ((length > 1) & (word & np.uint64(255) != np.uint64(48)))


@compiled
def _parse_whole(words: np.ndarray, starts: Ints, ends: Ints, values: Ints) -> bool:
    for cell in range(len(starts)):
        length, word = ends[cell] - starts[cell], words[np.uint64(starts[cell])]
        if length > 18 or not is_plain(word, length):
            return False
        leading = (length - 1 & 7) + 1
        value = signs = digits(word, leading)
        for place in range(starts[cell] + leading, ends[cell], 8):
            part = digits(words[np.uint64(place)], 8)
            value, signs = value * 100_000_000 + part, signs | part
        if signs < 0:
            return False
        values[cell] = value
    return True


@compiled
def _packed(data: np.ndarray, starts: Ints, offsets: Ints) -> np.ndarray:
    packed = np.empty(offsets[-1], np.uint8)
    for cell in range(len(starts)):
        for step in range(offsets[cell + 1] - offsets[cell]):
            packed[offsets[cell] + step] = data[starts[cell] + step]
    return packed
