"""The selected links as a graph beside their estimates, or else what the record could have shown."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from study.report.style import BLUE, GREY, VERMILION, short

RAISES: dict[str, Any] = {"color": BLUE, "linestyle": "-"}
LOWERS: dict[str, Any] = {"color": VERMILION, "linestyle": "--"}
MOST_ARROWS = 45
MOST_EDGES = 30
MOST_ESTIMATES = 25
FEWEST_ROWS = 6
LONGEST_LABEL = 7
"""With longer ids the nodes are numbered, and a key gives their ids."""
LONGEST_ID = 40
KEY_ROWS = 30

Edge = tuple[Any, Any]
Link = dict[str, Any]
Labels = dict[Any, str]


def height_of(links: pl.DataFrame) -> float:
    """The inches that `draw_links` needs."""
    if count := len(links.filter("selected")):
        return min(2.8 + 0.15 * count, 5.2)
    return 2.0 if len(links) else 0.3


def draw_links(figure: SubFigure, links: pl.DataFrame) -> None:
    """Draw the selected rows of `Influence.links`, and no others."""
    selected = links.filter("selected").sort(pl.col("z").abs(), descending=True, maintain_order=True)
    if links.is_empty():
        figure.suptitle("No single links: fewer than two edges start or end often enough", x=0.01, ha="left")
        return
    if selected.is_empty():
        _draw_detectable(figure.subplots(), links["detectable"])
        return
    arrows, strongest = _arrows(selected), selected.head(MOST_ESTIMATES).to_dicts()
    nodes = sorted({node for link in arrows + strongest for edge in _ends(link) for node in edge})
    labels = {node: short(str(node), LONGEST_ID) for node in nodes}
    key = []
    if any(len(label) > LONGEST_LABEL for label in labels.values()):
        key = [f"#{number}  {label}" for number, label in enumerate(labels.values(), 1)]
        labels = {node: f"#{number}" for number, node in enumerate(nodes, 1)}

    key_columns = [key[first : first + KEY_ROWS] for first in range(0, len(key), KEY_ROWS)]
    widths = [5, 2.6] + [0.04 * max(map(len, column)) for column in key_columns]
    graph, estimates, *margins = figure.subplots(1, len(widths), width_ratios=widths)
    _draw_graph(graph, arrows, labels)
    part = "" if len(arrows) == len(selected) else f"; the {len(arrows)} surest are drawn"
    title = f"{len(selected):,} of {len(links):,} links selected at 5% false discoveries{part}"
    figure.suptitle(title, x=0.01, ha="left")
    _draw_estimates(estimates, strongest, labels)
    for axes, column in zip(margins, key_columns, strict=True):
        axes.text(0, 1, "\n".join(column), va="top", fontsize=6.5)
        axes.set_axis_off()
    handles = [Line2D([], [], linewidth=2, **style) for style in (RAISES, LOWERS)]
    figure.legend(handles, ["raises", "lowers"], loc="lower left", handlelength=2.5)


def _draw_detectable(axes: Axes, sizes: pl.Series) -> None:
    known = np.sort(sizes.filter(sizes.is_finite()).to_numpy())
    grid = np.linspace(0, 1.05 * known[-1] if len(known) else 1, 200)
    axes.plot(grid, 100 * known.searchsorted(grid, "right") / len(sizes), color=GREY)
    axes.set(
        xlim=(0, grid[-1]),
        ylim=(-1, 101),
        xlabel="Theta that would have been found four times in five, in log-odds",
        ylabel="% of links",
    )
    axes.set_title(f"None of {len(sizes):,} links selected")


def _ends(link: Link) -> tuple[Edge, Edge]:
    return (link["parent_u"], link["parent_v"]), (link["child_u"], link["child_v"])


def _name(edge: Edge, labels: Labels) -> str:
    return "\N{EN DASH}".join(labels[node] for node in edge)


def _style(link: Link) -> dict[str, Any]:
    return RAISES if link["theta"] > 0 else LOWERS


def _arrows(selected: pl.DataFrame) -> list[Link]:
    """As many links as stay legible."""
    edges: set[Edge] = set()
    shown = []
    for link in selected.head(MOST_ARROWS).iter_rows(named=True):
        if len(edges.union(_ends(link))) > MOST_EDGES:
            break
        edges.update(_ends(link))
        shown.append(link)
    return shown


def _draw_graph(axes: Axes, shown: list[Link], labels: Labels) -> None:
    """Each point is an edge of the temporal graph."""
    edges = {edge for link in shown for edge in _ends(link)}
    angles = np.pi / 2 - np.linspace(0, 2 * np.pi, len(edges), endpoint=False)
    places = {edge: (np.cos(angle), np.sin(angle)) for edge, angle in zip(sorted(edges), angles, strict=True)}
    for edge, (x, y) in places.items():
        axes.plot(x, y, "o", color="black", markersize=5)
        turn = np.degrees(np.arctan2(y, x)) + 180 * (x < 0)
        along_radius = {"rotation": turn, "rotation_mode": "anchor", "ha": "right" if x < 0 else "left"}
        axes.text(1.07 * x, 1.07 * y, _name(edge, labels), va="center", fontsize=7.5, **along_radius)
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
        axes.plot(link["theta"], row, "o", color=colour)
        names.append(" → ".join(_name(edge, labels) for edge in _ends(link)))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names, fontsize=7.5)
    axes.set(ylim=(max(len(names), FEWEST_ROWS) - 0.5, -0.7), xlabel="Change in log-odds, with 95% interval")
    axes.set_title("The surest; selection inflates their sizes")
