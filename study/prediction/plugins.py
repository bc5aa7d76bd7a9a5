"""Users' own predictors: a class with `fit`, `score` and `update`."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from study.arrays import Floats, Ints
from study.errors import StudyError
from study.prediction.driver import Driver, View
from study.prediction.protocol import Predictor, Training
from study.prediction.ranking import midranks
from study.resolver import Part, describe, first_line
from study.streams.events import Events
from study.streams.queries import Queries
from study.streams.reading.names import plain


class _Validation:
    """The way from a `Train` to the validation queries. A model that keeps its `Train` can still be saved."""

    def __init__(self) -> None:
        self.measure: Callable[[int | None], float] | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Validation":
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Validation, ()


@dataclass(frozen=True)
class Train:
    """The training events, in time order. The arrays are the model's own copies.

    Attributes:
        src, dst: node codes from 0 to `nodes - 1`, shape (events,).
        time: since the first event, in the data's unit, or in seconds for dates.
        pool: the sorted codes that may be a destination.
        ids: the data's own id for each code, for joining node features.
        seed: the run's seed, for all of the model's randomness.
        extra: the columns that the model's `extra_columns` asks for, by name, with a row per event.
    """

    src: Ints
    dst: Ints
    time: Floats
    nodes: int
    pool: Ints
    ids: np.ndarray
    seed: int
    extra: dict[str, np.ndarray] = field(default_factory=dict)
    _validation: _Validation = field(default_factory=_Validation, repr=False)

    def validate(self, limit: int | None = None) -> float:
        """The MRR of the model in training on the validation queries, or on the first `limit` of them.

        Call it in `fit`, when the model's memory holds all the training events. A `copy.deepcopy` of the
        model goes through the validation events, so its own memory stays as it was. The candidates are
        the same at every call.
        """
        if self._validation.measure is None:
            raise StudyError("train.validate works only inside fit, and not from score or update")
        if limit is not None and not (isinstance(limit, int | np.integer) and limit >= 1):
            raise StudyError(f"train.validate takes a number of queries, 1 or more, not {limit!r}")
        measure, self._validation.measure = self._validation.measure, None
        try:
            return measure(limit)
        finally:
            self._validation.measure = measure


class UserPredictor(Protocol):
    """What a user's class provides. It need not inherit from this.

    The class may set `extra_columns` to the names of other columns of the data, or to True for all. They
    then come in `train.extra`, and as a fourth argument to `update`. It may set `softmax` to True if its
    scores are log-probabilities up to a constant for each query.
    """

    def fit(self, train: Train) -> None:
        """Learn from the training events, and remember them: `update` continues where they end."""

    def score(self, src: int, time: float, candidates: Ints) -> ArrayLike:
        """One finite number per candidate destination, higher for likelier."""

    def update(self, src: Ints, dst: Ints, time: Floats) -> None:
        """Take in the next events. None of them will be scored again."""


class Adapter(Predictor):
    """A user's model as a `Predictor`. Nodes are renumbered at random; `Driver` says why."""

    def __init__(
        self,
        name: str,
        new_model: Callable[[], UserPredictor],
        settings: dict[str, Any],
        extra_columns: bool | list[str] = False,
    ) -> None:
        self._name, self._new_model, self._settings = name, new_model, settings
        self.extra_columns = extra_columns

    def fit(self, training: Training) -> None:
        times = training.events.time
        # A benchmark's own split may cut through a tie, which the strict schedule must not see.
        self._trained = int(np.searchsorted(times, times[training.validation_start]))
        self._training = training
        self._start(training.events)

    def _start(self, events: Events) -> None:
        model, seed, self._nodes = self._new_model(), self._training.seed, events.nodes
        if _asked_columns(model, self._name) != self.extra_columns:
            raise StudyError(
                f"{self._name} sets extra_columns in its constructor, after the data is read: "
                "set it on the class, or pass an instance"
            )
        # A child stream, so that the model's own use of the seed does not repeat these draws.
        (self._rng,) = np.random.default_rng(seed).spawn(1)
        view = View(self._renumbered(events), partial(self._times, events), self._find_columns(events))
        self._driver = Driver(self._name, model, view, self._trained, self._rng)
        known = events.ids.to_numpy()
        pool, ids = np.sort(view.codes[events.pool]), np.arange(view.codes.max() + 1).astype(known.dtype)
        ids[view.codes] = known
        extra, validation = view.extra(events, 0, self._trained), _Validation()
        validation.measure = self.validation_mrr
        try:
            model.fit(Train(*view.of(events, 0, self._trained), len(ids), pool, ids, seed, extra, validation))
        finally:
            validation.measure = None
        self.softmax = getattr(model, "softmax", False) is True

    def validation_mrr(self, limit: int | None = None) -> float:
        """Of a copy of the model, which must not yet have gone past the training events."""
        model = _copy(self._driver.model, "for train.validate, detach its tensors or give it a __deepcopy__")
        # With draws of its own, so that validating changes no later shuffle.
        rng = np.random.default_rng([self._training.seed, 1])
        driver, ranks = Driver(self._name, model, self._driver.view, self._trained, rng), []
        left = len(self._training.events) if limit is None else limit
        for chunk in self._training.validation():
            chunk = chunk.between(0, left)
            ranks.append(midranks(chunk, driver.replay(self._training.events, chunk.queries)))
            if not (left := left - len(chunk.queries)):
                break
        return float((1 / np.concatenate(ranks)).mean())

    def replay(self, events: Events, queries: Queries) -> Floats:
        if len(queries) and queries.visible[0] < self._trained:
            raise StudyError(f"{self._name} cannot score events that it was trained on")
        if events.nodes != self._nodes or (len(queries) and queries.visible[0] < self._driver.seen):
            self._start(events)
        return self._driver.replay(events, queries)

    def parameters(self) -> dict[str, Any]:
        simple = bool | int | float | str | None
        return {
            key: value if isinstance(value, simple) else repr(value) for key, value in self._settings.items()
        }

    def _renumbered(self, events: Events) -> Ints:
        """What the model calls each node."""
        return self._rng.permutation(events.nodes)

    def _times(self, events: Events, elapsed: Floats) -> Floats:
        return elapsed / (1e9 if events.dated else 1.0)

    def _find_columns(self, events: Events) -> dict[str, str] | None:
        """Names match as they do for the reader, whatever their case and punctuation."""
        asked, present = self.extra_columns, [] if events.extra is None else events.extra.columns
        if isinstance(asked, bool):
            return {name: name for name in present} if asked else None
        loosely = {plain(name): name for name in present}
        found = {name: name if name in present else loosely.get(plain(name), "") for name in asked}
        if missing := [name for name, column in found.items() if not column]:
            raise StudyError(
                f"{self._name} asks for the column {missing[0]!r}, which these events do not have: "
                f"if their source has it, read them with extra={asked}"
            )
        return found


def columns_for(predictors: Iterable[Predictor]) -> bool | list[str]:
    """The `extra` to read a stream with, so that each of these predictors gets the columns it asks for."""
    asked = [predictor.extra_columns for predictor in predictors if isinstance(predictor, Adapter)]
    if True in asked:
        return True
    return [name for names in asked if isinstance(names, list) for name in names] or False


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
        kind, new_model = type(model), partial(_copy, model, "pass its class")
    if issubclass(kind, Predictor):
        return new_model()
    require_methods(model, part.name)
    return Adapter(part.name, new_model, part.settings, _asked_columns(model, part.name))


def require_methods(model: object, name: str) -> None:
    if missing := [
        method for method in ("fit", "score", "update") if not callable(getattr(model, method, None))
    ]:
        raise StudyError(
            f"{name} has no method {' or '.join(missing)}: a predictor needs fit, score and update"
        )


def _asked_columns(model: object, name: str) -> bool | list[str]:
    """Of a class too, so that a stream can be read before any model is built, perhaps on another machine."""
    asked = getattr(model, "extra_columns", None) or False
    names = [asked] if isinstance(asked, str) else asked
    if isinstance(names, list | tuple) and all(isinstance(column, str) for column in names):
        return list(names)
    if not isinstance(asked, bool):
        raise StudyError(f"{name}.extra_columns must be a list of column names, or True for all")
    return asked


def _copy(model: Any, way_out: str) -> Any:
    try:
        return copy.deepcopy(model)
    except (TypeError, RuntimeError) as error:
        raise StudyError(f"cannot copy this {describe(model)} ({first_line(error)}): {way_out}") from error
