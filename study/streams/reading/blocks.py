"""Lines of text as blocks of data rows."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from study.errors import StudyError
from study.streams.reading.layout import VALUE, Layout, tidy

LINE = "line"
# Told the line numbers of rows that cannot be read, and what is wrong with the first of them.
OnBadRows = Callable[[pl.Series, str], None]


class Block(NamedTuple):
    """Consecutive data rows, with no empty cell: their line numbers, two id columns and the time columns.

    The cells of `extra`, the columns that are only carried along, may be empty.
    """

    lines: pl.Series
    ids: list[pl.Series]
    times: list[pl.Series]
    extra: list[pl.Series]

    def filter(self, kept: pl.Series) -> "Block":
        groups = ([cells.filter(kept) for cells in group] for group in (self.ids, self.times, self.extra))
        return Block(self.lines.filter(kept), *groups)


def _without_comments(layout: Layout, text: str, first_line: int) -> str:
    """Blank the comment lines, which keeps the numbers of the others."""
    if not any(mark in text for mark in "#%/"):
        return text
    text = "\n" + text
    numbered = layout.sample[0].str.contains(r"^[-+\d]").all()

    def blank(match: re.Match[str]) -> str:
        fields = match[0].split(layout.separator)
        like_data = len(fields) == len(layout.header) and any(VALUE.fullmatch(field) for field in fields)
        if like_data and not numbered and re.match(r"\n[#%]\w", match[0]):
            line = first_line + text.count("\n", 0, match.start())
            raise StudyError(
                f"{layout.name}, line {line}: {fields[0].strip()!r} may be an id or begin a comment:"
                " put the id in double quotes, or a space after the comment's mark"
            )
        return "\n"

    return re.sub(rf"(?m)\n[ \t]*{layout.comment}$", blank, text)[1:]


def parse_block(
    layout: Layout, text: str, columns: Sequence[int], first_line: int, on_bad: OnBadRows
) -> tuple[pl.DataFrame, int]:
    """The data rows of whole lines of text, as in `InputTable.read`, and the next line's number."""
    text = tidy(layout, _without_comments(layout, text, first_line))
    width = len(layout.header)
    names = [str(place) for place in range(width + 1)]
    quoted = '"' in text
    try:
        block = (
            pl.scan_csv(
                text.encode(),
                has_header=False,
                separator=layout.separator,
                schema=dict.fromkeys(names, pl.String),
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
                raise_if_empty=False,
            )
            .select(names if quoted else [names[column] for column in {*columns, width - 1, width}])
            .collect()
        )
    except pl.exceptions.ComputeError as error:
        odd = (place for place, line in enumerate(text.split("\n")) if line.count('"') % 2)
        line = first_line + next(odd, text.count("\n", 0, text.find('"')))
        problem = "a stray double quote: put the whole field in quotes and double those inside it"
        raise StudyError(f"{layout.name}, line {line}: {problem}") from error
    block = block.with_row_index(LINE, offset=first_line)
    next_line = first_line + len(block)
    if quoted and text.count("\n") > len(block):
        breaks = block.select(pl.sum_horizontal(pl.col(names).str.count_matches("\n"))).to_series()
        block = block.with_columns(pl.col(LINE) + breaks.cum_sum() - breaks)
        next_line += int(breaks.sum())
    if block[names[width]].count():
        long = block.filter(pl.col(names[width]).str.strip_chars() != "")
        if len(long):
            on_bad(long[LINE], f"more than the {width} fields of the other rows (is a separator unquoted?)")
            block = block.join(long, on=LINE, how="anti", maintain_order="left")
    # A row with any text in its time column is no blank one, and most blocks have only such rows.
    times = block[names[columns[-1]]]
    if times.has_nulls() or times.str.starts_with(" ").any() or quoted:
        block = block.filter(pl.any_horizontal(pl.exclude(LINE).str.strip_chars() != ""))
    # A row that lost a field has its later ones in the wrong columns, unless rows here often end early.
    if len(layout.sample[-1]) >= 0.9 * len(layout.sample[0]) and block[names[width - 1]].has_nulls():
        lines = text.split("\n")
        rows = {at: lines[at - first_line] for at in block.filter(pl.col(names[width - 1]).is_null())[LINE]}
        short = [
            at
            for at, row in rows.items()
            if row.count(layout.separator) < width - 1 and not row.count('"') % 2
        ]
        if short:
            on_bad(
                pl.Series(short),
                f"{rows[short[0]][:40]!r} has fewer than the {width} fields of the other rows",
            )
            block = block.filter(~pl.col(LINE).is_in(short))
    return block, next_line
