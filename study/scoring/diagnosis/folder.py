"""The folder of an export or a diagnosis. Its manifest lists the files that are ours to replace."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.files import write_atomically

FORMAT_VERSION = 1
MANIFEST, STREAM = "task.json", "stream"
_MARK = "temporal-tradeoff task"

Manifest = dict[str, Any]


def read_task_manifest(folder: Path) -> Manifest | None:
    """None unless `study export` or `study diagnose` wrote to the folder."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["kind"] != _MARK:
            return None
        newer = manifest["format"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if newer:
        raise StudyError(f"{folder} is in format {manifest['format']}: upgrade temporal-tradeoff")
    return manifest


def check_free(out: Path, names: Iterable[str]) -> None:
    """Refuse if any of these files, or of the folders while we have nothing in them, is someone else's."""
    if out.exists() and not out.is_dir():
        raise StudyError(f"{out} is a file: choose a folder for --out")
    ours = {Path(name) for name in _files(out)}
    ours |= {parent for path in ours for parent in path.parents}
    for name in (MANIFEST, *names):
        if (out / name).is_symlink() or ((out / name).exists() and Path(name) not in ours):
            raise StudyError(f"{out / name} is not ours, and would be overwritten: choose another --out")


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """A folder to write in, on the disk of `out`. What is not published from it is removed."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=out) as draft:
        yield Path(draft)


def publish(draft: Path, out: Path, record: Manifest) -> None:
    """Move the draft's files to `out`, in place of those that we wrote before."""
    new = sorted(path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
    check_free(out, new)
    old = _files(out)

    def claim(files: Iterable[str]) -> None:
        manifest = {"kind": _MARK, "format": FORMAT_VERSION, **record, "files": sorted({MANIFEST, *files})}
        write_atomically(out / MANIFEST, json.dumps(manifest, indent=2).encode())

    # Claimed first, so that a run that is cut short leaves no file that the next would refuse to replace.
    claim([*old, *new])
    for name in new:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(out / name)
    for name in old - {MANIFEST, *new}:
        if (out / name).resolve().is_relative_to(out.resolve()):
            (out / name).unlink(missing_ok=True)
    claim(new)


def _files(folder: Path) -> set[str]:
    return set((read_task_manifest(folder) or {}).get("files", ()))
