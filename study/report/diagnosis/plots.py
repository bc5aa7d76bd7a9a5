"""The figures of a diagnosis. Bars are one standard error over blocks of time."""

from dataclasses import replace

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from study.report.diagnosis.layouts import BY_ANSWER
from study.report.diagnosis.wording import Frames
from study.report.marks import Estimate, curve, dots, dots_height, guide, level, plus_minus
from study.report.plot import Plot
from study.report.scales import Scale, frame
from study.report.style import GREY, INK, Look, canvas, distinct_looks, short

_BARS = "Bars are one standard error over blocks of time."
_MRR, _LOSS = "MRR (%)", "Log loss (nats)"
_FEWEST_IN_BIN = 30


def _names(column: pl.Series) -> list[str]:
    return column.unique(maintain_order=True).to_list()


def _dot_looks(names: list[str], by: str) -> dict[str, Look]:
    """Colour stands for a model on the whole page, so other series have none."""
    if by != "predictor":
        return dict(zip(names, (Look(INK, "o", ""), Look(GREY, "D", "")), strict=False))
    return {name: replace(look, line="") for name, look in distinct_looks(names).items()}


def _lines(
    axes: Axes, numbers: pl.DataFrame, x: tuple[str, Scale], y: tuple[Estimate, Scale], looks: dict[str, Look]
) -> None:
    """Not moved apart, as `curves` would, since the places along x are measurements."""
    frame(axes, x[1], y[1])
    for name, look in looks.items():
        own = numbers.filter(predictor=name)
        curve(axes, x[1].place(own[x[0]]), y[1].place(y[0].of(own)), look, markersize=2.8)


def _side_by_side(
    numbers: pl.DataFrame, row: str, by: str, panels: dict[str, Estimate], zero: bool = False
) -> Figure:
    """A panel of dots for each estimate, by the label of its axis."""
    rows, looks = _names(numbers[row]), _dot_looks(_names(numbers[by]), by)
    figure, all_axes = canvas(
        len(panels),
        legend=looks if len(looks) > 1 or by == "predictor" else None,
        height=dots_height(len(rows), len(looks)),
        row_names=rows,
        wide=len(looks) > 3,
    )
    for axes, (label, estimate) in zip(all_axes, panels.items(), strict=True):
        scale = Scale.of(label, estimate.of(numbers), [0] if zero else [])
        dots(axes, numbers, (estimate, scale), (row, rows), by, looks)
        if zero:
            level(axes, scale, 0, upright=True)
    return figure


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
    title = "Each model and its improved forecast"
    return Plot(
        "avoidable-loss",
        title,
        caption,
        numbers,
        lambda: _side_by_side(numbers, "predictor", "forecast", panels),
    )


def signal_gains(numbers: pl.DataFrame, name: str = "signals", where: str = "") -> Plot:
    panels = {"Gain (nats a query)": plus_minus("gain", "gain_se")}
    caption = f"The test loss that each signal saves when it alone is added to a model's score. {_BARS}"
    return Plot(
        name,
        f"What each model misses{where}",
        caption,
        numbers,
        lambda: _side_by_side(numbers, "signal", "predictor", panels, zero=True),
    )


def paired_differences(frames: Frames) -> Plot:
    best = frames["differences"]["predictor"][0]
    numbers = frames["differences"].filter(predictor=best)
    panels = {
        "Behind in MRR (points)": plus_minus("mrr", "mrr_se", 100),
        "Behind in log loss (nats)": plus_minus("log_loss", "log_loss_se", -1),
    }
    caption = f"How far each is behind {short(best, 60)}, whose MRR is highest, on the same queries. {_BARS}"

    def draw() -> Figure:
        return _side_by_side(numbers.with_columns(series=pl.lit("")), "other", "series", panels, zero=True)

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

    def draw() -> Figure:
        rows = numbers.with_columns(row=pl.format("{}{}: {}", kind, mark, "slice"))
        return _side_by_side(rows, "row", "predictor", panels)

    return Plot("slices", "Scores by kind of query", caption, numbers, draw)


def over_time(frames: Frames) -> Plot:
    numbers = frames["over_time"]
    panels = {_MRR: pl.col("mrr") * 100, _LOSS: pl.col("log_loss"), "Gain (nats)": pl.col("gain")}

    def draw() -> Figure:
        looks = distinct_looks(_names(numbers["predictor"]))
        figure, all_axes = canvas(len(panels), legend=looks)
        x = Scale.of("Block of the test split", numbers["block"])
        for axes, (label, value) in zip(all_axes, panels.items(), strict=True):
            estimate = Estimate(value, value, value)
            y = Scale.of(label, estimate.of(numbers))
            _lines(axes, numbers, ("block", x), (estimate, y), looks)
        return figure

    caption = (
        "Means over consecutive blocks of about equally many queries, whose times are in the CSV. The gain "
        "is that of the improved forecast. Every standard error on this page comes from this scatter."
    )
    return Plot("over-time", "Scores over time", caption, numbers, draw)


def calibration(frames: Frames) -> Plot:
    numbers = frames["calibration"]

    def draw() -> Figure:
        looks = distinct_looks(_names(numbers["predictor"]))
        figure, (axes,) = canvas(1, legend=looks, height=2.2)
        x, y = (
            Scale.of(label, [0, 1]) for label in ("Probability of the first choice", "Share that is right")
        )
        drawn = numbers.filter(pl.col("queries") >= _FEWEST_IN_BIN)
        _lines(axes, drawn, ("confidence", x), (plus_minus("hit", "hit_se"), y), looks)
        guide(axes, [0, 1], [0, 1])
        return figure

    caption = (
        "After calibration on validation, how often a model's first choice is right on test, in ten bins of "
        f"the probability that it got. Below the dashed line a model is too sure. {_BARS} Bins of fewer than "
        f"{_FEWEST_IN_BIN} queries are in the CSV only."
    )
    return Plot("calibration", "Calibration", caption, numbers, draw)
