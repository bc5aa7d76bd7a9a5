"""The files that `study fit` writes."""

import json
from dataclasses import asdict
from pathlib import Path

from study.errors import StudyError
from study.files import csv_bytes, parquet_bytes, write_atomically
from study.influence.fitting import Influence

FORMAT_VERSION = 1
FILES = (
    "influence.csv",
    "influence.parquet",
    "influence-edges.csv",
    "influence.png",
    "influence.pdf",
    "influence.json",
)
CAVEAT = "On observational data these are conditional dependences, not proof of cause."


def check_folder(folder: Path, source: Path) -> None:
    """Refuse, before any work, a folder in which writing would destroy anything but an earlier fit."""
    if folder.exists() and not folder.is_dir():
        raise StudyError(f"{folder} is a file: pass a folder to --out")
    existing = [folder / name for name in FILES if (folder / name).exists()]
    if source.exists() and any(path.samefile(source) for path in existing):
        raise StudyError(f"the results would replace the input {source}: pass another --out")
    if existing and not _holds_a_fit(folder):
        raise StudyError(f"{existing[0]} is not from an earlier fit: move it, or pass another --out")


def _holds_a_fit(folder: Path) -> bool:
    summary = folder / "influence.json"
    return summary.is_file() and b'"influence_format"' in summary.read_bytes()


def write_influence(influence: Influence, pictures: dict[str, bytes], folder: Path) -> None:
    summary = {
        "influence_format": FORMAT_VERSION,
        "reading": influence.reading,
        "caveat": CAVEAT,
        "memory": influence.memory,
        "selected_links": influence.links["selected"].sum(),
        "held_out": influence.held_out and asdict(influence.held_out),
    }
    contents = {
        # First, since it marks the others as ours.
        "influence.json": (json.dumps(summary, indent=2) + "\n").encode(),
        "influence.csv": csv_bytes(influence.links),
        "influence.parquet": parquet_bytes(influence.links),
        "influence-edges.csv": csv_bytes(influence.edges),
        **{f"influence.{kind}": picture for kind, picture in pictures.items()},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        write_atomically(folder / name, content)
