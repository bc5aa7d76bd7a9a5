"""The one look of every figure: sizes for print, colours that survive colour blindness, and fixed margins."""

import io
import threading
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import Normal
from matplotlib.text import Text

from study.terminal import printable

COLUMN, PAGE = 3.4, 7.0
"""Inches: one column of a two-column paper, and both."""
DPI, SCREEN_DPI = 200, 128
BLUE, VERMILION, INK, GREY = "#0072b2", "#d55e00", "#222222", "#8a8a8a"
# Okabe and Ito's colours, with Tol's wine and indigo in place of yellow and black.
_COLOURS = (BLUE, VERMILION, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#332288")
_MARKERS = "osD^vP<"
_RC: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    "legend.handlelength": 1.5,
    "legend.columnspacing": 1.1,
    # A name with dollar signs stays text.
    "text.parse_math": False,
    "text.hinting": "no_hinting",
    "pdf.fonttype": 42,
    "pdf.compression": 1,
}
_LETTER = 0.064
"""A generous mean width of a character, in inches. Margins come from it, with no layout pass."""


_DRAWING = threading.RLock()
"""Matplotlib's settings are global, and the explorer serves each browser tab from a thread."""


@dataclass(frozen=True)
class Look:
    """How one series is drawn. An empty `marker` or `line` leaves that out."""

    colour: str
    marker: str = "o"
    line: Any = "-"


class _ShownFigure(Figure):
    """Jupyter shows a plain figure only once pyplot has been set up."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        with styled():
            return render(self, "png"), {"width": int(self.get_figwidth() * SCREEN_DPI)}


def distinct_looks(names: Iterable[Any], line: str = "-") -> dict[Any, Look]:
    """For methods and other names. Markers differ too, so colour is never the only cue."""
    return {
        name: Look(_COLOURS[index % len(_COLOURS)], _MARKERS[index % len(_MARKERS)], line)
        for index, name in enumerate(names)
    }


def graded_looks(values: Sequence[Any]) -> dict[Any, Look]:
    """For ordered values, from dark to light."""
    shades = matplotlib.colormaps["plasma"]
    return {
        value: Look(to_hex(shades(0.04 + 0.78 * index / max(len(values) - 1, 1))))
        for index, value in enumerate(values)
    }


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save inside this. It ignores the user's matplotlibrc, so a figure is the same anywhere."""
    defaults: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with (
        _DRAWING,
        matplotlib.rc_context(defaults | _RC),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def render(figure: Figure, kind: str) -> bytes:
    """The figure as "png" or "pdf". The same figure gives the same bytes."""
    file = io.BytesIO()
    if kind == "png":
        figure.savefig(file, format=kind, dpi=DPI, pil_kwargs={"compress_type": zlib.Z_RLE})
        return file.getvalue()
    # Letters become outlines. Publishers refuse Type 3 fonts, and embedding TrueType doubles a report's time.
    texts = figure.findobj(Text)
    for text in texts:
        text.set_path_effects([Normal()])
    figure.savefig(file, format=kind, dpi=DPI, metadata={"CreationDate": None})
    for text in texts:
        text.set_path_effects([])
    return file.getvalue()


def short(name: str, width: int = 28) -> str:
    """A name cut to fit, keeping both ends, since either may be what tells it from the next."""
    name = printable(" ".join(name.split()))
    return name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}"


def canvas(
    panels: int,
    *,
    columns: int = 3,
    legend: dict[str, Look] | None = None,
    height: float = 1.75,
    row_names: Sequence[str] = (),
    shared: bool = True,
    wide: bool = False,
) -> tuple[Figure, list[Axes]]:
    """A figure of equal panels under one legend: a page wide, or a column for one panel unless `wide`.

    `row_names` makes room for those labels left of the first column, and of the others too unless `shared`.
    """
    columns = 2 if (panels, columns) == (4, 3) else min(columns, panels)
    rows = -(-panels // columns)
    width = COLUMN if columns == 1 and not wide else PAGE
    left, gap = (
        (0.2 + _LETTER * max(len(short(name)) for name in row_names), 0.25) if row_names else (0.62, 0.68)
    )
    gap = gap if shared else left + 0.1
    labels = [short(label) for label in legend or ()]
    across = _legend_columns(labels, width)
    top, below = 0.05 + 0.17 * -(-len(labels) // across), 0.44
    pitch = 0.24 + height + below
    panel, total = (width - left - 0.16 - gap * (columns - 1)) / columns, top + rows * pitch

    figure = _ShownFigure((width, total))
    axes = []
    for index in range(panels):
        row, column = divmod(index, columns)
        x, y = left + column * (panel + gap), total - top - (row + 1) * pitch + below
        axes.append(figure.add_axes((x / width, y / total, panel / width, height / total)))
        if row_names and shared and column:
            axes[-1].yaxis.set_visible(False)
    if legend:
        handles = [
            Line2D([], [], color=look.colour, marker=look.marker, linestyle=look.line)
            for look in legend.values()
        ]
        figure.legend(handles, labels, loc="upper center", ncols=across, borderaxespad=0.1)
    return figure, axes


def set_title(axes: Axes, title: str) -> None:
    inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    axes.set_title(short(title, int(inches / _LETTER) + 2), pad=5)


def _legend_columns(labels: list[str], width: float) -> int:
    for count in range(len(labels), 1, -1):
        each = -(-len(labels) // count)
        columns = [labels[start : start + each] for start in range(0, len(labels), each)]
        if sum(0.34 + _LETTER * max(map(len, column)) for column in columns) <= width:
            return len(columns)
    return 1
