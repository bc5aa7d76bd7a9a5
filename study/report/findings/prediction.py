"""Findings from the prediction table."""

from collections.abc import Iterator

import polars as pl

from study.report import ranking
from study.report.findings.finding import Finding, beyond_chance, mean_in
from study.report.text import counted, listed, number, span
from study.report.tradeoff import FEWEST_MODELS, rank_correlation
from study.results.summaries import per_model
from study.results.tables import SIZE, Results


def gap_to_oracle(results: Results) -> Iterator[Finding]:
    for index, rungs in enumerate(ranking.overall_ladder(results).partition_by("nodes")):
        rows = {row["rung"]: row for row in rungs.iter_rows(named=True)}
        nearest, *others = (
            rungs.filter(pl.col("rung").is_in(results.predictors))
            .sort("mrr_gap_mean", "rung")
            .rows(named=True)
        )
        references = [
            f"{number(rows[name]['mrr_mean'])} for {'the ' * (name != ranking.CHANCE)}{name}"
            for name in (ranking.CHANCE, ranking.STATE, ranking.FITTED, ranking.ORACLE)
        ]
        where = f" at {nearest['nodes']} nodes" * ("nodes" in results.varied)
        claim = (
            f"The gap in MRR from {nearest['rung']} to the oracle is {mean_in(nearest, 'mrr_gap')}{where}."
        )
        evidence = (
            f"Across {counted(nearest['models'], 'model')} it scores {mean_in(nearest, 'mrr')}, against "
            f"{listed(references)}. Its median excess loss is {number(nearest['kl_median'])} nats per query."
        )
        if gaps := [f"{mean_in(row, 'mrr_gap')} for {row['rung']}" for row in others]:
            evidence += f" The gap is {listed(gaps)}."
        metrics = {
            "best_mrr": nearest["mrr_mean"],
            "best_mrr_gap": nearest["mrr_gap_mean"],
            "oracle_mrr": rows[ranking.ORACLE]["mrr_mean"],
        }
        yield Finding(claim, evidence, {} if index else metrics, main=not index)


def entropy_or_model(results: Results) -> Iterator[Finding]:
    if (shares := ranking.mrr_variation(results)).is_empty():
        return
    first = shares.filter(nodes=shares["nodes"][0], scope=shares["scope"][0])
    rows = {row["source"]: row for row in first.iter_rows(named=True)}
    percent = {name: f"{100 * row['share']:.0f} ± {100 * row['share_se']:.0f}%" for name, row in rows.items()}
    entropy, several = rows[ranking.ENTROPY_SHARE], ranking.PREDICTOR_SHARE in rows
    claim = f"Entropy explains {percent[ranking.ENTROPY_SHARE]} of the variance in raw MRR"
    claim += f", and the choice of predictor {percent[ranking.PREDICTOR_SHARE]}." if several else "."
    evidence = (
        f"That is a straight line in entropy over {counted(entropy['graphs'], 'graph')} of "
        f"{entropy['nodes']} nodes, each ranked by "
        f"{counted(len(results.predictors), 'predictor') if several else entropy['scope']}."
    )
    yield Finding(claim, evidence, {"mrr_variance_from_entropy": entropy["share"]}, main=several)


def loss_and_error(results: Results) -> Iterator[Finding]:
    rows = ranking.ranked_histories(results).with_columns(loss=pl.col("entropy") + pl.col("fitted_kl"))
    models = per_model(rows, SIZE, ["fitted_squared_error", "fitted_kl", "loss"])
    with_error = {name: rank_correlation("fitted_squared_error", name) for name in ("loss", "fitted_kl")}
    found = models.group_by(SIZE).agg(models=pl.len(), **with_error).drop_nulls()
    if found.is_empty():
        return
    clear = beyond_chance(found["loss"], found["models"])
    if (clear & (found["loss"] < 0)).all():
        claim = "Across graphs, a lower held-out loss goes with a larger parameter error."
    elif (clear & (found["loss"] > 0)).all():
        claim = "Across graphs, a lower held-out loss goes with a smaller parameter error."
    else:
        claim = "These rows show no consistent link between held-out loss and parameter error."
    evidence = (
        f"The fitted causal model's squared error has rank correlation {span(found['loss'])} with its log "
        f"loss, and {span(found['fitted_kl'])} with the KL part alone, across {span(found['models'], 1)} "
        "models of one size."
    )
    yield Finding(claim, evidence, main=False)


def counterfactuals(results: Results) -> Iterator[Finding]:
    changes = ranking.counterfactual_changes(results).filter(pl.col("models") >= FEWEST_MODELS)
    for rows in changes.partition_by("nodes"):
        shifted, shuffled = (
            rows.filter(pl.col(f"{column}_mean") < -2 * pl.col(f"{column}_se"))["predictor"].to_list()
            for column in ("shifted_mrr_change", "shuffled_mrr_change")
        )
        hurt = f"{len(shifted)} of {counted(len(rows), 'predictor')}"
        claim = f"Training on another mechanism clearly hurts {hurt}."
        evidence = (
            f"Across {counted(max(rows['models']), 'model')} of {rows['nodes'][0]} nodes, it lowers MRR by "
            f"more than two standard errors for {listed(shifted) or 'none'}. Shuffling the test times does "
            f"so for {listed(shuffled) or 'none'}."
        )
        yield Finding(claim, evidence, main=False)


FINDERS = gap_to_oracle, entropy_or_model, loss_and_error, counterfactuals
