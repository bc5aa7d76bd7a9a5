"""Fetching a benchmark from its publisher, which happens only on request."""

import shutil
import tempfile
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.request import urlopen

from study.errors import StudyError
from study.progress import Progress
from study.streams.reading.catalogue import Benchmark

_SILENT_SECONDS = 60
_MEGABYTE = 10**6


def fetch_benchmark(benchmark: Benchmark, folder: Path, progress: Progress) -> None:
    """Add the missing files to `folder`. Each arrives whole or not at all, and none is replaced."""
    missing = benchmark.missing(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for address in dict.fromkeys(benchmark.files[file] for file in missing):
        wanted = [file for file in missing if benchmark.files[file] == address]
        try:
            with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as drafts:
                fetched = Path(drafts, PurePosixPath(address).name)
                with urlopen(address, timeout=_SILENT_SECONDS) as response:
                    size = int(response.headers.get("Content-Length", 0))
                    _copy(response, size, fetched, f"downloading {fetched.name} (MB)", progress)
                if fetched.suffix == ".zip":
                    _extract(fetched, wanted, progress)
                for file in wanted:
                    Path(drafts, file).replace(folder / file)
        except (OSError, HTTPException, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise StudyError(
                f"cannot download {address} ({error}): try again, or put {', '.join(wanted)} in {folder}"
            ) from error


def _extract(archive: Path, wanted: list[str], progress: Progress) -> None:
    """Put the wanted files beside the archive. Its own paths are not obeyed."""
    with zipfile.ZipFile(archive) as files:
        members = {PurePosixPath(member.filename).name: member for member in files.infolist()}
        for file in wanted:
            if file not in members:
                raise zipfile.BadZipFile(f"it has no {file}")
            with files.open(members[file]) as stream:
                _copy(
                    stream,
                    members[file].file_size,
                    archive.with_name(file),
                    f"unpacking {file} (MB)",
                    progress,
                )


def _copy(stream: IO[bytes], size: int, target: Path, stage: str, progress: Progress) -> None:
    """Write a stream of `size` bytes, or of an unknown number if that is 0."""
    if size > shutil.disk_usage(target.parent).free:
        raise OSError(f"no room on the disk for the {size // _MEGABYTE:,} MB of {target.name}")
    with target.open("wb") as file:
        while block := stream.read(_MEGABYTE):
            file.write(block)
            progress(stage, file.tell() // _MEGABYTE, max(size, file.tell()) // _MEGABYTE)
        if file.tell() < size:
            raise EOFError(f"it ended after {file.tell():,} of {size:,} bytes")
