"""The causal family's tables."""

from collections.abc import Iterator
from typing import Any

from study.report import ranking
from study.report.attainment import setting_labels
from study.report.causal.losses import counterfactual_changes, explained_by_entropies, loss_correlations
from study.report.causal.tradeoff import DISCOVERY, correlations, discoveries, held_out_kl
from study.report.families import leading_estimator
from study.report.table import MEANS, ReportTable, count_cells, error_cell, mean_cell, number_cell, plain_cell
from study.report.text import SIGMA, plain, pooled
from study.report.variation import FEWEST_MODELS
from study.results.summaries import across_models
from study.results.tables import Results


def estimation(results: Results) -> Iterator[ReportTable]:
    if results.estimation.is_empty():
        return
    numbers = correlations(results)

    def sigma(row: dict[str, Any]) -> str:
        return "all" if row["sigma"] is None else plain(row["sigma"])

    yield ReportTable(
        "correlations",
        "Rank correlations with the bound",
        f"Spearman's, across at least {FEWEST_MODELS} models, for {leading_estimator(results)}. An infinite "
        "bound ranks last against the entropy per trigger; error is compared only where it and the bound are "
        f"finite. In the CSV, the row for all {SIGMA} has an empty sigma.",
        numbers,
        [key for key in results.size_keys if numbers[key].n_unique() > 1],
        ({SIGMA: sigma} if "sigma" in results.varied else {})
        | count_cells(numbers)
        | {
            "Correlation of entropy with bound": number_cell("entropy_with_bound", 2),
            "With finite error and bound": plain_cell("finite_models"),
            "Correlation of error with bound": number_cell("error_with_bound", 2),
        },
    )
    numbers, keys = held_out_kl(results), setting_labels(results)
    yield ReportTable(
        "held-out-kl",
        "Held-out KL",
        "In nats, summed over a fresh history, for the histories with an estimate and a finite bound. For a "
        "regular maximum-likelihood fit it is about half the number of coefficients. "
        f"{MEANS}{pooled(results.varied, *keys)}",
        numbers,
        [*keys, "estimator"],
        count_cells(numbers)
        | {
            "Summed KL": error_cell("summed_kl", "summed_kl_se"),
            "Coefficients / 2": number_cell("half_coefficients"),
        },
    )
    numbers = across_models(
        results, discoveries(results), [*results.grid, "estimator"], [*DISCOVERY, "density"]
    )
    yield ReportTable(
        "discovery",
        "Finding the links",
        f"{MEANS} Density is the share of pairs of edges that are linked. Links are selected at a "
        "false-discovery rate of 5%, and an edge with no estimate discovers nothing. A score is left out of "
        "a mean where it is undefined; the CSV has each count.",
        numbers,
        [*results.varied, "estimator"],
        count_cells(numbers)
        | {"Density": number_cell("density_mean", 2)}
        | {label: mean_cell(name) for name, label in DISCOVERY.items() if numbers[f"{name}_count"].sum()},
    )


def prediction(results: Results) -> Iterator[ReportTable]:
    if results.ranked.is_empty():
        return
    numbers = loss_correlations(results)
    yield ReportTable(
        "loss-correlations",
        "What goes with a method's loss",
        "Spearman's rank correlations across models of one size. Error is always the fitted causal model's "
        "squared error. The avoidable loss is per query, unless summed over them. The share left is that "
        "loss over a uniform guess's.",
        numbers,
        [*results.among_varied(*results.size_keys), "method"],
        count_cells(numbers)
        | {
            "Log loss with error": number_cell("log_loss_with_error", 2),
            "Avoidable with error": number_cell("avoidable_with_error", 2),
            "Summed avoidable with error": number_cell("summed_with_error", 2),
            "Avoidable with entropy": number_cell("avoidable_with_entropy", 2),
            "Share left with entropy": number_cell("share_left_with_entropy", 2),
            "KL with entropy": number_cell("kl_with_entropy", 2),
            "Avoidable with events": number_cell("avoidable_with_queries", 2),
        },
    )
    if len(numbers := explained_by_entropies(results)):
        yield ReportTable(
            "entropies",
            "Which entropy explains MRR",
            "The share of MRR's variance that a straight line explains, ± one jackknife standard error. The "
            "entropy of queries is the oracle's over destinations, and that of triggers is the one in the "
            "tradeoff. That of pair frequencies is of the destination given the source, by plain counts.",
            numbers,
            [*ranking.group_labels(results), "scope", "entropy_of"],
            count_cells(numbers) | {"Explained (%)": error_cell("share", "share_se", 100)},
        )
    numbers = counterfactual_changes(results)
    yield ReportTable(
        "counterfactuals",
        "Counterfactual checks",
        f"Paired changes when trained on another mechanism, and when test times are shuffled. {MEANS} "
        f"Distance and KL are nats per query.{pooled(results.varied, 'nodes')}",
        numbers,
        [*ranking.group_labels(results), "predictor"],
        count_cells(numbers)
        | {
            "Distance": mean_cell("shift_distance"),
            "MRR": mean_cell("mrr"),
            "Other mechanism: MRR": mean_cell("shifted_mrr_change"),
            "Other mechanism: median KL": number_cell("shifted_kl_change_median"),
            "Shuffled: MRR": mean_cell("shuffled_mrr_change"),
        },
    )


TABLES = estimation, prediction
