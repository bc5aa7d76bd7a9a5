"""Tables as Markdown and LaTeX. In both, a name from a design or a file stays text."""

import re

from study.report.text import ALPHA, DASH, MINUS, SIGMA, THETA, TIMES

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


def as_markdown(title: str, caption: str, cells: list[list[str]], labels: int) -> bytes:
    """`cells` starts with the header, and its first `labels` columns are set to the left."""
    header, *rows = ([_markdown(cell) for cell in row] for row in cells)
    rule = [":--" if column < labels else "--:" for column in range(len(header))]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([f"**{_markdown(title)}.** {_markdown(caption)}", "", *lines, ""]).encode()


def as_latex(title: str, caption: str, cells: list[list[str]], labels: int) -> bytes:
    """A `tabular` for the booktabs package, under its caption as a comment."""
    header, *rows = (" & ".join(_one_line(cell).translate(_LATEX) for cell in row) + r" \\" for row in cells)
    lines = [
        f"% {_one_line(f'{title}. {caption}').translate(_LATEX)}",
        rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(cells[0]) - labels)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""),
    ]
    return "\n".join(lines).encode()


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(text))


def _one_line(text: str) -> str:
    return " ".join(text.split())
