"""One stream of a copying model in a study, be it plain or a twin."""

from functools import cached_property
from pathlib import Path
from typing import Any

from study.mechanisms.copying.model import CopyingModel
from study.mechanisms.copying.saved import describe_model
from study.mechanisms.copying.twin_folder import LAW
from study.mechanisms.exports import write_export
from study.mechanisms.protocol import Cell, Cost, Realisation, StreamSize, candidates_for
from study.scoring.optimum import RankingTask
from study.streams.events import Events

FAMILY = "copying"


class CopyingRealisation(Realisation):
    """The oracle reads past events only, so nothing is hidden and it is also the best forecast."""

    def __init__(self, cell: Cell, model: CopyingModel) -> None:
        super().__init__(cell)
        self.model = model

    @cached_property
    def events(self) -> Events:
        return self.model.simulate(self.seed("history"))

    @property
    def columns(self) -> dict[str, Any]:
        return {"nodes": self.model.setting.nodes}

    def replayed(self) -> Events:
        return self.events

    def export(self, out: Path, format: str, negatives: str, mechanism: str) -> dict[str, int]:
        """The law goes with it, so that `study evaluate` has the oracle for any list."""
        record, tables = describe_model(self.model)
        truth = {f"truth/{name}": table for name, table in tables.items()}
        return write_export(self.task(negatives), out, format, {"mechanism": mechanism, LAW: record}, truth)

    def task(self, negatives: str) -> RankingTask:
        sampler = candidates_for(self.events, negatives, self.seed("negatives"), self.model.has_self_loops)
        oracle = self.model.oracle()
        return RankingTask(sampler, oracle, oracle)


def stream_size(nodes: int, events: int, rules: int) -> StreamSize:
    return StreamSize(
        nodes, events, Cost(5e-3 + 2e-6 * rules * events, 150 * nodes + (200 + 12 * rules) * events)
    )
