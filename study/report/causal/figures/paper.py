"""Figures 1, 2 and 4 of Rahman (arXiv 2606.28225)."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from study.report.causal.tradeoff import leading
from study.report.families import leading_estimator, shade_key
from study.report.figures.estimation import BOUND, fits_to_draw
from study.report.marks import cloud, crosses, key_looks
from study.report.plot import Plot
from study.report.scales import Scale, frame
from study.report.style import BLUE, GREY, VERMILION, Look, canvas
from study.report.text import MINUS, THETA, counted, pooled
from study.results.summaries import NO_ESTIMATE
from study.results.tables import Results

ERROR = f"Squared error of {THETA}"
ENTROPY = "Entropy (nats per trigger)"


def entropy_against_bound(results: Results) -> Iterator[Plot]:
    """Its Figure 4."""
    rows, shade = leading(results).drop_nulls("entropy"), shade_key(results)
    if rows.is_empty():
        return
    total = (pl.col("entropy") * pl.col("held_out_triggers")).alias("total_entropy")
    numbers, sampled = fits_to_draw(results, rows, "cr_bound", "entropy", total)

    def draw() -> Figure:
        looks, legend = key_looks(numbers, shade)
        figure, panels = canvas(2, legend=legend | crosses(numbers))
        x = Scale.of(BOUND, numbers["cr_bound"], log=True)
        for axes, column, label, title in (
            (panels[0], "entropy", ENTROPY, "Per trigger"),
            (panels[1], "total_entropy", "Entropy (nats)", "Summed over a history"),
        ):
            y = Scale.of(label, numbers[column])
            cloud(axes, numbers, ("cr_bound", x), (column, y), shade, looks, title)
        return figure

    caption = (
        "The loss at a trigger that no forecast can avoid, against the least squared error that an unbiased "
        f"estimate of {THETA} can have (the bound for {leading_estimator(results)}). Each point is one of "
        f"{counted(len(rows), 'history')}; crosses are the {_failed(rows):,} with no estimate, "
        f"and {rows['cr_bound'].is_infinite().sum():,} have an infinite "
        f"bound.{sampled}{pooled(results.varied, shade)}"
    )
    if results.among_varied(*results.size_keys):
        caption += " Size alone moves the bound and the total entropy, so read the tradeoff within one size."
    yield Plot("entropy-against-bound", "Entropy against the bound", caption, numbers, draw)


def loss_against_error(results: Results) -> Iterator[Plot]:
    """Its Figure 1, which is a sketch, beside the same thing measured."""
    rows, shade = leading(results).drop_nulls("entropy"), shade_key(results)
    if rows.is_empty():
        return
    loss = (pl.col("entropy") + pl.col("kl")).alias("loss")
    measured, sampled = fits_to_draw(results, rows, "squared_error", "kl", loss)
    theta, miss = 1.0, np.linspace(-3, 3, 61)
    chance = 1 / (1 + np.exp(-theta))
    expected = np.logaddexp(0, theta + miss) - chance * (theta + miss)
    exact = pl.DataFrame({"bernoulli_error": miss, "bernoulli_loss": expected})

    def draw() -> Figure:
        looks, legend = key_looks(measured, shade)
        figure, (sketch, *panels) = canvas(3, legend=legend | crosses(measured))
        floor = expected.min()
        y = Scale.of("Loss (nats per trigger)", expected, 0)
        frame(sketch, Scale.of(f"Estimate {MINUS} {THETA}", miss), y, f"One coin, {THETA} = 1")
        sketch.fill_between(miss, 0, floor, color=GREY, alpha=0.25, linewidth=0)
        sketch.fill_between(miss, floor, expected, color=BLUE, alpha=0.25, linewidth=0)
        sketch.plot(miss, expected, color=BLUE)
        sketch.text(0, floor / 2, "entropy", ha="center", va="center")
        sketch.text(-2.3, floor + 0.2, "KL", ha="center", va="center")
        x = Scale.of(ERROR, measured["squared_error"], log=True)
        kl = Scale.of("KL (nats per trigger)", measured["kl"], log=True)
        for axes, column, scale, title in (
            (panels[0], "loss", Scale.of(y.label, measured["loss"]), "Held-out loss"),
            (panels[1], "kl", kl, "Its avoidable part"),
        ):
            cloud(axes, measured, ("squared_error", x), (column, scale), shade, looks, title)
            if failed := measured["no_estimate"].sum():
                corner = x.high + 0.03 * (x.high - x.low), float(scale.place(np.inf))
                axes.text(*corner, counted(int(failed), "history"), ha="right", va="center", size=7)
        return figure

    caption = (
        "Expected log loss is entropy plus KL. Left: for one fixed mechanism, error only adds to the loss "
        f"(exact). Middle and right: {leading_estimator(results)} on a fresh history of each model, one "
        f"point for each of {counted(len(rows), 'history')}. The {_failed(rows):,} with no "
        f"estimate are at ∞ on both axes.{sampled}{pooled(results.varied, shade)}"
    )
    numbers = pl.concat([measured, exact], how="diagonal")
    yield Plot("loss-against-error", "Loss against parameter error", caption, numbers, draw)


def bernoulli_tradeoff(results: Results) -> Iterator[Plot]:
    """Its Figure 2."""
    if results.estimation.is_empty():
        return
    p = np.linspace(0.01, 0.99, 99)
    entropy, variance = -p * np.log(p) - (1 - p) * np.log1p(-p), p * (1 - p)
    numbers = pl.DataFrame({"p": p, "entropy": entropy, "variance": variance, "bound": 1 / variance})

    def draw() -> Figure:
        looks = {"entropy (nats)": Look(BLUE, ""), f"variance, p(1 {MINUS} p)": Look(VERMILION, "", "--")}
        figure, panels = canvas(2, legend=looks, height=1.4)
        # The curves are symmetric, so against the bound one half is all of them.
        half = np.where(p < 0.505, 1 / variance, np.nan)
        for axes, along, label in (
            (panels[0], p, "Probability p of the outcome"),
            (panels[1], half, f"Bound for one trial, 1 / (p(1 {MINUS} p))"),
        ):
            frame(axes, Scale.of(label, along, 0), Scale.of("Irreducible loss", entropy, 0))
            for values, look in zip((entropy, variance), looks.values(), strict=True):
                axes.plot(along, values, color=look.colour, linestyle=look.line)
        return figure

    caption = (
        "Exact curves for one coin, not results of this study. The least log loss (entropy) and the least "
        "squared loss (variance) peak at p = 0.5, which is where the bound on the log-odds is lowest."
    )
    yield Plot("bernoulli-tradeoff", "The tradeoff in one coin", caption, numbers, draw)


def _failed(rows: pl.DataFrame) -> int:
    return rows.select(NO_ESTIMATE.sum()).item()
