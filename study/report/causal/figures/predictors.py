"""The fitted causal model's loss, and predictors that were trained on another mechanism."""

from collections.abc import Iterator

import polars as pl
from matplotlib.figure import Figure

from study.report import ranking
from study.report.causal.figures.paper import ERROR
from study.report.causal.losses import counterfactual_changes
from study.report.dots import DotPanel, dot_figure
from study.report.families import shade_key
from study.report.figures.predictors import BARS
from study.report.finding import largest_sample
from study.report.marks import Estimate, cloud, key_looks, mean, quartiles, thinned
from study.report.plot import Plot
from study.report.scales import Scale
from study.report.style import canvas, distinct_looks
from study.report.text import counted, number, pooled
from study.results.tables import Results, distinct

_FITTED_LOSSES = {
    "fitted_loss": "Log loss (nats per query)",
    "fitted_kl": "Avoidable (nats per query)",
    "summed_kl": "Avoidable (nats, all queries)",
}


def fitted_loss_against_error(results: Results) -> Iterator[Plot]:
    rows = ranking.ranked_histories(results)
    if rows.is_empty():
        return
    failed = pl.col("fitted_squared_error").is_infinite()
    loss = pl.col("entropy") + pl.col("fitted_kl")
    shade = shade_key(results)
    numbers, sampled = thinned(
        rows.select(
            *distinct(*results.history_keys, *ranking.group_keys(results), shade),
            *("fitted_squared_error", "fitted_kl"),
            fitted_loss=loss,
            summed_kl=pl.col("fitted_kl") * pl.col("queries"),
            no_estimate=failed,
        )
    )

    def draw() -> Figure:
        looks, legend = key_looks(numbers, shade)
        groups = list(ranking.groups(results, numbers))
        figure, panels = canvas(3 * len(groups), legend=legend)
        for index, (part, title) in enumerate(groups):
            x = Scale.of(ERROR, part["fitted_squared_error"], log=True)
            for axes, (column, label) in zip(panels[3 * index :], _FITTED_LOSSES.items(), strict=False):
                y = Scale.of(label, part[column], log=column != "fitted_loss")
                cloud(axes, part, ("fitted_squared_error", x), (column, y), shade, looks, title)
        return figure

    caption = (
        "The causal model, fitted on the training period and used to rank the test events: its whole log "
        "loss, and the part above the entropy, which is all avoidable since this model sees the states. "
        "Summing that part over the queries takes out the effect of the number of events. Each point is one "
        f"of {counted(len(rows), 'history')}. In {rows.select(failed.sum()).item():,} of them "
        "an edge has no estimate and is forecast as a fair coin; those are crosses at "
        f"∞.{sampled}{pooled(results.varied, 'nodes', shade)}"
    )
    title = "A fitted model's held-out loss against its parameter error"
    yield Plot("fitted-loss-against-error", title, caption, numbers, draw)


def counterfactuals(results: Results) -> Iterator[Plot]:
    numbers, names = counterfactual_changes(results), results.predictors
    if numbers.is_empty():
        return
    shifted, shuffled = "trained on another mechanism", "test times shuffled"
    changes = {
        "Change in MRR": {shifted: mean("shifted_mrr_change"), shuffled: mean("shuffled_mrr_change")},
        "Change in KL (nats per query)": {shifted: quartiles("shifted_kl_change")},
    }

    def draw() -> Figure:
        panels, estimate = [], Estimate(*map(pl.col, Estimate._fields))
        for part, title in ranking.groups(results, numbers):
            for label, kinds in changes.items():
                rows = pl.concat(
                    part.select("predictor", kind=pl.lit(kind), **change._asdict())
                    for kind, change in kinds.items()
                )
                panels.append(DotPanel(rows, label, estimate, title))
        looks = distinct_looks([shifted, shuffled], line="")
        return dot_figure(panels, ("predictor", names), "kind", looks, zero=True, columns=2)

    caption = (
        "A predictor that learned the mechanism must lose MRR, and gain KL, when it is trained on another "
        "one; a predictor that uses the order of events must lose MRR when their times are shuffled. The "
        f"other mechanism is {number(numbers['shift_distance_mean'][0])} nats per query away on "
        f"average{' at the fewest nodes' if 'nodes' in results.varied else ''}. Changes are paired. Across "
        f"{largest_sample(numbers)}, {BARS}.{pooled(results.varied, 'nodes')}"
    )
    yield Plot("counterfactuals", "Counterfactual checks", caption, numbers, draw)
