"""The picture of an influence table: the graph of selected links beside the strongest estimates."""

import io
import warnings
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

RAISES, LOWERS, UNSELECTED = "#0072B2", "#D55E00", "#999999"
MOST_ARROWS = 45
MOST_EDGES = 30
MOST_ESTIMATES = 25
LONGEST_ID = 14

Edge = tuple[Any, Any]


def draw_influence(links: pl.DataFrame) -> Figure:
    """Draw `Influence.links`, or the table that `study fit` wrote."""
    links = links.drop_nulls("z").sort(pl.col("z").abs(), descending=True, maintain_order=True)
    figure = Figure(figsize=(12.5, 6.8), layout="constrained")
    graph, estimates = figure.subplots(1, 2, width_ratios=(1.7, 1))
    _draw_graph(graph, links)
    _draw_estimates(estimates, links.head(MOST_ESTIMATES))
    styles: dict[str, Any] = {
        "raises": (RAISES, "-"),
        "lowers": (LOWERS, "--"),
        "not selected": (UNSELECTED, "-"),
    }
    handles = [Line2D([], [], color=colour, linestyle=line, linewidth=2) for colour, line in styles.values()]
    title = "Conditional dependences, not proof of cause"
    figure.legend(handles, styles, title=title, loc="outside lower center", ncols=3, frameon=False)
    return figure


def influence_png(links: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # An id in a script that the font lacks is drawn as boxes, and is exact in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw_influence(links).savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()


def _ends(link: dict[str, Any]) -> tuple[Edge, Edge]:
    return (link["parent_u"], link["parent_v"]), (link["child_u"], link["child_v"])


def _name(edge: Edge) -> str:
    ids = (" ".join(str(node).split()) for node in edge)
    return "\N{EN DASH}".join(
        text if len(text) <= LONGEST_ID else f"{text[: LONGEST_ID - 1]}…" for text in ids
    )


def _style(link: dict[str, Any]) -> dict[str, Any]:
    if not link["selected"]:
        return {"color": UNSELECTED, "linestyle": "-"}
    return {"color": RAISES, "linestyle": "-"} if link["theta"] > 0 else {"color": LOWERS, "linestyle": "--"}


def _draw_graph(axes: Axes, links: pl.DataFrame) -> None:
    """Each point is an edge of the temporal graph. With nothing selected, the best candidates stand in."""
    selected = links.filter("selected")
    edges: set[Edge] = set()
    shown = []
    for link in (selected.head(MOST_ARROWS) if len(selected) else links.head(8)).iter_rows(named=True):
        if len(edges.union(_ends(link))) > MOST_EDGES:
            break
        edges.update(_ends(link))
        shown.append(link)

    angles = np.pi / 2 - np.linspace(0, 2 * np.pi, len(edges), endpoint=False)
    places = {edge: (np.cos(angle), np.sin(angle)) for edge, angle in zip(sorted(edges), angles, strict=True)}
    for edge, (x, y) in places.items():
        axes.plot(x, y, "o", color="black", markersize=7)
        turn = np.degrees(np.arctan2(y, x)) + 180 * (x < 0)
        along_radius = {"rotation": turn, "rotation_mode": "anchor", "ha": "right" if x < 0 else "left"}
        axes.text(1.07 * x, 1.07 * y, _name(edge), va="center", fontsize=9, parse_math=False, **along_radius)
    largest = max((abs(link["theta"]) for link in shown), default=0) or 1
    for link in reversed(shown):
        parent, child = _ends(link)
        shape: dict[str, Any] = {
            "arrowstyle": "-|>",
            "connectionstyle": "arc3,rad=0.12",
            "mutation_scale": 14,
        }
        width = 0.7 + 2.5 * abs(link["theta"]) / largest
        axes.add_patch(
            FancyArrowPatch(
                places[parent], places[child], shrinkA=7, shrinkB=9, linewidth=width, **shape, **_style(link)
            )
        )

    reach = 1.15 + 0.035 * max((len(_name(edge)) for edge in edges), default=0)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()
    if len(selected):
        part = "" if len(shown) == len(selected) else f"; the {len(shown)} surest are drawn"
        axes.set_title(f"{len(selected):,} of {len(links):,} links selected at 5% false discoveries{part}")
    else:
        axes.set_title(f"None of {len(links):,} links selected; the {len(shown)} nearest misses are drawn")


def _draw_estimates(axes: Axes, links: pl.DataFrame) -> None:
    names = []
    for row, link in enumerate(links.iter_rows(named=True)):
        colour = _style(link)["color"]
        axes.plot([link["low"], link["high"]], [row, row], color=colour)
        axes.plot(
            link["theta"], row, "o", color=colour, markersize=4, mfc=colour if link["selected"] else "white"
        )
        names.append(" → ".join(map(_name, _ends(link))))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names, fontsize=9, parse_math=False)
    axes.invert_yaxis()
    axes.set(title="Strongest evidence", xlabel="Change in log-odds, with 95% interval")
    axes.spines[["top", "right"]].set_visible(False)
