"""One history of any mechanism, written as an export."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.mechanisms.causal.export import export_graph
from study.mechanisms.causal.model import sample_model
from study.mechanisms.causal.simulation import simulate
from study.mechanisms.exports import check_destination
from study.mechanisms.protocol import Cell, derive_seed
from study.mechanisms.registry import DEFAULT_MECHANISM, make_mechanism, resolve_mechanism
from study.resolver import PartSource


def generate_export(
    source: PartSource, values: Mapping[str, Any], out: Path, *, format: str, negatives: str, seed: int
) -> dict[str, int]:
    """`values` has at most one value for each of the mechanism's grid keys."""
    check_destination(out, format)
    part = resolve_mechanism(source)
    if part.label == DEFAULT_MECHANISM:
        values = {"sigma": 2.0, **({} if "parents" in values else {"p": 0.5}), **values}
    mechanism = make_mechanism(part, values)
    grid = mechanism.grid(values)
    if several := [key for key, own in grid.items() if len(own) > 1]:
        raise StudyError(
            f"an export is one history: give one value, as in --set {several[0]}={grid[several[0]][0]}"
        )
    (point,) = mechanism.points(grid)
    mechanism.stream_size(point)
    if part.label != DEFAULT_MECHANISM:
        return mechanism.realise(Cell(seed, point, 0, 0)).export(out, format, negatives, part.label)
    # This is the model that `sample_model` draws from the same seed.
    settings = {key: own for key, (own,) in grid.items() if key != "horizon"}
    history = simulate(sample_model(**settings, seed=seed), point["horizon"], derive_seed(seed, "history"))
    return export_graph(history, out, format=format, seed=derive_seed(seed, "sources"), negatives=negatives)
