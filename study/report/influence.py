"""The picture of an influence table: the graph of selected links beside the strongest estimates."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from study.report.style import BLUE, GREY, VERMILION, render, styled

RAISES, LOWERS, UNSELECTED = BLUE, VERMILION, GREY
MOST_ARROWS = 45
MOST_EDGES = 30
MOST_ESTIMATES = 25
LONGEST_LABEL = 7
"""With longer ids the nodes are numbered, and a key gives their ids."""
LONGEST_ID = 40
KEY_ROWS = 40

Edge = tuple[Any, Any]
Link = dict[str, Any]
Labels = dict[Any, str]


def draw_influence(links: pl.DataFrame) -> Figure:
    """Draw `Influence.links`, or the table that `study fit` wrote."""
    links = links.drop_nulls("z").sort(pl.col("z").abs(), descending=True, maintain_order=True)
    arrows, strongest = _arrows(links), links.head(MOST_ESTIMATES).to_dicts()
    nodes = sorted({node for link in arrows + strongest for edge in _ends(link) for node in edge})
    labels = {node: " ".join(str(node).split()) for node in nodes}
    key = []
    if any(len(label) > LONGEST_LABEL for label in labels.values()):
        key = [f"#{number}  {_shortened(label)}" for number, label in enumerate(labels.values(), 1)]
        labels = {node: f"#{number}" for number, node in enumerate(nodes, 1)}

    key_columns = [key[first : first + KEY_ROWS] for first in range(0, len(key), KEY_ROWS)]
    widths = [7.5, 4] + [0.07 * max(map(len, column)) for column in key_columns]
    figure = Figure(figsize=(sum(widths) + 1, 6.8), layout="constrained")
    graph, estimates, *margins = figure.subplots(1, len(widths), width_ratios=widths)
    _draw_graph(graph, arrows, labels)
    graph.set_title(_title(links, len(arrows)))
    _draw_estimates(estimates, strongest, labels)
    for axes, column in zip(margins, key_columns, strict=True):
        axes.text(0, 1, "\n".join(column), va="top", fontsize=8, parse_math=False)
        axes.set_axis_off()
    styles: dict[str, Any] = {
        "raises": (RAISES, "-"),
        "lowers": (LOWERS, "--"),
        "not selected": (UNSELECTED, "-"),
    }
    handles = [Line2D([], [], color=colour, linestyle=line, linewidth=2) for colour, line in styles.values()]
    title = "Conditional dependences, not proof of cause"
    figure.legend(handles, styles, title=title, loc="outside lower center", ncols=3, frameon=False)
    return figure


def render_influence(links: pl.DataFrame) -> dict[str, bytes]:
    """The picture as "png" and as "pdf"."""
    with styled():
        figure = draw_influence(links)
        return {kind: render(figure, kind) for kind in ("png", "pdf")}


def _ends(link: Link) -> tuple[Edge, Edge]:
    return (link["parent_u"], link["parent_v"]), (link["child_u"], link["child_v"])


def _name(edge: Edge, labels: Labels) -> str:
    return "\N{EN DASH}".join(labels[node] for node in edge)


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_ID else f"{text[: LONGEST_ID // 2]}…{text[-LONGEST_ID // 2 :]}"


def _style(link: Link) -> dict[str, Any]:
    if not link["selected"]:
        return {"color": UNSELECTED, "linestyle": "-"}
    return {"color": RAISES, "linestyle": "-"} if link["theta"] > 0 else {"color": LOWERS, "linestyle": "--"}


def _arrows(links: pl.DataFrame) -> list[Link]:
    """As many selected links as stay legible. With nothing selected, the best candidates stand in."""
    selected = links.filter("selected")
    edges: set[Edge] = set()
    shown = []
    for link in (selected.head(MOST_ARROWS) if len(selected) else links.head(8)).iter_rows(named=True):
        if len(edges.union(_ends(link))) > MOST_EDGES:
            break
        edges.update(_ends(link))
        shown.append(link)
    return shown


def _title(links: pl.DataFrame, drawn: int) -> str:
    selected = links["selected"].sum()
    if not selected:
        return f"None of {len(links):,} links selected; the {drawn} nearest misses are drawn"
    part = "" if drawn == selected else f"; the {drawn} surest are drawn"
    return f"{selected:,} of {len(links):,} links selected at 5% false discoveries{part}"


def _draw_graph(axes: Axes, shown: list[Link], labels: Labels) -> None:
    """Each point is an edge of the temporal graph."""
    edges = {edge for link in shown for edge in _ends(link)}
    angles = np.pi / 2 - np.linspace(0, 2 * np.pi, len(edges), endpoint=False)
    places = {edge: (np.cos(angle), np.sin(angle)) for edge, angle in zip(sorted(edges), angles, strict=True)}
    for edge, (x, y) in places.items():
        axes.plot(x, y, "o", color="black", markersize=7)
        turn = np.degrees(np.arctan2(y, x)) + 180 * (x < 0)
        along_radius = {"rotation": turn, "rotation_mode": "anchor", "ha": "right" if x < 0 else "left"}
        axes.text(
            1.07 * x, 1.07 * y, _name(edge, labels), va="center", fontsize=9, parse_math=False, **along_radius
        )
    largest = max((abs(link["theta"]) for link in shown), default=0) or 1
    for link in reversed(shown):
        parent, child = _ends(link)
        (x, y), (to_x, to_y) = places[parent], places[child]
        # Inwards, clear of the points in between, and unequally, clear of the reverse link.
        bend = (-0.15 if x * to_y > y * to_x else 0.3) * (1.5 + x * to_x + y * to_y)
        shape: dict[str, Any] = {
            "arrowstyle": "-|>",
            "connectionstyle": f"arc3,rad={bend}",
            "mutation_scale": 14,
        }
        width = 0.7 + 2.5 * abs(link["theta"]) / largest
        axes.add_patch(
            FancyArrowPatch(
                places[parent], places[child], shrinkA=7, shrinkB=9, linewidth=width, **shape, **_style(link)
            )
        )

    reach = 1.12 + 0.045 * max((len(_name(edge, labels)) for edge in edges), default=0)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.set_axis_off()


def _draw_estimates(axes: Axes, links: list[Link], labels: Labels) -> None:
    names = []
    for row, link in enumerate(links):
        colour = _style(link)["color"]
        axes.plot([link["low"], link["high"]], [row, row], color=colour)
        axes.plot(
            link["theta"], row, "o", color=colour, markersize=4, mfc=colour if link["selected"] else "white"
        )
        names.append(" → ".join(_name(edge, labels) for edge in _ends(link)))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names, fontsize=9, parse_math=False)
    axes.invert_yaxis()
    axes.set(title="Strongest evidence", xlabel="Change in log-odds, with 95% interval")
