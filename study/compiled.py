"""Numba compilation with a cache keyed by source text.

Numba's own cache is keyed by a file's path and ignores the files that it imports. That recompiles
everything for each upload to a cluster, and leaves a caller stale when a kernel in another file changes.
"""

import ast
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import InTreeCacheLocator
from platformdirs import user_cache_dir

_ROOT = Path(__file__).parent.parent
_PACKAGE = __name__.partition(".")[0]
_DEFAULTS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SETTINGS: Any = numba.config
_CHOOSING_LOCATORS = threading.Lock()


def cache_folder() -> str:
    """Where compiled kernels are kept."""
    return os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("temporal-tradeoff")


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Every nested statement. `ast.walk` would visit the expressions too, which slows each import."""
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(node, block, ()):
            yield statement
            yield from _statements(statement)


def _file_of(module: Path) -> Path | None:
    return next(filter(Path.is_file, (module / "__init__.py", module.with_suffix(".py"))), None)


@cache
def _own_imports(file: Path) -> frozenset[Path]:
    """The files of this package that `file` imports, in any form of the statement."""
    found = set()
    for statement in _statements(ast.parse(file.read_bytes())):
        if isinstance(statement, ast.Import):
            names = [alias.name.split(".") for alias in statement.names]
            found |= {_file_of(_ROOT.joinpath(*name)) for name in names if name[0] == _PACKAGE}
        elif isinstance(statement, ast.ImportFrom):
            name = statement.module.split(".") if statement.module else []
            if statement.level or name[0] == _PACKAGE:
                module = (file.parents[statement.level - 1] if statement.level else _ROOT).joinpath(*name)
                # Each imported name is a module of its own, or else something inside this one.
                found |= {_file_of(module / alias.name) or _file_of(module) for alias in statement.names}
    return frozenset(path for path in found if path)


@cache
def _fingerprint(file: Path) -> str:
    """Hash of a module's text and that of every module of this package that its imports lead to."""
    reached, waiting = {file}, [file]
    while waiting:
        new = _own_imports(waiting.pop()) - reached
        reached |= new
        waiting += new
    texts = [file.read_bytes(), *(other.read_bytes() for other in sorted(reached - {file}))]
    return hashlib.sha256(b"\0".join(texts)).hexdigest()[:24]


class InTreeLocator(InTreeCacheLocator):
    """Beside the source, for when `cache_folder` cannot be written."""

    def get_source_stamp(self) -> str:
        return _fingerprint(Path(self._py_file))


class SharedLocator(InTreeLocator):
    """In `cache_folder`, where every copy of the same source finds it."""

    def get_cache_path(self) -> str:
        return str(Path(cache_folder(), self.get_source_stamp()))


def compiled(function: Callable | None = None, **options: Any) -> Any:
    """`numba.njit`, cached, free of the GIL, and with NumPy's rules for division."""
    if function is None:
        return partial(compiled, **options)
    # Numba reads this setting as it decorates. Putting it back leaves the user's own kernels alone.
    with _CHOOSING_LOCATORS:
        usual = _SETTINGS.CACHE_LOCATOR_CLASSES
        _SETTINGS.CACHE_LOCATOR_CLASSES = f"{__name__}.SharedLocator,{__name__}.InTreeLocator"
        try:
            return numba.njit(function, **(_DEFAULTS | options))
        finally:
            _SETTINGS.CACHE_LOCATOR_CLASSES = usual


def subroutine(function: Callable | None = None, **options: Any) -> Any:
    """`compiled`, for a function that only kernels call. Called from Python, it runs uncompiled.

    Numba then builds no entry from Python, which for tuples of arrays takes longer than the function itself.
    """
    if function is None:
        return partial(subroutine, **options)
    kernel = compiled(function, no_cpython_wrapper=True, **options)
    # Numba takes an object for whatever its `_numba_type_` says. The type holds the kernel only weakly.
    vars(function).update(kernel=kernel, _numba_type_=numba.typeof(kernel))
    return function


_REORDERED: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "forceinline": True}
vectorised = compiled(**_REORDERED)
"""For kernels whose sums may be reordered, which SIMD needs, and for the kernels that call them.

NaN and infinity keep their meaning. Numba optimises a callee again inside each caller, and runs that copy or
the original depending on whether they came from the cache. Inlining leaves one copy, and so one rounding.
"""
vectorised_subroutine = subroutine(**_REORDERED)

lean = compiled(_nrt=False)
"""For kernels that allocate nothing. Counting references to a tuple's arrays would cost more than a probe."""
lean_subroutine = subroutine(_nrt=False)
