"""Every measure along each key that a design varied."""

from collections.abc import Iterator

import polars as pl
from matplotlib.figure import Figure

from study.report import ranking
from study.report.families import Curves, family_of, leading_estimator, shade_key
from study.report.finding import largest_sample
from study.report.marks import Estimate, curves, key_scale, mean, quartiles
from study.report.plot import Plot
from study.report.scales import Scale
from study.report.style import GREY, INK, Look, canvas, distinct_looks
from study.report.text import pooled, setting, symbol
from study.results.summaries import NO_ESTIMATE, across_models
from study.results.tables import Results


def along_each_key(results: Results) -> Iterator[Plot]:
    for key in results.varied:
        default = Curves(f"along-{key}", f"Along {symbol(key)}", symbol(key))
        yield from _along(results, key, family_of(results).curves.get(key, default))


def _along(results: Results, key: str, words: Curves) -> Iterator[Plot]:
    split = results.among_varied(shade_key(results)) if key in results.size_keys else []
    split = [name for name in split if name != key and results.points[name].n_unique() <= 3]
    numbers, measures = _summaries(results, [*split, key], learning=key in results.size_keys)
    if numbers.is_empty():
        return
    bound = f"bound for {leading_estimator(results)}"

    def draw() -> Figure:
        looks = distinct_looks([*results.estimators, *results.predictors])
        looks |= {bound: Look(GREY, "", "--"), ranking.BEST_FORECAST: Look(INK, "*")}
        looks |= {ranking.ORACLE: Look(GREY, "*")}
        looks = {name: look for name, look in looks.items() if name in numbers["method"]}
        rows, x = key_scale(numbers, key, words.label, log=key in results.size_keys)
        groups = rows.sort(split).partition_by(split) if split else [rows]
        figure, panels = canvas(
            len(groups) * len(measures),
            columns=2 if len(measures) == 4 else len(measures),
            legend=looks,
            height=1.5,
        )
        for index, (label, (estimate, log)) in enumerate(measures.items()):
            y = Scale.of(label, estimate.of(numbers), log=log)
            for axes, group in zip(panels[index :: len(measures)], groups, strict=True):
                shown = group.filter(estimate.value.is_not_null())
                heading = setting(group.row(0, named=True), split)
                curves(axes, shown, ("place", x), (estimate, y), "method", looks, heading)
        return figure

    caption = f"Across {largest_sample(numbers)}: medians, with bars between the quartiles."
    if len(results.ranked):
        caption += " MRR is a mean ± one standard error, and predictors' losses are nats per query."
    if len(results.estimation):
        caption += " A model counts as ∞ if even one of its histories has no estimate."
    yield Plot(words.name, words.title, caption + pooled(results.varied, key, *split), numbers, draw)


def _summaries(
    results: Results, by: list[str], learning: bool
) -> tuple[pl.DataFrame, dict[str, tuple[Estimate, bool]]]:
    """A row for each `method` and value; and by label, each measure and whether its axis is logarithmic.

    Along a key that sets the amount of data, these are `learning` curves.
    """
    parts, measures, by = [], {}, [*by, "method"]
    if len(results.estimation):
        fits, leading = results.estimation.with_columns(method="estimator"), leading_estimator(results)
        errors = ["squared_error", "cr_bound", "kl"]
        fitted = across_models(results, fits, by, quartiles=errors, no_estimate=NO_ESTIMATE)
        bound = fitted.filter(method=leading).select(
            *by[:-1], "models", "histories", squared_error_median="cr_bound_median"
        )
        parts += [fitted, bound.with_columns(method=pl.lit(f"bound for {leading}"))]
        measures[f"Squared error of {family_of(results).parameters}"] = quartiles("squared_error"), True
        if learning:
            measures[f"KL (nats per {family_of(results).observation})"] = quartiles("kl"), True
    if len(results.ranked):
        known = not results.ranked["best_mrr"].null_count()
        rows = results.ranked.with_columns(method="predictor", ranking_kl="kl")
        name, column = (ranking.BEST_FORECAST, "best_mrr") if known else (ranking.ORACLE, "oracle_mrr")
        ceiling = ranking.ranked_histories(results).with_columns(method=pl.lit(name), mrr=column)
        parts += [
            across_models(results, rows, by, ["mrr"], ["avoidable", "ranking_kl"]),
            across_models(results, ceiling, by, ["mrr"]),
        ]
        measures["MRR"] = mean("mrr"), False
        loss = {"Avoidable loss": "avoidable"} if known else {"KL from the oracle": "ranking_kl"}
        measures |= {label: (quartiles(column), learning) for label, column in loss.items()}
    return pl.concat(parts, how="diagonal") if parts else pl.DataFrame(), measures
