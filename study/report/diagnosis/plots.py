"""The figures of a diagnosis. Bars are one standard error over blocks of time."""

from functools import partial

import polars as pl
from matplotlib.figure import Figure

from study.report.diagnosis.layouts import BY_ANSWER
from study.report.diagnosis.wording import Frames
from study.report.dots import DotPanel, dot_figure, named_rows
from study.report.marks import Estimate, curves, exact, guide, plus_minus
from study.report.plot import Plot
from study.report.scales import Scale
from study.report.style import GREY, INK, Look, canvas, distinct_looks, short
from study.results.tables import distinct

_BARS = "Bars are one standard error over blocks of time."
_MRR, _LOSS = "MRR (%)", "Log loss (nats)"
_FEWEST_IN_BIN = 30


def _side_by_side(
    numbers: pl.DataFrame, row: str, by: str, estimates: dict[str, Estimate], zero: bool = False
) -> Figure:
    """A panel of dots for each estimate, by the label of its axis."""
    looks = distinct_looks(distinct(*numbers[by]), line="")
    if by != "predictor":
        # Colour stands for a model on the whole page, so other series have none.
        looks = dict(zip(looks, (Look(INK, "o", ""), Look(GREY, "D", "")), strict=False))
    panels = [DotPanel(numbers, *estimate) for estimate in estimates.items()]
    legend = looks if len(looks) > 1 or by == "predictor" else None
    return dot_figure(
        panels, named_rows(numbers, row), by, looks, zero=zero, legend=legend, wide=len(looks) > 3
    )


def avoidable_loss(frames: Frames) -> Plot:
    forecasts = {"the model": "", "improved": "improved_"}
    measures = ("log_loss", "log_loss_se", "mrr", "mrr_se")
    numbers = pl.concat(
        frames["scores"].select(
            "predictor", "queries", forecast=pl.lit(name), **{own: prefix + own for own in measures}
        )
        for name, prefix in forecasts.items()
    )
    panels = {_LOSS: plus_minus("log_loss", "log_loss_se"), _MRR: plus_minus("mrr", "mrr_se", 100)}
    caption = (
        "The improved forecast adds every signal, and the score of counts-plus, to the model's own. The gap "
        f"in loss was avoidable at least, and is more certain than either end. {_BARS}"
    )
    draw = partial(_side_by_side, numbers, "predictor", "forecast", panels)
    return Plot("avoidable-loss", "Each model and its improved forecast", caption, numbers, draw)


def signal_gains(numbers: pl.DataFrame, name: str = "signals", where: str = "") -> Plot:
    panels = {"Gain (nats a query)": plus_minus("gain", "gain_se")}
    caption = f"The test loss that each signal saves when it alone is added to a model's score. {_BARS}"
    draw = partial(_side_by_side, numbers, "signal", "predictor", panels, zero=True)
    return Plot(name, f"What each model misses{where}", caption, numbers, draw)


def paired_differences(frames: Frames) -> Plot:
    best = frames["differences"]["predictor"][0]
    numbers = frames["differences"].filter(predictor=best)
    panels = {
        "Behind in MRR (points)": plus_minus("mrr", "mrr_se", 100),
        "Behind in log loss (nats)": plus_minus("log_loss", "log_loss_se", -1),
    }
    caption = f"How far each is behind {short(best, 60)}, whose MRR is highest, on the same queries. {_BARS}"
    draw = partial(
        _side_by_side, numbers.with_columns(series=pl.lit("")), "other", "series", panels, zero=True
    )
    return Plot("paired-differences", "Paired differences", caption, numbers, draw)


def slices(frames: Frames) -> Plot:
    numbers = frames["slices"]
    kind = pl.col("by").str.strip_prefix("source's ").str.strip_suffix(" time")
    mark = pl.when("chosen_by_answer").then(pl.lit("*")).otherwise(pl.lit(""))
    panels = {
        _MRR: plus_minus("mrr", "mrr_se", 100),
        _LOSS: plus_minus("log_loss", "log_loss_se"),
        "Gain (nats)": plus_minus("gain", "gain_se"),
    }
    caption = (
        "History is the source's number of earlier events, and idle the time since its last, in the data's "
        f"unit or in seconds for dates. The gain is that of the improved forecast. {_BARS} {BY_ANSWER}"
    )
    rows = numbers.with_columns(row=pl.format("{}{}: {}", kind, mark, "slice"))
    draw = partial(_side_by_side, rows, "row", "predictor", panels)
    return Plot("slices", "Scores by kind of query", caption, numbers, draw)


def over_time(frames: Frames) -> Plot:
    numbers = frames["over_time"]
    panels = {_MRR: pl.col("mrr") * 100, _LOSS: pl.col("log_loss"), "Gain (nats)": pl.col("gain")}

    def draw() -> Figure:
        looks = distinct_looks(distinct(*numbers["predictor"]))
        figure, all_axes = canvas(len(panels), legend=looks)
        x = Scale.of("Block of the test split", numbers["block"])
        for axes, (label, value) in zip(all_axes, panels.items(), strict=True):
            y = Scale.of(label, exact(value).of(numbers))
            curves(axes, numbers, ("block", x), (exact(value), y), "predictor", looks, apart=False)
        return figure

    caption = (
        "Means over consecutive blocks of about equally many queries, whose times are in the CSV. The gain "
        "is that of the improved forecast. Every standard error on this page comes from this scatter."
    )
    return Plot("over-time", "Scores over time", caption, numbers, draw)


def calibration(frames: Frames) -> Plot:
    numbers = frames["calibration"]

    def draw() -> Figure:
        looks = distinct_looks(distinct(*numbers["predictor"]))
        figure, (axes,) = canvas(1, legend=looks, height=2.2)
        x, y = (
            Scale.of(label, [0, 1]) for label in ("Probability of the first choice", "Share that is right")
        )
        drawn = numbers.filter(pl.col("queries") >= _FEWEST_IN_BIN)
        curves(
            axes, drawn, ("confidence", x), (plus_minus("hit", "hit_se"), y), "predictor", looks, apart=False
        )
        guide(axes, [0, 1], [0, 1])
        return figure

    caption = (
        "After calibration on validation, how often a model's first choice is right on test, in ten bins of "
        f"the probability that it got. Below the dashed line a model is too sure. {_BARS} Bins of fewer than "
        f"{_FEWEST_IN_BIN} queries are in the CSV only."
    )
    return Plot("calibration", "Calibration", caption, numbers, draw)
