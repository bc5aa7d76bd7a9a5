"""One way to name a predictor, an estimator or a mechanism, with its settings.

Each of these is the same predictor:

    "counts(depth=3)"
    {"name": "counts", "depth": 3}

The name is a built-in one, `module:name`, or in Python the object itself. Nothing is imported until a part
is loaded, so checking a name is instant.
"""

import ast
import copy
import hashlib
import importlib
import inspect
import json
import math
import operator
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

from study.collector import expect_own_code
from study.errors import StudyError

_REFERENCE = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_LONGEST_SETTING = 60
_NUMBERS = (int, float, float | None)

PartSource = str | Mapping[str, Any] | object
"""A name with or without settings, a table with `name`, settings and perhaps a `label`, or the object."""


@dataclass(frozen=True)
class Part:
    """A predictor, an estimator or a mechanism, as it travels to workers and into the record.

    Attributes:
        name: a built-in name, or `module:name`.
        label: what tables call it: the name and its settings, unless the user gave one.
        location: `module:name` of the code, or None for an object that no name leads back to.
        own: whether it is the user's code.
        given: the object, where that is what was passed.
    """

    name: str
    settings: dict[str, Any]
    label: str
    location: str | None
    own: bool
    given: Any = field(default=None, compare=False, repr=False)

    def load(self) -> Any:
        """The class, function or object."""
        if self.given is not None:
            return self.given
        if self.location is None:
            raise StudyError(f"{self.label} was given as a Python object: pass the design from Python again")
        return _import(self.location)

    def bound(self, *leading: object) -> Callable[..., Any]:
        """The class or function with its settings, which are checked as if it were called with `leading`."""
        target = self.load()
        if not callable(target):
            raise StudyError(f"{self.name} is no function or class")
        signature = inspect.signature(target)
        try:
            signature.bind_partial(*leading)
        except TypeError:
            raise StudyError(f"{self.name} must take the arguments {', '.join(map(str, leading))}") from None
        try:
            signature.bind(*leading, **self.settings)
        except TypeError as error:
            accepted = ", ".join(list(signature.parameters)[len(leading) :]) or "none"
            raise StudyError(f"wrong settings for {self.name}: {error}; it takes {accepted}") from None
        for key, value in ({} if self.own else self.settings).items():
            parameter = signature.parameters[key]
            finite = isinstance(value, int | float) and abs(value) < math.inf
            if parameter.annotation in _NUMBERS and not finite and value is not parameter.default:
                raise StudyError(f"{key} must be a number, not {value!r}")
        return partial(target, **self.settings)

    def fresh(self) -> "Part":
        """With copies of a user's instance and settings, so that no unit sees what another did to them."""
        if not self.own:
            return self
        settings = {key: _copied(value) for key, value in self.settings.items()}
        return replace(self, settings=settings, given=_copied(self.load()))

    def is_same(self, other: "Part") -> bool:
        """A label alone does not say so: it shows two lambdas, or two objects of one class, alike."""
        return (
            self.given is other.given
            and self.as_design() == other.as_design()
            and self.settings.keys() == other.settings.keys()
            and all(
                value is other.settings[key]
                or (_is_plain(value) and repr(value) == repr(other.settings[key]))
                for key, value in self.settings.items()
            )
        )

    def as_design(self) -> str | dict[str, Any]:
        """What a design file says for it."""
        if self.location is None or not all(map(_is_plain, self.settings.values())):
            return {"name": self.name, "label": self.label, "python_object": True}
        if self.label == _spelled(self.name, self.settings, repr):
            return self.label
        return {"name": _spelled(self.name, self.settings, repr), "label": self.label}


@dataclass(frozen=True)
class Role:
    """What a part is for. `built_ins` maps each name to the `module:name` of its code."""

    noun: str
    built_ins: Mapping[str, str]

    def resolve(self, source: PartSource, /, **settings: Any) -> Part:
        if isinstance(source, Part) and not settings:
            return source
        label, lost = None, False
        if isinstance(source, Mapping):
            settings = {**source, **settings}
            if "name" not in settings:
                raise StudyError(f"a table for the {self.noun} needs its `name` beside its settings")
            source, label = settings.pop("name"), settings.pop("label", None)
            lost = settings.pop("python_object", False)
        if isinstance(source, partial) and not source.args:
            settings, source = {**source.keywords, **settings}, source.func
        if isinstance(source, str):
            name, settings = (source, {}) if lost else self._parse(source, settings)
            location, given = None if lost else self.built_ins.get(name, name), None
            if name.startswith("__main__:") and not lost:
                # A worker has another __main__, so the object has to travel.
                given = _import(name)
        elif isinstance(source, int | float | list | tuple | None):
            raise StudyError(f"unknown {self.noun} {source!r}: {self._choices()}")
        else:
            name, given = describe(source), source
            location = name if _leads_to(name, source) else None
        settings = {key: _as_python(settings[key]) for key in sorted(settings)}
        label = str(label or _spelled(name, settings, _brief))
        return Part(name, settings, label, location, name not in self.built_ins, given)

    def _parse(self, text: str, more: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        name, bracket, rest = text.partition("(")
        name = name.strip()
        if name not in self.built_ins and not _REFERENCE.fullmatch(name):
            raise StudyError(f"unknown {self.noun} {name!r}: {self._choices()}")
        if bracket and not rest.rstrip().endswith(")"):
            raise StudyError(f"cannot read the settings in {text!r}: write {name}(key=value, ...)")
        return name, parse_settings(rest.rstrip()[:-1]) | more

    def _choices(self) -> str:
        return f"use {', '.join(self.built_ins)} or module:name" if self.built_ins else "none applies here"


def parse_settings(text: str) -> dict[str, Any]:
    """Values by key from `key=value, ...`. Nothing in the text is run."""
    try:
        call = ast.parse(f"f({text})", mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not isinstance(call.func, ast.Name):
            raise ValueError(text)
        return {str(word.arg): _literal(word.value) for word in call.keywords}
    except (SyntaxError, ValueError, TypeError):
        raise StudyError(f"cannot read the settings {text!r}: write key=value, with text in quotes") from None


def describe(thing: object) -> str:
    """`module:name` of a class or a function, or of an instance's class."""
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}:{named.__name__}"  # type: ignore[attr-defined]


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def _literal(node: ast.expr) -> Any:
    """A Python literal. A bare word is text, since shells remove quotes, and TOML's booleans are taken."""
    if isinstance(node, ast.Name):
        return {"true": True, "false": False}.get(node.id, node.id)
    if isinstance(node, ast.List):
        return [_literal(item) for item in node.elts]
    return ast.literal_eval(node)


def _as_python(value: Any) -> Any:
    """NumPy's scalars as Python's, so that they read the same in a label."""
    if type(value) in (list, tuple):
        items = [_as_python(item) for item in value]
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    return value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value


def _copied(value: Any) -> Any:
    """What cannot be copied, such as a module or a connection, is shared."""
    try:
        return copy.deepcopy(value)
    except (TypeError, RuntimeError):
        return value


def _is_plain(value: Any) -> bool:
    """Whether its `repr` is a literal. That of a subclass, such as an enumeration, is not."""
    kind = type(value)
    if kind in (list, tuple):
        return all(map(_is_plain, value))
    if kind is dict:
        return _is_plain(list(value.items()))
    return value is None or kind in (bool, int, str) or (kind is float and value - value == 0)


def _spelled(name: str, settings: dict[str, Any], show: Callable[[Any], str]) -> str:
    listed = ", ".join(f"{key}={show(value)}" for key, value in settings.items())
    return f"{name}({listed})" if settings else name


def _brief(value: Any) -> str:
    """A long setting, or one that is no literal, is shown by a digest of it."""
    if _is_plain(value) and len(repr(value)) <= _LONGEST_SETTING:
        return repr(value)
    if hasattr(value, "__qualname__"):
        return describe(value)
    text = json.dumps(value.tolist(), default=repr) if hasattr(value, "tolist") else repr(value)
    stable = re.sub(r" at 0x\w+", "", text)
    return f"#{hashlib.blake2b(stable.encode(), digest_size=4).hexdigest()}"


def _leads_to(name: str, thing: object) -> bool:
    module, _, attribute = name.partition(":")
    return getattr(sys.modules.get(module), attribute, None) is thing


def _import(location: str) -> Any:
    module_name, _, attribute = location.partition(":")
    if not module_name.startswith("study."):
        expect_own_code()
        # `python -m` looks in the current folder, but an installed script does not.
        if "" not in sys.path:
            sys.path.insert(0, "")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}.")
        cause = f"{type(error).__name__}: {first_line(error)}"
        advice = "name a module, without .py, that is installed or in the current folder"
        raise StudyError(f"cannot import {module_name}: {advice if absent else cause}") from error
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError:
        if module_name == "__main__":
            raise StudyError(
                f"{attribute} is not defined here: run the script or notebook that defines it, "
                "or move it to a module"
            ) from None
        place = getattr(module, "__file__", None) or module_name
        raise StudyError(f"{place} has no class or function {attribute}") from None
