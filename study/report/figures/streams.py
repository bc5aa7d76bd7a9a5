"""Figures of predictors on real streams."""

from collections.abc import Iterator

import polars as pl
from matplotlib.figure import Figure

from study.report import streams
from study.report.comparison import BEST, TIE
from study.report.dots import DotPanel, dot_figure, named_rows
from study.report.marks import plus_minus
from study.report.plot import Plot
from study.report.style import distinct_looks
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
    panel = DotPanel(numbers, TEST_MRR, WITH_ERROR)
    yield from dot_plot("scores-by-schedule", "Scores by schedule", caption, panel, "predictor", "schedule")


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
    panel = DotPanel(numbers, "Behind the best (points of MRR)", plus_minus("behind", "behind_se", 100))
    title = "Predictors against each other on real streams"
    yield from dot_plot("paired-differences", title, caption, panel, "predictor", "schedule")


def dot_plot(
    name: str, title: str, caption: str, panel: DotPanel, row: str, by: str, zero: bool = False
) -> Iterator[Plot]:
    """The panel for each stream, on its own scale."""
    if (numbers := panel.rows).is_empty():
        return

    def draw() -> Figure:
        looks = distinct_looks(numbers[by].unique().sort(), line="")
        panels = [panel._replace(rows=part, title=part["stream"][0]) for part in by_stream(numbers, row, by)]
        legend = None if by == "analysis" else looks
        return dot_figure(panels, named_rows(numbers, row), by, looks, zero=zero, legend=legend)

    yield Plot(name, title, caption, numbers, draw)


def by_stream(numbers: pl.DataFrame, *shown: str) -> list[pl.DataFrame]:
    name = streams.stream_name(numbers, [key for key in streams.CONDITIONS[1:] if key not in shown])
    return numbers.with_columns(name).sort("stream", maintain_order=True).partition_by("stream")


def over_runs(numbers: pl.DataFrame) -> str:
    up_to = "up to " if numbers["runs"].n_unique() > 1 else ""
    return f"Means of {up_to}{counted(max(numbers['runs'], default=0), 'run')}"
