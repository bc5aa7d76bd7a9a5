"""Users' own predictors: a class with `fit`, `score` and `update`, and a check for it."""

import copy
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from study.arrays import Floats, Ints
from study.errors import StudyError
from study.prediction.protocol import Predictor, Training
from study.prediction.ranking import midranks
from study.prediction.registry import check_name, constructor, make_predictor
from study.streams.events import Events
from study.streams.negatives import chunks
from study.streams.queries import Queries
from study.streams.splits import split_events


@dataclass(frozen=True)
class Train:
    """The training events, in time order. The arrays are the model's own copies.

    Attributes:
        src, dst: node codes from 0 to `nodes - 1`, shape (events,).
        time: since the first event, in the data's unit, or in seconds for dates.
        pool: the sorted codes that may be a destination.
        ids: the data's own id for each code, for joining node features.
        seed: the run's seed, for all of the model's randomness.
    """

    src: Ints
    dst: Ints
    time: Floats
    nodes: int
    pool: Ints
    ids: np.ndarray
    seed: int


class Model(Protocol):
    """What a user's class provides. It need not inherit from this."""

    def fit(self, train: Train) -> None:
        """Learn from the training events, and remember them: `update` continues where they end."""

    def score(self, src: int, time: float, candidates: Ints) -> ArrayLike:
        """One finite number per candidate destination, higher for likelier."""

    def update(self, src: Ints, dst: Ints, time: Floats) -> None:
        """Take in the next events. None of them will be scored again."""


class Adapter(Predictor):
    """Drives a user's model through a stream.

    Each call scores one query, as TGB's loop does. A call for several would show the later ones' sources,
    and a reply's source is the answer to the query before it. Nodes are renumbered and lists shuffled, since
    a stream's codes go by first appearance and so tell which unseen node comes next.
    """

    def __init__(self, name: str, new_model: Callable[[], Model], settings: dict[str, Any]) -> None:
        self._name, self._new_model, self._settings = name, new_model, settings

    def fit(self, training: Training) -> None:
        times = training.events.time
        # A benchmark's own split may cut through a tie, which the strict schedule must not see.
        self._trained = int(np.searchsorted(times, times[training.validation_start]))
        self._seed = training.seed
        self._start(training.events)

    def _start(self, events: Events) -> None:
        self._model, self._nodes, self._seen = self._new_model(), events.nodes, self._trained
        # A child stream, so that the model's own use of the seed does not repeat these draws.
        (self._rng,) = np.random.default_rng(self._seed).spawn(1)
        self._codes = self._rng.permutation(events.nodes)
        pool, ids = np.sort(self._codes[events.pool]), events.ids.to_numpy()[np.argsort(self._codes)]
        self._model.fit(Train(*self._copies(events, 0, self._trained), events.nodes, pool, ids, self._seed))

    def replay(self, events: Events, queries: Queries) -> Floats:
        if len(queries) and queries.visible[0] < self._trained:
            raise StudyError(f"{self._name} cannot score events that it was trained on")
        if events.nodes != self._nodes or (len(queries) and queries.visible[0] < self._seen):
            self._start(events)
        scores, offsets = np.empty(len(queries.candidates)), queries.offsets.tolist()
        sources, times = self._codes[queries.src].tolist(), (queries.elapsed / _unit(events)).tolist()
        candidates = self._codes[queries.candidates]
        for query, (src, visible) in enumerate(zip(sources, queries.visible.tolist(), strict=True)):
            if visible > self._seen:
                self._model.update(*self._copies(events, self._seen, visible))
                self._seen = visible
            own = np.arange(offsets[query], offsets[query + 1])
            self._rng.shuffle(own)
            scores[own] = self._as_scores(self._model.score(src, times[query], candidates[own]), len(own))
        return scores

    def parameters(self) -> dict[str, Any]:
        plain = bool | int | float | str | None
        return {
            key: value if isinstance(value, plain) else repr(value) for key, value in self._settings.items()
        }

    def _copies(self, events: Events, start: int, stop: int) -> tuple[Ints, Ints, Floats]:
        """New arrays, since a view's `base` would hold the events to come."""
        src, dst = self._codes[events.src[start:stop]], self._codes[events.dst[start:stop]]
        return src, dst, events.elapsed[start:stop] / _unit(events)

    def _as_scores(self, answer: ArrayLike, count: int) -> Floats:
        if answer is None:
            raise StudyError(f"{self._name}.score returned None: return one number per candidate")
        try:
            scores = np.asarray(answer).astype(np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise StudyError(f"{self._name}.score must return numbers: {_first_line(error)}") from error
        if scores.shape != (count,):
            raise StudyError(
                f"{self._name}.score returned shape {scores.shape} for {count} candidates: "
                f"return shape ({count},)"
            )
        return scores


def adapt(model: Any, /, **settings: Any) -> Predictor:
    """A new `Predictor` from "module:Class", a class, or an unfitted instance, which is copied."""
    if isinstance(model, str):
        model = _import_class(model)
    name = describe(model)
    if isinstance(model, type):
        kind, new_model = model, constructor(model, name, settings)
    elif settings:
        raise StudyError(
            f"settings ({', '.join(settings)}) go to a constructor: pass the class {name} itself"
        )
    else:
        kind, new_model = type(model), partial(_copy, model)
    if issubclass(kind, Predictor):
        return new_model()
    if missing := [
        method for method in ("fit", "score", "update") if not callable(getattr(model, method, None))
    ]:
        raise StudyError(
            f"{name} has no method {' or '.join(missing)}: a predictor needs fit, score and update"
        )
    return Adapter(name, new_model, settings)


def describe(model: Any) -> str:
    """A predictor's name, or "module:Class" for a class or an instance."""
    if isinstance(model, str):
        return model
    kind = model if isinstance(model, type) else type(model)
    return f"{kind.__module__}:{kind.__name__}"


def unfitted(model: Any, settings: dict[str, Any]) -> Predictor:
    """A new `Predictor` from any name, class or instance."""
    return make_predictor(model, **settings) if isinstance(model, str) else adapt(model, **settings)


def _import_class(name: str) -> type:
    module_name, _, class_name = check_name(name).partition(":")
    # `python -m` looks in the current folder, but an installed script does not.
    if "" not in sys.path:
        sys.path.insert(0, "")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}.")
        cause = f"{type(error).__name__}: {_first_line(error)}"
        advice = "name a module, without .py, that is installed or in the current folder"
        raise StudyError(f"cannot import {module_name}: {advice if absent else cause}") from error
    if not isinstance(kind := getattr(module, class_name, None), type):
        raise StudyError(f"{getattr(module, '__file__', None) or module_name} has no class {class_name}")
    return kind


def _copy(model: Any) -> Any:
    try:
        return copy.deepcopy(model)
    except (TypeError, RuntimeError) as error:
        raise StudyError(
            f"cannot copy this {describe(model)} ({_first_line(error)}): pass its class"
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _unit(events: Events) -> float:
    return 1e9 if events.dated else 1.0


def check_predictor(model: Any, /, **settings: Any) -> list[str]:
    """Try a predictor on a small stream with ties and late nodes. List what holds, or raise `StudyError`.

    Args:
        model: "module:Class", a class or an unfitted instance.
        settings: passed to the constructor.
    """
    rng = np.random.default_rng(0)
    src = rng.integers(0, np.linspace(20, 30, 600).astype(int))
    events = Events.from_codes(
        src, src + rng.geometric(0.4, 600).clip(1, 9), np.sort(rng.integers(0, 900, 600)), 40
    )
    split = split_events(events)
    draw = partial(chunks, events, split, schedule="strict", negatives="historical:10", seed=0)
    (chunk,) = draw("test")
    queries = chunk.queries

    def scores(order: Ints) -> Floats:
        predictor = unfitted(model, settings)
        predictor.fit(
            Training(events.head(split.test), split.validation, lambda: draw("validation"), "strict", 0)
        )
        return predictor.replay(events, replace(queries, candidates=queries.candidates[order]))

    given = np.arange(len(queries.candidates))
    shuffled = np.concatenate([rng.permutation(own) for own in np.split(given, queries.offsets[1:-1])])
    first = scores(given)
    midranks(chunk, first)
    # Single-precision sums differ in their last digits with the order of their terms.
    same = partial(np.allclose, rtol=1e-5, atol=1e-5 * first.std())
    if not same(scores(given), first):
        raise StudyError(
            f"{describe(model)} gave different scores in two runs with one seed: "
            "draw all randomness from train.seed, and keep no state in the class or module"
        )
    if not same(scores(shuffled), first[shuffled]):
        raise StudyError(
            f"{describe(model)} gave different scores when the candidates were shuffled: "
            "return them in the order given, and do not use a candidate's position"
        )
    return [
        "one score per candidate",
        "all scores finite",
        "the same scores in a second run",
        "the same scores with the candidates shuffled",
    ]
