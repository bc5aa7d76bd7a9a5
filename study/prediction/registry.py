"""Predictors by name. Nothing is imported until one is made, so checking a name is instant."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from study.errors import StudyError

if TYPE_CHECKING:
    from study.prediction.protocol import Predictor

_CLASSES = {
    "counts": "counts.predictor:Counts",
    "counts-plus": "plus.predictor:CountsPlus",
    "edgebank": "baselines.edgebank:EdgeBank",
    "edgebank-window": "baselines.edgebank:WindowedEdgeBank",
    "poptrack": "baselines.poptrack:PopTrack",
    "base3": "baselines.base3:Base3",
    "heuristic": "baselines.heuristic:Heuristic",
}
PREDICTORS = tuple(_CLASSES)


def check_name(name: str) -> str:
    """Accept a built-in name, or anything of the form `module:Class`."""
    if name not in _CLASSES and not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise StudyError(f"unknown predictor {name!r}: use {', '.join(PREDICTORS)} or module:Class")
    return name


def make_predictor(name: str, /, **settings: Any) -> "Predictor":
    """A new, unfitted predictor. `settings` go to its constructor."""
    if check_name(name) not in _CLASSES:
        from study.prediction.plugins import adapt

        return adapt(name, **settings)
    return constructor(resolve_name(f"study.prediction.{_CLASSES[name]}"), name, settings)()


def constructor(kind: type, name: str, settings: dict[str, Any]) -> Callable[[], Any]:
    """A maker of `kind(**settings)`, or a plain message now if the settings do not fit."""
    signature = inspect.signature(kind)
    try:
        signature.bind(**settings)
    except TypeError as error:
        accepted = ", ".join(signature.parameters) or "none"
        raise StudyError(f"wrong settings for {name}: {error}; it takes {accepted}") from None
    return partial(kind, **settings)
