"""A key for each distinct cell."""

import numpy as np
import polars as pl

from study.arrays import Codes, Ints
from study.compiled import compiled
from study.streams.cells import PADDING, Cells, digits, is_plain, words_of
from study.streams.machine import prefetch

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CODE_BITS = np.uint64(29)
_BATCH = 128
_SMALL_DIGITS = 7


class Spellings:
    """Gives each distinct cell a key, counting from zero.

    Small whole numbers index an array, and all else goes to an open-addressed table whose slots are two
    words. The first holds a cell of up to 7 bytes itself, or a longer one's hash, which is then checked
    against the stored bytes. The second holds offset and key.
    """

    def __init__(self) -> None:
        self._small = np.zeros(10**_SMALL_DIGITS, np.int32)
        self._slots = np.zeros((2, 2), np.uint64)
        self._data = np.zeros(len(PADDING), np.uint8)
        self._offsets = np.zeros(1, np.int64)
        self._count = self._hashed = 0

    def keys(self, cells: Cells) -> Codes:
        self._data = _with_room(self._data, self._offsets[self._count] + len(cells.data))
        self._offsets = _with_room(self._offsets, self._count + len(cells.starts) + 1)
        keys = np.empty(len(cells.starts), np.int32)
        words, store = words_of(cells.data), (self._data, self._offsets)
        self._count, left = _index_small(*cells, words, self._small, *store, self._count, keys)
        if left:
            others = slice(None) if left == len(keys) else np.flatnonzero(keys < 0)
            keys[others] = self._hash(Cells(cells.data, cells.starts[others], cells.ends[others]))
        return keys

    def _hash(self, cells: Cells) -> Codes:
        most = self._hashed + len(cells.starts)
        if 3 * most > 2 * len(self._slots):
            larger = np.zeros((1 << (3 * most // 2).bit_length(), 2), np.uint64)
            _rehash(self._slots, larger)
            self._slots = larger
        keys = np.empty(len(cells.starts), np.int32)
        store = self._data, words_of(self._data), self._offsets
        count = _intern(*cells, words_of(cells.data), self._slots, *store, self._count, keys)
        self._count, self._hashed = count, self._hashed + count - self._count
        return keys

    def to_series(self) -> pl.Series:
        """The cell of each key."""
        data = self._data[: self._offsets[self._count] + len(PADDING)]
        data.flags.writeable = False
        return Cells(data, self._offsets[: self._count], self._offsets[1 : self._count + 1]).to_series()


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    larger = np.zeros(2 * size, array.dtype)
    larger[: len(array)] = array
    return larger


@compiled
def _index_small(
    data: np.ndarray,
    starts: Ints,
    ends: Ints,
    words: np.ndarray,
    small: Codes,
    stored: np.ndarray,
    offsets: Ints,
    count: int,
    keys: Codes,
) -> tuple[int, int]:
    """Key the small whole numbers, and give the rest -1. Returns the counts of keys and of the rest."""
    left = 0
    for cell in range(len(starts)):
        length, word = ends[cell] - starts[cell], words[np.uint64(starts[cell])]
        keys[cell] = digits(word, length) if length <= _SMALL_DIGITS and is_plain(word, length) else -1
        left += keys[cell] < 0
    for cell in range(len(starts)):
        prefetch(small.ctypes.data + np.uint64(4 * keys[min(cell + 32, len(keys) - 1)]))
        if keys[cell] >= 0:
            number = np.uint64(keys[cell])
            if small[number] == 0:
                offsets[count + 1] = offsets[count] + ends[cell] - starts[cell]
                for place in range(ends[cell] - starts[cell]):
                    stored[offsets[count] + place] = data[starts[cell] + place]
                count += 1
                small[number] = count
            keys[cell] = small[number] - 1
    return count, left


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
            prefetch(slots.ctypes.data + np.uint64(16) * homes[step])
        for step in range(size):
            prefetch(stored.ctypes.data + (slots[homes[step], 1] >> _CODE_BITS))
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
