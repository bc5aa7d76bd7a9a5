"""The copying family's figures."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from study.report.copying.measures import correlations, laws, leading_key, profile, size_keys
from study.report.families import shade_key
from study.report.figures.estimation import BOUND
from study.report.finding import largest_sample
from study.report.marks import key_looks
from study.report.plot import Plot
from study.report.scales import Scale, frame
from study.report.style import INK, canvas, short
from study.report.text import DASH, number, pooled, setting
from study.results.tables import Results

_MOST_CASES, _MOST_PANELS = 42, 6
_DARK = 0.6


def rules_by_predictors(results: Results) -> Iterator[Plot]:
    if (numbers := profile(results)).is_empty():
        return
    cases = numbers["case"].unique(maintain_order=True).to_list()
    names, shown = [name for name in results.predictors if name in numbers["predictor"]], cases[:_MOST_CASES]

    def draw() -> Figure:
        figure, (axes,) = canvas(1, wide=True, row_names=shown, height=0.36 * len(shown))
        shares = np.full((len(shown), len(names)), np.nan)
        for row in numbers.filter(pl.col("case").is_in(shown)).rows(named=True):
            y, x, share = shown.index(row["case"]), names.index(row["predictor"]), row["share"]
            if share is None:
                axes.text(x, y, DASH, ha="center", va="center")
                continue
            shares[y, x] = share
            error = "" if row["share_se"] is None else f" ± {100 * row['share_se']:.1f}"
            colour = "white" if share > _DARK else INK
            axes.text(x, y, f"{100 * share:z.1f}{error}", ha="center", va="center", color=colour)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(names)), [short(name, max(105 // len(names), 6)) for name in names], size=7)
        axes.set_yticks(range(len(shown)), [short(case) for case in shown])
        axes.set_title("Share of the learnable part that is learned (%)", pad=5)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        return figure

    caption = (
        "Each row is a stream with one rule on, beside any weights that all rows share. 100 is the oracle "
        "and 0 is guessing, in log loss after calibration, "
        f"± one standard error over {largest_sample(numbers)}."
    )
    if numbers["share"].has_nulls():
        caption += " A dash marks a stream with next to nothing to learn."
    if len(cases) > len(shown):
        caption += f" These are the first {len(shown)} of {len(cases):,} rows; the CSV has all."
    yield Plot("rules-by-predictors", "What each predictor learns", caption, numbers, draw)


def entropy_against_bound(results: Results) -> Iterator[Plot]:
    if (sizes := correlations(results).head(_MOST_PANELS)).is_empty():
        return
    keys, leading = size_keys(results), leading_key(results)
    shade = leading["key"] if leading else shade_key(results)
    numbers = laws(results).join(sizes.select(keys), on=keys, maintain_order="left")

    def draw() -> Figure:
        looks, legend = key_looks(numbers, shade)
        figure, panels = canvas(len(sizes), legend=legend, height=2.2)
        y = Scale.of("Entropy (nats per event)", numbers["entropy_mean"])
        for axes, size in zip(panels, sizes.rows(named=True), strict=True):
            points = numbers.filter(**{key: size[key] for key in keys})
            # Bounds here are small and close together, so millionths on a plain axis read best.
            x = Scale.of(f"{BOUND} (millionths)", 1e6 * points["cr_bound_mean"])
            where = setting(size, [key for key in keys if sizes[key].n_unique() > 1])
            frame(axes, x, y, where or f"Rank correlation {number(size['correlation'], 2)}")
            for (value,), own in points.drop_nulls(shade).partition_by(shade, as_dict=True).items():
                places = x.place(1e6 * own["cr_bound_mean"]), y.place(own["entropy_mean"])
                axes.plot(*places, linestyle="", marker=looks[value].marker, color=looks[value].colour)
        return figure

    caption = (
        f"One point for each grid point, the mean over {largest_sample(numbers)}. Under a tradeoff the "
        f"points would fall from left to right.{pooled(results.varied, shade, *keys)}"
    )
    yield Plot("entropy-against-bound", "Does the tradeoff hold?", caption, numbers, draw)


FIGURES = {"Copying rules": [rules_by_predictors, entropy_against_bound]}
