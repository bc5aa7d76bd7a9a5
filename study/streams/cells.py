"""Cells as spans of bytes. A large file's ids are numbered without ever becoming strings."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from study.arrays import Codes, Ints
from study.compiled import compiled

_PADDING = bytes(8)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CODE_BITS = np.uint64(29)
_BATCH = 128


class Cells(NamedTuple):
    """Cell j is `data[starts[j]:ends[j]]`. `data` ends with 8 spare bytes, so that it can be read in words."""

    data: np.ndarray
    starts: Ints
    ends: Ints

    @classmethod
    def from_series(cls, series: pl.Series) -> "Cells":
        array = series.cast(pl.String).to_arrow(compat_level=pl.CompatLevel.oldest())
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int64)[array.offset :][: len(array) + 1].copy()
        return cls(np.frombuffer(b"".join([data, _PADDING]), np.uint8), bounds[:-1], bounds[1:])

    def to_series(self) -> pl.Series:
        """Int64 if every cell is plain digits, otherwise text."""
        values = np.empty(len(self.starts), np.int64)
        if _parse_digits(*self, values):
            return pl.Series(values)
        offsets = np.concatenate([[0], np.cumsum(self.ends - self.starts)])
        return _strings(_packed(self.data, self.starts, offsets), offsets)


def split_regular(text: bytes, separator: str, width: int, columns: list[int]) -> list[Cells] | None:
    """The given columns of unquoted lines, unless a line has not `width` fields or a wanted cell is empty."""
    data = np.frombuffer(text + (b"" if text.endswith(b"\n") else b"\n") + _PADDING, np.uint8)
    starts, ends = _split_fields(data, ord(separator), width, np.array(columns))
    return [Cells(data, *bounds) for bounds in zip(starts, ends, strict=True)] if starts.size else None


class Spellings:
    """Gives each distinct cell a key, counting from zero.

    A slot of the open-addressed table is two words. The first holds a cell of up to 7 bytes itself, or a
    longer one's hash, which is then checked against the stored bytes. The second holds offset and key.
    """

    def __init__(self) -> None:
        self._slots = np.zeros((2, 2), np.uint64)
        self._data = np.zeros(8, np.uint8)
        self._offsets = np.zeros(1, np.int64)
        self._count = 0

    def keys(self, cells: Cells) -> Codes:
        most = self._count + len(cells.starts)
        if 3 * most > 2 * len(self._slots):
            larger = np.zeros((1 << (3 * most // 2).bit_length(), 2), np.uint64)
            _rehash(self._slots, larger)
            self._slots = larger
        self._data = _with_room(self._data, self._offsets[self._count] + len(cells.data))
        self._offsets = _with_room(self._offsets, most + 1)
        keys = np.empty(len(cells.starts), np.int32)
        store = self._data, _words(self._data), self._offsets
        self._count = _intern(*cells, _words(cells.data), self._slots, *store, self._count, keys)
        return keys

    def to_series(self) -> pl.Series:
        return _strings(self._data, self._offsets[: self._count + 1])


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    larger = np.zeros(2 * size, array.dtype)
    larger[: len(array)] = array
    return larger


def _words(data: np.ndarray) -> np.ndarray:
    """The little-endian 8-byte word that begins at each byte."""
    return np.ndarray(len(data) - 7, "<u8", data, strides=(1,))


def _strings(data: np.ndarray, offsets: Ints) -> pl.Series:
    buffers = pa.py_buffer(offsets), pa.py_buffer(data)
    return pl.Series(pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers))


@compiled
def _split_fields(data: np.ndarray, separator: int, width: int, columns: Ints) -> tuple[Ints, Ints]:
    marks = np.empty(len(data), np.int32)
    marks[0] = -1
    found, rows = np.uint64(1), 0
    # Without a branch: the end of a field of varying length cannot be predicted.
    for place in range(len(data)):
        byte = data[place]
        marks[found] = place
        found += np.uint64((byte == separator) | (byte == 10))
        rows += byte == 10
    regular = found == rows * width + 1
    starts, ends = np.empty((len(columns), rows), np.int64), np.empty((len(columns), rows), np.int64)
    for row in range(rows if regular else 0):
        regular &= data[marks[(row + 1) * width]] == 10
        for column in range(len(columns)):
            field = row * width + columns[column]
            starts[column, row], ends[column, row] = marks[field] + 1, marks[field + 1]
            regular &= marks[field] + 1 < marks[field + 1]
    kept = len(columns) if regular else 0
    return starts[:kept], ends[:kept]


@compiled
def _parse_digits(data: np.ndarray, starts: Ints, ends: Ints, values: Ints) -> bool:
    for cell in range(len(starts)):
        length = ends[cell] - starts[cell]
        value, plain = 0, length == 1 or (length <= 18 and data[starts[cell]] != 48)
        for place in range(np.uint64(starts[cell]), np.uint64(ends[cell])):
            digit = np.int64(data[place]) - 48
            plain &= np.uint64(digit) <= np.uint64(9)
            value = 10 * value + digit
        if not plain:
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


@intrinsic
def _prefetch(_: Any, address: Any) -> tuple[Any, Callable]:
    """Start loading an address into the cache, without waiting for it."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(3), flag(1)])

    return types.void(types.uint64), generate


@compiled
def _home(tag: np.uint64, mask: np.uint64) -> np.uint64:
    mixed = tag * _MIXER
    return (((mixed ^ (mixed >> np.uint64(32))) * _MIXER) >> np.uint64(32)) & mask


@compiled(inline="always")
def _tag(words: np.ndarray, start: int, length: int) -> np.uint64:
    """A slot's first word, which is never zero and tells lengths apart."""
    if length < 8:
        marker = np.uint64(1) << np.uint64(8 * length)
        return words[start] & (marker - np.uint64(1)) | marker
    mixed = words[start + length - 8] * _MIXER
    for place in range(start, start + length - 8, 8):
        mixed = (mixed ^ (mixed >> np.uint64(29)) ^ words[place]) * _MIXER
    return np.uint64(1 << 63) | np.uint64(length) << np.uint64(40) | mixed >> np.uint64(24)


@compiled
def _rehash(slots: np.ndarray, larger: np.ndarray) -> None:
    mask = np.uint64(len(larger) - 1)
    for old in range(len(slots)):
        if slots[old, 0]:
            slot = _home(slots[old, 0], mask)
            while larger[slot, 0]:
                slot = (slot + np.uint64(1)) & mask
            larger[slot, 0], larger[slot, 1] = slots[old, 0], slots[old, 1]


@compiled
def _intern(
    data: np.ndarray,
    starts: Ints,
    ends: Ints,
    words: np.ndarray,
    slots: np.ndarray,
    stored: np.ndarray,
    stored_words: np.ndarray,
    offsets: Ints,
    count: int,
    keys: Codes,
) -> int:
    mask = np.uint64(len(slots) - 1)
    tags, homes = np.empty(_BATCH, np.uint64), np.empty(_BATCH, np.uint64)
    # A batch at a time, so that its cache misses overlap.
    for first in range(0, len(starts), _BATCH):
        size = min(_BATCH, len(starts) - first)
        for step in range(size):
            tags[step] = _tag(words, starts[first + step], ends[first + step] - starts[first + step])
            homes[step] = _home(tags[step], mask)
            _prefetch(slots.ctypes.data + np.uint64(16) * homes[step])
        for step in range(size):
            _prefetch(stored.ctypes.data + (slots[homes[step], 1] >> _CODE_BITS))
        for step in range(size):
            start, length, slot = starts[first + step], ends[first + step] - starts[first + step], homes[step]
            while slots[slot, 0]:
                same = slots[slot, 0] == tags[step]
                if same and length >= 8:
                    offset = np.int64(slots[slot, 1] >> _CODE_BITS)
                    same = words[start + length - 8] == stored_words[offset + length - 8]
                    for place in range(0, length - 8, 8):
                        same &= words[start + place] == stored_words[offset + place]
                if same:
                    break
                slot = (slot + np.uint64(1)) & mask
            if not slots[slot, 0]:
                offset = offsets[count]
                for place in range(length):
                    stored[offset + place] = data[start + place]
                slots[slot, 0] = tags[step]
                slots[slot, 1] = np.uint64(offset if length >= 8 else 0) << _CODE_BITS | np.uint64(count)
                count += 1
                offsets[count] = offset + length
            keys[first + step] = slots[slot, 1] & ((np.uint64(1) << _CODE_BITS) - np.uint64(1))
    return count
