"""The models of one diagnosis: predictors to fit, scores made elsewhere, and those of an earlier one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.prediction.protocol import Predictor
from study.prediction.registry import DEFAULT_PREDICTOR, PREDICTOR, make_predictor
from study.resolver import Part, PartSource
from study.scoring.diagnosis.folder import read_task_manifest
from study.scoring.diagnosis.task import StreamTask
from study.scoring.stored import SpooledScores
from study.streams.reading.table import TableSource, open_table

MAX_MODELS = 32
"""Each holds a sample of about 80 MB at most while its forecasts are fitted."""

ScoreSources = Mapping[str, TableSource] | Sequence[str | os.PathLike[str]] | TableSource
"""Tables by label, or files, which are labelled by their names."""


@dataclass(frozen=True)
class Entry:
    """One model: a predictor's `part`, or a table of `scores`."""

    part: Part | None = None
    scores: Any = None

    @property
    def is_built_in(self) -> bool:
        """Its scores are not kept, as fitting it again costs less than the rest of a diagnosis."""
        return self.part is not None and not self.part.own

    def predictor(self, task: StreamTask, spool: Path) -> Predictor:
        if self.part is not None:
            return make_predictor(self.part)
        return SpooledScores(self.scores, task.numbers, task.ranked, task.width, spool)


def list_models(
    predictors: PartSource | Sequence[PartSource] | None, scores: ScoreSources | None, earlier: Path | None
) -> dict[str, Entry]:
    """By label. One that is given takes the place of one with its label in the folder `earlier`."""
    if not isinstance(predictors, list | tuple):
        predictors = [] if predictors is None else [predictors]
    parts = [PREDICTOR.resolve(source) for source in predictors]
    given = [(part.label, Entry(part)) for part in parts]
    given += [(label, Entry(scores=source)) for label, source in _labelled(scores)]
    labels = [label for label, _ in given]
    for label, entry in given:
        if not label:
            raise StudyError("a model's label is empty: give it one")
        if labels.count(label) > 1:
            raise StudyError(f"two models are labelled {label!r}: leave one out, or give it another label")
        # A mistake in the last one should not cost the fits before it.
        if entry.part is None:
            open_table(entry.scores)
        else:
            make_predictor(entry.part)
    entries = (_earlier_models(earlier, labels) if earlier else {}) | dict(given)
    if len(entries) > MAX_MODELS:
        raise StudyError(f"{len(entries)} models are past the limit of {MAX_MODELS}: diagnose fewer at once")
    return entries or {DEFAULT_PREDICTOR: Entry(PREDICTOR.resolve(DEFAULT_PREDICTOR))}


def _labelled(scores: Any) -> list[tuple[str, TableSource]]:
    if isinstance(scores, Mapping):
        return [(str(label), source) for label, source in scores.items()]
    if not isinstance(scores, list | tuple):
        scores = [] if scores is None else [scores]
    return [(Path(own).stem if isinstance(own, str | os.PathLike) else "scores", own) for own in scores]


def kept_file(place: int) -> str:
    """A label may hold any character, so a file goes by its model's place, from 0."""
    return f"scores/{place + 1}.parquet"


def describe_models(entries: Mapping[str, Entry], kept: Mapping[str, Path]) -> list[dict[str, Any]]:
    """For the manifest."""
    return [
        {
            "label": label,
            "built_in": entry.part.as_design() if entry.part and entry.is_built_in else None,
            "scores": kept_file(place) if label in kept else None,
        }
        for place, (label, entry) in enumerate(entries.items())
    ]


def recorded_models(folder: Path) -> list[dict[str, Any]]:
    return (read_task_manifest(folder) or {}).get("models", [])


def _earlier_models(folder: Path, replaced: Sequence[str]) -> dict[str, Entry]:
    entries = {}
    for place, model in enumerate(recorded_models(folder)):
        label = model["label"]
        if model["scores"] or label in replaced:
            entries[label] = Entry(scores=folder / kept_file(place))
        # A folder may come from someone else, so no code that it names is imported.
        elif model["built_in"] and not (part := PREDICTOR.resolve(model["built_in"])).own:
            entries[label] = Entry(part)
        else:
            raise StudyError(f"{folder} kept no scores of {label}: name it again")
    return entries
