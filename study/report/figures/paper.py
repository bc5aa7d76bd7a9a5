"""The four figures of Rahman (arXiv 2606.28225)."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from study.report.figures.plot import Plot
from study.report.marks import CROSS, cloud, guide, sigma_looks, thinned
from study.report.scales import Scale, frame
from study.report.style import BLUE, GREY, VERMILION, Look, canvas
from study.report.text import DASH, MINUS, THETA, counted, pooled
from study.results.causal_keys import HISTORY
from study.results.summaries import NO_ESTIMATE
from study.results.tables import SIZE, Results

BOUND = f"Cramér{DASH}Rao bound"
ERROR = f"Squared error of {THETA}"
ENTROPY = "Entropy (nats per trigger)"


def entropy_against_bound(results: Results) -> Plot | None:
    """Its Figure 4."""
    rows = results.leading.drop_nulls("entropy")
    if rows.is_empty():
        return None
    total = pl.col("entropy") * pl.col("held_out_triggers")
    numbers, sampled = thinned(
        rows.select(*HISTORY, "cr_bound", "entropy", total_entropy=total, no_estimate=NO_ESTIMATE)
    )

    def draw() -> Figure:
        looks, legend = sigma_looks(numbers)
        figure, panels = canvas(2, legend=legend | _crosses(numbers))
        x = Scale.of(BOUND, numbers["cr_bound"], log=True)
        for axes, column, label, title in (
            (panels[0], "entropy", ENTROPY, "Per trigger"),
            (panels[1], "total_entropy", "Entropy (nats)", "Summed over a history"),
        ):
            y = Scale.of(label, numbers[column])
            frame(axes, x, y, title)
            cloud(axes, numbers, ("cr_bound", x), (column, y), "sigma", looks)
        return figure

    caption = (
        "The loss that no predictor can avoid, against the least squared error that an unbiased estimate "
        f"of {THETA} can have (the bound for {results.estimators[0]}). Each point is one of "
        f"{counted(len(rows), 'history', 'histories')}; crosses are the {_failed(rows):,} with no estimate, "
        f"and {rows['cr_bound'].is_infinite().sum():,} have an infinite "
        f"bound.{sampled}{pooled(results.varied, 'sigma')}"
    )
    if results.among_varied(*SIZE):
        caption += " Size alone moves the bound and the total entropy, so read the tradeoff within one size."
    return Plot("Entropy against the bound", caption, numbers, draw)


def error_against_bound(results: Results) -> Plot | None:
    """Its Figure 3."""
    rows, names = results.estimation, results.estimators
    if rows.is_empty():
        return None
    numbers, sampled = thinned(
        rows.select(*HISTORY, "estimator", "cr_bound", "squared_error", no_estimate=NO_ESTIMATE), len(names)
    )
    counts = rows.group_by("estimator").agg(NO_ESTIMATE.sum(), pl.len()).rows_by_key("estimator", unique=True)

    def draw() -> Figure:
        looks, legend = sigma_looks(numbers)
        figure, panels = canvas(len(names), legend=legend | _crosses(numbers))
        x = Scale.of(BOUND, numbers["cr_bound"], log=True)
        y = Scale.of(ERROR, numbers["squared_error"], log=True)
        for axes, name in zip(panels, names, strict=True):
            frame(axes, x, y, name + f": {counts[name][0]:,} at ∞" * bool(counts[name][0]))
            ends = [max(x.low, y.low), min(x.high, y.high)]
            guide(axes, ends, ends)
            cloud(axes, numbers.filter(estimator=name), ("cr_bound", x), ("squared_error", y), "sigma", looks)
        return figure

    missing = "; ".join(f"{name}, {counts[name][0]:,} of {counts[name][1]:,}" for name in names)
    caption = (
        "Each estimator against its own bound, one point per history; on the dashed line they are equal. The "
        "bound is asymptotic and holds for the mean of an unbiased estimate, so single histories and biased "
        f"estimators can fall below it. Histories with no estimate, drawn at ∞: {missing}.{sampled}"
        f"{pooled(results.varied, 'sigma')}"
    )
    return Plot("Error against the bound", caption, numbers, draw)


def loss_against_error(results: Results) -> Plot | None:
    """Its Figure 1, which is a sketch, beside the same thing measured."""
    rows = results.leading.drop_nulls("entropy")
    if rows.is_empty():
        return None
    loss = pl.col("entropy") + pl.col("kl")
    measured, sampled = thinned(
        rows.select(*HISTORY, "squared_error", "kl", loss=loss, no_estimate=NO_ESTIMATE)
    )
    theta, miss = 1.0, np.linspace(-3, 3, 61)
    chance = 1 / (1 + np.exp(-theta))
    expected = np.logaddexp(0, theta + miss) - chance * (theta + miss)
    exact = pl.DataFrame({"bernoulli_error": miss, "bernoulli_loss": expected})

    def draw() -> Figure:
        looks, legend = sigma_looks(measured)
        figure, (sketch, *panels) = canvas(3, legend=legend | _crosses(measured))
        floor = expected.min()
        y = Scale.of("Loss (nats per trigger)", expected, 0)
        frame(sketch, Scale.of(f"Estimate {MINUS} {THETA}", miss), y, f"One coin, {THETA} = 1")
        sketch.fill_between(miss, 0, floor, color=GREY, alpha=0.25, linewidth=0)
        sketch.fill_between(miss, floor, expected, color=BLUE, alpha=0.25, linewidth=0)
        sketch.plot(miss, expected, color=BLUE)
        sketch.text(0, floor / 2, "entropy", ha="center", va="center")
        sketch.text(-2.3, floor + 0.2, "KL", ha="center", va="center")
        x = Scale.of(ERROR, measured["squared_error"], log=True)
        for axes, column, scale, title in (
            (panels[0], "loss", Scale.of(y.label, measured["loss"]), "Held-out loss"),
            (
                panels[1],
                "kl",
                Scale.of("KL (nats per trigger)", measured["kl"], log=True),
                "Its reducible part",
            ),
        ):
            frame(axes, x, scale, title)
            cloud(axes, measured, ("squared_error", x), (column, scale), "sigma", looks)
            if failed := measured["no_estimate"].sum():
                corner = x.high + 0.03 * (x.high - x.low), float(scale.place(np.inf))
                axes.text(*corner, counted(int(failed), "fit"), ha="right", va="center", size=7)
        return figure

    caption = (
        "Expected log loss is entropy plus KL. Left: for one fixed mechanism, error only adds to the loss "
        f"(exact). Middle and right: {results.estimators[0]} on a fresh history of each model, one point "
        f"for each of {counted(len(rows), 'fit')}. The {_failed(rows):,} with no estimate are at ∞ on both "
        f"axes.{sampled}{pooled(results.varied, 'sigma')}"
    )
    return Plot("Loss against parameter error", caption, pl.concat([measured, exact], how="diagonal"), draw)


def bernoulli_tradeoff(results: Results) -> Plot | None:
    """Its Figure 2."""
    if results.estimation.is_empty():
        return None
    p = np.linspace(0.01, 0.99, 99)
    entropy, variance = -p * np.log(p) - (1 - p) * np.log1p(-p), p * (1 - p)
    numbers = pl.DataFrame({"p": p, "entropy": entropy, "variance": variance, "bound": 1 / variance})

    def draw() -> Figure:
        looks = {"entropy (nats)": Look(BLUE, ""), f"variance, p(1 {MINUS} p)": Look(VERMILION, "", "--")}
        figure, panels = canvas(2, legend=looks, height=1.4)
        # The curves are symmetric, so against the bound one half is all of them.
        for axes, along, label in (
            (panels[0], p, "Probability p of the outcome"),
            (
                panels[1],
                np.where(p < 0.505, 1 / variance, np.nan),
                f"Bound for one trial, 1 / (p(1 {MINUS} p))",
            ),
        ):
            frame(axes, Scale.of(label, along, 0), Scale.of("Irreducible loss", entropy, 0))
            for values, look in zip((entropy, variance), looks.values(), strict=True):
                axes.plot(along, values, color=look.colour, linestyle=look.line)
        return figure

    caption = (
        "Exact curves for one coin, not results of this study. The least log loss (entropy) and the least "
        "squared loss (variance) peak at p = 0.5, which is where the bound on the log-odds is lowest."
    )
    return Plot("The tradeoff in one coin", caption, numbers, draw)


def _failed(rows: pl.DataFrame) -> int:
    return rows.select(NO_ESTIMATE.sum()).item()


def _crosses(numbers: pl.DataFrame) -> dict[str, Look]:
    return {"no estimate": CROSS} if numbers["no_estimate"].any() else {}
