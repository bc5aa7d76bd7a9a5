"""Numba compilation with a cache keyed by source text.

Numba's own cache is keyed by a file's path and ignores the files that it imports. That recompiles
everything for each upload to a cluster, and leaves a caller stale when a kernel in another file changes.
"""

import hashlib
import os
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import CacheImpl, InTreeCacheLocator
from platformdirs import user_cache_dir

_PACKAGE = Path(__file__).parent
_OWN_IMPORT = re.compile(r"^from study\.([\w.]+) import", re.MULTILINE)


def cache_folder() -> str:
    """Where compiled kernels are kept."""
    return os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("temporal-tradeoff")


@cache
def _fingerprint(module: Path) -> str:
    """Hash of a module's text and that of every module of this package that it imports from."""
    source = module.read_text(encoding="utf-8")
    imported = (_PACKAGE / f"{name.replace('.', '/')}.py" for name in _OWN_IMPORT.findall(source))
    parts = [source, *(_fingerprint(path) for path in imported if path.exists())]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:24]


class _ContentLocator(InTreeCacheLocator):
    def get_source_stamp(self) -> str:
        return _fingerprint(Path(self._py_file))

    def get_cache_path(self) -> str:
        return str(Path(cache_folder(), self.get_source_stamp()))

    @classmethod
    def from_function(cls, py_func: Callable, py_file: str) -> Any:
        return super().from_function(py_func, py_file) if Path(py_file).is_relative_to(_PACKAGE) else None


CacheImpl._locator_classes.insert(0, _ContentLocator)


def compiled(function: Callable | None = None, **options: Any) -> Any:
    """`numba.njit`, cached, free of the GIL, and with NumPy's rules for division."""
    if function is None:
        return partial(compiled, **options)
    return numba.njit(function, **{"cache": True, "nogil": True, "error_model": "numpy", **options})


vectorised = compiled(fastmath={"reassoc", "contract"}, forceinline=True)
"""For kernels whose sums may be reordered, which SIMD needs, and for the kernels that call them.

NaN and infinity keep their meaning. Numba optimises a callee again inside each caller, and runs that copy or
the original depending on whether they came from the cache. Inlining leaves one copy, and so one rounding.
"""
