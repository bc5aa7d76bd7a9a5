"""The design of a study: what to generate, and which methods to run on it."""

import math
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from study.errors import StudyError
from study.mechanisms.protocol import Grid, Mechanism, Point, check_generated_negatives
from study.mechanisms.registry import DEFAULT_DESIGN, DEFAULT_MECHANISM, make_mechanism, resolve_mechanism
from study.prediction.registry import DEFAULT_PREDICTOR, PREDICTOR
from study.resolver import Part, Role
from study.results.schema import Layout
from study.settings import Count, Positive, Section, Share, checked, listed, plain_value
from study.sweep.streams import Streams, checked_streams

DesignSource = str | Path | Mapping[str, Any] | None
MAX_POINTS = 100_000


def _share_or_whole(gpus: float) -> float:
    if gpus and (gpus < 0.001 or (gpus > 1 and gpus % 1)):
        raise StudyError(f"give a whole number, or a share of one GPU from 0.001, not {gpus:g}")
    return gpus


class Resources(Section):
    """What each unit of one's own methods gets."""

    cpus: Count = 1
    gpus: Annotated[float, Field(ge=0), AfterValidator(_share_or_whole)] = 0
    memory_gb: Positive | None = None
    timeout_minutes: Positive = 720


class _Methods(Section):
    estimators: Annotated[list[Any], BeforeValidator(listed)] | None = None
    predictors: Annotated[list[Any], BeforeValidator(listed)] = [DEFAULT_PREDICTOR]
    negatives: Annotated[str, AfterValidator(check_generated_negatives)] = "all"
    counterfactual: Share = 0.0


class _Top(Section):
    name: Annotated[str, Field(min_length=1, max_length=200)] = "study"
    seed: Annotated[int, BeforeValidator(plain_value), Field(ge=0)] = 0
    models: Count = 20
    replicates: Count = 1
    mechanism: Any = None
    grid: Any = None
    methods: Any = None
    streams: Any = None
    resources: Any = None


@dataclass(frozen=True)
class Generation:
    """How histories are generated and ranked. It travels with every batch."""

    source: Part
    mechanism: Mechanism
    layout: Layout
    seed: int
    negatives: str
    counterfactual: float


@dataclass(frozen=True)
class Design:
    """A whole study, checked. With `streams`, and neither `grid` nor `mechanism`, nothing is generated."""

    name: str
    seed: int
    models: int
    replicates: int
    generation: Generation | None
    grid: Grid
    estimators: list[Part]
    predictors: list[Part]
    streams: Streams | None
    stream_predictors: list[Part]
    resources: Resources

    @property
    def layout(self) -> Layout:
        return self.generation.layout if self.generation else Layout()

    @cached_property
    def points(self) -> list[Point]:
        return list(self.generation.mechanism.points(self.grid)) if self.generation else []

    @property
    def histories(self) -> int:
        return len(self.points) * self.models * self.replicates

    def parts(self) -> Iterator[Part]:
        if self.generation:
            yield self.generation.source
        yield from (*self.estimators, *self.predictors, *self.stream_predictors)

    def resolved(self) -> dict[str, Any]:
        """Every setting, defaults included, in the form of a design file."""
        settings = {key: getattr(self, key) for key in ("name", "seed", "models", "replicates")}
        if self.generation:
            methods = {
                "estimators": [part.as_design() for part in self.estimators],
                "predictors": [part.as_design() for part in self.predictors],
                "negatives": self.generation.negatives,
                "counterfactual": self.generation.counterfactual,
            }
            settings |= {
                "mechanism": self.generation.source.as_design(),
                "grid": self.grid,
                "methods": methods,
            }
        if self.streams:
            predictors = [part.as_design() for part in self.stream_predictors]
            settings["streams"] = {**self.streams.resolved(), "predictors": predictors}
        if self.resources != Resources():
            settings["resources"] = self.resources.model_dump(exclude_none=True)
        return settings


def load_design(source: DesignSource = None) -> Design:
    """Check a design, given as a TOML file or a dictionary. With none, the first paper's."""
    settings = DEFAULT_DESIGN if source is None else source
    if not isinstance(settings, Mapping | str | os.PathLike):
        raise StudyError(f"a design is a TOML file or a dictionary, not {type(settings).__name__}")
    top = checked(_Top, settings if isinstance(settings, Mapping) else _read(Path(settings)))
    streams = None if top.streams is None else checked_streams(top.streams)
    grid: Grid = {}
    generation, estimators, predictors = None, [], []
    methods = checked(_Methods, top.methods or {}, "methods")
    if streams is None or top.grid is not None or top.mechanism is not None:
        generation, grid = _generation(top, methods)
        named = generation.mechanism.default_estimators if methods.estimators is None else methods.estimators
        estimators = _parts("methods.estimators", generation.mechanism.estimators, named)
        predictors = _parts("methods.predictors", PREDICTOR, methods.predictors)
        if not estimators and not predictors:
            raise StudyError("methods: estimators and predictors are both empty, so there is nothing to run")
    elif methods.predictors != _Methods().predictors or methods.counterfactual:
        raise StudyError("methods run on generated graphs: add [grid], or name predictors under [streams]")
    on_streams = _parts("streams.predictors", PREDICTOR, streams.predictors if streams else [])
    resources = checked(Resources, top.resources or {}, "resources")
    counts = top.name, top.seed, top.models, top.replicates
    return Design(*counts, generation, grid, estimators, predictors, streams, on_streams, resources)


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise StudyError(f"{path} is not a TOML file in UTF-8: {error}") from None
    if not settings:
        raise StudyError(f"{path} is empty: `study init` writes a design to start from")
    return {"name": path.stem, **settings}


def _generation(top: _Top, methods: _Methods) -> tuple[Generation, Grid]:
    given = {} if top.grid is None else top.grid
    if not isinstance(given, Mapping):
        raise StudyError(f"grid must be a table of keys and values, not {given!r}")
    source = DEFAULT_MECHANISM if top.mechanism is None else top.mechanism
    part = _under("mechanism", lambda: resolve_mechanism(source))
    mechanism = make_mechanism(part, given)
    grid = mechanism.grid(given)
    if (points := math.prod(map(len, grid.values()))) > MAX_POINTS:
        raise StudyError(f"grid has {points:,} points; the limit is {MAX_POINTS:,}")
    if methods.counterfactual and not mechanism.has_counterfactuals:
        raise StudyError("methods.counterfactual redraws theta, which this mechanism does not have")
    layout = mechanism.layout(grid)
    return Generation(part, mechanism, layout, top.seed, methods.negatives, methods.counterfactual), grid


def _parts(key: str, role: Role, sources: Any) -> list[Part]:
    parts: dict[str, Part] = {}
    for source in sources:
        part = _under(key, lambda source=source: role.resolve(source))  # type: ignore[misc]
        known = parts.setdefault(part.label, part)
        if not known.is_same(part):
            raise StudyError(f"{key}: two entries are called {part.label}: give each its own `label`")
    return list(parts.values())


def _under(key: str, resolve: Callable[[], Part]) -> Part:
    try:
        return resolve()
    except StudyError as error:
        raise StudyError(f"{key}: {error}") from None
