"""A page that stands alone, with its figures and tables as files beside it. It knows no study."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, StrictUndefined

from study.errors import StudyError
from study.files import csv_bytes, write_atomically
from study.report.exports import Exports
from study.report.finding import Finding
from study.report.plot import Plot
from study.report.rendering import render_all
from study.report.style import DPI, SCREEN_DPI, styled
from study.report.table import TABLE_KINDS, ReportTable

_KINDS = "png", "pdf", "csv"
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
    plots = [plot for section in page.figures.values() for plot in section]
    numbers = {plot.name: csv_bytes(plot.numbers) for plot in plots}
    # Counts in the caption are drawn too, and the design's order of methods decides their colours.
    design = page.appendices[-1:]
    sources = {
        plot.name: _code() + numbers[plot.name] + repr([plot.title, plot.caption, design]).encode()
        for plot in plots
    }
    made = {name: kept for name, source in sources.items() if (kept := exports.kept(name, _KINDS, source))}
    changed = [plot for plot in plots if plot.name not in made]
    with styled():
        for plot, images in zip(changed, render_all([plot.draw() for plot in changed]), strict=True):
            made[plot.name] = images | {"csv": numbers[plot.name]}
    shown = {
        name: {
            "files": exports.add(name, made[name], source),
            "png": base64.b64encode(made[name]["png"]).decode(),
            # A PNG's width is at a fixed place in its header.
            "width": int.from_bytes(made[name]["png"][16:20]) * SCREEN_DPI // DPI,
        }
        for name, source in sources.items()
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
