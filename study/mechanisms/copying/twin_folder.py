"""Recognising a twin's folder. It imports no kernel, so resolving a mechanism's name stays instant."""

import json
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.files import digest

FORMAT_VERSION = 1
"""Raise it when a stored law would draw differently, as after a change to the rules or the contexts."""
MANIFEST, EVENTS, LAW = "twin.json", "events.csv", "copying_law"
_FILES = (EVENTS, "weights.txt", "times.parquet", "source-weights.parquet", "destination-weights.parquet")
_PAGE = ("report.html", "figures", "tables")


def is_twin(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_manifest(folder: Path) -> dict[str, Any]:
    if not is_twin(folder):
        raise StudyError(f"{folder} has no {MANIFEST}: name a folder that `study twin` wrote")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = int(manifest["twin_format"])
        if version <= FORMAT_VERSION:
            return {"files": dict(manifest["files"]), LAW: manifest[LAW]}
    except (ValueError, LookupError, TypeError):
        raise StudyError(f"{folder / MANIFEST} is damaged, or is not from `study twin`") from None
    raise StudyError(f"{folder} holds a twin in the later format {version}: upgrade temporal-tradeoff")


def law_digest(folder: Path) -> str:
    """Changes with the law, and not with the seed of the stream that is stored beside it."""
    manifest = read_manifest(folder)
    tables = sorted((name, own) for name, own in manifest["files"].items() if name.endswith(".parquet"))
    return digest(json.dumps([manifest[LAW], tables]).encode())[:12]


def check_folder(folder: Path, source: Path | None = None) -> None:
    """Refuse, before any work, a folder in which writing would destroy anything but an earlier twin."""
    if folder.exists() and not folder.is_dir():
        raise StudyError(f"{folder} is a file: pass a folder to --out")
    existing = [folder / name for name in _FILES if (folder / name).exists()]
    if source and source.exists() and any(path.samefile(source) for path in existing):
        raise StudyError(f"the twin would replace its input {source}: pass another --out")
    if is_twin(folder):
        written = read_manifest(folder)["files"]
        foreign = [path for path in existing if digest(path.read_bytes()) != written.get(path.name)]
    else:
        foreign = existing + [folder / name for name in _PAGE if (folder / name).exists()]
    if foreign:
        raise StudyError(f"{foreign[0]} is not as `study twin` wrote it: move it, or pass another --out")
