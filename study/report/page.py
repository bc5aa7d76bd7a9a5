"""report.html, and the figures and tables beside it."""

import base64
import math
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w
from jinja2 import Environment, StrictUndefined

from study.files import csv_bytes, write_atomically
from study.report.exports import Exports
from study.report.figures import FIGURES
from study.report.findings import find
from study.report.findings.caveats import caveats
from study.report.formats import as_latex, as_markdown
from study.report.style import DPI, SCREEN_DPI, render, styled
from study.report.tables import make_tables
from study.report.text import counted, listed, symbol
from study.results.tables import Results

_LISTED_FAILURES = 20


@dataclass(frozen=True)
class Report:
    """What a report hands on.

    Attributes:
        findings: the main findings, as plain sentences.
        headline: their numbers, by name.
    """

    findings: list[str]
    headline: dict[str, float]


def write_report(folder: Path) -> Report:
    """Write report.html, figures/ and tables/ from the rows stored in `folder`."""
    results = Results.read(folder)
    warnings, findings = list(caveats(results)), find(results)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(
        files("study.report").joinpath("page.html").read_text(encoding="utf-8")
    ).render(
        name=results.manifest["design"]["name"],
        scope=_scope(results),
        caveats=warnings,
        findings=findings,
        sections=_write_figures(results),
        tables=_write_tables(results),
        failures=results.failures.head(_LISTED_FAILURES).rows(named=True),
        failed=len(results.failures),
        design=_compact_toml(results.manifest["design"]),
        versions=results.manifest["versions"],
    )
    write_atomically(folder / "report.html", page.encode())

    everything = [*warnings, *findings]
    metrics = {name: value for finding in everything for name, value in finding.metrics.items()}
    return Report(
        [str(finding) for finding in [finding for finding in everything if finding.main] or everything],
        {name: float(value) for name, value in metrics.items() if value is not None and math.isfinite(value)},
    )


def _write_figures(results: Results) -> dict[str, list[dict[str, Any]]]:
    exports = Exports(results.folder / "figures")
    sections: dict[str, list[dict[str, Any]]] = {}
    with styled():
        for section, makers in FIGURES.items():
            for make in makers:
                if (plot := make(results)) is None:
                    continue
                name, numbers = make.__name__.replace("_", "-"), csv_bytes(plot.numbers)
                # Counts in the caption are drawn too, and the order of methods decides their colours.
                source = numbers + repr([plot.caption, results.estimators, results.predictors]).encode()
                if not exports.holds(name, ("png", "pdf", "csv"), source):
                    figure = plot.draw()
                    exports.write(
                        name,
                        {"png": render(figure, "png"), "pdf": render(figure, "pdf"), "csv": numbers},
                        source,
                    )
                png = (results.folder / "figures" / f"{name}.png").read_bytes()
                # A PNG's width is at a fixed place in its header.
                width = int.from_bytes(png[16:20]) * SCREEN_DPI // DPI
                shown = {"name": name, "plot": plot, "png": base64.b64encode(png).decode(), "width": width}
                sections.setdefault(section, []).append(shown)
    exports.finish()
    return sections


def _write_tables(results: Results) -> list[dict[str, Any]]:
    exports, shown = Exports(results.folder / "tables"), []
    for table in make_tables(results):
        cells = table.cells()
        parts = table.title, table.caption, cells, len(table.labels)
        exports.write(
            table.name, {"csv": csv_bytes(table.numbers), "md": as_markdown(*parts), "tex": as_latex(*parts)}
        )
        shown.append({"table": table, "header": cells[0], "rows": cells[1:]})
    exports.finish()
    return shown


def _compact_toml(design: dict[str, Any]) -> str:
    """With each list on one line."""
    return tomli_w.dumps(design).replace("[\n    ", "[").replace(",\n    ", ", ").replace(",\n]", "]")


def _scope(results: Results) -> str:
    parts = []
    if points := len(results.points):
        along = f" over {listed([symbol(key) for key in results.varied])}" * bool(results.varied)
        parts.append(counted(points, "grid point") + along)
    for rows, noun in ((results.estimation, "fit"), (results.prediction, "ranking")):
        parts += [counted(len(rows), noun)] * bool(len(rows))
    if runs := len(results.evaluation):
        parts.append(
            f"{counted(runs, 'run')} on {counted(results.evaluation['data'].n_unique(), 'real stream')}"
        )
    return " · ".join(parts)
