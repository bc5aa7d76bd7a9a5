"""Predictors by name, and roughly what each costs."""

from typing import TYPE_CHECKING, Any, NamedTuple

from study.resolver import Part, PartSource, Role

if TYPE_CHECKING:
    from study.prediction.protocol import Predictor


class _BuiltIn(NamedTuple):
    location: str
    seconds_per_event: float = 3e-7
    seconds_per_candidate: float = 1e-8
    bytes_per_event: float = 60


_BUILT_INS = {
    "counts": _BuiltIn("counts.predictor:Counts", 3e-6, 5e-8, 200),
    "counts-plus": _BuiltIn("plus.predictor:CountsPlus", 5e-5, 1e-7, 600),
    "edgebank": _BuiltIn("baselines.edgebank:EdgeBank"),
    "edgebank-window": _BuiltIn("baselines.edgebank:WindowedEdgeBank"),
    "poptrack": _BuiltIn("baselines.poptrack:PopTrack"),
    "base3": _BuiltIn("baselines.base3:Base3"),
    "heuristic": _BuiltIn("baselines.heuristic:Heuristic"),
}
_USERS = _BuiltIn("", 1e-5, 1e-7)
PREDICTORS = tuple(_BUILT_INS)
DEFAULT_PREDICTOR = "counts"
PREDICTOR = Role("predictor", {name: f"study.prediction.{own.location}" for name, own in _BUILT_INS.items()})


def make_predictor(source: PartSource, /, **settings: Any) -> "Predictor":
    """A new, unfitted predictor from a name, a class or an instance, which is copied."""
    part = PREDICTOR.resolve(source, **settings)
    if not part.own:
        return part.bound()()
    from study.prediction.plugins import adapt

    return adapt(part)


def predictor_cost(part: Part, events: float, candidates: float) -> tuple[float, float]:
    """Seconds on one core and bytes, to fit on a stream and score `candidates` in all. A first guess."""
    cost = _BUILT_INS.get(part.name, _USERS)
    seconds = cost.seconds_per_event * events + cost.seconds_per_candidate * candidates
    return seconds, cost.bytes_per_event * events
