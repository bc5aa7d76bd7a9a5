"""The page that sets a twin beside the real stream."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from study.report.dots import DotPanel, dot_figure, named_rows
from study.report.finding import Finding
from study.report.marks import plus_minus
from study.report.plot import Plot
from study.report.scales import Scale, frame
from study.report.style import BLUE, VERMILION, Look, canvas
from study.report.table import ReportTable, error_cell, percent_cell, plain_cell
from study.report.text import counted, listed, number, with_error
from study.report.writing import Page, write_page

_LOOKS = {"real": Look(BLUE, "o"), "twin": Look(VERMILION, "s", "--")}
_RATIO, _SHARE_GAP, _MRR_GAP = 1.5, 0.05, 0.05
"""A size differs past this factor, and a share or an MRR past this much."""
_FEWEST_RANKED = 3
_CURVES = {
    "out-degree": ("Out-degree", "Distinct destinations", "Share of sources with as many"),
    "in-degree": ("In-degree", "Distinct sources", "Share of receivers with as many"),
    "new pairs": ("New pairs", "Share of the stream gone by", "Share of events"),
    "repeats": ("Repeats", "Events since the same pair", "Share of events, cumulative"),
    "replies": ("Replies", "Events since the reverse pair", "Share of events, cumulative"),
    "gaps": ("Gaps", "Time since the source last sent", "Share of gaps, cumulative"),
}
_CEILING = Finding(
    "The twin's ceiling is not the real stream's.",
    "Its oracle is the best forecast of the twin alone. The real stream has regularities that no rule here "
    "copies, and lacks others, so its own ceiling is unknown and may be higher or lower.",
)
_TERMS = (
    "The twin has the real stream's times, with ties spread out, and its number of nodes and sides. In each "
    "of its events a source, and then a destination, is copied from the twin's own past by one of the rules "
    "below. It was fitted to match the arrival of nodes, the share of new pairs and how soon nodes and pairs "
    "recur, so agreement there is no test. Degrees, replies and the predictors' scores were not matched. A "
    "reply is an event whose reverse came before, and a first reply one that the source had not yet "
    "answered. MRR is the mean of 1 / the rank of the true destination, ± one standard error over blocks of "
    "time."
)


def write_twin_page(
    folder: Path,
    events: int,
    weights: pl.DataFrame,
    shapes: Mapping[str, tuple[pl.DataFrame, pl.DataFrame]],
    scores: pl.DataFrame,
    tied: float,
) -> list[str]:
    """Write the page, and give its findings.

    `shapes` has measures and curves for "real" and for "twin". `tied` is the share of real events whose
    source has another at the same time.
    """
    measures = compare_measures(shapes["real"][0], shapes["twin"][0])
    curves = pl.concat(
        own.select(pl.lit(side).alias("stream"), pl.all()) for side, (_, own) in shapes.items()
    )
    findings = [*_score_findings(scores), _shape_finding(measures), *_tie_findings(tied)]
    figures = {"Shape": [_shape_plot(curves)]} | ({"Scores": [_score_plot(scores)]} if len(scores) else {})
    tables = [table for table in _tables(weights, measures, scores) if len(table.numbers)]
    scope = f"{counted(events, 'event')} on each side"
    write_page(Page("A stream and its twin", scope, [_CEILING], findings, _TERMS, figures, tables), folder)
    return [str(finding) for finding in (*findings, _CEILING)]


def compare_measures(real: pl.DataFrame, twin: pl.DataFrame) -> pl.DataFrame:
    first, second = pl.col("real"), pl.col("twin")
    apart = (first > _RATIO * second) | (second > _RATIO * first)
    differs = pl.when("is_share").then((first - second).abs() > _SHARE_GAP).otherwise(apart)
    both = real.rename({"value": "real"}).with_columns(twin=twin["value"])
    return both.with_columns(differs=differs.fill_null(False))


def score_agreement(scores: pl.DataFrame) -> tuple[float, float | None]:
    """The mean distance between real and twin MRR, and their rank correlation if it is defined."""
    distance, correlation = (
        scores.drop_nulls("real")
        .select(
            distance=(pl.col("real") - pl.col("twin")).abs().mean(),
            correlation=pl.when(pl.len() >= _FEWEST_RANKED).then(
                pl.corr("real", "twin", method="spearman").fill_nan(None)
            ),
        )
        .row(0)
    )
    return distance, correlation


def _value(row: dict, side: str) -> str:
    if row["is_share"]:
        return f"{100 * row[side]:.1f}%"
    return f"{row[side]:,.0f}" if row[side] is not None and row[side].is_integer() else number(row[side])


def _shape_finding(measures: pl.DataFrame) -> Finding:
    rule = f"a factor of {_RATIO} for a size, or {100 * _SHARE_GAP:.0f} points for a share"
    if (apart := measures.filter("differs")).is_empty():
        return Finding(
            f"The twin is close on all {len(measures)} measures of shape.", f"None is off by {rule}."
        )
    named = [
        f"{row['measure']} ({_value(row, 'real')}, {_value(row, 'twin')})" for row in apart.rows(named=True)
    ]
    return Finding(
        f"The twin differs on {len(apart)} of {len(measures)} measures of shape.",
        f"These are off by {rule} (real, twin): {listed(named)}.",
    )


def _tie_findings(tied: float) -> Iterator[Finding]:
    if tied > _SHARE_GAP:
        yield Finding(
            f"{tied:.0%} of the real events share a source and a time, and none of the twin's do.",
            "Such events are never each other's negatives, which raises the real scores only. Under the "
            "strict schedule they would instead be hidden from each other, which lowers them.",
        )


def _score_findings(scores: pl.DataFrame) -> Iterator[Finding]:
    if scores.is_empty():
        return
    both, oracle = scores.drop_nulls("real"), scores.row(-1, named=True)
    distance, correlation = score_agreement(scores)
    evidence = f"That is the mean over {counted(len(both), 'predictor')}"
    evidence += (
        "." if correlation is None else f", whose two orders have rank correlation {number(correlation, 2)}."
    )
    if apart := both.filter((pl.col("real") - pl.col("twin")).abs() > _MRR_GAP).rows(named=True):
        named = [f"{row['predictor']} ({100 * row['real']:.1f}, {100 * row['twin']:.1f})" for row in apart]
        evidence += f" The twin is off by more than {100 * _MRR_GAP:.0f} (real, twin) for {listed(named)}."
    yield Finding(f"Scores on the twin lie {100 * distance:.1f} points of MRR from the real ones.", evidence)
    best = both.sort("twin").row(-1, named=True)
    yield Finding(
        f"On the twin, the best possible MRR is {with_error(oracle['twin'], oracle['twin_se'], 100)}%.",
        f"The highest here is {with_error(best['twin'], best['twin_se'], 100)}%, for {best['predictor']}.",
    )


def _shape_plot(curves: pl.DataFrame) -> Plot:
    shown = [name for name in _CURVES if name in curves["curve"]]

    def draw() -> Figure:
        looks = {side: Look(look.colour, "", look.line) for side, look in _LOOKS.items()}
        figure, panels = canvas(len(shown), legend=looks)
        for axes, name in zip(panels, shown, strict=True):
            points, (title, along, up) = curves.filter(curve=name), _CURVES[name]
            x = Scale.of(along, points["x"], log=name != "new pairs")
            y = Scale.of(up, points["y"], log=True) if "degree" in name else Scale.of(up, points["y"], 0)
            frame(axes, x, y, title)
            for side, look in looks.items():
                own = points.filter(stream=side)
                style = {"color": look.colour, "linestyle": look.line, "marker": "." if len(own) == 1 else ""}
                axes.plot(x.place(own["x"]), y.place(own["y"]), **style)
        return figure

    caption = (
        "The real stream, and one draw of its twin. Time is in the data's unit, or in seconds for dates."
    )
    if absent := [name for name in _CURVES if name not in shown]:
        caption += f" Neither stream has {' or '.join(absent)}."
    return Plot("shape", "Real beside twin", caption, curves, draw)


def _score_plot(scores: pl.DataFrame) -> Plot:
    numbers = pl.concat(
        scores.select("predictor", stream=pl.lit(side), mrr=side, mrr_se=f"{side}_se") for side in _LOOKS
    ).drop_nulls("mrr")

    def draw() -> Figure:
        looks = {side: Look(look.colour, look.marker, "") for side, look in _LOOKS.items()}
        panel = DotPanel(numbers, "Test MRR (%)", plus_minus("mrr", "mrr_se", 100))
        return dot_figure([panel], named_rows(scores, "predictor"), "stream", looks, wide=True)

    caption = "Event by event, among 100 uniform negatives, ± one standard error over blocks of time."
    return Plot("scores", "The predictors on both streams", caption, numbers, draw)


def _tables(weights: pl.DataFrame, measures: pl.DataFrame, scores: pl.DataFrame) -> Iterator[ReportTable]:
    yield ReportTable(
        "weights",
        "The rules",
        "Each rule's mean weight over the real stream's events, and how far back it typically reaches.",
        weights,
        ["role", "rule", "meaning", "reach"],
        {"Weight (%)": percent_cell("weight")},
    )
    yield ReportTable(
        "measures",
        "Measures of shape",
        "Degrees count distinct partners, and shares are of all events.",
        measures.with_columns(verdict=pl.when("differs").then(pl.lit("differs")).otherwise(pl.lit("close"))),
        ["measure"],
        {
            "Real": lambda row: _value(row, "real"),
            "Twin": lambda row: _value(row, "twin"),
            "Verdict": plain_cell("verdict"),
        },
    )
    columns = {side.capitalize(): error_cell(side, f"{side}_se", 100) for side in _LOOKS}
    yield ReportTable(
        "scores", "Test MRR (%)", "± one standard error over blocks of time.", scores, ["predictor"], columns
    )
