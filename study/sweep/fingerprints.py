"""A digest of all that a user's predictor, estimator or mechanism reaches, to notice when it changes.

It is taken from the loaded objects, so code from a notebook needs no file, and comments, docstrings, layout
and whatever the part does not refer to are left out. Installed libraries count by name only.
"""

import dis
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from study.errors import StudyError
from study.files import digest
from study.resolver import Part

_HEAP_TYPE = 1 << 9
_PADDING = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN"}
"""Instructions that come and go with line breaks, and with where a name was imported."""
_BOOKKEEPING = {"_abc_impl", "_is_protocol"}
_MEANINGFUL_DUNDERS = {"__slots__", "__pydantic_fields__"}


def code_fingerprint(part: Part) -> str:
    """Python's version leads that of a user's part, since its bytecode differs between versions."""
    reach = Reach(part)
    version = f"python {sys.version_info.major}.{sys.version_info.minor} " if reach.modules else ""
    return version + reach.digest


class Reach:
    """What a part reaches.

    Attributes:
        digest: of all of it.
        modules: the names of the user's modules on the way.
    """

    def __init__(self, part: Part) -> None:
        self.modules: set[str] = set()
        self._digests: dict[tuple, tuple[str, object]] = {}
        self._package = part.name.partition(":")[0].partition(".")[0] if part.own else None
        target = part.load() if part.own else part.name
        file = getattr(sys.modules.get(self._package or ""), "__file__", None)
        self._root = f"{Path(file).parent}{os.sep}" if file else None
        try:
            self.digest = self._of([target, part.settings])
        except RecursionError:
            raise StudyError(
                f"{part.label} refers to data that is nested too deeply: build it in the method itself"
            ) from None

    def _of(self, value: Any, names: frozenset[str] = frozenset()) -> str:
        """`names` are those that the referring code uses, which tells what it takes from a module."""
        if type(value) is str or isinstance(value, PurePath):
            # Each upload of a job lands in another folder.
            return repr(f"{value}{os.sep}".removeprefix(self._root or ""))
        if value is None or type(value) in (bool, int, float, complex):
            return hex(value) if type(value) is int else repr(value)
        key = id(value), names if isinstance(value, ModuleType) else None
        if key not in self._digests:
            # The value is held, so that no other takes its id.
            self._digests[key] = "cycle", value
            self._digests[key] = digest(" ".join(self._pieces(value, names)).encode()), value
        return self._digests[key][0]

    def _pieces(self, value: Any, names: frozenset[str]) -> Iterator[str]:
        kind = type(value)
        if kind in (list, tuple):
            yield from ("list", *map(self._of, value))
        elif kind in (set, frozenset):
            yield from ("set", *sorted(map(self._of, value)))
        elif kind in (dict, MappingProxyType):
            yield from ("dict", *(f"{self._of(key)}:{self._of(item)}" for key, item in value.items()))
        elif kind in (bytes, bytearray):
            yield digest(value)
        elif isinstance(value, np.ndarray | np.generic):
            content = self._of(value.tolist()) if value.dtype.hasobject else digest(value.tobytes())
            yield from (str(value.dtype), str(value.shape), content)
        elif kind is CodeType:
            yield from map(self._of, _instructions(value))
        elif kind is FunctionType:
            yield from self._function(value)
        elif isinstance(value, ModuleType):
            yield from self._module(value, names)
        elif isinstance(value, type):
            yield from self._class(value)
        else:
            yield from (self._of(kind), self._of(_state(value)))

    def _function(self, function: FunctionType) -> Iterator[str]:
        scope, code = function.__globals__, function.__code__
        codes = list(_nested(code))
        names = frozenset(name for own in codes for name in own.co_names)
        if self._is_users(scope.get("__name__", "__main__"), scope.get("__file__")):
            yield self._of([code, function.__defaults__, function.__kwdefaults__, vars(function)])
            for name in _globals_read(codes):
                if name in scope and not _is_dunder(name):
                    yield f"{name}={self._of(scope[name], names)}"
            yield from (self._of(module, names) for module in self._imported(codes, scope))
        else:
            # A library's decorator may hold the user's function.
            yield from (function.__qualname__, self._of(getattr(function, "__wrapped__", None)))
            if "<locals>" not in function.__qualname__:
                return
        yield from (self._of(_content(cell), names) for cell in function.__closure__ or ())

    def _module(self, module: ModuleType, names: frozenset[str]) -> Iterator[str]:
        members = vars(module)
        if not self._is_users(module.__name__, members.get("__file__")):
            yield module.__name__
            return
        every = sorted(name for name in members if not _is_dunder(name))
        used = [name for name in every if name in names]
        for name in used if used and "getattr" not in names else every:
            yield f"{name}={self._of(members[name], names)}"

    def _class(self, kind: type) -> Iterator[str]:
        module = sys.modules.get(kind.__module__)
        file = getattr(module, "__file__", None)
        unnamed = module is None or (kind.__module__ == "builtins" and kind.__flags__ & _HEAP_TYPE)
        if not self._is_users("__main__" if unnamed else kind.__module__, file):
            yield f"{kind.__module__.partition('.')[0]}.{kind.__qualname__}"
            return
        yield self._of(kind.__bases__)
        for name, member in sorted(vars(kind).items()):
            is_code = callable(member) or isinstance(member, classmethod | property)
            if name not in _BOOKKEEPING and (is_code or name in _MEANINGFUL_DUNDERS or not _is_dunder(name)):
                yield f"{name}={self._of(member)}"

    def _imported(self, codes: list[CodeType], scope: dict[str, Any]) -> Iterator[ModuleType]:
        """The user's modules that a function imports as it runs. Libraries are left unloaded."""
        for code in codes:
            steps = _steps(code)
            for place in (place for place, step in enumerate(steps) if step.opname == "IMPORT_NAME"):
                level, members, name = (step.argval for step in steps[place - 2 : place + 1])
                top = name.partition(".")[0]
                # An import that fails here fails in the unit too, which records it.
                with suppress(Exception):
                    if level or ((spec := find_spec(top)) and self._is_users(top, spec.origin)):
                        yield __import__(name, scope, None, members, level)

    def _is_users(self, module: str, file: str | None) -> bool:
        top = module.partition(".")[0]
        if top == "study" or (top in sys.stdlib_module_names and not (file and os.path.isabs(file))):  # noqa: PTH117
            return False
        if file is None:
            # A package without __init__.py has folders instead.
            file = next(iter(getattr(sys.modules.get(top), "__path__", ())), None)
        if top in ("__main__", self._package) or not (file and _is_installed(file)):
            self.modules.add(module)
            return True
        return False


def _state(value: Any) -> Any:
    """What an object would travel to a worker as. What cannot travel, such as a lock, has none."""
    kind = type(value)
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return value.func
    if isinstance(value, staticmethod | classmethod) or "__wrapped__" in getattr(value, "__dict__", ()):
        # Such as Numba's and lru_cache's, whose own state is a cache.
        return value.__wrapped__
    if hasattr(kind, "detach") and hasattr(kind, "cpu"):
        # A tensor's pickle holds its address.
        return value.detach().cpu().double().numpy()
    if value is os.environ:
        return None
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return None
    if isinstance(reduced, str):
        return reduced
    maker, arguments, state, items, pairs = (list(reduced) + [None] * 3)[:5]
    if type(state) is dict:
        state = {
            name: member
            for name, member in state.items()
            if not isinstance(getattr(kind, str(name), None), cached_property)
        }
    return maker, arguments, state, list(items or ()), list(pairs or ())


def _steps(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in _PADDING]


def _instructions(code: CodeType) -> Iterator[Any]:
    """The signature, then each step with its value. Jumps are counted in steps, not bytes."""
    steps = _steps(code)
    offsets = [step.offset for step in steps]
    yield code.co_varnames, code.co_argcount, code.co_kwonlyargcount
    for step in steps:
        jumps = step.opcode in dis.hasjrel
        value = int(np.searchsorted(offsets, step.argval)) if jumps else step.argval
        if step.opname == "KW_NAMES":
            value = code.co_consts[step.arg or 0]
        yield step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), value
    for handler in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        yield np.searchsorted(offsets, [handler.start, handler.end, handler.target]).tolist()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _globals_read(codes: list[CodeType]) -> list[str]:
    steps = (step for code in codes for step in _steps(code))
    return sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})


def _content(cell: CellType) -> Any:
    with suppress(ValueError):
        return cell.cell_contents
    return None


def _is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


@cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    libraries = sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()
    return "site-packages" in path.parts or any(path.is_relative_to(folder) for folder in libraries)
