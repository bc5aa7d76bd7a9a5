"""Numba compilation with a cache keyed by source text.

Numba's own cache is keyed by a file's path and ignores the files that it imports. That recompiles
everything for each upload to a cluster, and leaves a caller stale when a kernel in another file changes.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from platformdirs import user_cache_dir

_ROOT = Path(__file__).parent.parent
_DEFAULTS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_LONGEST_COMPILE_SECONDS = 60
# Parsing the modules would add a tenth to a command's start. Ruff keeps every import to these forms.
_IMPORT = re.compile(r"^ *(?:from|import) (study[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)


def cache_folder() -> str:
    """Where compiled kernels are kept."""
    return os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("temporal-tradeoff")


@cache
def _own_imports(file: Path) -> frozenset[Path]:
    """The files of this package that `file` imports."""
    found = set()
    for module, names in _IMPORT.findall(file.read_text("utf-8")):
        path = _ROOT / module.replace(".", "/")
        if path.is_dir():
            # Each imported name is a module of its own, or else something inside the package.
            inner = [path / name for name in re.findall(r"\w+", names)]
            found |= {path / "__init__.py", *(own / "__init__.py" for own in inner)}
            found |= {own.with_suffix(".py") for own in inner}
        else:
            found.add(path.with_suffix(".py"))
    return frozenset(filter(Path.is_file, found))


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


class _InTreeLocator(InTreeCacheLocator):
    """Beside the source, for when `cache_folder` cannot be written."""

    def get_source_stamp(self) -> str:
        return _fingerprint(Path(self._py_file))


class _SharedLocator(_InTreeLocator):
    """In `cache_folder`, where every copy of the same source finds it."""

    def get_cache_path(self) -> str:
        return str(Path(cache_folder(), self.get_source_stamp()))


class _Located(CompileResultCacheImpl):
    _locator_classes = [_SharedLocator, _InTreeLocator]  # noqa: RUF012


class _Cache(FunctionCache):
    _impl_class = _Located

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first set up its whole compiler, which takes a third of a second and is not needed."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        """Processes that add two signatures at once would both write theirs to one file."""
        with self._locked(".saving"):
            super().save_overload(sig, data)

    def in_turn(self, compile_or_load: Callable, signature: Any) -> Any:
        """Of several processes that lack a kernel, one compiles it, and the others then load it."""
        with global_compiler_lock, nullcontext() if self._index.exists() else self._locked(".lock"):
            return compile_or_load(signature)

    @property
    def _index(self) -> Path:
        return Path(self._cache_file._index_path)

    @contextmanager
    def _locked(self, suffix: str) -> Iterator[None]:
        from filelock import FileLock

        with ExitStack() as turn:
            # A process that is stopped, or a folder without locks, must not hold up the others.
            with suppress(OSError):
                turn.enter_context(
                    FileLock(self._index.with_suffix(suffix), timeout=_LONGEST_COMPILE_SECONDS)
                )
            yield


class _LinkedOnly(JITCodeLibrary):
    """Code that is optimised and made into machine code as part of its callers, and never by itself."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SubroutineCompiler(Compiler):
    def compile_extra(self, func: Callable) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


def compiled(function: Callable | None = None, **options: Any) -> Any:
    """`numba.njit`, cached, free of the GIL, and with NumPy's rules for division."""
    if function is None:
        return partial(compiled, **options)
    kernel: Any = numba.njit(function, **(_DEFAULTS | options))
    kernel._cache = _Cache(function)
    kernel.compile = partial(kernel._cache.in_turn, kernel.compile)
    return kernel


def subroutine(function: Callable | None = None, **options: Any) -> Any:
    """`compiled`, for a function that only kernels call. Called from Python, it runs uncompiled.

    It takes about half as long to compile, with no entry from Python and no machine code of its own.
    """
    if function is None:
        return partial(subroutine, **options)
    options |= {"no_cpython_wrapper": True, "pipeline_class": _SubroutineCompiler}
    kernel = numba.njit(function, **(_DEFAULTS | options))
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
