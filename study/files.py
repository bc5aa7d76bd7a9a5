"""Writing files whole or not at all."""

import errno
import os
from pathlib import Path

from study.errors import StudyError


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    """Replace `path` with `content`. A crash or a full disk leaves the old file as it was."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("wb") as file:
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
