"""The files that `study fit` writes."""

import json
from dataclasses import asdict
from pathlib import Path

from study.errors import StudyError
from study.files import csv_bytes, parquet_bytes, write_atomically
from study.influence.result import Influence

FORMAT_VERSION = 2
SUMMARY = "influence.json"
_FIRST_FILES = (
    SUMMARY,
    "influence.csv",
    "influence.parquet",
    "influence-edges.csv",
    "influence.png",
    "influence.pdf",
)
FILES = (
    "effects.csv",
    *_FIRST_FILES,
    "influence-rhythm.csv",
    "influence-check.csv",
    "influence-check.png",
    "influence-check.pdf",
)
_FILES_BY_FORMAT = {1: _FIRST_FILES, FORMAT_VERSION: FILES}
CAVEAT = "On observational data these are conditional dependences, not proof of cause."


def check_folder(folder: Path, source: Path) -> None:
    """Refuse, before any work, a folder in which writing would destroy anything but an earlier fit."""
    if folder.exists() and not folder.is_dir():
        raise StudyError(f"{folder} is a file: pass a folder to --out")
    existing = [folder / name for name in FILES if (folder / name).exists()]
    if source.exists() and any(path.samefile(source) for path in existing):
        raise StudyError(f"the results would replace the input {source}: pass another --out")
    version = _stored_format(folder)
    if version > FORMAT_VERSION:
        raise StudyError(
            f"{folder} holds a fit in the later format {version}: upgrade, or pass another --out"
        )
    if foreign := [path for path in existing if path.name not in _FILES_BY_FORMAT.get(version, ())]:
        raise StudyError(f"{foreign[0]} is not from an earlier fit: move it, or pass another --out")


def _stored_format(folder: Path) -> int:
    """Zero if the folder holds no fit."""
    try:
        return int(json.loads((folder / SUMMARY).read_bytes())["influence_format"])
    except (OSError, ValueError, LookupError, TypeError):
        return 0


def write_influence(influence: Influence, pictures: dict[str, bytes], folder: Path) -> None:
    """Write the tables, and `pictures` under their own names."""
    summary = {
        "influence_format": FORMAT_VERSION,
        "reading": influence.reading,
        "caveat": CAVEAT,
        "memory": influence.memory,
        "steady": influence.steady,
        "selected_links": influence.links["selected"].sum(),
        "held_out": influence.held_out and asdict(influence.held_out),
    }
    contents = {
        # First, since it marks the others as ours.
        SUMMARY: (json.dumps(summary, indent=2) + "\n").encode(),
        "effects.csv": csv_bytes(influence.effects),
        "influence.csv": csv_bytes(influence.links),
        "influence.parquet": parquet_bytes(influence.links),
        "influence-edges.csv": csv_bytes(influence.edges),
        "influence-rhythm.csv": csv_bytes(influence.rhythm),
        "influence-check.csv": csv_bytes(influence.check),
        **pictures,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        write_atomically(folder / name, content)
