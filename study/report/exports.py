"""The folders figures/ and tables/, which may hold a user's own files beside ours."""

import hashlib
import json
from functools import cache
from pathlib import Path

import matplotlib

from study.files import write_atomically

_RECORD = ".made.json"


class Exports:
    """One folder, with a record of the files that the report made there and of what each was made from."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        record = folder / _RECORD
        self._before: dict[str, str] = json.loads(record.read_bytes()) if record.exists() else {}
        self._now: dict[str, str] = {}

    def holds(self, name: str, kinds: tuple[str, ...], source: bytes) -> bool:
        """Whether NAME.KIND was already made from `source` for each kind. If so, those files are kept."""
        paths = [self._folder / f"{name}.{kind}" for kind in kinds]
        stamps = {path.name: _stamp(source, path.read_bytes()) for path in paths if path.exists()}
        if current := len(stamps) == len(paths) and stamps.items() <= self._before.items():
            self._now |= stamps
        return current

    def write(self, name: str, contents: dict[str, bytes], source: bytes = b"") -> None:
        for kind, content in contents.items():
            write_atomically(self._folder / f"{name}.{kind}", content)
            self._now[f"{name}.{kind}"] = _stamp(source, content)

    def finish(self) -> None:
        """Remove the files that an earlier report made and this one did not."""
        for path in list(self._folder.iterdir()):
            if path.name in self._before and path.name not in self._now:
                path.unlink()
        write_atomically(self._folder / _RECORD, json.dumps(self._now, indent=0).encode())


def _stamp(source: bytes, content: bytes) -> str:
    """It covers the file's content too, so a report that was cut short cannot pass for a finished one."""
    return hashlib.sha256(_code() + source + content).hexdigest()


@cache
def _code() -> bytes:
    """A change to the drawing code redraws everything."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join([matplotlib.__version__.encode(), *sources])).digest()
