"""Users' own predictors: a class with `fit`, `score` and `update`."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from study.arrays import Floats, Ints
from study.errors import StudyError
from study.prediction.protocol import Predictor, Training
from study.resolver import Part, describe, first_line
from study.streams.events import Events
from study.streams.queries import Queries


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


class UserPredictor(Protocol):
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

    def __init__(self, name: str, new_model: Callable[[], UserPredictor], settings: dict[str, Any]) -> None:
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
        self._codes = self._renumbered(events)
        known = events.ids.to_numpy()
        pool, ids = np.sort(self._codes[events.pool]), np.arange(self._codes.max() + 1).astype(known.dtype)
        ids[self._codes] = known
        self._model.fit(Train(*self._copies(events, 0, self._trained), len(ids), pool, ids, self._seed))

    def replay(self, events: Events, queries: Queries) -> Floats:
        if len(queries) and queries.visible[0] < self._trained:
            raise StudyError(f"{self._name} cannot score events that it was trained on")
        if events.nodes != self._nodes or (len(queries) and queries.visible[0] < self._seen):
            self._start(events)
        scores, offsets = np.empty(len(queries.candidates)), queries.offsets.tolist()
        sources, times = self._codes[queries.src].tolist(), self._times(events, queries.elapsed).tolist()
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

    def _renumbered(self, events: Events) -> Ints:
        """What the model calls each node."""
        return self._rng.permutation(events.nodes)

    def _times(self, events: Events, elapsed: Floats) -> Floats:
        return elapsed / (1e9 if events.dated else 1.0)

    def _copies(self, events: Events, start: int, stop: int) -> tuple[Ints, Ints, Floats]:
        """New arrays, since a view's `base` would hold the events to come."""
        src, dst = self._codes[events.src[start:stop]], self._codes[events.dst[start:stop]]
        return src, dst, self._times(events, events.elapsed[start:stop])

    def _as_scores(self, answer: ArrayLike, count: int) -> Floats:
        if answer is None:
            raise StudyError(f"{self._name}.score returned None: return one number per candidate")
        try:
            scores = np.asarray(answer).astype(np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise StudyError(f"{self._name}.score must return numbers: {first_line(error)}") from error
        if scores.shape != (count,):
            raise StudyError(
                f"{self._name}.score returned shape {scores.shape} for {count} candidates: "
                f"return shape ({count},)"
            )
        return scores


def adapt(part: Part) -> Predictor:
    """A new `Predictor` from a user's class, or from an unfitted instance, which is copied."""
    model = part.load()
    if isinstance(model, type):
        kind, new_model = model, part.bound()
    elif part.settings:
        raise StudyError(
            f"settings ({', '.join(part.settings)}) go to a constructor: pass the class {part.name} itself"
        )
    else:
        kind, new_model = type(model), partial(_copy, model)
    if issubclass(kind, Predictor):
        return new_model()
    require_methods(model, part.name)
    return Adapter(part.name, new_model, part.settings)


def require_methods(model: object, name: str) -> None:
    if missing := [
        method for method in ("fit", "score", "update") if not callable(getattr(model, method, None))
    ]:
        raise StudyError(
            f"{name} has no method {' or '.join(missing)}: a predictor needs fit, score and update"
        )


def _copy(model: Any) -> Any:
    try:
        return copy.deepcopy(model)
    except (TypeError, RuntimeError) as error:
        raise StudyError(
            f"cannot copy this {describe(model)} ({first_line(error)}): pass its class"
        ) from error
