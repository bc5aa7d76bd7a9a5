"""Findings from the prediction table."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from study.report import ranking, variation
from study.report.comparison import BEHIND, BEST, behind_cell, standing
from study.report.finding import Finding, mean_in, sample_in
from study.report.text import bracketed, counted, listed, number, pooled
from study.results.tables import Results


def loss_split(results: Results) -> Iterator[Finding]:
    for index, (rows, name) in enumerate(ranking.groups(results, ranking.overall_split(results))):
        if not rows["best_known"][0]:
            row = rows.sort("kl_mean", "predictor").row(0, named=True)
            yield Finding(
                f"How much of the loss was avoidable is unknown{bracketed(name)}.",
                f"The best forecast from past events is not stored for these {sample_in(row)}. "
                f"{row['predictor']} loses {mean_in(row, 'kl')} nats per query more than the oracle, whose "
                f"entropy is {mean_in(row, 'entropy')}, but the oracle may see what no predictor can.",
                main=not index,
            )
            continue
        order = ["behind"] if "behind" in rows.columns else []
        row, *others = rows.sort(*order, "avoidable_mean", "predictor", nulls_last=True).rows(named=True)
        total = row["entropy_mean"] + row["hidden_mean"] + row["avoidable_mean"]
        share = row["avoidable_mean"] / total if total else 0.0
        claim = (
            f"{number(100 * share, 2)}% of the log loss of {row['predictor']} was avoidable{bracketed(name)}."
        )
        hidden = f"{mean_in(row, 'hidden')} comes from state that past events do not show"
        evidence = (
            f"Of {number(total)} nats per query, {mean_in(row, 'entropy')} is pure chance (entropy), "
            f"{hidden if row['hidden_mean'] else 'none is hidden'}, and {mean_in(row, 'avoidable')} is what "
            f"it failed to learn (median {number(row['avoidable_median'])}), over {sample_in(row)}."
        )
        evidence += f" A uniform guess leaves {number(row['chance_avoidable_mean'])} avoidable."
        if margins := [
            f"{behind_cell()(other)} for {other['predictor']}" for other in others if other.get("verdict")
        ]:
            evidence += f" In paired differences, the loss is higher by {listed(margins)}."
        metrics = {part: row[f"{part}_mean"] for part in ("entropy", "hidden", "avoidable")}
        yield Finding(claim, evidence, {} if index else metrics, main=not index)


def gap_to_ceiling(results: Results) -> Iterator[Finding]:
    for index, (rungs, name) in enumerate(ranking.groups(results, ranking.overall_ladder(results))):
        known, rows = rungs["best_known"][0], rungs.rows_by_key("rung", named=True, unique=True)
        gap = "gap_to_best" if known else "mrr_gap"
        predictors = rungs.filter(pl.col("rung").is_in(results.predictors))
        top = predictors.sort(f"{gap}_mean", "rung").row(0, named=True)
        claim = f"{top['rung']} has an MRR of {number(top['mrr_mean'])}{bracketed(name)}"
        if known:
            claim += f", where the most that a predictor can expect is {_mrr(rows[ranking.BEST_FORECAST])}."
            evidence = f"That ceiling is the best forecast's. The paired gap to it is {mean_in(top, gap)}"
        else:
            claim += ", and the most that a predictor can expect is unknown."
            evidence = f"The paired gap to the oracle, which may be out of reach, is {mean_in(top, gap)}"
        references = [
            f"{_mrr(row)} for {rung if rung == ranking.CHANCE else f'the {rung}'}"
            for rung, row in rows.items()
            if rung not in (*results.predictors, ranking.BEST_FORECAST)
        ]
        evidence += f", over {sample_in(top)}. MRR is {listed(references)}."
        metrics = {
            "top_predictor_mrr": top["mrr_mean"],
            "top_predictor_gap_to_best": top["gap_to_best_mean"],
            "top_predictor_gap_to_oracle": top["mrr_gap_mean"],
            "best_forecast_mrr": rows[ranking.BEST_FORECAST]["mrr_mean"] if known else None,
            "oracle_mrr": top["mrr_mean"] + top["mrr_gap_mean"],
        }
        yield Finding(claim, evidence, {} if index else metrics, main=not index)


def best_predictor(results: Results) -> Iterator[Finding]:
    if (compared := ranking.comparison(results)).is_empty():
        return
    for index, (rows, name) in enumerate(ranking.groups(results, compared)):
        claim, evidence = standing(rows, bracketed(name))
        evidence += f" All ranked the same {sample_in(rows.row(0, named=True))}."
        evidence += pooled(results.varied, "nodes")
        yield Finding(claim, evidence + _exceptions(results, rows), main=not index)


def _exceptions(results: Results, group: pl.DataFrame) -> str:
    """A lead over the whole grid can hide points at which another predictor is clearly better."""
    best, keys = group.filter(verdict=BEST).row(0, named=True), ranking.group_keys(results)
    if not results.varied or (by_point := ranking.comparison_by_point(results)).is_empty():
        return ""
    inside = ranking.ranked(results).filter(**{key: best[key] for key in keys})
    own = by_point.filter(predictor=best["predictor"]).join(
        inside, on=results.grid, how="semi", nulls_equal=True
    )
    if beaten := len(own.filter(verdict=BEHIND)):
        points = counted(len(own), "grid point")
        return f" At {beaten} of {points}, {best['predictor']} is clearly behind another."
    return ""


def entropy_or_model(results: Results) -> Iterator[Finding]:
    if (shares := variation.mrr_variation(results)).is_empty():
        return
    first, name = next(ranking.groups(results, shares))
    rows = first.filter(scope=first["scope"][0]).rows_by_key(
        "source", named=True, unique=True, include_key=True
    )
    entropy, several = rows[variation.ENTROPY_SHARE], variation.PREDICTOR_SHARE in rows
    claim = f"How random the queries are explains {percent(entropy)} of the variance in MRR{bracketed(name)}"
    claim += f", and the choice of predictor {percent(rows[variation.PREDICTOR_SHARE])}." if several else "."
    evidence = (
        f"That is a straight line in the oracle's entropy per query, over {sample_in(entropy)} ranked by "
        f"{counted(len(results.predictors), 'predictor') if several else entropy['scope']}."
    )
    if len(pairs := variation.variation_with_pairs(results)):
        same = pairs.filter(
            **{key: entropy[key] for key in (*ranking.group_keys(results), "scope", "source")}
        )
        for row in same.rows(named=True):
            evidence += (
                f" The entropy of plain pair frequencies, which needs no oracle, explains {percent(row)}."
            )
    yield Finding(claim, evidence, {"mrr_variance_from_entropy": entropy["share"]}, main=several)


def percent(row: dict[str, Any]) -> str:
    return f"{100 * row['share']:.0f} ± {100 * row['share_se']:.0f}%"


def _mrr(row: dict[str, Any]) -> str:
    return number(row["mrr_mean"])


FINDERS = loss_split, gap_to_ceiling, best_predictor, entropy_or_model
