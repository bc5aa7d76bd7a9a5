"""The folders figures/ and tables/, which may hold a user's own files beside ours."""

import hashlib
import itertools
import json
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from study.files import write_atomically

_RECORD = ".made.json"
_FORMAT_1 = TypeAdapter(dict[str, str])
"""It named the files, but cannot tell whether one was edited since."""
_FORMAT_2 = TypeAdapter(tuple[int, dict[str, list[str]], dict[str, str]])
"""The version, the digests that each file of ours may have, and a digest of what each was made from."""


class Exports:
    """One folder, with a record of the files that a page made there. Nothing changes until `finish`.

    A file that is not in the record, or was edited since, is the user's. It stays as it is, and the page's
    own file takes the name NAME.new.KIND.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._digests, self._sources = _read_record(folder)
        self._contents: dict[str, bytes] = {}
        self._made_from: dict[str, str] = {}

    def kept(self, name: str, kinds: tuple[str, ...], source: bytes) -> dict[str, bytes] | None:
        """The content of each kind, if all were already made from `source`."""
        files = {kind: self._place(name, kind) for kind in kinds}
        if all(self._sources.get(file) == _digest(source) and self._is_ours(file) for file in files.values()):
            return {kind: (self._folder / file).read_bytes() for kind, file in files.items()}
        return None

    def add(self, name: str, contents: dict[str, bytes], source: bytes = b"") -> list[str]:
        """Gives the files' paths as seen from the page."""
        files = {self._place(name, kind, content): content for kind, content in contents.items()}
        self._contents |= files
        self._made_from |= dict.fromkeys(files, _digest(source))
        return [f"{self._folder.name}/{file}" for file in files]

    def finish(self) -> None:
        """Write what changed, and remove the files that an earlier page made and this one did not."""
        now = {file: [_digest(content)] for file, content in self._contents.items()}
        changed = [file for file in now if [self._stored(file)] != now[file]]
        # Recorded first, so that a run which is cut short leaves no file of ours that passes for the user's.
        self._record(self._digests | {file: self._digests.get(file, []) + now[file] for file in changed}, {})
        for file in changed:
            write_atomically(self._folder / file, self._contents[file])
        for path in list(self._folder.iterdir()):
            if path.name not in now and path.name in self._digests and self._is_ours(path.name):
                path.unlink()
        self._record(now, self._made_from)

    def _place(self, name: str, kind: str, content: bytes | None = None) -> str:
        files = (".".join([name, *itertools.repeat("new", count), kind]) for count in itertools.count())
        return next(
            file
            for file in files
            if not (self._folder / file).exists()
            or self._is_ours(file)
            or (content is not None and self._stored(file) == _digest(content))
        )

    def _is_ours(self, file: str) -> bool:
        return self._stored(file) in self._digests.get(file, ())

    def _stored(self, file: str) -> str | None:
        path = self._folder / file
        return _digest(path.read_bytes()) if path.is_file() else None

    def _record(self, digests: dict[str, list[str]], sources: dict[str, str]) -> None:
        write_atomically(self._folder / _RECORD, json.dumps([2, digests, sources], indent=0).encode())


def _read_record(folder: Path) -> tuple[dict[str, list[str]], dict[str, str]]:
    record = folder / _RECORD
    if not record.exists():
        return {}, {}
    text = record.read_bytes()
    try:
        if not text.startswith(b"{"):
            return _FORMAT_2.validate_json(text)[1:]
        named = _FORMAT_1.validate_json(text)
    except ValidationError:
        record.replace(folder / f"{_RECORD}.damaged")
        return {}, {}
    return {path.name: [_digest(path.read_bytes())] for path in folder.iterdir() if path.name in named}, {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
