"""A page that stands alone, with its figures and tables as files beside it. It knows no study."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, StrictUndefined

from study.errors import StudyError
from study.files import csv_bytes, write_atomically
from study.report.exports import Exports
from study.report.finding import Finding
from study.report.plot import Plot
from study.report.style import DPI, SCREEN_DPI, render, styled
from study.report.table import TABLE_KINDS, ReportTable

_SIGNATURE = "· temporal-tradeoff</title>".encode()
# A link to a section blanks the page inside MLflow's sandboxed frame. Scrolling works everywhere.
_NAVIGATION = """
for (const heading of document.querySelectorAll("h2")) {
  const button = document.querySelector("nav").appendChild(document.createElement("button"));
  button.textContent = heading.textContent;
  button.onclick = () => heading.scrollIntoView();
}
"""


@dataclass(frozen=True)
class Appendix:
    """A last section: a note, and blocks of text that are shown as they are."""

    title: str
    note: str
    blocks: Sequence[str]


@dataclass(frozen=True)
class Page:
    """All text is plain, and stays text.

    Attributes:
        scope: one line under the title.
        caveats: what a reader must know before the findings.
        terms: a paragraph after the findings that explains their words.
        figures: by section.
    """

    title: str
    scope: str
    caveats: Sequence[Finding]
    findings: Sequence[Finding]
    terms: str
    figures: Mapping[str, Sequence[Plot]]
    tables: Sequence[ReportTable]
    appendices: Sequence[Appendix] = ()


def write_page(page: Page, folder: Path) -> Path:
    """Write report.html, figures/ and tables/ into `folder`, and give the page's path."""
    path = folder / "report.html"
    if path.exists() and _SIGNATURE not in path.read_bytes():
        raise StudyError(f"{path} is not a page of ours, and would be overwritten: move it away")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files("study.report").joinpath("page.html").read_text("utf-8"))
    html = template.render(
        page=page,
        figures=_write_figures(page, Exports(folder / "figures")),
        table_files=_write_tables(page, Exports(folder / "tables")),
        script=_NAVIGATION,
        script_hash=base64.b64encode(hashlib.sha256(_NAVIGATION.encode()).digest()).decode(),
    )
    write_atomically(path, html.encode())
    return path


def _write_figures(page: Page, exports: Exports) -> dict[str, dict[str, Any]]:
    shown = {}
    for plot in chain(*page.figures.values()):
        numbers = csv_bytes(plot.numbers)
        # Counts in the caption are drawn too, and the design's order of methods decides their colours.
        source = _code() + numbers + repr([plot.title, plot.caption, page.appendices[-1:]]).encode()
        made = exports.kept(plot.name, ("png", "pdf", "csv"), source)
        if made is None:
            with styled():
                figure = plot.draw()
                made = {"png": render(figure, "png"), "pdf": render(figure, "pdf"), "csv": numbers}
        shown[plot.name] = {
            "files": exports.add(plot.name, made, source),
            "png": base64.b64encode(made["png"]).decode(),
            # A PNG's width is at a fixed place in its header.
            "width": int.from_bytes(made["png"][16:20]) * SCREEN_DPI // DPI,
        }
    exports.finish()
    return shown


def _write_tables(page: Page, exports: Exports) -> dict[str, list[str]]:
    paths = {
        table.name: exports.add(table.name, {kind: table.file(kind) for kind in TABLE_KINDS})
        for table in page.tables
    }
    exports.finish()
    return paths


@cache
def _code() -> bytes:
    """A change to the drawing code redraws everything."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join([matplotlib.__version__.encode(), *sources])).digest()
