"""What a study asks of a mechanism."""

import hashlib
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from study.errors import StudyError
from study.mechanisms.exports import write_export
from study.resolver import Part, Role
from study.results.parts import Records
from study.results.schema import Layout
from study.scoring.optimum import RankingTask
from study.streams.events import Events
from study.streams.negatives import EveryNode, Sampler
from study.streams.splits import split_events

Grid = dict[str, list]
"""The values of each key."""
Point = dict[str, Any]
"""One combination of the grid's values, with every key of the layout, in its order."""


def derive_seed(*identity: object) -> int:
    """No seed depends on the order of work or on the worker, so results are the same on any cluster."""
    return int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest()) >> 1


class Cell(NamedTuple):
    """The identity of one history in a study with the given seed."""

    study_seed: int
    point: Point
    model: int
    replicate: int

    @classmethod
    def of_row(cls, study_seed: int, layout: Layout, row: Mapping[str, Any]) -> "Cell":
        """The history that a row of a result table describes."""
        point = {
            key: float(row[key]) if kind == "float" and row[key] is not None else row[key]
            for key, kind in layout.grid.items()
        }
        return cls(study_seed, point, row["model"], row["replicate"])

    @property
    def keys(self) -> dict[str, Any]:
        return {**self.point, "model": self.model, "replicate": self.replicate}

    @property
    def is_example(self) -> bool:
        """The first history of each grid point is stored in more detail, for the report to draw."""
        return self.model == self.replicate == 0

    def model_seed(self, without: Sequence[str] = ()) -> int:
        """For the model's parameters, which the replicates and all values of the keys `without` share."""
        values = sorted((key, _number(value)) for key, value in self.point.items() if key not in without)
        return derive_seed(self.study_seed, values, self.model)

    def seed(self, purpose: str) -> int:
        return derive_seed(self.model_seed(), self.replicate, purpose)


def _number(value: Any) -> Any:
    """1 and 1.0 are one grid value."""
    return float(value) if isinstance(value, int) else value


class Cost(NamedTuple):
    """Seconds on one core, good to a factor of about three, and the peak memory.

    A `shareable` fit is worth splitting over the actors, into at most that many pieces.
    """

    seconds: float
    bytes: float
    shareable: int = 1


class StreamSize(NamedTuple):
    """A history as a ranking task, and the cost of generating it and of scoring its oracles and rungs.

    `draws` is how many random steps generate it, where that is more than one an event.
    """

    nodes: int
    events: float
    cost: Cost
    draws: float = 0


class Problem(ABC):
    """What an estimator may see of one history. It travels to an actor, and holds no truth."""

    @abstractmethod
    def fit(self, piece: int = 0, pieces: int = 1) -> Any:
        """Fit one of `pieces` equal shares. The result must not depend on their number."""


class Realisation(ABC):
    """One history of one model. Each stage of a batch makes its own, so work is put off until asked for."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell

    def seed(self, purpose: str) -> int:
        return self.cell.seed(purpose)

    @property
    @abstractmethod
    def columns(self) -> dict[str, Any]:
        """What every row about this history holds: at least `nodes`."""

    @abstractmethod
    def replayed(self) -> Any:
        """The history, as `study.replay` gives it."""

    @abstractmethod
    def task(self, negatives: str) -> RankingTask:
        """The history as a stream to rank, with its oracles. It may raise `TooFewEventsError`."""

    def problem(self, estimator: Part) -> Problem:
        raise NotImplementedError

    def assess(self, estimator: Part, problem: Any, fits: Sequence[Any]) -> Records:
        """Rows, without their keys, for the pieces of a fit: one of "estimation", and any others."""
        raise NotImplementedError

    def counterfactuals(
        self, task: RankingTask, predictors: Sequence[Part], share: float, seed: int
    ) -> dict[str, dict[str, Any]]:
        """Further columns for each predictor's label, where `Mechanism.has_counterfactuals`."""
        raise NotImplementedError

    def export(self, out: Path, format: str, negatives: str, mechanism: str) -> dict[str, int]:
        """Write the history for models trained elsewhere, and give the size of each split."""
        return write_export(self.task(negatives), out, format, {"mechanism": mechanism})

    def details(self) -> Records:
        """Rows, without their keys, that are stored for each grid point's first history only."""
        return {}


class Mechanism(ABC):
    """A generator whose truth is known. It is pickled with each batch, so it should be small."""

    estimators = Role("estimator", {})
    default_estimators: tuple[str, ...] = ()
    has_counterfactuals = False

    @abstractmethod
    def grid(self, given: Mapping[str, Any]) -> Grid:
        """Check a design's `[grid]`, and fill in the defaults."""

    @abstractmethod
    def layout(self, grid: Grid) -> Layout: ...

    def points(self, grid: Grid) -> Iterator[Point]:
        return (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))

    @abstractmethod
    def realise(self, cell: Cell) -> Realisation: ...

    @abstractmethod
    def stream_size(self, point: Point) -> StreamSize:
        """Raises `StudyError`, naming the keys, for a point that is past a limit."""

    def estimation_cost(self, estimator: Part, point: Point) -> Cost:
        """Raises `StudyError` for an estimator that does not apply, or a point that is past its limits."""
        raise StudyError(
            "methods.estimators: this mechanism has no parameters to estimate, so leave it empty"
        )


class TooFewEventsError(StudyError):
    """A history cannot be split into training, validation and test. That is a finding, not a failure."""


def check_generated_negatives(spec: str) -> str:
    if not re.fullmatch(r"all|uniform:[1-9]\d{0,11}", spec):
        raise StudyError(
            f"negatives must be all or uniform:N, not {spec!r}: "
            "among other lists the true probabilities are not the best forecast"
        )
    return spec


def candidates_for(events: Events, negatives: str, seed: int, self_loops: bool) -> Sampler:
    """A generated stream's split and lists: "all" nodes, or "uniform:N"."""
    try:
        split = split_events(events)
    except StudyError as error:
        raise TooFewEventsError(str(error)) from None
    return (
        EveryNode(events, split, self_loops)
        if check_generated_negatives(negatives) == "all"
        else Sampler(events, split, negatives, seed)
    )
