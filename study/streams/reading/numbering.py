"""Kernels that number millions of ids by first appearance. Only a large source loads them."""

import numpy as np

from study.arrays import Codes, Ints
from study.compiled import compiled, lean, lean_subroutine
from study.prefetch import prefetch


@compiled
def first_appearances(values: Ints) -> tuple[Codes, Ints]:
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


@lean_subroutine
def _home(value: int, bits: int) -> np.int64:
    return np.int64(np.uint64(value) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))


@lean_subroutine
def _slot(slots: Ints, value: int, bits: int) -> np.int64:
    slot = _home(value, bits)
    while slots[slot, 1] >= 0 and slots[slot, 0] != value:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@lean
def renumber_ends(src: Codes, dst: Codes, codes: Codes, order: Codes) -> int:
    """Overwrite keys with their `codes`, all -1 at first. Lists the keys in `order`, and returns how many."""
    count = 0
    for event in range(len(src)):
        for end in (src, dst):
            key = end[event]
            if codes[key] < 0:
                codes[key], order[count] = count, key
                count += 1
            end[event] = codes[key]
    return count
