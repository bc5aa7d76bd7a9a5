"""Figures of predictors on real streams."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl
from matplotlib.figure import Figure

from study.report import streams
from study.report.comparison import BEST, TIE
from study.report.marks import Estimate, dots, dots_height, level, plus_minus
from study.report.plot import Plot
from study.report.scales import Scale
from study.report.style import canvas, distinct_looks
from study.report.text import counted
from study.results.tables import Results

TEST_MRR = "Test MRR (%)"
WITH_ERROR = plus_minus("mrr_mean", "mrr_se", 100)


def scores_by_schedule(results: Results) -> Iterator[Plot]:
    if results.evaluation.is_empty():
        return
    numbers = streams.scores(results).sort(
        -pl.col("mrr_mean").mean().over("predictor"), "predictor", *streams.CONDITIONS
    )
    caption = (
        "Under event, each event joins the history as soon as it is scored, so simultaneous events can "
        "give each other away. Under batch:N it waits for its batch, and under strict for a later "
        f"timestamp. {over_runs(numbers)} ± one standard error. {streams.error_note(numbers)}"
    )
    yield from dot_plot(
        "scores-by-schedule",
        "Scores by schedule",
        caption,
        numbers,
        "predictor",
        "schedule",
        WITH_ERROR,
        TEST_MRR,
    )


def paired_differences(results: Results) -> Iterator[Plot]:
    if results.evaluation.is_empty():
        return
    numbers = streams.scores(results).filter(pl.len().over(streams.CONDITIONS) > 1)
    if not numbers["behind_se"].count():
        return
    caption = (
        "How far each predictor's test MRR is behind the best under the same schedule, ± one standard error "
        "of that paired difference over blocks of time and runs. Rings mark the best and those that tie."
    )
    numbers = numbers.with_columns(chosen=pl.col("verdict").is_in([BEST, TIE]))
    numbers = numbers.sort(pl.col("behind").mean().over("predictor"), "predictor", *streams.CONDITIONS)
    behind, label = plus_minus("behind", "behind_se", 100), "Behind the best (points of MRR)"
    title = "Predictors against each other on real streams"
    yield from dot_plot("paired-differences", title, caption, numbers, "predictor", "schedule", behind, label)


def dot_plot(
    name: str,
    title: str,
    caption: str,
    numbers: pl.DataFrame,
    row: str,
    by: str,
    estimate: Estimate,
    label: str,
    zero: bool = False,
) -> Iterator[Plot]:
    """A panel for each stream, on its own scale."""
    if numbers.is_empty():
        return

    def draw() -> Figure:
        names = numbers[row].unique(maintain_order=True).to_list()
        series = distinct_looks(numbers[by].unique().sort().to_list())
        looks = {name: replace(look, line="") for name, look in series.items()}
        parts = by_stream(numbers, row, by)
        height = dots_height(len(names), len(looks))
        legend = None if by == "analysis" else looks
        figure, panels = canvas(len(parts), legend=legend, height=height, row_names=names)
        for axes, part in zip(panels, parts, strict=True):
            x = Scale.of(label, estimate.of(part), [0] if zero else [])
            dots(axes, part, (estimate, x), (row, names), by, looks, part["stream"][0])
            if zero and x.low < 0:
                level(axes, x, 0, upright=True)
        return figure

    yield Plot(name, title, caption, numbers, draw)


def by_stream(numbers: pl.DataFrame, *shown: str) -> list[pl.DataFrame]:
    name = streams.stream_name(numbers, [key for key in streams.CONDITIONS[1:] if key not in shown])
    return numbers.with_columns(name).sort("stream", maintain_order=True).partition_by("stream")


def over_runs(numbers: pl.DataFrame) -> str:
    up_to = "up to " if numbers["runs"].n_unique() > 1 else ""
    return f"Means of {up_to}{counted(max(numbers['runs'], default=0), 'run')}"
