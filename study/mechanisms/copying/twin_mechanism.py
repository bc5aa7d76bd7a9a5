"""A saved twin as a study's mechanism. Each model and replicate is another stream from its law."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.mechanisms.copying.estimation import ESTIMATOR
from study.mechanisms.copying.realisation import FAMILY, CopyingRealisation, stream_size
from study.mechanisms.copying.saved import read_twin
from study.mechanisms.copying.twin_folder import law_digest
from study.mechanisms.protocol import Cell, Cost, Grid, Mechanism, Point, StreamSize
from study.resolver import Part
from study.results.schema import Layout


class TwinMechanism(Mechanism):
    """It carries its law, since a worker may not have the folder."""

    estimators = ESTIMATOR

    def __init__(self, folder: str, digest: str) -> None:
        if law_digest(Path(folder)) != digest:
            raise StudyError(f"{folder} holds another twin than this study was made with: restore that one")
        self._model = read_twin(Path(folder))

    def grid(self, given: Mapping[str, Any]) -> Grid:
        if given:
            raise StudyError(
                f"unknown key grid.{next(iter(given))}: a twin has no keys; `models` counts its streams"
            )
        return {}

    def layout(self, grid: Grid) -> Layout:
        return Layout(FAMILY)

    def realise(self, cell: Cell) -> CopyingRealisation:
        return CopyingRealisation(cell, self._model)

    def stream_size(self, point: Point) -> StreamSize:
        setting = self._model.setting
        return stream_size(setting.nodes, len(setting.times), len(self._model.destination.rules))

    def estimation_cost(self, estimator: Part, point: Point) -> Cost:
        raise StudyError("methods.estimators: a twin's weights vary with the context, so leave it empty")
