"""A file's bytes as blocks of whole lines of text."""

import io
from collections.abc import Iterator

from study.errors import StudyError
from study.streams.reading.containers import Content

BLOCK_CHARACTERS = 1 << 22
MAX_LINE = 1 << 20
_HEAD_BYTES = 1 << 18
# Ids and digits are too little text to tell the many one-byte encodings apart.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def _first_bytes(content: Content) -> bytes:
    """The start of the decompressed file, ending with a whole character."""
    with content.open() as stream:
        head = stream.read(_HEAD_BYTES) + stream.readline(MAX_LINE)
        # In UTF-16 and UTF-32, zero bytes complete the line feed.
        return head + stream.read(-len(head) % 4) if b"\0" in head else head


def detect_encoding(content: Content) -> str:
    from charset_normalizer import from_bytes

    head = _first_bytes(content)
    if not head:
        raise StudyError(f"{content.name} is empty")
    matches = from_bytes(head, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    texts = [match for match in matches if "\0" not in str(match)]
    if not texts or head.startswith((b"PK\3\4", b"\x80")):
        raise StudyError(
            f"{content.name} is neither text nor Parquet nor a spreadsheet: unpack it, or save it as CSV"
        )
    if any("utf_8" in match.could_be_from_charset for match in texts):
        return "utf-8-sig"
    return texts[0].encoding.replace("_", "-")


def text_blocks(
    content: Content, encoding: str, *, skip_lines: int = 0, size: int | None = None
) -> Iterator[str]:
    """Blocks of about `size` characters that end at a line's end, outside quotes where they can."""
    with content.open() as stream, io.TextIOWrapper(stream, encoding) as lines:
        for _ in range(skip_lines):
            lines.readline()
        while text := lines.read(size or BLOCK_CHARACTERS):
            tail = lines.readline(MAX_LINE)
            if len(tail) == MAX_LINE:
                raise StudyError(f"{content.name} has a line over the limit of {MAX_LINE:,} characters")
            quotes = tail.count('"') + (text.count('"') if '"' in text else 0)
            while quotes % 2 and len(tail) < MAX_LINE and (line := lines.readline(MAX_LINE)):
                tail += line
                quotes += line.count('"')
            text += tail
            yield text
