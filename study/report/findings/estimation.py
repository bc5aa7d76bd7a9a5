"""Findings from the estimation table."""

from collections.abc import Iterator

import polars as pl

from study.report.findings.finding import Finding, beyond_chance, mean_in, median
from study.report.replicates import FEWEST_REPLICATES, replicate_study
from study.report.text import SIGMA, THETA, counted, listed, number, pooled, setting, span, with_error
from study.report.tradeoff import FEWEST_MODELS, attainment, correlations
from study.results.summaries import NO_ESTIMATE, across_models
from study.results.tables import SIZE, Results

STRONG = 0.5
"""Below this size, a rank correlation is called weak."""


def tradeoff(results: Results) -> Iterator[Finding]:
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
        claim = f"The tradeoff {holds}: a lower bound goes with more entropy."
    elif clear.any():
        claim = "The tradeoff is clear only at some settings."
    else:
        claim = "These rows do not establish the tradeoff."
    models = span(overall["models"], 1)
    evidence = f"Entropy and the bound have rank correlation {span(values)} across {models} models"
    if len(overall) > 1:
        evidence += f" at each of {len(overall)} settings of {listed(results.among_varied(*SIZE))}"
    if len(within):
        evidence += f", and {span(within['entropy_with_bound'])} within one {SIGMA}"
    yield Finding(claim, f"{evidence}.", {"entropy_bound_correlation": median(values)})


def existence(results: Results) -> Iterator[Finding]:
    counts = results.estimation.group_by("estimator").agg(NO_ESTIMATE.sum(), pl.len())
    counted_by = counts.rows_by_key("estimator", unique=True)
    shares = {name: counted_by[name][0] / counted_by[name][1] for name in results.estimators}
    metrics: dict[str, float | None] = {"no_estimate_share": shares[results.estimators[0]]}
    if not any(shares.values()):
        evidence = f"That is {counted(len(results.estimation), 'fit')}."
        yield Finding("Every estimate exists.", evidence, metrics, main=False)
        return
    worst = max(shares, key=shares.__getitem__)
    failed, histories = counted_by[worst]
    claim = f"{worst} has no estimate in {failed:,} of {counted(histories, 'history', 'histories')}."
    evidence = "In each, at least one edge has no finite, unique fit"
    if "sigma" in results.varied:
        rows = results.estimation.filter(estimator=worst)
        by_sigma = rows.group_by("sigma").agg(failed=NO_ESTIMATE.sum(), histories=pl.len())
        peak = by_sigma.sort(pl.col("failed") / pl.col("histories"), "sigma").row(-1, named=True)
        evidence += f". The share peaks at {setting(peak, ['sigma'])}, "
        evidence += f"with {peak['failed']:,} of {peak['histories']:,}"
    if others := [
        f"{counted_by[name][0]:,} of {counted_by[name][1]:,} for {name}" for name in shares if name != worst
    ]:
        evidence += f". The count is {listed(others)}"
    yield Finding(claim, f"{evidence}.", metrics)


def error_over_bound(results: Results) -> Iterator[Finding]:
    """At the most regular setting, chosen before looking: lowest sigma, smallest graph, most data."""
    rows = attainment(results).filter(estimator=results.estimators[0])
    row = rows.sort("sigma", *SIZE, descending=[False, False, True, True]).row(0, named=True)
    if (ratio := row["error_over_bound"]) is None:
        return
    where = setting(row, ["sigma", *results.among_varied(*SIZE)])
    used = counted(row["histories"] - row["excluded"], "history", "histories")
    times = with_error(ratio, row["error_over_bound_se"])
    claim = f"At {where}, the error of {row['estimator']} is {times} times its bound."
    evidence = (
        f"That is summed error over summed bound, for {used} of {counted(row['models'], 'model')}"
        + f"; {row['excluded']:,} more had no estimate or an infinite bound" * bool(row["excluded"])
        + f". Held-out KL sums to {with_error(row['summed_kl'], row['summed_kl_se'])} nats per history, "
        f"where half the number of coefficients is {number(row['half_coefficients'])}."
    )
    yield Finding(
        claim, evidence, {name: row[name] for name in ("error_over_bound", "summed_kl", "half_coefficients")}
    )


def replicates(results: Results) -> Iterator[Finding]:
    if (study := replicate_study(results)).is_empty():
        return
    study = study.filter(pl.col("replicates") >= FEWEST_REPLICATES)
    parts, coverages = [], []
    for name in results.estimators:
        rows = study.filter(estimator=name)
        if len(known := rows.drop_nulls(["error_over_bound", "coverage"])):
            coverages += (100 * known["coverage"]).to_list()
            parts.append(
                f"{span(known['error_over_bound'], 3)} for {name} ({counted(len(known), 'model')}, "
                f"{rows['excluded'].sum():,} of {rows['replicates'].sum():,} fits excluded)"
            )
    if parts:
        claim = f"With {THETA} fixed, 95% intervals cover {span(coverages, 3)}% of the coefficients."
        yield Finding(claim, f"From model to model, mean error over bound is {listed(parts)}.")


def discovery(results: Results) -> Iterator[Finding]:
    rows = results.estimation.drop_nulls("hamming_distance")
    scores = across_models(rows, ["estimator"], ["auroc", "false_discovery"]).drop_nulls("auroc_mean")
    if scores.is_empty():
        return
    ranked = scores.sort("auroc_mean", "estimator", descending=True).rows(named=True)
    claim = f"{ranked[0]['estimator']} recovers the causal graph with AUROC {mean_in(ranked[0], 'auroc')}."
    evidence = f"That is the mean of {counted(ranked[0]['auroc_count'], 'model')}"
    if others := [f"{mean_in(row, 'auroc')} for {row['estimator']}" for row in ranked[1:]]:
        evidence += f", against {listed(others)}"
    false = [
        f"{with_error(row['false_discovery_mean'], row['false_discovery_se'], 100)}% for {row['estimator']}"
        for row in ranked
    ]
    evidence += f". Of the links selected, the false ones are {listed(false)}.{pooled(results.varied)}"
    yield Finding(claim, evidence, main="noise" in results.varied or "sparse" in results.estimators)


FINDERS = tradeoff, existence, error_over_bound, replicates, discovery
