"""TGB's negatives, unpickled without running what a pickle may ask for, and then kept as plain arrays."""

import hashlib
import io
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from study.arrays import Codes, Ints
from study.errors import StudyError
from study.files import write_atomically
from study.streams.events import Candidates

_CONVERTED_VERSION = 1
_LISTS_AT_ONCE = 10_000
# What unpickling holds for each list, besides its numbers twice over.
_BYTES_PER_LIST = 1300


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


def load_negatives(path: Path, src: Codes, dst: Codes, time: Ints) -> Candidates:
    """The list of each of these events, in TGB's ids.

    The pickle is slow and large to open, so its lists are kept beside it, for as long as it and the events
    stay the same. In a folder that cannot be written, it is opened every time.
    """
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256")
    for column in (src, dst, time):
        digest.update(np.ascontiguousarray(column, np.int64).data)
    converted, stamp = path.with_suffix(".lists.npz"), f"{_CONVERTED_VERSION} {digest.hexdigest()}"
    with suppress(OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile), np.load(converted) as kept:
        if kept["stamp"] == stamp:
            return _checked(Candidates(kept["offsets"], kept["codes"]), len(src))
    lists = _convert(path, src, dst, time)
    np.savez(buffer := io.BytesIO(), stamp=stamp, offsets=lists.offsets, codes=lists.codes)
    with suppress(OSError, StudyError):
        write_atomically(converted, buffer.getvalue())
    return lists


def _checked(lists: Candidates, count: int) -> Candidates:
    offsets, codes = lists
    shaped = (offsets.dtype, offsets.shape, codes.dtype, codes.ndim) == (np.int64, (count + 1,), np.int32, 1)
    if not (shaped and offsets[0] == 0 and offsets[-1] == len(codes) and (np.diff(offsets) >= 0).all()):
        raise ValueError("the lists do not fit the events")
    return lists


def peak_bytes(path: Path, lists: int) -> int:
    """About the most memory that converting a pickle takes."""
    return _BYTES_PER_LIST * lists + 2 * path.stat().st_size


def _convert(path: Path, src: Codes, dst: Codes, time: Ints) -> Candidates:
    if (peak := peak_bytes(path, len(src))) > psutil.virtual_memory().total + psutil.swap_memory().total:
        raise StudyError(
            f"converting {path.name} takes about {peak / 1e9:.0f} GB, more than this machine has: load the"
            " benchmark once on a larger one, and copy its folder"
        )
    shipped = _unpickle(path)
    lengths, parts = [0], []
    for start in range(0, len(src), _LISTS_AT_ONCE):
        keys = zip(
            *(column[start : start + _LISTS_AT_ONCE].tolist() for column in (src, dst, time)), strict=True
        )
        try:
            lists = [shipped[key] for key in keys]
        except KeyError as error:
            raise ValueError(f"{path.name} has no negatives for the event {error}") from error
        lengths += map(len, lists)
        # An id too large for 32 bits must stay out of range, and not wrap round into it.
        parts.append(np.concatenate(lists).clip(-1, 2**31 - 1).astype(np.int32))
    return Candidates(np.cumsum(lengths), np.concatenate(parts))


def _unpickle(path: Path) -> dict:
    """The dictionary from (source, destination, time) to an array of ids."""
    try:
        with path.open("rb") as stream:
            negatives = _NumbersOnly(stream).load()
        if not isinstance(negatives, dict):
            raise pickle.UnpicklingError("it holds no dictionary")
    except (pickle.UnpicklingError, OSError, EOFError, ValueError, TypeError, AttributeError) as error:
        raise StudyError(
            f"{path} is not TGB's file of negatives ({error}): remove it and download it again"
        ) from error
    return negatives
