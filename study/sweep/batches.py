"""Work as it travels to the cluster: batches of histories, and single runs on real streams."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from study.arrays import Ints
from study.mechanisms.protocol import Cell, Cost, Point
from study.resolver import Part
from study.results.schema import METHOD_KEY
from study.sweep.design import Generation
from study.sweep.streams import StreamRun


@dataclass(frozen=True)
class Span:
    """Histories of one grid point that lack the same methods. `cost` is for one of them."""

    point: Point
    methods: tuple[Part, ...]
    models: Ints
    replicates: Ints
    cost: Cost

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, part: slice) -> "Span":
        return replace(self, models=self.models[part], replicates=self.replicates[part])


@dataclass(frozen=True)
class HistoryBatch:
    """Rows of `table`, "estimation" or "prediction". A unit is one method on one history."""

    table: str
    generation: Generation
    spans: tuple[Span, ...]

    @property
    def units(self) -> int:
        return sum(len(span) * len(span.methods) for span in self.spans)

    @property
    def seconds(self) -> float:
        """The expected time on one core."""
        return sum(len(span) * span.cost.seconds for span in self.spans)

    @property
    def methods(self) -> dict[str, Part]:
        return {method.label: method for span in self.spans for method in span.methods}

    @property
    def runs_own_code(self) -> bool:
        return self.generation.source.own or any(method.own for method in self.methods.values())

    def histories(self) -> Iterator[tuple[Cell, tuple[Part, ...]]]:
        for span in self.spans:
            for model, replicate in zip(span.models.tolist(), span.replicates.tolist(), strict=True):
                yield Cell(self.generation.seed, span.point, model, replicate), span.methods

    def unit_keys(self) -> Iterator[dict[str, Any]]:
        for cell, methods in self.histories():
            yield from ({**cell.keys, METHOD_KEY[self.table]: method.label} for method in methods)

    def split(self) -> list["HistoryBatch"]:
        return [
            replace(self, spans=(replace(span[index : index + 1], methods=(method,)),))
            for span in self.spans
            for index in range(len(span))
            for method in span.methods
        ]


@dataclass(frozen=True)
class StreamBatch:
    """A run on a real stream, which always travels alone."""

    run: StreamRun
    cost: Cost

    table = "evaluation"
    units = 1

    @property
    def seconds(self) -> float:
        return self.cost.seconds

    @property
    def methods(self) -> dict[str, Part]:
        return {self.run.method.label: self.run.method}

    @property
    def runs_own_code(self) -> bool:
        return self.run.method.own

    def unit_keys(self) -> Iterator[dict[str, Any]]:
        yield self.run.keys

    def split(self) -> list["StreamBatch"]:
        return [self]


Batch = HistoryBatch | StreamBatch
