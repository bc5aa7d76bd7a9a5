"""Tables as Markdown and LaTeX. In both, a name from a design or a file stays text."""

import itertools
import re
import string
import textwrap
from collections.abc import Iterable, Sequence

from study.report.text import ALPHA, DASH, MINUS, SIGMA, THETA, TIMES
from study.terminal import printable

_LATEX = str.maketrans(
    {
        **{special: "\\" + special for special in "&%$#_{}"},
        # After a row's closing \\, a bracket or a star would be read as its option.
        **{special: f"{{{special}}}" for special in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "∞": r"$\infty$",
        DASH: "--",
        MINUS: "$-$",
        TIMES: r"$\times$",
        SIGMA: r"$\sigma$",
        THETA: r"$\theta$",
        ALPHA: r"$\alpha$",
    }
)
_PAGE_WIDTH, _PAGE_LINES, _LONGEST_LINE = 345, 50, 28
"""The text block of `article`, in points and in lines of 8-point type; and a cell's line in characters."""
_POINTS = (
    dict.fromkeys(string.ascii_uppercase.replace("M", "").replace("W", "") + f"mw±%{MINUS}", 7.1)
    | dict.fromkeys("bdhknpquvxy", 4.8)
    | dict.fromkeys(f"{string.digits}acego/_{DASH}", 4.3)
    | dict.fromkeys("frstz()", 3.8)
    | dict.fromkeys(" -ijl.,:'", 2.9)
)
"""Upper limits on widths in 8-point Computer Modern. Any other character is taken to be the widest."""


def as_markdown(title: str, caption: str, cells: list[list[str]], labels: int) -> bytes:
    """`cells` starts with the header, and its first `labels` columns are set to the left."""
    header, *rows = ([_markdown(cell) for cell in row] for row in cells)
    rule = [":--" if column < labels else "--:" for column in range(len(header))]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([f"**{_markdown(title)}.** {_markdown(caption)}", "", *lines, ""]).encode()


def as_latex(title: str, caption: str, cells: list[list[str]], labels: int) -> bytes:
    """`tabular`s for the booktabs package, under the caption as a comment.

    Each fits a page of the `article` class. A table that is too wide or too long goes on in the next, which
    repeats the header and the labels.
    """
    columns = _wrapped([[_one_line(cell) for cell in column] for column in zip(*cells, strict=True)], labels)
    parts = []
    for across in _packed(map(_width, columns[labels:]), _PAGE_WIDTH - sum(map(_width, columns[:labels]))):
        header, *rows = zip(*columns[:labels], *columns[labels:][across], strict=True)
        heights = (max(map(len, row)) for row in rows)
        sides = "l" * labels + "r" * (len(header) - labels)
        parts += [
            _tabular([header, *rows[down]], sides)
            for down in _packed(heights, _PAGE_LINES - max(map(len, header)))
        ]
    lines = [
        f"% {_one_line(f'{title}. {caption}').translate(_LATEX)}",
        r"{\fontsize{8}{9.5}\selectfont\setlength{\tabcolsep}{3pt}%",
        "\\par\\medskip\n".join(parts) + "}\n",
    ]
    return "\n".join(lines).encode()


def _wrapped(columns: list[list[str]], labels: int) -> list[list[list[str]]]:
    """Each cell as its lines: a heading is as narrow as its numbers, and labels leave room for any column."""

    def lines(text: str, length: int) -> list[str]:
        return textwrap.wrap(text, length) or [""]

    values = []
    for heading, *column in columns[labels:]:
        length = min(max(8, *map(len, [*column, *heading.split()])), _LONGEST_LINE)
        values.append([lines(cell, length) for cell in (heading, *column)])
    for length in range(_LONGEST_LINE, 0, -2):
        names = [[lines(cell, length) for cell in column] for column in columns[:labels]]
        if sum(map(_width, names)) + max(map(_width, values), default=0) <= _PAGE_WIDTH:
            break
    return names + values


def _width(column: list[list[str]]) -> float:
    lines = {line for cell in column for line in cell}
    return 6 + max(sum(_POINTS.get(mark, 9.0) for mark in line) for line in lines)


def _packed(sizes: Iterable[float], room: float) -> list[slice]:
    """Consecutive runs that each fit the room, or hold a single item."""
    starts, used = [0], 0.0
    for index, size in enumerate(sizes):
        if used and used + size > room:
            starts.append(index)
            used = 0
        used += size
    return [slice(start, end) for start, end in itertools.pairwise([*starts, None])]


def _tabular(rows: Sequence[Sequence[list[str]]], sides: str) -> str:
    def cell(lines: list[str], side: str, anchor: str) -> str:
        text = r"\\".join(line.translate(_LATEX) for line in lines)
        return (
            text
            if len(lines) == 1
            else rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
        )

    header, *body = (
        " & ".join(cell(lines, side, "t" if index else "b") for lines, side in zip(row, sides, strict=True))
        + r" \\"
        for index, row in enumerate(rows)
    )
    opening = rf"\noindent\begin{{tabular}}{{{sides}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(text))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
