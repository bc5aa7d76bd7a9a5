"""Figures of real streams: the analyses of Qarkaxhija and Scholtes (arXiv 2609.35364)."""

from dataclasses import replace

import polars as pl
from matplotlib.figure import Figure

from study.report import streams
from study.report.figures.plot import Plot
from study.report.marks import Estimate, curves, dots, dots_height, level, plus_minus, ring
from study.report.scales import Scale
from study.report.style import canvas, distinct_looks
from study.report.text import ALPHA, counted
from study.results.tables import Results

_MRR = "Test MRR (%)"
_OVER_QUERIES, _OVER_RUNS = (plus_minus("mrr_mean", error, 100) for error in ("mrr_se", "mrr_sd"))


def scores_by_schedule(results: Results) -> Plot | None:
    numbers = streams.scores(results).sort(
        -pl.col("mrr_mean").mean().over("predictor"), "predictor", *streams.CONDITIONS
    )
    caption = (
        "Under event, each event joins the history as soon as it is scored, so simultaneous events can "
        "give each other away. Under batch:N it waits for its batch, and under strict for a later "
        f"timestamp. {_runs(numbers)} ± one standard error over the test queries."
    )
    return _dot_plot("Scores by schedule", caption, numbers, "predictor", "schedule", _OVER_QUERIES, _MRR)


def backoff(results: Results) -> Plot | None:
    numbers = streams.analyses(results).filter(analysis="backoff")
    caption = f"counts with all features under each base distribution. {_ringed(numbers)}"
    return _dot_plot("Backoff", caption, numbers, "backoff", "analysis", _OVER_RUNS, _MRR)


def feature_additions(results: Results) -> Plot | None:
    numbers = streams.analyses(results).filter(analysis="features")
    caption = f"The reference features of counts, with each addition alone and with all. {_ringed(numbers)}"
    return _dot_plot("Feature additions", caption, numbers, "features", "backoff", _OVER_RUNS, _MRR)


def depth(results: Results) -> Plot | None:
    return _setting_plot(results, "depth", "History depth", "Depth K (destinations)")


def alpha(results: Results) -> Plot | None:
    return _setting_plot(results, "alpha", "Smoothing strength", ALPHA)


def update_timing(results: Results) -> Plot | None:
    numbers = streams.timing(results)
    caption = (
        "counts scored under each schedule, with weights fitted event by event, as in its paper, or under "
        f"the schedule that it is scored on. {_runs(numbers)} ± one standard error over the test queries."
    )
    return _dot_plot("Update timing", caption, numbers, "schedule", "fitted", _OVER_QUERIES, _MRR)


def fitted_weights(results: Results) -> Plot | None:
    numbers = streams.weights(results)
    caption = (
        "The weights of counts. Probabilities enter as logarithms and recencies as numbers from 0 to 1, so "
        f"sizes compare only within a kind. {_runs(numbers)} ± their deviation; each run chose its own "
        "backoff."
    )
    weight = plus_minus("weight_mean", "weight_sd")
    return _dot_plot("Fitted weights", caption, numbers, "feature", "schedule", weight, "Weight", zero=True)


def coverage(results: Results) -> Plot | None:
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
    share = Estimate(*[100 * pl.col("coverage")] * 3)
    return _dot_plot(
        "Transition coverage", caption, numbers, "schedule", "kind", share, "Test queries (%)", zero=True
    )


def _dot_plot(
    title: str,
    caption: str,
    numbers: pl.DataFrame,
    row: str,
    by: str,
    estimate: Estimate,
    label: str,
    zero: bool = False,
) -> Plot | None:
    """A panel for each stream, on its own scale."""
    if numbers.is_empty():
        return None

    def draw() -> Figure:
        names = numbers[row].unique(maintain_order=True).to_list()
        series = distinct_looks(numbers[by].unique().sort().to_list())
        looks = {name: replace(look, line="") for name, look in series.items()}
        parts = _by_stream(numbers, row, by)
        height = dots_height(len(names), len(looks))
        legend = None if by == "analysis" else looks
        figure, panels = canvas(len(parts), legend=legend, height=height, row_names=names)
        for axes, part in zip(panels, parts, strict=True):
            x = Scale.of(label, estimate.of(part), [0] * zero)
            dots(axes, part, (estimate, x), (row, names), by, looks, part["stream"][0])
            if zero and x.low < 0:
                level(axes, x, 0, upright=True)
        return figure

    return Plot(title, caption, numbers, draw)


def _setting_plot(results: Results, key: str, title: str, label: str) -> Plot | None:
    numbers = streams.analyses(results).filter(analysis=key)
    if numbers.is_empty():
        return None

    def draw() -> Figure:
        parts = _by_stream(numbers)
        figure, panels = canvas(len(parts), height=1.4)
        x = Scale.of(label, log=key == "alpha", marked=numbers[key].unique().to_list())
        for axes, part in zip(panels, parts, strict=True):
            y, chosen = Scale.of(_MRR, _OVER_RUNS.of(part)), part.filter("chosen")
            curves(
                axes, part, (key, x), (_OVER_RUNS, y), "analysis", distinct_looks([key]), part["stream"][0]
            )
            ring(axes, x.place(chosen[key]), y.place(_OVER_RUNS.of(chosen)[0]))
        return figure

    caption = f"counts with the reference features and the marginal backoff. {_ringed(numbers)}"
    return Plot(title, caption, numbers, draw)


def _by_stream(numbers: pl.DataFrame, *shown: str) -> list[pl.DataFrame]:
    name = streams.stream_name(numbers, [key for key in ("negatives", "schedule") if key not in shown])
    return numbers.with_columns(name).sort("stream", maintain_order=True).partition_by("stream")


def _runs(numbers: pl.DataFrame) -> str:
    up_to = "up to " * (numbers["runs"].n_unique() > 1)
    return f"Means of {up_to}{counted(max(numbers['runs'], default=0), 'run')}"


def _ringed(numbers: pl.DataFrame) -> str:
    return (
        f"{_runs(numbers)} ± their deviation. The ring marks the best mean validation MRR; test scores play "
        "no part in that choice."
    )
