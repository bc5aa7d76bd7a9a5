"""What a file holds, once it is decompressed and taken out of a zip archive or a spreadsheet."""

import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import polars as pl
from xopen import xopen

from study.errors import StudyError
from study.terminal import printable

_ZIP = b"PK\3\4"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
# The day that a spreadsheet gives to a cell that holds only a clock.
_DAY_ZERO = r"^1899-12-3[01] "


@dataclass(frozen=True)
class Content:
    """Bytes that can be read from their start again and again. `sheet` is where a spreadsheet had them."""

    name: str
    opener: Callable[[], AbstractContextManager[IO[bytes]]]
    sheet: str | None = None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.opener() as stream:
                yield stream
        except UnicodeError as error:
            raise StudyError(
                f"{self.name} is not in one text encoding throughout: save it as UTF-8"
            ) from error
        # zipfile raises RuntimeError for a password or an unknown compression.
        except (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
            raise StudyError(f"cannot read {self.name}: {printable(str(error))}") from error

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)


def unpack(path: Path) -> Content:
    """The file's own bytes, the one file of a zip archive, or a spreadsheet's table as CSV."""
    content = Content(printable(path.name), lambda: xopen(path, "rb", threads=0))
    if content.read(4) == _ZIP:
        members = _members(content)
        if _WORKBOOK_MEMBERS.isdisjoint(members):
            content = _only_member(path, content.name, members)
    start = content.read(4)
    if start == _OLD_EXCEL or (start == _ZIP and not _WORKBOOK_MEMBERS.isdisjoint(_members(content))):
        return _only_sheet(content)
    return content


def _members(archive: Content) -> list[str]:
    """The files of a zip archive, without the hidden ones that macOS adds."""
    with archive.open() as stream, zipfile.ZipFile(stream) as files:
        return [name for name in files.namelist() if not name.endswith("/") and "/." not in f"/{name}"]


def _only_member(path: Path, name: str, members: list[str]) -> Content:
    if len(members) != 1:
        raise StudyError(f"{name} holds {len(members):,} files, not one: unpack it, and pass the one to read")

    @contextmanager
    def opener() -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(path) as archive, archive.open(members[0]) as stream:
            yield stream

    return Content(f"{printable(members[0])} in {name}", opener)


def _only_sheet(workbook: Content) -> Content:
    """As text, a sheet gets the same treatment of titles, headers and dates as any other file."""
    import fastexcel

    try:
        reader = fastexcel.read_excel(workbook.read())
        sheets = {
            name: reader.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in reader.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise StudyError(f"cannot read {workbook.name} as a spreadsheet: save it as CSV") from error
    tables = {name: cells for name, cells in sheets.items() if cells.width >= 3}
    if not tables:
        raise StudyError(f"{workbook.name} has no sheet with the three columns of two ids and a time")
    if len(tables) > 1:
        raise StudyError(
            f"{workbook.name} has tables on the sheets {', '.join(map(repr, tables))}:"
            " save the one to read as its own file"
        )
    ((name, cells),) = tables.items()
    text = cells.select(pl.all().str.replace(_DAY_ZERO, "")).write_csv(include_header=False, separator="\t")
    return Content(workbook.name, lambda: io.BytesIO(text.encode()), name)
