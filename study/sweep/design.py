"""The design of a study: what to generate, and which methods to run on it."""

import itertools
import math
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from study.errors import StudyError
from study.mechanisms.causal.methods import parse_method
from study.mechanisms.causal.model import MAX_NODES, MAX_OBJECTS, MAX_SIGMA, probability_for_parents
from study.prediction.registry import check_name
from study.streams.negatives import check_negatives
from study.streams.schedules import check_schedule
from study.sweep.points import Point

T = TypeVar("T")


def _listed(value: Any) -> list:
    return value if isinstance(value, list) else [value]


def _distinct(values: list) -> list:
    return list(dict.fromkeys(values))


def _checked(check: Callable[[str], object]) -> AfterValidator:
    def validate(name: str) -> str:
        check(name)
        return name

    return AfterValidator(validate)


Several = Annotated[list[T], BeforeValidator(_listed), AfterValidator(_distinct)]
Values = Annotated[Several[T], Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Schedule = Annotated[str, _checked(check_schedule)]
PredictorName = Annotated[str, _checked(check_name)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Grid(_Section):
    """Every combination of these values is a grid point. The defaults are the first paper's."""

    nodes: Values[Annotated[int, Field(ge=2, le=MAX_NODES)]] = [5]
    objects: Values[Annotated[int, Field(ge=1, le=MAX_OBJECTS)]] = [20]
    p: Values[Share] | None = None
    parents: Values[Annotated[float, Field(ge=0)]] | None = None
    sigma: Values[Annotated[float, Field(ge=0, le=MAX_SIGMA)]] = [1.0, 2.0, 2.5, 3.0, 4.0, 5.0]
    horizon: Values[Positive] = [10_000.0]
    rate: Values[Positive] = [0.5]
    noise: Values[Share] = [0.0]

    @model_validator(mode="before")
    @classmethod
    def _default_p(cls, given: Any) -> Any:
        if isinstance(given, dict) and "p" not in given and "parents" not in given:
            return {**given, "p": [tenths / 10 for tenths in range(1, 10)]}
        return given

    @model_validator(mode="after")
    def _one_density(self) -> Self:
        if self.p and self.parents:
            raise StudyError("give p or parents, not both")
        if self.parents:
            probability_for_parents(min(self.nodes), 1, max(self.parents))
        return self

    def _axes(self) -> list[list]:
        density = self.parents or self.p or []
        return [self.nodes, self.objects, density, self.sigma, self.horizon, self.rate, self.noise]

    @property
    def size(self) -> int:
        return math.prod(map(len, self._axes()))

    def points(self) -> Iterator[Point]:
        for nodes, objects, density, *rest in itertools.product(*self._axes()):
            if self.parents:
                yield Point(nodes, objects, probability_for_parents(nodes, objects, density), density, *rest)
            else:
                yield Point(nodes, objects, density, None, *rest)


class Methods(_Section):
    """What runs on each generated history."""

    estimators: Several[Annotated[str, _checked(parse_method)]] = ["mle"]
    predictors: Several[PredictorName] = ["counts"]
    counterfactual: Share = 0.0


class Source(_Section):
    """A file or a named benchmark, and how to read it."""

    path: str
    name: str | None = None
    columns: str | None = None
    bipartite: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    @property
    def label(self) -> str:
        return self.name or Path(self.path).name


class Streams(_Section):
    """Real event streams to rank links on, and the analyses of `counts` to run on them."""

    data: Values[Source]
    root: str | None = None
    predictors: Several[PredictorName] = ["counts"]
    schedules: Values[Schedule] = ["strict"]
    negatives: Annotated[str, _checked(check_negatives)] | None = None
    runs: Annotated[int, Field(ge=1, le=1000)] = 3
    analyses: Several[Literal["backoff", "features", "depth", "alpha", "timing"]] = []
    depths: Values[Annotated[int, Field(ge=1, le=20)]] = [1, 2, 3, 5, 10, 15, 20]
    alphas: Values[Positive] = [0.1, 1.0, 10.0]

    @model_validator(mode="after")
    def _distinct_labels(self) -> Self:
        if len({source.label for source in self.data}) < len(self.data):
            raise StudyError("two entries of data share a name: give each its own `name`")
        return self


class Design(_Section):
    """A whole study. With `streams` and no `grid`, nothing is generated."""

    name: Annotated[str, Field(min_length=1, max_length=200)] = "study"
    seed: Annotated[int, Field(ge=0)] = 0
    models: Count = 20
    replicates: Count = 1
    grid: Grid | None = None
    methods: Methods = Methods()
    streams: Streams | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_grid(cls, given: Any) -> Any:
        return given if "streams" in given else {"grid": {}, **given}

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if self.grid and not (self.methods.estimators or self.methods.predictors):
            raise StudyError("methods: estimators and predictors are both empty, so there is nothing to run")
        if not self.grid and self.methods != Methods():
            raise StudyError(
                "methods run on generated graphs: add [grid], or name predictors under [streams]"
            )
        if self.streams and not (self.streams.predictors or self.streams.analyses):
            raise StudyError("streams: predictors and analyses are both empty, so there is nothing to run")
        return self

    @property
    def histories(self) -> int:
        return self.grid.size * self.models * self.replicates if self.grid else 0

    def resolved(self) -> dict[str, Any]:
        """Every setting, defaults included, in the form of a design file."""
        return self.model_dump(exclude_none=True)


DesignSource = str | Path | dict[str, Any] | None
PAPER = {"name": "paper", "methods": {"estimators": ["mle", "firth"]}}


def load_design(source: DesignSource = None) -> Design:
    """Check a design, given as a TOML file or a dictionary. With none, the first paper's."""
    settings = PAPER if source is None else source
    if not isinstance(settings, dict):
        path = Path(settings)
        try:
            settings = {"name": path.stem, **tomllib.loads(path.read_text(encoding="utf-8-sig"))}
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise StudyError(f"{path} is not a TOML file in UTF-8: {error}") from None
    try:
        return Design.model_validate(settings)
    except ValidationError as error:
        raise StudyError(_explain(error.errors()[0])) from None


def _explain(problem: Any) -> str:
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        sections: dict[str, type[_Section]] = {
            "": Design,
            "grid": Grid,
            "methods": Methods,
            "streams": Streams,
            "streams.data": Source,
        }
        return (
            f"unknown key {key}: the keys here are {', '.join(sections[key.rpartition('.')[0]].model_fields)}"
        )
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "too_short":
        return f"{key} is empty"
    return f"{key} {problem['msg'].removeprefix('Input ')}, not {problem['input']!r}"
