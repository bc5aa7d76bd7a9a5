"""One history up close."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from study.report.marks import cloud, guide, thinned
from study.report.plot import Plot
from study.report.scales import Scale, frame_rows
from study.report.style import BLUE, INK, VERMILION, Look, canvas, distinct_looks, set_title
from study.report.text import DASH, THETA, counted, setting
from study.results.tables import Results, distinct, measured_once

_NAMED_EDGES, _MOST_LINKS = 15, 105


def timeline(results: Results) -> Iterator[Plot]:
    for row in _example(results).rows(named=True):
        keys = {key: row[key] for key in results.history_keys}
        if len(intervals := results.scan("timeline", keys)):
            yield history_plot(keys | {"nodes": row["nodes"]}, intervals, results.scan("mechanism", keys))


def history_plot(keys: dict[str, Any], intervals: pl.DataFrame, mechanism: pl.DataFrame) -> Plot:
    """The history with these keys, from its intervals (edge, start, end) and links (parent, child, theta)."""
    names = [f"{u}{DASH}{v}" for u, v in zip(*np.triu_indices(keys["nodes"], 1), strict=True)]
    shown = intervals.filter(pl.col("edge") < _NAMED_EDGES).select("edge", "u", "v", "start", "end")
    links = (
        mechanism.sort(pl.col("theta").abs(), "parent", "child")
        .tail(_MOST_LINKS)
        .select("parent", "child", "theta")
    )

    def draw() -> Figure:
        looks = {"parent excites child": Look(BLUE, ""), "parent inhibits child": Look(VERMILION, "", "--")}
        rows = names[:_NAMED_EDGES]
        figure, (left, right) = canvas(2, legend=looks, height=2.3, row_names=rows)
        box = left.get_position()
        left.set_position((box.x0, box.y0, 0.58 - box.x0, box.height))
        right.set_position((0.61, box.y0 / 2, 0.38, box.height + box.y0 / 2))
        frame_rows(left, Scale.of("Time", shown["end"], 0), rows, "When each edge is on")
        edge, start, end = shown.select("edge", "start", "end").to_numpy().T
        spans = np.stack([np.column_stack([start, edge]), np.column_stack([end, edge])], axis=1)
        left.add_collection(
            LineCollection(list(spans), colors="#444444", linewidths=min(80 / len(rows), 9)), autolim=False
        )
        _draw_graph(right, names, links, list(looks.values()))
        set_title(right, "Which edge drives which")
        return figure

    caption = (
        f"The start of one history ({_described(keys)}), beside the causal graph that made it, which has "
        f"{counted(len(mechanism), 'link')}. Each circle is an edge of the temporal graph. Arrows point "
        f"from parent to child, and are wider for a larger |{THETA}|."
    )
    if len(names) > _NAMED_EDGES:
        caption += f" The timeline has the first {_NAMED_EDGES} of {len(names):,} edges."
    if len(mechanism) > _MOST_LINKS:
        caption += f" Only the {_MOST_LINKS} strongest links are drawn."
    numbers = pl.concat([shown, links], how="diagonal")
    return Plot("timeline", "A temporal graph and its causes", caption, numbers, draw)


def true_against_estimated(results: Results) -> Iterator[Plot]:
    if _example(results).is_empty():
        return
    example = _example(results).row(0, named=True)
    keys = {key: example[key] for key in results.history_keys}
    fits = results.scan("coefficients", keys).join(
        results.estimation, on=results.layout.keys("coefficients"), nulls_equal=True
    )
    if fits.is_empty():
        return
    edges, links = example["nodes"] * (example["nodes"] - 1) // 2, results.scan("mechanism", keys)
    theta = np.zeros((edges, edges))
    theta[links["parent"].to_numpy(), links["child"].to_numpy()] = links["theta"].to_numpy()
    parent, child = np.indices(theta.shape).reshape(2, -1)
    truth = pl.DataFrame({"parent": parent, "child": child, "theta": theta.ravel()})
    names = [name for name in results.estimators if name in fits["estimator"]]
    failed = dict(fits.select("estimator", "failed_edges").rows())
    rows = pl.concat(
        truth.with_columns(
            estimator=pl.lit(name),
            estimate=theta.ravel() + fits.filter(estimator=name)["error"][0].to_numpy(),
        )
        for name in names
    )
    # A large sparse graph is nearly all zeros that were estimated as zero, and one point shows them all.
    numbers, sampled = thinned(
        rows.filter(pl.col("estimate").is_finite()).unique(
            ["estimator", "theta", "estimate"], keep="first", maintain_order=True
        ),
        len(names),
    )

    def draw() -> Figure:
        figure, panels = canvas(len(names))
        x, y = Scale.of(f"True {THETA}", theta), Scale.of(f"Estimated {THETA}", numbers["estimate"], theta)
        for axes, name in zip(panels, names, strict=True):
            part, looks = numbers.filter(estimator=name), distinct_looks(results.estimators)
            cloud(axes, part, ("theta", x), ("estimate", y), "estimator", looks, name)
            guide(axes, [x.low, x.high], [x.low, x.high])
        return figure

    missing = "; ".join(f"{name}, {count} of {edges}" for name, count in sorted(failed.items()) if count)
    caption = (
        f"The {theta.size:,} coefficients of one model ({_described(keys)}); on the dashed line the "
        "estimate is exact. The column at zero is the pairs with no link." + sampled
    )
    if missing:
        caption += f" Edges with no unique estimate are drawn only where the method gave a value: {missing}."
    yield Plot("true-against-estimated", f"True against estimated {THETA}", caption, numbers, draw)


@measured_once
def _example(results: Results) -> pl.DataFrame:
    """The stored history that is easiest to read: small, moderately linked and moderately strong.

    The choice rests on the mechanism alone, and not on how well anything was estimated.
    """
    keys = distinct(*results.history_keys, "nodes")
    rows = pl.concat(table.select(*keys, "density") for table in (results.estimation, results.prediction))
    order = [pl.col("nodes"), (pl.col("density") - 0.4).abs().round(1)]
    if rows.schema.get("sigma") == pl.Float64:
        order.append((pl.col("sigma") - 2).abs())
    return rows.filter(model=0, replicate=0).sort(*order, -pl.col("horizon"), *keys).select(keys).head(1)


def _described(keys: dict[str, Any]) -> str:
    unsaid = {"p"} if keys.get("parents") is not None else set()
    unsaid |= {key for key in ("noise", "replicate") if not keys.get(key)}
    return setting(keys, [key for key in keys if key not in unsaid])


def _draw_graph(axes: Axes, names: list[str], links: pl.DataFrame, looks: list[Look]) -> None:
    angle = 2 * np.pi * np.arange(len(names)) / len(names)
    places, named = np.column_stack([np.sin(angle), np.cos(angle)]), len(names) <= _NAMED_EDGES
    radius = 0.16 if named else min(0.05, 2.5 / len(names))
    strongest = np.abs(links["theta"].to_numpy()).max(initial=1e-300)
    for look, part in zip(
        looks, (links.filter(pl.col("theta") >= 0), links.filter(pl.col("theta") < 0)), strict=True
    ):
        start, end = places[part["parent"].to_numpy()], places[part["child"].to_numpy()]
        along = (end - start) / np.linalg.norm(end - start, axis=1, keepdims=True)
        weight = np.abs(part["theta"].to_numpy()) / strongest * (1 if named else 0.3)
        tip, head = end - radius * along, ((0.08 if named else 0.05) + 0.05 * weight)[:, None] * along
        wing = 0.38 * head[:, ::-1] * [1, -1]
        shafts = list(np.stack([start, tip - head], axis=1))
        axes.add_collection(
            LineCollection(shafts, colors=look.colour, linewidths=0.4 + 1.8 * weight, linestyles=look.line)
        )
        heads = list(np.stack([tip, tip - head + wing, tip - head - wing], axis=1))
        axes.add_collection(PolyCollection(heads, facecolors=look.colour, linewidths=0))
    axes.plot(*places.T, "o", markersize=130 * radius, mfc="white", mec=INK, markeredgewidth=0.6)
    for (x, y), name in zip(places, names if named else (), strict=False):
        axes.text(x, y, name, ha="center", va="center", size=7)
    axes.set(xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
    axes.set_axis_off()
