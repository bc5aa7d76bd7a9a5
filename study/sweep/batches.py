"""Work as it travels to the cluster: batches of histories, and single runs on real streams."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from study.arrays import Ints
from study.results.schema import EVALUATION_KEYS, KEYS
from study.sweep.costs import unit_seconds
from study.sweep.points import Cell, Point


@dataclass(frozen=True)
class Span:
    """Histories of one grid point that lack the same methods."""

    point: Point
    methods: tuple[str, ...]
    models: Ints
    replicates: Ints

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, part: slice) -> "Span":
        return replace(self, models=self.models[part], replicates=self.replicates[part])


@dataclass(frozen=True)
class HistoryBatch:
    """Rows of `table`, "estimation" or "prediction". A unit is one method on one history."""

    table: str
    seed: int
    counterfactual: float
    spans: tuple[Span, ...]

    @classmethod
    def of_unit(cls, table: str, seed: int, counterfactual: float, keys: dict[str, Any]) -> "HistoryBatch":
        cell = Cell.from_keys(seed, keys)
        span = Span(cell.point, (keys[KEYS[table][-1]],), np.array([cell.model]), np.array([cell.replicate]))
        return cls(table, seed, counterfactual, (span,))

    @property
    def units(self) -> int:
        return sum(len(span) * len(span.methods) for span in self.spans)

    @property
    def seconds(self) -> float:
        """The expected time on one core."""
        return sum(len(span) * self.seconds_per_history(span) for span in self.spans)

    def seconds_per_history(self, span: Span) -> float:
        return sum(
            unit_seconds(self.table, method, span.point, self.counterfactual) for method in span.methods
        )

    def histories(self) -> Iterator[tuple[Cell, tuple[str, ...]]]:
        for span in self.spans:
            for model, replicate in zip(span.models.tolist(), span.replicates.tolist(), strict=True):
                yield Cell(self.seed, span.point, model, replicate), span.methods

    def unit_keys(self) -> Iterator[dict[str, Any]]:
        for cell, methods in self.histories():
            yield from ({**cell.keys, KEYS[self.table][-1]: method} for method in methods)

    def split(self) -> list["HistoryBatch"]:
        return [self.of_unit(self.table, self.seed, self.counterfactual, keys) for keys in self.unit_keys()]


@dataclass(frozen=True)
class StreamRun:
    """One row of the evaluation table. `variant` holds the predictor's settings as JSON."""

    data: str
    analysis: str
    predictor: str
    variant: str
    schedule: str
    negatives: str
    run: int
    seed: int
    seconds: float

    table = "evaluation"
    units = 1

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.variant)

    def unit_keys(self) -> Iterator[dict[str, Any]]:
        yield {key: getattr(self, key) for key in EVALUATION_KEYS}


Batch = HistoryBatch | StreamRun
