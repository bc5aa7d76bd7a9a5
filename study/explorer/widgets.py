"""The parts of the explorer's page. Users' text stays text in all of them: Markdown would interpret it."""

import mimetypes
import re
from base64 import b64encode
from collections.abc import Iterable
from html import escape
from typing import Any

import marimo as mo
import numpy as np
import polars as pl

from study.explorer.chart import Chart
from study.explorer.downloads import Files, plot_files, table_files
from study.report.finding import Finding
from study.report.plot import Plot
from study.report.style import SCREEN_DPI, render, styled
from study.report.table import ReportTable
from study.report.text import number, plain

_FORMATS = {"md": "Markdown", "tex": "LaTeX", "parquet": "Parquet"}
_CELL = "padding: 0.2rem 0.5rem; font-size: 0.8rem; font-variant-numeric: tabular-nums"
_STYLES = {
    "th": f"{_CELL}; position: sticky; top: 0; background: var(--background); box-shadow: inset 0 -1px gray",
    "td": f"{_CELL}; white-space: nowrap; border-bottom: 1px solid #8883",
}


def note(text: str) -> mo.Html:
    return mo.Html(f"<p style='opacity: 0.7; font-size: 0.9rem; margin: 0'>{escape(text)}</p>")


def heading(text: str) -> mo.Html:
    return mo.Html(f"<p style='font-weight: 600; margin: 0.5rem 0 0'>{escape(text)}</p>")


def label(text: str) -> str:
    """For a widget, which reads its label as Markdown."""
    return re.sub(r"[^a-zA-Z0-9 ]", lambda mark: f"&#{ord(mark[0])};", text)


def menu(name: str, options: Any, first: str | None = None) -> mo.ui.dropdown:
    return mo.ui.dropdown(options, value=first, label=name, allow_select_none=False)


def across(*parts: Any) -> mo.Html:
    return mo.hstack(parts, justify="start", align="center", wrap=True)


def downloads(what: str, name: str, files: Files) -> mo.Html:
    buttons = (
        mo.download(
            make,
            filename=f"{name}.{suffix}",
            mimetype=mimetypes.types_map.get(f".{suffix}", "application/octet-stream"),
            label=_FORMATS.get(suffix, suffix.upper()),
        )
        for suffix, make in files.items()
    )
    return across(note(f"Download {what}:"), *buttons)


def findings(found: Iterable[Finding]) -> mo.Html:
    items = "".join(
        f"<details><summary>{escape(finding.claim)}</summary>{note(finding.evidence).text}</details>"
        for finding in found
    )
    return mo.Html(f"<div>{items}</div>") if items else note("No finding for these rows.")


def picture(plot: Plot) -> mo.Html:
    with styled():
        figure = plot.draw()
        # Given bytes, marimo serves a file that may be gone by the time the browser asks for it.
        source = f"data:image/png;base64,{b64encode(render(figure, 'png')).decode()}"
    image = mo.image(source, alt=plot.title, width=int(figure.get_figwidth() * SCREEN_DPI))
    return mo.vstack(
        [
            image.style(background="white", width="fit-content"),
            note(plot.caption),
            downloads("the figure", plot.name, plot_files(plot)),
        ]
    )


def report_table(table: ReportTable) -> mo.Html:
    """With the cells that the report prints."""

    def line(tag: str, cells: list[str]) -> str:
        sides = ["left"] * len(table.labels) + ["right"] * (len(cells) - len(table.labels))
        return "<tr>{}</tr>".format(
            "".join(
                f"<{tag} style='{_STYLES[tag]}; text-align: {side}'>{escape(cell)}</{tag}>"
                for cell, side in zip(cells, sides, strict=True)
            )
        )

    header, *rows = table.cells
    grid = mo.Html(
        f"<div style='max-height: 26rem; overflow: auto'><table aria-label='{escape(table.name)}'>"
        f"<thead>{line('th', header)}</thead><tbody>{''.join(line('td', row) for row in rows)}</tbody>"
        "</table></div>"
    )
    return mo.vstack([note(table.caption), grid, downloads("the table", table.name, table_files(table))])


def row_list(rows: pl.DataFrame, shown: list[str], tickable: bool, ticked: bool) -> mo.ui.table:
    """marimo's own export is off, since it writes only the ticked row."""
    shown = [name for name in shown if rows[name].count()]
    formats: dict[str, Any] = {column.name: _figure for column in rows if column.dtype.is_float()}
    return mo.ui.table(
        rows.select(*shown, pl.exclude(shown)),
        visible_columns=shown,
        format_mapping=formats,
        selection="single" if tickable else None,
        initial_selection=[0] if ticked and tickable else None,
        page_size=5,
        max_columns=None,
        show_column_summaries=False,
        show_data_types=False,
        show_download=False,
        show_search=False,
    )


def _figure(value: float | None) -> str:
    """A key's value as the design gave it, and a result to four digits."""
    return min(plain(value), number(value, 4), key=len)


def chart_canvas(chart: Chart) -> mo.ui.matplotlib:
    with styled():
        figure = chart.plot.draw()
        figure.set_dpi(SCREEN_DPI)
        return mo.ui.matplotlib(figure.axes[0], debounce=True)


def picked_rows(chart: Chart, canvas: mo.ui.matplotlib) -> pl.DataFrame:
    """Those inside the box or lasso. A click is an empty box, and so picks the nearest point."""
    area: Any = canvas.value
    if len(inside := chart.within(area.get_mask)):
        return inside
    corners = getattr(area, "vertices", None) or [(area.x_min, area.y_min), (area.x_max, area.y_max)]
    return chart.nearest(canvas.axes, *np.mean(corners, axis=0))
