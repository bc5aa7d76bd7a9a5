"""Tables as bytes, and files written whole or not at all."""

import errno
import hashlib
import io
import os
import shutil
import zipfile
from pathlib import Path

import polars as pl

from study.errors import StudyError


def digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=12).hexdigest()


def parquet_bytes(table: pl.DataFrame) -> bytes:
    table.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def csv_bytes(table: pl.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula or turn into a number gets a leading apostrophe."""
    as_text = pl.col(pl.String).str.replace(r"^(\s*[=+\-@$]|[\t\r]|\d[\d.,eE]*$)", "'$1")
    return table.with_columns(as_text).write_csv().encode()


def zip_bytes(members: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def drafts_of(path: Path) -> list[Path]:
    """What killed calls of `write_atomically` left behind. The name may be a glob pattern."""
    return [draft for draft in path.parent.glob(f".{path.name}.*.draft") if draft.suffixes[-2][1:].isdigit()]


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`. A crash or a full disk leaves the old file as it was."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StudyError(
                f"no room on the disk to write {path}: free some and run again; nothing stored is damaged"
            ) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
