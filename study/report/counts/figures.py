"""Figures of the variants of `counts`."""

from collections.abc import Iterator

import polars as pl
from matplotlib.figure import Figure

from study.report import streams
from study.report.counts.analyses import analyses, timing, weights
from study.report.dots import DotPanel
from study.report.figures.streams import TEST_MRR, WITH_ERROR, by_stream, dot_plot, over_runs
from study.report.marks import curves, exact, plus_minus, ring
from study.report.plot import Plot
from study.report.scales import Scale
from study.report.style import canvas, distinct_looks
from study.report.text import ALPHA
from study.results.tables import Results

_OVER_RUNS = plus_minus("mrr_mean", "mrr_sd", 100)


def backoff(results: Results) -> Iterator[Plot]:
    numbers = analyses(results).filter(analysis="backoff")
    caption = f"counts with all features under each base distribution. {_ringed(numbers)}"
    panel = DotPanel(numbers, TEST_MRR, _OVER_RUNS)
    yield from dot_plot("backoff", "Backoff", caption, panel, "backoff", "analysis")


def feature_additions(results: Results) -> Iterator[Plot]:
    numbers = analyses(results).filter(analysis="features")
    caption = f"The reference features of counts, with each addition alone and with all. {_ringed(numbers)}"
    panel = DotPanel(numbers, TEST_MRR, _OVER_RUNS)
    yield from dot_plot("feature-additions", "Feature additions", caption, panel, "features", "backoff")


def depth(results: Results) -> Iterator[Plot]:
    yield from _setting_plot(results, "depth", "History depth", "Depth K (destinations)")


def alpha(results: Results) -> Iterator[Plot]:
    yield from _setting_plot(results, "alpha", "Smoothing strength", ALPHA)


def update_timing(results: Results) -> Iterator[Plot]:
    numbers = timing(results)
    caption = (
        "counts scored under each schedule, with weights fitted event by event, as in its paper, or under "
        f"the schedule that it is scored on. {over_runs(numbers)} ± one standard error. "
        f"{streams.error_note(numbers)}"
    )
    panel = DotPanel(numbers, TEST_MRR, WITH_ERROR)
    yield from dot_plot("update-timing", "Update timing", caption, panel, "schedule", "fitted")


def fitted_weights(results: Results) -> Iterator[Plot]:
    numbers = weights(results)
    caption = (
        "The weights of counts, the predictor of Qarkaxhija and Scholtes (arXiv 2609.35364). Probabilities "
        "enter as logarithms and recencies as numbers from 0 to 1, so sizes compare only within a kind. "
        f"{over_runs(numbers)} ± their deviation; each run chose its own backoff."
    )
    panel = DotPanel(numbers, "Weight", plus_minus("weight_mean", "weight_sd"))
    yield from dot_plot("fitted-weights", "Fitted weights", caption, panel, "feature", "schedule", zero=True)


def coverage(results: Results) -> Iterator[Plot]:
    numbers = (
        streams.scores(results)
        .select(*streams.CONDITIONS, "queries", pooled="pooled_coverage", pair="pair_coverage")
        .unpivot(
            ["pooled", "pair"],
            index=[*streams.CONDITIONS, "queries"],
            variable_name="kind",
            value_name="coverage",
        )
        .drop_nulls("coverage")
    )
    caption = (
        "The share of test queries whose source's last destination has been left before: by any source "
        "(pooled), or by that source itself (pair). These are exact counts over the test split."
    )
    panel = DotPanel(numbers, "Test queries (%)", exact(100 * pl.col("coverage")))
    yield from dot_plot("coverage", "Transition coverage", caption, panel, "schedule", "kind", zero=True)


def _setting_plot(results: Results, key: str, title: str, label: str) -> Iterator[Plot]:
    numbers = analyses(results).filter(analysis=key)
    if numbers.is_empty():
        return

    def draw() -> Figure:
        parts = by_stream(numbers)
        figure, panels = canvas(len(parts), height=1.4)
        x = Scale.of(label, log=key == "alpha", marked=numbers[key].unique().to_list())
        for axes, part in zip(panels, parts, strict=True):
            y, chosen = Scale.of(TEST_MRR, _OVER_RUNS.of(part)), part.filter("chosen")
            curves(
                axes, part, (key, x), (_OVER_RUNS, y), "analysis", distinct_looks([key]), part["stream"][0]
            )
            ring(axes, x.place(chosen[key]), y.place(_OVER_RUNS.of(chosen)[0]))
        return figure

    caption = f"counts with the reference features and the marginal backoff. {_ringed(numbers)}"
    yield Plot(key, title, caption, numbers, draw)


def _ringed(numbers: pl.DataFrame) -> str:
    return (
        f"{over_runs(numbers)} ± their deviation. The ring marks the best mean validation MRR; test scores "
        "play no part in that choice."
    )


FIGURES = {
    "Inside counts": [backoff, feature_additions, depth, alpha, update_timing, fitted_weights, coverage]
}
