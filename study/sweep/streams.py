"""A design's real streams: its `[streams]` section, their events, and the runs that it asks for."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from pydantic import AfterValidator, BeforeValidator, Field

from study.errors import StudyError
from study.prediction.plugins import columns_for
from study.prediction.registry import DEFAULT_PREDICTOR, PREDICTOR, make_predictor
from study.resolver import Part
from study.results.schema import EVALUATION_KEYS
from study.scoring.analyses import ANALYSED, SCORES, Analysis, coverage_columns, variants
from study.scoring.evaluation import evaluate_once, run_of
from study.scoring.records import Run
from study.settings import Positive, Section, Several, Values, checked, listed, plain_value
from study.streams.events import Events
from study.streams.negatives import check_negatives, default_negatives
from study.streams.reading.benchmarks import load_stream
from study.streams.schedules import check_schedule
from study.streams.splits import split_events


class Source(Section):
    """A file, a named benchmark, or in Python a frame or `Events`, and how to read it."""

    path: Annotated[Any, BeforeValidator(plain_value)] = None
    name: str | None = None
    columns: str | None = None
    bipartite: bool | None = None
    skip_bad_rows: bool | None = None

    @property
    def label(self) -> str:
        return self.name or Path(self.path).name


class Streams(Section):
    """Real event streams to rank links on, and the analyses to run on them."""

    data: Annotated[list[Any], BeforeValidator(listed), Field(min_length=1)]
    root: Annotated[str, BeforeValidator(plain_value)] | None = None
    predictors: Annotated[list[Any], BeforeValidator(listed)] = [DEFAULT_PREDICTOR]
    schedules: Values[Annotated[str, AfterValidator(check_schedule)]] = ["strict"]
    negatives: Annotated[str, AfterValidator(check_negatives)] | None = None
    runs: Annotated[int, Field(ge=1, le=1000)] = 3
    diagnose: bool = False
    analyses: Several[Analysis] = []
    depths: Values[Annotated[int, Field(ge=1, le=20)]] = [1, 2, 3, 5, 10, 15, 20]
    alphas: Values[Positive] = [0.1, 1.0, 10.0]

    def resolved(self) -> dict[str, Any]:
        """As in a design file, which can name a frame but not hold it."""
        data = [
            source.model_dump(exclude_none=True, exclude=None if isinstance(source.path, str) else {"path"})
            for source in self.data
        ]
        return {"data": data, **self.model_dump(exclude_none=True, exclude={"data", "predictors"})}


def checked_streams(given: Any) -> Streams:
    streams = checked(Streams, given, "streams")
    sources: dict[str, Source] = {}
    for place, entry in enumerate(streams.data, 1):
        source = checked(Source, entry if isinstance(entry, Mapping) else {"path": entry}, "streams.data")
        if isinstance(source.path, int | float | list) or (source.path is None and not source.name):
            raise StudyError("streams.data: each entry needs a `path`: a file, a benchmark or a frame")
        if not isinstance(source.path, str):
            source = source.model_copy(update={"name": source.name or f"frame-{place}"})
        known = sources.setdefault(source.label, source)
        if known is not source and not (isinstance(source.path, str) and known == source):
            raise StudyError("streams: two entries of data share a name: give each its own `name`")
    if not streams.predictors and not streams.analyses:
        raise StudyError("streams: predictors and analyses are both empty, so there is nothing to run")
    if streams.diagnose and not streams.predictors:
        raise StudyError("streams: diagnose = true, but there are no predictors to diagnose")
    for alpha in streams.alphas if "alpha" in streams.analyses else ():
        make_predictor(ANALYSED, alpha=alpha)
    return streams.model_copy(update={"data": list(sources.values())})


def read_streams(streams: Streams | None) -> dict[str, Events]:
    """Every stream by its label, read and checked before any work starts."""
    if streams is None:
        return {}
    own = (part for part in map(PREDICTOR.resolve, streams.predictors) if part.own)
    extra = columns_for(make_predictor(part) for part in own if part.location or part.given is not None)
    read = {}
    for source in streams.data:
        if (data := source.path) is None:
            raise StudyError(f"streams.data: {source.label} has no path: pass its frame from Python again")
        if isinstance(data, str) and (file := Path(streams.root or "", data).expanduser()).is_file():
            data = file
        events = load_stream(
            data,
            columns=source.columns,
            bipartite=source.bipartite,
            root=streams.root,
            extra=extra,
            skip_bad_rows=bool(source.skip_bad_rows),
        )
        split_events(events)
        if streams.negatives == "official" and events.official_negatives is None:
            raise StudyError(f"streams.negatives: {source.label} is no benchmark, so it has no official ones")
        read[source.label] = events
    return read


def fingerprint(events: Events) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for column in (events.src, events.dst, events.time):
        digest.update(column.tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class StreamRun:
    """One row of the evaluation table. `variant` holds an analysis's settings as JSON.

    A `diagnosed` run also gives a row of the diagnosis table, from the same fit.
    """

    data: str
    analysis: str
    method: Part
    variant: str
    schedule: str
    negatives: str
    pool: str
    run: int
    seed: int
    diagnosed: bool = False

    @property
    def keys(self) -> dict[str, Any]:
        return {
            key: self.method.label if key == "predictor" else getattr(self, key) for key in EVALUATION_KEYS
        }

    def evaluate(self, events: Events) -> dict[str, Any]:
        """Fit and rank once. Gives rows by table."""
        if self.diagnosed:
            return self._diagnose(events)
        settings = json.loads(self.variant)
        fit_schedule = settings.pop("fit_schedule", None)
        result = evaluate_once(
            events,
            make_predictor(PREDICTOR.resolve(self.method.name, **settings) if settings else self.method),
            schedule=self.schedule,
            negatives=self.negatives,
            seed=self.seed,
            fit_schedule=fit_schedule,
        )
        return {"evaluation": [self._row(events, result)]}

    def _row(self, events: Events, result: Run) -> dict[str, Any]:
        return {
            **asdict(result),
            **self.keys,
            "events": len(events),
            "parameters": json.dumps(result.parameters),
            **coverage_columns(self.analysis, self.method.label, events, self.schedule),
        }

    def _diagnose(self, events: Events) -> dict[str, Any]:
        from study.scoring.diagnosis.measuring import measure_models
        from study.scoring.diagnosis.records import Diagnosis
        from study.scoring.diagnosis.task import StreamTask

        task, label = StreamTask(events, self.schedule, self.negatives, self.seed), self.method.label
        predictor = make_predictor(self.method)
        measured = measure_models({label: predictor}, task)
        diagnosis = Diagnosis.of(task, measured)
        row = asdict(diagnosis.models[label]) | self.keys
        for signal, own in diagnosis.models[label].signals.items():
            row |= {f"{signal}_gain": own.gain, f"{signal}_gain_se": own.se, f"{signal}_found": own.found}
        # The table has no timings.
        result = run_of(events, predictor, measured[label].validation, measured[label].test, self.seed, 0, 0)
        tables: dict[str, Any] = {"evaluation": [self._row(events, result)], "diagnosis": [row]}
        if self.run == 0:
            time = pl.col("time").dt.epoch("ns") / 1e9 if events.dated else pl.col("time")
            keys = (pl.lit(value).alias(key) for key, value in self.keys.items())
            tables["queries"] = diagnosis.queries.with_columns(time, *keys)
        return tables


def stream_runs(
    streams: Streams | None, predictors: Sequence[Part], seed: int, events: Mapping[str, Events]
) -> Iterator[StreamRun]:
    """Run r has the seed of `study evaluate`'s run r, so both give the same scores."""
    if streams is None:
        return
    asked = [(SCORES, part, "{}", schedule) for part in predictors for schedule in streams.schedules]
    for analysis, schedule, settings in variants(
        streams.analyses, streams.schedules, streams.depths, streams.alphas
    ):
        asked.append((analysis, PREDICTOR.resolve(ANALYSED), json.dumps(settings, sort_keys=True), schedule))
    for (label, stream), run, method in itertools.product(events.items(), range(streams.runs), asked):
        negatives = streams.negatives or default_negatives(stream)
        diagnosed = streams.diagnose and method[0] == SCORES
        yield StreamRun(label, *method, negatives, stream.pool_rule, run, seed + run, diagnosed)
