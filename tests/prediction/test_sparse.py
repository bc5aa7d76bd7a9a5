from collections import Counter
from itertools import product

import numpy as np
import pytest

from study.prediction import sparse
from study.prediction.sparse import EMPTY, find, insert, is_sound, new_table, packed_copy, reserve, size, span


@pytest.fixture(autouse=True)
def eager_compaction(monkeypatch):
    monkeypatch.setattr(sparse, "MIN_ABANDONED", 0)


def count_pairs(table, rows, keys):
    reserve(table, rows)
    for row, key in zip(rows.tolist(), keys.tolist(), strict=True):
        table.values[insert(table, row, key), 1] += 1


@pytest.mark.parametrize("nodes", [1, 7, 100])
def test_table_agrees_with_a_dictionary_through_growth_and_compaction(nodes):
    rng = np.random.default_rng(nodes)
    table, truth = new_table(nodes, blank=(-np.inf, 0.0)), Counter()
    for _ in range(60):
        rows, keys = (nodes * rng.random((2, rng.integers(200))) ** 2).astype(np.int32)
        count_pairs(table, rows, keys)
        truth.update(zip(rows.tolist(), keys.tolist(), strict=True))
    for row in range(nodes):
        slots = [slot for slot in range(*span(table, row)) if table.keys[slot] != EMPTY]
        walked = {table.keys[slot]: table.values[slot].tolist() for slot in slots}
        assert walked == {key: [-np.inf, count] for (r, key), count in truth.items() if r == row}
        assert size(table, row) == len(walked)
        assert [key for key in range(nodes) if find(table, row, key) != EMPTY] == sorted(walked)


def test_abandoned_blocks_are_reused_when_all_rows_grow_together():
    nodes = 300
    table = new_table(nodes, blank=(0.0, 0.0))
    for key in range(100):
        count_pairs(table, np.arange(nodes), np.full(nodes, key))
    # The last two blocks of every row take 2.3 slots a key, and all its blocks 3.8.
    assert len(table.keys) < 2.5 * 100 * nodes


def test_an_insert_that_was_not_reserved_raises():
    with pytest.raises(IndexError, match="not reserved"):
        insert(new_table(3, blank=(0.0,)), 1, 2)


def test_a_packed_copy_is_sound_until_any_of_its_bookkeeping_changes():
    rng, table = np.random.default_rng(0), new_table(9, blank=(0.0, 0.0))
    assert is_sound(packed_copy(table), 9)
    count_pairs(table, *rng.integers(8, size=(2, 40)))
    assert is_sound(packed_copy(table), 9)
    assert not is_sound(packed_copy(table), 7)
    for name, size_of in [("rows", 32), ("usage", 2)]:
        for place, change in product(range(size_of), (-1, 1, 1 << 62)):
            damaged = packed_copy(table)
            getattr(damaged, name).flat[place] += change
            assert not is_sound(damaged, 9)
    full = packed_copy(table)
    full.keys[full.keys == EMPTY] = 0
    assert not is_sound(full, 9)
