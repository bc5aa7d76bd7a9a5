"""Whether a design may run into a folder without changing the meaning of the rows that it holds."""

from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.results.folder import read_manifest
from study.results.schema import MANIFEST
from study.results.store import check_unclaimed, stored_keys
from study.sweep.design import Design

_DEPENDENT_TABLES = {
    "seed": ("estimation", "prediction", "evaluation"),
    "mechanism": ("estimation", "prediction"),
    "the grid's keys": ("estimation", "prediction"),
    "methods.negatives": ("prediction",),
    "methods.counterfactual": ("prediction",),
}


def pinned_settings(design: Design) -> dict[str, Any]:
    """The settings that rows depend on, and that are not among their keys."""
    if (generation := design.generation) is None:
        return {"seed": design.seed}
    values = design.seed, generation.source.label, list(generation.layout.grid)
    return dict(
        zip(_DEPENDENT_TABLES, (*values, generation.negatives, generation.counterfactual), strict=True)
    )


def check_compatible(folder: Path, design: Design, data: dict[str, str]) -> None:
    """Refuse a folder whose stored rows this design would change, or whose files are somebody else's."""
    if not (folder / MANIFEST).exists():
        check_unclaimed(folder, design.layout)
        return
    manifest = read_manifest(folder)
    for key, new in pinned_settings(design).items():
        old = manifest["pinned"].get(key, new)
        if old != new and any(len(stored_keys(folder, table)) for table in _DEPENDENT_TABLES[key]):
            raise StudyError(
                f"{folder} was made with {key} = {old}, not {new}: restore it, or choose another --out"
            )
    for label, fingerprint in data.items():
        if manifest["data"].get(label, fingerprint) != fingerprint:
            raise StudyError(
                f"streams.data: {label} has other events than when {folder} was made: choose another --out"
            )
