"""What a study found, in sentences that say no more than its rows show."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from study.report import ranking, streams
from study.report.replicates import replicate_study
from study.report.results import SIZE, Results
from study.report.summaries import NO_ESTIMATE, across_models, per_model
from study.report.text import SIGMA, THETA, counted, listed, number, pooled, setting, with_error
from study.report.tradeoff import FEWEST_MODELS, attainment, correlations, rank_correlation
from study.tables import GRID

STRONG = 0.5
"""The size of rank correlation at which the tradeoff is said to hold, if chance does not explain it."""


@dataclass(frozen=True)
class Finding:
    """A short `claim` and its `evidence`. `metrics` go to MLflow, and a `main` finding to the terminal too."""

    claim: str
    evidence: str
    metrics: dict[str, float | None] = field(default_factory=dict)
    main: bool = True

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}"


def caveats(results: Results) -> Iterator[Finding]:
    """What is missing from the rows."""
    stored, planned = _stored_of_planned(results), sum(results.manifest["planned"].values())
    if not any(map(len, (results.estimation, results.prediction, results.evaluation))):
        yield Finding("No results yet.", f"None of the {counted(planned, 'planned row')} is stored.")
    elif stored < planned:
        evidence = f"{stored:,} of {planned:,} planned rows are stored, and the findings rest on those alone."
        yield Finding("This study is incomplete.", evidence, {"missing_rows": planned - stored})
    if failed := len(results.failures):
        yield Finding(
            f"{counted(failed, 'unit')} failed.",
            "The next run retries them; see failures.parquet.",
            main=False,
        )
    if unranked := len(results.prediction) - len(results.ranked):
        evidence = (
            f"{unranked:,} of {len(results.prediction):,} prediction rows have no score for that reason."
        )
        yield Finding("Some graphs have too few events to rank.", evidence)


def find(results: Results) -> Iterator[Finding]:
    if len(results.estimation):
        for finder in (_tradeoff, _existence, _attainment, _replicates, _discovery):
            yield from finder(results)
    if len(results.ranked):
        for finder in (_ladder, _variation, _fitted_loss, _counterfactuals):
            yield from finder(results)
    yield from _streams(results)


def _stored_of_planned(results: Results) -> int:
    """A folder keeps the rows of earlier designs, which must not stand in for missing ones."""
    design = results.manifest["design"]
    kept = design.get("grid", {}) | {
        "estimator": design["methods"]["estimators"],
        "predictor": design["methods"]["predictors"],
        "model": list(range(design["models"])),
        "replicate": list(range(design["replicates"])),
    }
    inside = results.where(kept)
    stored = {
        "estimation": inside.estimation,
        "prediction": inside.prediction,
        "evaluation": results.evaluation,
    }
    return sum(min(len(stored[table]), rows) for table, rows in results.manifest["planned"].items())


def _tradeoff(results: Results) -> Iterator[Finding]:
    known = correlations(results).drop_nulls("entropy_with_bound")
    overall, within = known.filter(pl.col("sigma").is_null()), known.drop_nulls("sigma")
    if overall.is_empty():
        evidence = f"It takes {FEWEST_MODELS} models of one size that differ in entropy and in bound."
        yield Finding("The tradeoff cannot be judged here.", evidence, main=False)
        return
    values = overall["entropy_with_bound"]
    # With no relation, a rank correlation has standard deviation 1 / sqrt(n - 1).
    clear = values < -2 / (overall["models"] - 1).sqrt()
    if clear.all():
        claim = "The tradeoff holds." if max(values) <= -STRONG else "The tradeoff holds, but weakly."
    else:
        claim = (
            "The tradeoff shows only at some sizes."
            if clear.any()
            else "These rows do not establish the tradeoff."
        )
    each = f" at each of {len(overall)} settings of {listed(results.among_varied(*SIZE))}" * (
        len(overall) > 1
    )
    evidence = (
        f"Entropy and the bound have rank correlation {_span(values)} across {_span(overall['models'], 1)} "
        f"models{each}"
        + (f", and {_span(within['entropy_with_bound'])} within one {SIGMA}." if len(within) else ".")
    )
    yield Finding(claim, evidence, {"entropy_bound_correlation": _median(values)})


def _existence(results: Results) -> Iterator[Finding]:
    counts = results.estimation.group_by("estimator").agg(NO_ESTIMATE.sum(), pl.len())
    failed = counts.rows_by_key("estimator", unique=True)
    parts = [
        f"{failed[name][0]:,} of {failed[name][1]:,} histories for {name}" for name in results.estimators
    ]
    first = results.estimators[0]
    metrics: dict[str, float | None] = {"no_estimate_share": failed[first][0] / failed[first][1]}
    if not any(count for count, _ in failed.values()):
        evidence = f"None is missing among {counted(len(results.estimation), 'fit')}."
        yield Finding("Every estimate exists.", evidence, metrics, main=False)
        return
    evidence = f"At least one edge has none in {listed(parts)}."
    if "sigma" in results.varied and failed[first][0]:
        by_sigma = results.leading.group_by("sigma").agg(failed=NO_ESTIMATE.sum(), histories=pl.len())
        worst = by_sigma.sort(pl.col("failed") / pl.col("histories"), "sigma").row(-1, named=True)
        evidence += f" For {first} it is worst at {setting(worst, ['sigma'])}: {worst['failed']:,} of {worst['histories']:,}."
    yield Finding("Some estimates do not exist.", evidence, metrics)


def _attainment(results: Results) -> Iterator[Finding]:
    """At the most regular setting, chosen before looking: lowest sigma, smallest graph, most data."""
    keys = ["sigma", *SIZE]
    rows = attainment(results).filter(estimator=results.estimators[0])
    row = rows.sort(keys, descending=[False, False, True, True]).row(0, named=True)
    if row["error_over_bound"] is None:
        return
    ratio, error, where = (
        row["error_over_bound"],
        row["error_over_bound_se"],
        ["sigma", *results.among_varied(*SIZE)],
    )
    if error is None or row["models"] < FEWEST_MODELS:
        claim = f"Error is {number(ratio)} times the bound."
    elif abs(ratio - 1) <= 0.1:
        claim = "Error is within 10% of the bound."
    elif abs(ratio - 1) <= 2 * error:
        claim = "Error cannot be told from the bound."
    else:
        claim = f"Error is {'above' if ratio > 1 else 'below'} the bound."
    used = counted(row["histories"] - row["excluded"], "history", "histories")
    evidence = (
        f"For {row['estimator']} at {setting(row, where)}, summed error over summed bound is "
        f"{with_error(ratio, error)} ({used}, {row['excluded']:,} more excluded). Held-out KL sums to "
        f"{with_error(row['summed_kl'], row['summed_kl_se'])} nats, where half the coefficients is "
        f"{number(row['half_coefficients'])}."
    )
    metrics = {"error_over_bound": ratio, **{name: row[name] for name in ("summed_kl", "half_coefficients")}}
    yield Finding(claim, evidence, metrics)


def _replicates(results: Results) -> Iterator[Finding]:
    if (study := replicate_study(results)).is_empty():
        return
    parts = []
    for name in results.estimators:
        rows = study.filter(estimator=name)
        if len(known := rows.drop_nulls(["error_over_bound", "coverage"])):
            parts.append(
                f"{name} {number(_median(known['error_over_bound']))} and {_median(known['coverage']):.1%} "
                f"({counted(len(known), 'model')}, {rows['excluded'].sum():,} of "
                f"{rows['replicates'].sum():,} fits excluded)"
            )
    if parts:
        evidence = f"The median model's error over bound and coverage of 95% intervals: {'; '.join(parts)}."
        yield Finding(f"With {THETA} fixed.", evidence + pooled(results.varied), main=False)


def _discovery(results: Results) -> Iterator[Finding]:
    scores = across_models(
        results.estimation.drop_nulls("auroc"), ["estimator"], ["auroc", "false_discovery"]
    )
    parts = [
        f"{row['estimator']} {_mean(row, 'auroc')} and {_mean(row, 'false_discovery')} "
        f"({counted(row['models'], 'model')})"
        for row in scores.iter_rows(named=True)
    ]
    if parts:
        evidence = f"Mean AUROC and share of false discoveries: {'; '.join(parts)}.{pooled(results.varied)}"
        yield Finding("Recovering the causal graph.", evidence, main="noise" in results.varied)


def _ladder(results: Results) -> Iterator[Finding]:
    for index, rungs in enumerate(ranking.overall_ladder(results).partition_by("nodes")):
        rows = {row["rung"]: row for row in rungs.iter_rows(named=True)}
        best, *others = sorted(
            (rows[name] for name in results.predictors if name in rows), key=lambda row: row["mrr_gap_mean"]
        )
        references = [
            f"{name} {number(rows[name]['mrr_mean'])}"
            for name in (ranking.CHANCE, ranking.STATE, ranking.FITTED, ranking.ORACLE)
        ]
        where = f" at {best['nodes']} nodes" * ("nodes" in results.varied)
        evidence = (
            f"Across {counted(best['models'], 'model')} it scores {_mean(best, 'mrr')}, against "
            f"{listed(references)}. Its excess loss is {_mean(best, 'kl')} nats per query."
        )
        if others:
            gaps = [f"{row['rung']} {_mean(row, 'mrr_gap')}" for row in others]
            evidence += f" The other gaps: {listed(gaps)}."
        metrics = {
            "best_mrr": best["mrr_mean"],
            "oracle_mrr": rows[ranking.ORACLE]["mrr_mean"],
            "best_mrr_gap": best["mrr_gap_mean"],
        }
        claim = f"The gap in MRR from {best['rung']} to the oracle is {_mean(best, 'mrr_gap')}{where}."
        yield Finding(claim, evidence, {} if index else metrics, main=not index)


def _variation(results: Results) -> Iterator[Finding]:
    if (shares := ranking.mrr_variation(results)).is_empty():
        return
    first = shares.filter(nodes=shares["nodes"][0], scope=shares["scope"][0])
    rows = {row["source"]: row for row in first.iter_rows(named=True)}
    entropy = rows[ranking.ENTROPY_SHARE]
    evidence = (
        f"That is a straight line in entropy, ± {100 * entropy['share_se']:.0f} points, over "
        f"{counted(entropy['graphs'], 'graph')} of {entropy['nodes']} nodes"
    )
    if model := rows.get(ranking.PREDICTOR_SHARE):
        evidence += (
            f". The choice among {len(results.predictors)} predictors explains {model['share']:.0%} "
            f"± {100 * model['share_se']:.0f} points."
        )
    else:
        evidence += f", all ranked by {entropy['scope']}."
    claim = f"Entropy explains {entropy['share']:.0%} of the variance in raw MRR."
    yield Finding(claim, evidence, {"mrr_variance_from_entropy": entropy["share"]}, main=bool(model))


def _fitted_loss(results: Results) -> Iterator[Finding]:
    rows = ranking.ranked_histories(results).with_columns(loss=pl.col("entropy") + pl.col("fitted_kl"))
    models = per_model(rows, list(GRID), ["fitted_squared_error", "fitted_kl", "loss"])
    found = (
        models.group_by(SIZE)
        .agg(
            pl.len(),
            **{name: rank_correlation("fitted_squared_error", name) for name in ("loss", "fitted_kl")},
        )
        .drop_nulls()
    )
    if len(found):
        evidence = (
            f"The fitted causal model's error has rank correlation {_span(found['loss'])} with its held-out "
            f"log loss, and {_span(found['fitted_kl'])} with the KL part alone, across "
            f"{_span(found['len'], 1)} models of one size."
        )
        yield Finding("Loss as a guide to parameter error.", evidence, main=False)


def _counterfactuals(results: Results) -> Iterator[Finding]:
    for rows in (
        ranking.counterfactual_changes(results).drop_nulls("shifted_mrr_change_se").partition_by("nodes")
    ):
        worse = []
        for column in ("shifted_mrr_change", "shuffled_mrr_change"):
            names = rows.filter(pl.col(f"{column}_mean") < -2 * pl.col(f"{column}_se"))["predictor"].to_list()
            worse.append(listed(names) or "no predictor")
        evidence = (
            f"Across {counted(max(rows['models']), 'model')} of {rows['nodes'][0]} nodes, MRR falls by more "
            f"than two standard errors for {worse[0]} when trained on another mechanism, and for {worse[1]} "
            "when test times are shuffled."
        )
        yield Finding("Counterfactual checks.", evidence, main=False)


def _streams(results: Results) -> Iterator[Finding]:
    for index, rows in enumerate(streams.scores(results).partition_by("data", "negatives")):
        parts = []
        for part in rows.partition_by("schedule"):
            best = part.sort("validation_mrr_mean", "predictor", nulls_last=False).row(-1, named=True)
            among = f", the best of {len(part)} on validation" * (len(part) > 1)
            parts.append(
                f"{with_error(best['mrr_mean'], best['mrr_se'], 100)} under {best['schedule']} "
                f"({best['predictor']}{among})"
            )
        evidence = (
            f"Test MRR in percent is {listed(parts)}, over {counted(best['queries'], 'query', 'queries')} "
            f"and {counted(best['runs'], 'run')} with negatives {best['negatives']}."
        )
        yield Finding(f"On {best['data']}.", evidence, main=index < 5)
    chosen = streams.analyses(results).filter("chosen")
    for rows in chosen.partition_by(streams.CONDITIONS):
        parts = []
        for row in rows.iter_rows(named=True):
            keys = ["features", "backoff"] if row["analysis"] == "features" else [row["analysis"]]
            parts.append(f"{setting(row, keys)} (test MRR {100 * row['mrr_mean']:.2f})")
        evidence = f"Under {row['schedule']}, mean validation MRR over {counted(row['runs'], 'run')} picks {'; '.join(parts)}."
        yield Finding(
            f"Settings of counts on {row['data']}.", evidence, main=streams.scores(results).is_empty()
        )


def _mean(row: dict[str, Any], column: str) -> str:
    return with_error(row[f"{column}_mean"], row[f"{column}_se"])


def _median(values: pl.Series) -> float:
    return values.to_frame().median().item()


def _span(values: pl.Series, digits: int = 2) -> str:
    return " to ".join(dict.fromkeys(number(end, digits) for end in (min(values), max(values))))
