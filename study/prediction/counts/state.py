"""A predictor's state, which is nested named tuples of arrays and constants, taken apart and put together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from study.prediction.sparse import EMPTY, PairTable, is_sound, packed_copy

_HASH_LIMIT = 1 << 31


def byte_count(state: Any) -> int:
    return sum(map(byte_count, state)) if isinstance(state, tuple) else getattr(state, "nbytes", 0)


def to_arrays(state: Any, name: str) -> dict[str, np.ndarray]:
    """A copy of each array, by its dotted path from `name`."""
    if isinstance(state, PairTable):
        return {f"{name}.{field}": array for field, array in packed_copy(state)._asdict().items()}
    if hasattr(state, "_fields"):
        parts = (to_arrays(part, f"{name}.{field}") for field, part in state._asdict().items())
        return {path: array for part in parts for path, array in part.items()}
    return {name: state.copy()} if isinstance(state, np.ndarray) else {}


def from_arrays(blank: Any, name: str, arrays: Mapping[str, np.ndarray], nodes: int) -> Any:
    """A state like `blank` that is made of what `to_arrays` gave.

    Kernels check no bounds. Their only indices are the pair tables and the int32 arrays, which hold nodes.
    A pair table's keys are nodes too, unless its name ends in "_hashed".

    Raises:
        ValueError: if an array is missing, of another type or shape, or points outside the state.
    """
    if isinstance(blank, PairTable):
        slots = np.size(arrays.get(f"{name}.keys", ()))
        shapes = blank.rows.shape, (slots,), (slots, len(blank.blank)), blank.blank.shape, blank.usage.shape
        parts = zip(blank._fields, blank, shapes, strict=True)
        table = PairTable(*(_take(arrays, f"{name}.{field}", like, shape) for field, like, shape in parts))
        if not is_sound(table, _HASH_LIMIT if name.endswith("_hashed") else nodes):
            raise ValueError(f"the rows of {name} do not match its keys")
        return table
    if hasattr(blank, "_fields"):
        fields = blank._asdict().items()
        return blank._make(from_arrays(part, f"{name}.{field}", arrays, nodes) for field, part in fields)
    if not isinstance(blank, np.ndarray):
        return blank
    array = _take(arrays, name, blank, blank.shape)
    if array.dtype == np.int32 and (array.min(initial=EMPTY) < EMPTY or array.max(initial=EMPTY) >= nodes):
        raise ValueError(f"{name} holds an unknown node")
    return array


def _take(arrays: Mapping[str, np.ndarray], name: str, like: Any, shape: tuple[int, ...]) -> Any:
    array = arrays.get(name)
    if not isinstance(array, np.ndarray) or array.dtype != like.dtype or array.shape != shape:
        raise ValueError(f"{name} is not an array of {like.dtype} with shape {shape}")
    # Only an array that owns its data can be resized.
    return np.require(array, requirements=["C", "W", "O", "E"])


def grown(state: Any, blank: Any) -> Any:
    """`state` with the further rows of `blank`, which is an empty state for more nodes."""
    if isinstance(state, PairTable):
        return state._replace(rows=grown(state.rows, blank.rows))
    if hasattr(state, "_fields"):
        return state._make(map(grown, state, blank))
    if not isinstance(state, np.ndarray):
        return state
    blank[: len(state)] = state
    return blank
