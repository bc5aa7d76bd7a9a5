"""The causal family's findings."""

import math
from collections.abc import Iterator

import polars as pl

from study.report import ranking
from study.report.attainment import setting_labels
from study.report.causal.losses import (
    FITTED,
    counterfactual_changes,
    explained_by_entropies,
    loss_correlations,
)
from study.report.causal.tradeoff import (
    at_regular_size,
    correlations,
    discoveries,
    held_out_kl,
    recall_by_sigma,
)
from study.report.finding import Finding, largest_sample, mean_in, median, sample_in
from study.report.findings.estimation import most_regular
from study.report.findings.prediction import percent
from study.report.text import (
    SIGMA,
    at_setting,
    bracketed,
    counted,
    listed,
    number,
    plain,
    pooled,
    span,
    with_error,
)
from study.report.variation import FEWEST_MODELS, beyond_chance
from study.results.summaries import across_models
from study.results.tables import Results

STRONG = 0.5
"""Below this size, a rank correlation is called weak."""


def tradeoff(results: Results) -> Iterator[Finding]:
    if results.estimation.is_empty():
        return
    known = correlations(results).drop_nulls("entropy_with_bound")
    overall, within = known.filter(pl.col("sigma").is_null()), known.drop_nulls("sigma")
    if overall.is_empty():
        evidence = f"It takes {FEWEST_MODELS} models of one size that differ in entropy and in bound."
        yield Finding("The tradeoff cannot be judged here.", evidence, main=False)
        return
    values = overall["entropy_with_bound"]
    clear = (values < 0) & beyond_chance(values, overall["models"])
    if clear.all():
        holds = "holds" if max(values) <= -STRONG else "holds weakly"
        claim = (
            f"The tradeoff {holds}: where the weights are easier to estimate, edges are harder to predict."
        )
    elif clear.any():
        claim = "The tradeoff between estimating and predicting is clear only at some settings."
    else:
        claim = "These rows do not establish the tradeoff between estimating and predicting."
    evidence = (
        f"The entropy per trigger and the bound have rank correlation {span(values)} across "
        f"{largest_sample(overall)}"
    )
    if len(overall) > 1:
        evidence += f" at each of {len(overall)} sizes"
    if len(within):
        evidence += f", and {span(within['entropy_with_bound'])} within one {SIGMA}"
    yield Finding(claim, f"{evidence}.", {"entropy_bound_correlation": median(values)})


def reversal(results: Results) -> Iterator[Finding]:
    """From the lowest sigma to the highest, with the fewest nodes and most data: all fixed beforehand."""
    if (rows := recall_by_sigma(results)).is_empty():
        return
    rows = at_regular_size(results, rows).drop_nulls(["recall_se", "entropy_se"])
    if len(rows := rows.filter(pl.col("models") >= FEWEST_MODELS)) < 2:
        return
    low, high = rows.row(0, named=True), rows.row(-1, named=True)

    def change(column: str) -> float:
        """In standard errors."""
        error = math.hypot(low[f"{column}_se"], high[f"{column}_se"])
        return (high[f"{column}_mean"] - low[f"{column}_mean"]) / max(error, 1e-12)

    reverses = change("recall") > 2 and change("entropy") < -2
    if reverses:
        claim = (
            "For finding the links the tradeoff reverses: stronger ones are easier to find and to predict."
        )
    elif change("recall") < -2:
        claim = "At the strongest weights here, fewer of the links are found than at the weakest."
    else:
        claim = "These rows do not show whether stronger links are easier both to find and to predict."
    where = at_setting(low, results.among_varied(*results.size_keys))
    evidence = (
        f"From {SIGMA} = {plain(low['sigma'])} to {plain(high['sigma'])}{where}, "
        f"the share of true links that {low['estimator']} finds (recall) goes from {mean_in(low, 'recall')} "
        f"to {mean_in(high, 'recall')}, entropy from {number(low['entropy_mean'], 2)} to "
        f"{number(high['entropy_mean'], 2)}, and the median bound from {number(low['cr_bound_median'], 2)} "
        f"to {number(high['cr_bound_median'], 2)}, over {largest_sample(rows)} each."
    )
    if (peak := rows.sort("recall_mean").row(-1, named=True))["sigma"] not in (low["sigma"], high["sigma"]):
        evidence += (
            f" Recall peaks between them, with {mean_in(peak, 'recall')}{at_setting(peak, ['sigma'])}."
        )
    yield Finding(claim, evidence, main=reverses)


def discovery(results: Results) -> Iterator[Finding]:
    rows = discoveries(results).drop_nulls("auroc")
    if (scores := across_models(results, rows, ["estimator"], ["auroc", "false_discovery"])).is_empty():
        return
    ranked = scores.sort("auroc_mean", "estimator", descending=True).rows(named=True)
    claim = (
        f"{ranked[0]['estimator']} ranks a true link above an absent one "
        f"{number(100 * ranked[0]['auroc_mean'], 3)}% of the time."
    )
    areas = [f"{mean_in(row, 'auroc')} for {row['estimator']}" for row in ranked]
    false = [
        f"{with_error(row['false_discovery_mean'], row['false_discovery_se'], 100)}% for {row['estimator']}"
        for row in ranked
    ]
    evidence = (
        f"That share (AUROC) is {listed(areas)}, over {sample_in(ranked[0])}. Of the links selected, the "
        f"false ones are {listed(false)}.{pooled(results.varied)}"
    )
    yield Finding(claim, evidence, main="noise" in results.varied or "sparse" in results.estimators)


def cost_of_estimating(results: Results) -> Iterator[Finding]:
    for row in most_regular(results, held_out_kl(results)).rows(named=True):
        claim = (
            f"Using the estimate of {row['estimator']} in place of the truth costs "
            f"{with_error(row['summed_kl'], row['summed_kl_se'])} nats over a fresh history."
        )
        evidence = (
            "That is its KL summed over the triggers, for "
            f"{sample_in(row)}{at_setting(row, setting_labels(results))}. For a regular fit, theory gives "
            f"half the number of coefficients whatever the bound: {number(row['half_coefficients'])}."
        )
        yield Finding(
            claim, evidence, {name: row[name] for name in ("summed_kl", "half_coefficients")}, False
        )


def loss_and_error(results: Results) -> Iterator[Finding]:
    every = loss_correlations(results)
    if (found := every.filter(method=FITTED).drop_nulls()).is_empty():
        return
    values = found["log_loss_with_error"]
    clear = beyond_chance(values, found["models"])
    if (clear & (values < 0)).all():
        claim = "Where a fitted model has a lower log loss, it has recovered the weights worse."
    elif (clear & (values > 0)).all():
        claim = "Where a fitted model has a lower log loss, it has recovered the weights better."
    else:
        claim = "These rows show no consistent link between predicting well and recovering the weights."
    evidence = (
        f"Across {largest_sample(found)} of one size, the fitted causal model's squared error has rank "
        f"correlation {span(values)} with its log loss. With its avoidable loss per query that is "
        f"{span(found['avoidable_with_error'])}, but histories differ in their number of events: with that "
        f"loss summed over the queries, it is {span(found['summed_with_error'])}."
    )
    yield Finding(claim, evidence, main=False)

    values = every["avoidable_with_entropy"]
    related = beyond_chance(values, every["models"]).any()
    claim = (
        "The avoidable loss depends on the data too, so compare methods on the same histories."
        if related
        else "These rows do not establish a link between the avoidable loss and the entropy."
    )
    absolute, relative = (
        listed(
            [
                f"{span(rows[column])} for {'the ' + FITTED if name == FITTED else name}"
                for (name,), rows in every.drop_nulls(column).partition_by("method", as_dict=True).items()
            ]
        )
        for column in ("avoidable_with_entropy", "share_left_with_entropy")
    )
    evidence = f"Its rank correlation with the queries' entropy is {absolute}."
    if relative:
        evidence += f" Taken as a share of what a uniform guess leaves avoidable, that is {relative}."
    yield Finding(claim, evidence, main=False)


def which_entropy(results: Results) -> Iterator[Finding]:
    if results.ranked.is_empty() or (shares := explained_by_entropies(results)).is_empty():
        return
    first, _ = next(ranking.groups(results, shares))
    rows = first.filter(scope=first["scope"][0]).sort("share", descending=True).rows(named=True)
    if len(rows) > 1:
        claim = f"Of {len(rows)} kinds of entropy, that of the {rows[0]['entropy_of']} explains most of MRR."
        figures = [f"{percent(row)} for {row['entropy_of']}" for row in rows]
        evidence = (
            f"Over {sample_in(rows[0])}, the share of variance for {rows[0]['scope']} is {listed(figures)}. "
            "The tradeoff is about the entropy of the triggers."
        )
        yield Finding(claim, evidence, main=False)


def counterfactuals(results: Results) -> Iterator[Finding]:
    changes = counterfactual_changes(results).filter(pl.col("models") >= FEWEST_MODELS)
    for rows, name in ranking.groups(results, changes):
        shifted, shuffled = (
            rows.filter(pl.col(f"{column}_mean") < -2 * pl.col(f"{column}_se"))["predictor"].to_list()
            for column in ("shifted_mrr_change", "shuffled_mrr_change")
        )
        hurt = f"{len(shifted)} of {counted(len(rows), 'predictor')}"
        claim = f"Training on another mechanism clearly hurts {hurt}{bracketed(name)}."
        evidence = (
            f"Across {largest_sample(rows)}, it lowers MRR by more than two standard errors for "
            f"{listed(shifted) or 'none'}. Shuffling the test times does so for {listed(shuffled) or 'none'}."
        )
        yield Finding(claim, evidence, main=False)


FINDERS = tradeoff, reversal, discovery, cost_of_estimating, loss_and_error, which_entropy, counterfactuals
