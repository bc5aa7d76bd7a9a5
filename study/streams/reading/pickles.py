"""TGB's negatives, unpickled without running what a pickle may ask for."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from study.errors import StudyError


def _numeric_dtype(*arguments: Any) -> np.dtype:
    dtype = np.dtype(*arguments)
    if dtype.kind not in "iuf":
        raise pickle.UnpicklingError(f"it holds values of type {dtype}")
    return dtype


# NumPy's private builders, taken from its own pickles. Array classes and shapes in the file are not obeyed.
_ALLOWED = {
    ("numpy", "dtype"): _numeric_dtype,
    ("numpy", "ndarray"): None,
    ("numpy.core.multiarray", "_reconstruct"): lambda *_: np.empty(0),
    ("numpy.core.multiarray", "scalar"): np.int64(0).__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): np.empty(1).__reduce_ex__(5)[0],
}


class _NumbersOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return _ALLOWED[key]


def load_negatives(path: Path) -> dict:
    """The dictionary from (source, destination, time) to an array of ids."""
    try:
        with path.open("rb") as stream:
            negatives = _NumbersOnly(stream).load()
        if not isinstance(negatives, dict):
            raise pickle.UnpicklingError("it holds no dictionary")
    except (pickle.UnpicklingError, OSError, EOFError, ValueError, TypeError, AttributeError) as error:
        raise StudyError(f"{path} is not TGB's file of negatives ({error}): fetch it again") from error
    return negatives
