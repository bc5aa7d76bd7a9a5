"""Which lines of a text file are data, and where their fields end."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

import polars as pl

from study.errors import NoRowsError, StudyError
from study.streams.reading.names import KNOWN, plain

SAMPLE_ROWS = 5000
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
# MovieLens separates by two colons, which a parser needs as one character.
_DOUBLE_COLON = "\x1f"
_DATE = r"\d+[-/.]\w+[-/.]\d+"
VALUE = re.compile(rf"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?|{_DATE}.*|.*\b\d\d?,? (\w+,? )?\d{{4}}\b.*")
_DATE_AND_CLOCK = re.compile(rf"(?<!\S)({_DATE} \d\d?:\d\d[^\s\"]*(?: [AP]M| UTC)?)(?!\S)")
_PLAIN_COMMENT = r"(?:[#%]+|//)(?:[ \t].*)?"
# A spreadsheet's error value in the first column is a broken row, and must not vanish as a comment.
SHEET_ERROR = r"#(?:N/A|DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!)"
_ANY_COMMENT = rf"(?!{SHEET_ERROR})(?:[#%]|//).*"


@dataclass(frozen=True)
class Layout:
    """How a text file is laid out.

    Attributes:
        comment: the pattern of a comment line.
        spaced_dates: whether a space both separates fields and stands between a date and its clock.
        first_line: the number of the first line below the title and the header.
    """

    name: str
    separator: str
    comment: str
    spaced_dates: bool
    first_line: int
    header: list[str]
    sample: list[pl.Series]
    comments: list[str]

    @property
    def form(self) -> str:
        separator = _SEPARATORS.get(self.separator, "double colons")
        return f"{separator}, {'header' if any(self.header) else 'no header'}"


def find_layout(name: str, text: str) -> Layout:
    """Decide the layout on the file's first lines."""
    lines = text.split("\n")[: SAMPLE_ROWS + 100]
    if re.match(r'\s*(\[\s*[\[{]|\{\s*"|<[?!a-zA-Z]\w*[ >]\s*[<\w]+[=>])', text):
        raise StudyError(f"{name} is markup, or JSON that is no list of records: save its events as CSV")
    if text.startswith("%%MatrixMarket"):
        raise StudyError(
            f"{name} is a Matrix Market file: remove the lines above its entries, sizes included"
        )
    # Ids such as hashtags begin like comments. They show by filling the file or by also standing in mid-line.
    marked = re.compile(rf"\s*{_ANY_COMMENT}").match
    suspects = {number: line for number, line in enumerate(lines, 1) if marked(line)}
    unmarked = [line for number, line in enumerate(lines, 1) if number not in suspects and line.strip()]
    glued = sum(bool(re.match(r"[#%]\w", line)) for line in suspects.values())
    marked_ids = glued > len(unmarked) or re.search(r"[,;\t|][#%]\w", "\n".join(unmarked))
    comment = _PLAIN_COMMENT if marked_ids else _ANY_COMMENT
    remarks = {at: line.strip() for at, line in suspects.items() if re.fullmatch(rf"\s*{comment}", line)}
    body = [line for number, line in enumerate(lines, 1) if number not in remarks and line.strip(",;|\t ")]
    if not body:
        raise NoRowsError(name)
    separator = _find_separator(name, body, konect=text.startswith("%"))
    spaced_dates = separator == " " and any(_DATE_AND_CLOCK.search(line) for line in body)
    layout = Layout(name, separator, comment, spaced_dates, 1, [], [], [])

    rows = _split(layout, ["" if number in remarks else line for number, line in enumerate(lines, 1)])
    if text.count('"') % 2 and any(line.count('"') % 2 for line in lines[max(rows, default=1) - 1 :][:1]):
        raise StudyError(f"{name}, line {max(rows)}: a quote is never closed: close or remove it")
    if not rows:
        raise NoRowsError(name)
    width = Counter(len(row) for row in list(rows.values())[len(rows) // 2 :]).most_common(1)[0][0]
    header_line, first_line = _find_start(layout, rows, width)
    data = [row for number, row in rows.items() if number >= first_line]
    comments = [line for number, line in remarks.items() if number < first_line]
    header = rows[header_line] if header_line else _commented_header(layout, comments, width)
    if header and width > len(header):
        header = _widen(name, header, data, first_line)
    width = max(width, len(header))
    columns = [[row[place] for row in data if len(row) > place and row[place]] for place in range(width)]
    sample = [pl.Series(column, dtype=pl.String) for column in columns]
    header = header or [""] * width
    return replace(layout, first_line=first_line, header=header, sample=sample, comments=comments)


def _find_separator(name: str, body: list[str], konect: bool) -> str:
    # KONECT mixes tabs and spaces in one line.
    if konect and not re.search(r"[^-+\d.eE\s]", "".join(body)):
        return " "
    # The later lines are past any title. A separator must leave the three fields that every row needs.
    unquoted = re.sub(r'"[^"]*"', "x", "\n".join(body)).split("\n")
    late = unquoted[len(unquoted) // 2 :][:50]
    possible = [mark for mark in _SEPARATORS if 2 * sum(line.count(mark) >= 2 for line in late) > len(late)]
    if "\t" in possible:
        return "\t"
    if all(re.match(r"[^\s,;|:]+::[^\s,;|:]+::", line) for line in late[:5]):
        return _DOUBLE_COLON
    # Spaces also pad fields and stand inside names and dates, so they separate only where nothing else can.
    possible = [mark for mark in possible if mark != " "] or possible
    if len(possible) > 1:
        from clevercsv import Sniffer

        dialect = Sniffer().sniff("\n".join(line[:1000] for line in late), delimiters=possible)
        possible = [dialect.delimiter] if dialect and dialect.delimiter else []
    if possible:
        return possible[0]
    if all(len(line.split()) >= 3 for line in late):
        return " "
    raise StudyError(
        f"{name}: a row needs two ids and a time, separated by commas, semicolons, tabs, bars or spaces,"
        f" and {late[0][:60]!r} has not"
    )


def tidy(layout: Layout, text: str) -> str:
    """The same lines with one separator between fields. Searching first spares most files the rest."""
    if layout.separator == _DOUBLE_COLON:
        return text.replace("::", _DOUBLE_COLON)
    if layout.separator == " ":
        text = text.replace("\t", " ")
        while "  " in text:
            text = text.replace("  ", " ")
        text = text.replace("\n ", "\n").removeprefix(" ")
        return _DATE_AND_CLOCK.sub(r'"\1"', text) if layout.spaced_dates else text
    if '"' in text and " " in text:
        separator = re.escape(layout.separator)
        return re.sub(rf'(?m)(^|{separator}) *("(?:[^"]|"")*") *(?={separator}|$)', r"\1\2", text)
    return text


def _split(layout: Layout, lines: list[str]) -> dict[int, list[str]]:
    """The fields of each row that has any, without empty ones at its end, by the row's first line."""
    reader = csv.reader(tidy(layout, "\n".join(lines)).split("\n"), delimiter=layout.separator)
    rows, number = {}, 1
    try:
        for fields in reader:
            row = [field.strip() for field in fields]
            while row and not row[-1]:
                row.pop()
            if row:
                rows[number] = row
            number = reader.line_num + 1
    except csv.Error as error:
        raise StudyError(
            f"{layout.name}, line {number}: a quote is never closed: close or remove it"
        ) from error
    return rows


def _find_start(layout: Layout, rows: dict[int, list[str]], width: int) -> tuple[int | None, int]:
    """The header's line, if there is one, and the first line that must be data."""
    late = list(rows.values())[len(rows) // 2 :][:50]
    counts = Counter(place for row in late for place, cell in enumerate(row) if VALUE.fullmatch(cell))
    valued = {place for place, count in counts.items() if 2 * count > len(late)}
    uses = Counter(cell for row in rows.values() for cell in set(row[:3]) if cell)
    header, start = None, None
    for number, row in islice(rows.items(), 100):
        values = {place for place, cell in enumerate(row) if VALUE.fullmatch(cell)}
        full, known = sum(map(bool, row)) >= 3, sum(plain(cell) in KNOWN for cell in row)
        sentence = layout.separator == " " and len(row) > width
        if number == min(rows) and _numbers_the_columns(row, late):
            rows[number], header = [""] * len(row), number
        elif known >= 2 and full and not sentence and not (valued and valued <= values):
            return number, _next_row(layout.name, rows, number)
        elif full and values & valued and len(row) >= width and (valued <= values or not sentence):
            return header, start or number
        elif values >= {0, 1} or (not known and not sentence and any(uses[cell] > 1 for cell in row[:3])):
            start = start or number  # A broken row is no title: it is reported with its line.
        elif full and len(row) >= width and not sentence and start is None:
            header = number
    if header == max(rows):
        raise NoRowsError(layout.name)
    raise StudyError(f"{layout.name} has no column of plain numbers or dates to take the times from")


def _next_row(name: str, rows: dict[int, list[str]], header: int) -> int:
    """The first row below the header and any rule drawn under it."""
    for number, row in rows.items():
        if number > header and "".join(row).strip("-=:+"):
            return number
    raise NoRowsError(name)


def _numbers_the_columns(row: list[str], late: list[list[str]]) -> bool:
    """Whether this is pandas' header 0,1,2 and cannot be an event from 0 to 1 at time 2."""
    numbers = row[1:] if row[0] == "" else row
    counts_up = len(numbers) >= 3 and numbers == [str(place) for place in range(len(numbers))]
    far_later = all(len(other) > 2 and re.match(rf"\d{{9}}|{_DATE}", other[2]) for other in late)
    return counts_up and (row[0] == "" or far_later)


def _commented_header(layout: Layout, comments: list[str], width: int) -> list[str]:
    """The names in a comment such as SNAP's `# SRC DST UNIXTS`."""
    for comment in reversed(comments):
        names = re.split(rf"\s*{re.escape(layout.separator)}\s*", comment.lstrip("#%/ \t"))
        for row in (names, comment.lstrip("#%/").replace(",", " ").split()):
            if len(row) == width and sum(plain(cell) in KNOWN for cell in row) >= 2:
                return row
    return []


def _widen(name: str, header: list[str], data: list[list[str]], first_line: int) -> list[str]:
    """Name the columns of rows that are longer than their header."""
    extra = max(map(len, data)) - len(header)
    if "feat" in plain(header[-1]):
        return header + [""] * extra
    if extra == 1 and [row[0] for row in data[:10]] == [str(number) for number in range(1, 11)]:
        return ["", *header]  # R writes row numbers and no name for them.
    raise StudyError(
        f"{name}, line {first_line}: rows have more fields than the {len(header)} names of the header:"
        " name every column, and quote values that hold the separator"
    )
