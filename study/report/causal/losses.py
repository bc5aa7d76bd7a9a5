"""What the prediction rows say about fitted causal models, and about training on another mechanism."""

import polars as pl

from study.report import ranking
from study.report.causal.tradeoff import leading
from study.report.variation import (
    ENTROPY_SHARE,
    mrr_variation,
    rank_correlation,
    variation_with,
    variation_with_pairs,
)
from study.results.summaries import across_models, per_model
from study.results.tables import Results, measured_once

FITTED = "fitted causal model"


@measured_once
def counterfactual_changes(results: Results) -> pl.DataFrame:
    """Each predictor's paired change when trained on another mechanism, or tested on shuffled times."""
    changes = {
        "shifted_mrr_change": pl.col("shifted_mrr") - pl.col("mrr"),
        "shifted_kl_change": pl.col("shifted_kl") - pl.col("kl"),
        # The same ranks summed in another order differ by rounding alone.
        "shuffled_mrr_change": (pl.col("shuffled_mrr") - pl.col("mrr")).round(12),
    }
    rows = ranking.ranked(results).drop_nulls("shifted_mrr").with_columns(**changes)
    by = [*ranking.group_keys(results), "predictor"]
    return across_models(results, rows, by, ["mrr", "shift_distance", *changes], ["shifted_kl_change"])


@measured_once
def explained_by_entropies(results: Results) -> pl.DataFrame:
    """The share of MRR's variance that each kind of entropy explains. That of triggers needs an estimator."""
    triggers = leading(results).select(*results.history_keys, per_trigger="entropy")
    rows = ranking.ranked(results).join(triggers, on=results.history_keys, nulls_equal=True)
    shares = {
        "pair frequencies": variation_with_pairs(results),
        "queries": mrr_variation(results),
        "triggers": variation_with(results, rows, pl.col("per_trigger")),
    }
    parts = [
        part.filter(source=ENTROPY_SHARE).drop("source").with_columns(entropy_of=pl.lit(name))
        for name, part in shares.items()
        if len(part)
    ]
    return pl.concat(parts) if parts else pl.DataFrame()


@measured_once
def loss_correlations(results: Results) -> pl.DataFrame:
    """Rank correlations across models of one size, for each `method` whose avoidable loss is known.

    The fitted causal model sees the states, so its KL from the oracle is all avoidable. Error is always that
    model's squared error. A loss per query falls with the events there were to learn from, so it is also
    given summed over the queries, whose number is proportional to theirs.
    """
    rows = ranking.ranked(results)
    fitted = ranking.ranked_histories(results).with_columns(
        predictor=pl.lit(FITTED), avoidable="fitted_kl", kl="fitted_kl", chance_avoidable="chance_kl"
    )
    both = pl.concat([fitted, rows.drop_nulls("avoidable")]).with_columns(
        method="predictor",
        log_loss=pl.col("entropy") + pl.col("kl"),
        share_left=pl.col("avoidable") / pl.col("chance_avoidable"),
        summed=pl.col("avoidable") * pl.col("queries"),
    )
    by = [*results.size_keys, "method"]
    losses = ["log_loss", "avoidable", "kl", "summed", "share_left"]
    return (
        per_model(results, both, by, [*losses, "fitted_squared_error", "entropy", "queries"])
        .group_by(by)
        .agg(
            models=pl.len(),
            histories=pl.col("histories").sum(),
            log_loss_with_error=rank_correlation("log_loss", "fitted_squared_error"),
            avoidable_with_error=rank_correlation("avoidable", "fitted_squared_error"),
            summed_with_error=rank_correlation("summed", "fitted_squared_error"),
            avoidable_with_entropy=rank_correlation("avoidable", "entropy"),
            share_left_with_entropy=rank_correlation("share_left", "entropy"),
            kl_with_entropy=rank_correlation("kl", "entropy"),
            avoidable_with_queries=rank_correlation("avoidable", "queries"),
        )
        .drop_nulls("avoidable_with_entropy")
        .sort(*results.size_keys, pl.col("method") != FITTED, "method")
    )
