"""Figures of link predictors on generated histories. Each group of histories gets its own row of panels."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.report import ranking, variation
from study.report.comparison import BEST, TIE
from study.report.dots import DotPanel, dot_figure, dots, dots_height, named_rows
from study.report.finding import largest_sample
from study.report.marks import (
    cloud,
    curve,
    key_looks,
    loss_ceiling,
    mean,
    plus_minus,
    quartiles,
    thinned,
)
from study.report.plot import Plot
from study.report.scales import Scale
from study.report.style import BLUE, GREY, INK, VERMILION, Look, canvas, distinct_looks
from study.report.text import pooled
from study.results.summaries import across_models
from study.results.tables import Results, distinct

LOSSES = {"avoidable": "Avoidable loss (nats per query)", "kl": "KL from the oracle (nats per query)"}
BARS = "MRR is the mean ± one standard error, and the loss the median with its quartiles"
VERDICTS = {BEST: Look(VERMILION, "D", ""), TIE: Look(BLUE, "o", "")}
_BINS = 8


def ladder(results: Results) -> Iterator[Plot]:
    if results.ranked.is_empty():
        return
    keys = ranking.shade_labels(results)
    numbers = ranking.ladder(results, keys) if keys else ranking.overall_ladder(results)
    names = [name for name in ranking.rung_names(results)[::-1] if name in numbers["rung"]]

    def draw() -> Figure:
        by = keys[0] if keys else "best_known"
        looks, legend = key_looks(numbers, by)
        panels = []
        for part, title in ranking.groups(results, numbers):
            loss = _loss(part)
            panels += [
                DotPanel(part, "MRR", mean("mrr"), title),
                DotPanel(part, LOSSES[loss], quartiles(loss), title, loss_ceiling(part[f"{loss}_median"])),
            ]
        return dot_figure(panels, ("rung", names), by, looks, columns=2, legend=legend if keys else {})

    caption = "Every rung ranks the same test queries."
    if numbers["best_known"].any():
        caption += " The best forecast is the ceiling for a predictor."
    if ranking.ORACLE in names:
        caption += " The oracle and the rungs next to it may see what no predictor can."
    caption += f" Across {largest_sample(numbers)}, {BARS}.{pooled(results.varied, 'nodes', *keys)}"
    yield Plot("ladder", "From chance to the oracle", caption, numbers, draw)


def comparison(results: Results) -> Iterator[Plot]:
    if (numbers := ranking.comparison(results)).is_empty():
        return

    def draw() -> Figure:
        behind = "MRR behind the best", plus_minus("behind", "behind_se")
        panels = [DotPanel(part, *behind, title) for part, title in ranking.groups(results, numbers)]
        looks = {name: VERDICTS.get(name, Look(GREY, "s", "")) for name in numbers["verdict"].unique().sort()}
        return dot_figure(panels, named_rows(numbers, "predictor"), "verdict", looks, apart=False, zero=True)

    caption = (
        f"Paired differences in MRR over the same {largest_sample(numbers)}, ± one standard error. A tie is "
        f"a difference whose 95% interval holds zero.{pooled(results.varied, 'nodes')}"
    )
    yield Plot("comparison", "Predictors against each other", caption, numbers, draw)


def mrr_against_entropy(results: Results) -> Iterator[Plot]:
    if results.ranked.is_empty():
        return
    histories, keys = ranking.ranked_histories(results), ranking.group_keys(results)
    ceiling = histories.select(
        *distinct(*results.history_keys, *keys, "entropy"),
        predictor=pl.when("best_known").then(pl.lit(ranking.BEST_FORECAST)).otherwise(pl.lit(ranking.ORACLE)),
        mrr=pl.coalesce("best_mrr", "oracle_mrr"),
        avoidable=None,
        kl=None,
    )
    rows = pl.concat([ranking.ranked(results).select(ceiling.columns), ceiling], how="vertical_relaxed")
    bins = (pl.len() // 6).clip(1, _BINS)
    place = ((pl.col("entropy").rank("min") - 1) * bins // pl.len()).over(*keys, "predictor")
    binned = across_models(
        results, rows.with_columns(bin=place), [*keys, "predictor", "bin"], ["entropy", "mrr"], list(LOSSES)
    )
    points, sampled = thinned(rows)

    def draw() -> Figure:
        looks = distinct_looks(results.predictors)
        looks |= {
            name: Look(INK if name == ranking.BEST_FORECAST else GREY, "*") for name in ceiling["predictor"]
        }
        figure, pairs = _paired_panels(results, binned, legend=looks, height=2.0)
        for (left, right), means, title in pairs:
            shown, loss = points.filter(**{key: means[key][0] for key in keys}), _loss(means)
            x = Scale.of("Entropy (nats per query)", shown["entropy"], means["entropy_mean"])
            highest = loss_ceiling(means[f"{loss}_median"])
            for axes, column, estimate, y in (
                (left, "mrr", mean("mrr"), Scale.of("MRR", shown["mrr"], mean("mrr").of(means))),
                (right, loss, quartiles(loss), Scale.of(LOSSES[loss], shown[loss], 0, ceiling=highest)),
            ):
                cloud(axes, shown, ("entropy", x), (column, y), "predictor", looks, title, alpha=0.22)
                for name, look in looks.items():
                    part = means.filter(predictor=name)
                    curve(axes, x.place(part["entropy_mean"]), y.place(estimate.of(part)), look)
        return figure

    caption = (
        f"Entropy is the oracle's, per query. Faint points are single histories, {len(histories):,} for each "
        "series; lines join equally full bins of entropy. Across the models of a bin, "
        f"{BARS}.{sampled}{pooled(results.varied, 'nodes')}"
    )
    numbers = pl.concat([binned, points], how="diagonal")
    yield Plot("mrr-against-entropy", "MRR and loss against entropy", caption, numbers, draw)


def entropy_or_model(results: Results) -> Iterator[Plot]:
    if len(results.predictors) < 2 or (numbers := variation.mrr_variation(results)).is_empty():
        return
    alone = pl.col("scope") != variation.EVERY_PREDICTOR
    shown = numbers.filter(~alone | (pl.col("source") == variation.ENTROPY_SHARE)).with_columns(
        name=pl.when(alone).then("scope").otherwise("source")
    )

    def draw() -> Figure:
        names = distinct(*shown["name"])
        height = dots_height(max(len(results.predictors), 4), 1)
        figure, pairs = _paired_panels(results, shown, height=height, row_names=names, shared=False)
        share = plus_minus("share", "share_se", 100)
        x = Scale.of("Share of MRR's variance (%)", share.of(shown), [0, 100])
        for pair, part, title in pairs:
            for axes, rows, heading in (
                (pair[0], part.filter(~alone), "By source"),
                (pair[1], part.filter(alone), "Entropy alone"),
            ):
                looks = {rows["best_known"][0]: Look(BLUE)}
                heading = ", ".join(filter(None, [heading, title]))
                dots(axes, rows, (share, x), ("name", rows["name"].to_list()), "best_known", looks, heading)
                axes.barh(range(len(rows)), share.of(rows)[0], 0.55, color=BLUE, alpha=0.3)
        return figure

    caption = (
        f"Left: the variance of raw MRR over {largest_sample(numbers)} and {len(results.predictors)} "
        "predictors, split into a straight line in the oracle's entropy per query, other differences between "
        "histories, differences between predictors, and their interaction. Right: what that entropy explains "
        "of each predictor's own MRR. Bars are ± one jackknife standard error. The shares describe this "
        "design: other mechanisms or predictors would give others."
    )
    yield Plot("entropy-or-model", "Entropy or predictor?", caption, numbers, draw)


def _paired_panels(
    results: Results, numbers: pl.DataFrame, **options: Any
) -> tuple[Figure, list[tuple[list[Axes], pl.DataFrame, str]]]:
    """A `canvas` with two panels for each group of histories; and each group's panels, rows and title."""
    groups = list(ranking.groups(results, numbers))
    figure, panels = canvas(2 * len(groups), columns=2, **options)
    return figure, [(panels[2 * at : 2 * at + 2], *group) for at, group in enumerate(groups)]


def _loss(group: pl.DataFrame) -> str:
    return "avoidable" if group["best_known"][0] else "kl"
