"""Figures of link predictors on generated graphs. Each node count gets its own row of panels."""

import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.report import ranking
from study.report.figures.paper import ERROR
from study.report.figures.plot import Plot
from study.report.marks import (
    Estimate,
    cloud,
    curve,
    dots,
    dots_height,
    level,
    mean,
    plus_minus,
    quartiles,
    sigma_looks,
    thinned,
)
from study.report.scales import Scale, frame
from study.report.style import BLUE, INK, Look, canvas, distinct_looks
from study.report.text import counted, number, pooled
from study.results.causal_keys import HISTORY
from study.results.summaries import across_models
from study.results.tables import Results

_KL = "KL (nats per query)"
_SCORES = ("mrr", "MRR", mean("mrr")), ("kl", _KL, quartiles("kl"))
_BARS = "MRR is the mean ± one standard error, and KL the median with its quartiles"
_BINS = 8


def mrr_against_entropy(results: Results) -> Plot | None:
    if results.ranked.is_empty():
        return None
    histories = ranking.ranked_histories(results)
    oracle = histories.select(
        *HISTORY, "entropy", predictor=pl.lit(ranking.ORACLE), mrr="oracle_mrr", kl=None
    )
    rows = pl.concat([results.ranked.select(oracle.columns), oracle], how="vertical_relaxed")
    bins = (pl.len() // 6).clip(1, _BINS)
    place = ((pl.col("entropy").rank("min") - 1) * bins // pl.len()).over("nodes", "predictor")
    binned = across_models(
        rows.with_columns(bin=place), ["nodes", "predictor", "bin"], ["entropy", "mrr"], ["kl"]
    )
    points, sampled = thinned(rows)

    def draw() -> Figure:
        looks = distinct_looks(results.predictors) | {ranking.ORACLE: Look(INK, "*")}
        figure, panels = canvas(2 * binned["nodes"].n_unique(), columns=2, legend=looks, height=2.0)
        for pair, means, title in _by_nodes(panels, binned):
            shown = points.filter(nodes=means["nodes"][0])
            x = Scale.of("Entropy (nats per query)", shown["entropy"], means["entropy_mean"])
            ceiling = _kl_ceiling(means)
            for axes, (column, label, estimate) in zip(pair, _SCORES, strict=True):
                held = shown[column], estimate.of(means)
                y = Scale.of(label, *held, 0, ceiling=ceiling) if column == "kl" else Scale.of(label, *held)
                frame(axes, x, y, title)
                cloud(axes, shown, ("entropy", x), (column, y), "predictor", looks, alpha=0.22)
                for name, look in looks.items():
                    part = means.filter(predictor=name)
                    curve(axes, x.place(part["entropy_mean"]), y.place(estimate.of(part)), look)
        return figure

    caption = (
        "Raw MRR beside the best that any ranking can expect, and the excess log loss (KL), which is zero "
        f"for the oracle. Faint points are single histories, {len(histories):,} for each series; lines join "
        "equally full bins of entropy. Across the models of a bin, "
        f"{_BARS}.{sampled}{pooled(results.varied, 'nodes')}"
    )
    return Plot(
        "MRR and excess loss against entropy", caption, pl.concat([binned, points], how="diagonal"), draw
    )


def ladder(results: Results) -> Plot | None:
    if results.ranked.is_empty():
        return None
    numbers, names = ranking.ladder(results, ["nodes", "sigma"]), ranking.rung_names(results)[::-1]

    def draw() -> Figure:
        looks, legend = sigma_looks(numbers)
        height = dots_height(len(names), len(looks))
        figure, panels = canvas(
            2 * numbers["nodes"].n_unique(), columns=2, legend=legend, height=height, row_names=names
        )
        for pair, part, title in _by_nodes(panels, numbers):
            for axes, (_, label, estimate) in zip(pair, _SCORES, strict=True):
                x = Scale.of(label, estimate.of(part), ceiling=_kl_ceiling(part))
                dots(axes, part, (estimate, x), ("rung", names), "sigma", looks, title)
        return figure

    caption = (
        "Every rung ranks the same test queries. Predictors see activations only. The state-only oracle "
        "knows the rates and which edges are off, but no mechanism; the causal model is fitted on the "
        "training period's triggers. So the distance to the oracle is partly information that a predictor "
        f"never had. Across up to {counted(max(numbers['models']), 'model')}, "
        f"{_BARS}.{pooled(results.varied, 'nodes', 'sigma')}"
    )
    return Plot("From chance to the oracle", caption, numbers, draw)


def fitted_loss_against_error(results: Results) -> Plot | None:
    rows = ranking.ranked_histories(results)
    if rows.is_empty():
        return None
    failed = pl.col("fitted_squared_error").is_infinite()
    loss = pl.col("entropy") + pl.col("fitted_kl")
    numbers, sampled = thinned(
        rows.select(*HISTORY, "fitted_squared_error", "fitted_kl", fitted_loss=loss, no_estimate=failed)
    )

    def draw() -> Figure:
        looks, legend = sigma_looks(numbers)
        figure, panels = canvas(2 * numbers["nodes"].n_unique(), columns=2, legend=legend)
        for pair, part, title in _by_nodes(panels, numbers):
            x = Scale.of(ERROR, part["fitted_squared_error"], log=True)
            for axes, column, y in (
                (pair[0], "fitted_loss", Scale.of("Log loss (nats per query)", part["fitted_loss"])),
                (pair[1], "fitted_kl", Scale.of(_KL, part["fitted_kl"], log=True)),
            ):
                frame(axes, x, y, title)
                cloud(axes, part, ("fitted_squared_error", x), (column, y), "sigma", looks)
        return figure

    caption = (
        "The causal model, fitted on the training period and used to rank the test events: its whole log "
        "loss, and the part above the entropy. Each point is one of "
        f"{counted(len(rows), 'history', 'histories')}. In {rows.select(failed.sum()).item():,} of them an "
        "edge has no estimate and is forecast as a fair coin; those are crosses at "
        f"∞.{sampled}{pooled(results.varied, 'nodes', 'sigma')}"
    )
    return Plot("A fitted model's held-out loss against its parameter error", caption, numbers, draw)


def entropy_or_model(results: Results) -> Plot | None:
    numbers = ranking.mrr_variation(results)
    if numbers.is_empty() or len(results.predictors) < 2:
        return None
    alone = pl.col("scope") != ranking.EVERY_PREDICTOR
    shown = numbers.filter(~alone | (pl.col("source") == ranking.ENTROPY_SHARE)).with_columns(
        name=pl.when(alone).then("scope").otherwise("source")
    )

    def draw() -> Figure:
        names = shown["name"].unique(maintain_order=True).to_list()
        height = dots_height(max(len(results.predictors), 4), 1)
        figure, panels = canvas(
            2 * shown["nodes"].n_unique(), columns=2, height=height, row_names=names, shared=False
        )
        share = plus_minus("share", "share_se", 100)
        x = Scale.of("Share of MRR's variance (%)", share.of(shown), [0, 100])
        for pair, part, title in _by_nodes(panels, shown):
            for axes, rows, heading in (
                (pair[0], part.filter(~alone), "By source"),
                (pair[1], part.filter(alone), "Entropy alone"),
            ):
                looks = {rows["nodes"][0]: Look(BLUE)}
                heading = ", ".join(filter(None, [heading, title]))
                dots(axes, rows, (share, x), ("name", rows["name"].to_list()), "nodes", looks, heading)
                axes.barh(range(len(rows)), share.of(rows)[0], 0.55, color=BLUE, alpha=0.3)
        return figure

    caption = (
        f"Left: the variance of raw MRR over {counted(max(numbers['graphs']), 'graph')} and "
        f"{len(results.predictors)} predictors, split into a straight line in the graph's entropy, other "
        "differences between graphs, differences between predictors, and their interaction. Right: what "
        "entropy explains of each predictor's own MRR. Bars are ± one jackknife standard error. The shares "
        "describe this design: other graphs or predictors would give others."
    )
    return Plot("Entropy or model?", caption, numbers, draw)


def counterfactuals(results: Results) -> Plot | None:
    numbers, names = ranking.counterfactual_changes(results), results.predictors
    if numbers.is_empty():
        return None
    shifted, shuffled = "trained on another mechanism", "test times shuffled"
    changes = {
        "Change in MRR": {shifted: mean("shifted_mrr_change"), shuffled: mean("shuffled_mrr_change")},
        f"Change in {_KL}": {shifted: quartiles("shifted_kl_change")},
    }

    def draw() -> Figure:
        looks = {name: replace(look, line="") for name, look in distinct_looks([shifted, shuffled]).items()}
        height = dots_height(len(names), 2)
        figure, panels = canvas(
            2 * numbers["nodes"].n_unique(), columns=2, legend=looks, height=height, row_names=names
        )
        for pair, part, title in _by_nodes(panels, numbers):
            for axes, (label, kinds) in zip(pair, changes.items(), strict=True):
                rows = pl.concat(
                    part.select("predictor", kind=pl.lit(kind), **change._asdict())
                    for kind, change in kinds.items()
                )
                estimate = Estimate(*map(pl.col, Estimate._fields))
                x = Scale.of(label, estimate.of(rows), 0)
                dots(axes, rows, (estimate, x), ("predictor", names), "kind", looks, title)
                level(axes, x, 0, upright=True)
        return figure

    caption = (
        "A predictor that learned the mechanism must lose MRR, and gain KL, when it is trained on another "
        "one; a predictor that uses the order of events must lose MRR when their times are shuffled. The "
        f"other mechanism is {number(numbers['shift_distance_mean'][0])} nats per query away on "
        f"average{' for the smallest graphs' * ('nodes' in results.varied)}. Changes are paired. Across "
        f"{counted(max(numbers['models']), 'model')}, {_BARS}.{pooled(results.varied, 'nodes')}"
    )
    return Plot("Counterfactual checks", caption, numbers, draw)


def _kl_ceiling(summary: pl.DataFrame) -> int:
    """Well above every median, and above any MRR. An overconfident fit's KL can be thousands of nats."""
    medians = summary.filter(pl.col("kl_median").is_finite())["kl_median"]
    return math.ceil(2 * max(medians, default=0)) + 1


def _by_nodes(panels: list[Axes], numbers: pl.DataFrame) -> Iterator[tuple[list[Axes], pl.DataFrame, str]]:
    """Each node count's two panels, its rows, and a title if there are several."""
    parts = numbers.sort("nodes", maintain_order=True).partition_by("nodes")
    for index, part in enumerate(parts):
        yield panels[2 * index : 2 * index + 2], part, f"{part['nodes'][0]} nodes" * (len(parts) > 1)
