"""Findings from the estimation table."""

from collections.abc import Iterator

import polars as pl

from study.report.attainment import attainment, setting_keys, setting_labels
from study.report.families import leading_estimator, shade_key
from study.report.finding import Finding, sample_in
from study.report.replicates import well_replicated
from study.report.text import at_setting, counted, listed, number, setting, span, with_error
from study.results.summaries import NO_ESTIMATE
from study.results.tables import Results


def existence(results: Results) -> Iterator[Finding]:
    if results.estimation.is_empty():
        return
    counts = results.estimation.group_by("estimator").agg(NO_ESTIMATE.sum(), pl.len())
    counted_by = counts.rows_by_key("estimator", unique=True)
    shares = {name: counted_by[name][0] / counted_by[name][1] for name in results.estimators}
    metrics: dict[str, float | None] = {"no_estimate_share": shares[leading_estimator(results)]}
    if not any(shares.values()):
        evidence = f"That is {counted(len(results.estimation), 'fit')}."
        yield Finding("Every estimate exists.", evidence, metrics, main=False)
        return
    worst = max(shares, key=shares.__getitem__)
    failed, histories = counted_by[worst]
    claim = f"{worst} has no estimate in {failed:,} of {counted(histories, 'history')}."
    evidence = "In each, some parameter has no finite, unique fit"
    if keys := results.among_varied(shade_key(results)):
        rows = results.estimation.filter(estimator=worst)
        by_key = rows.group_by(keys).agg(no_estimate=NO_ESTIMATE.sum(), histories=pl.len())
        peak = by_key.sort(pl.col("no_estimate") / pl.col("histories"), *keys).row(-1, named=True)
        evidence += f". The share peaks at {setting(peak, keys)}, "
        evidence += f"with {peak['no_estimate']:,} of {peak['histories']:,}"
    if others := [
        f"{counted_by[name][0]:,} of {counted_by[name][1]:,} for {name}" for name in shares if name != worst
    ]:
        evidence += f". The count is {listed(others)}"
    yield Finding(claim, f"{evidence}.", metrics)


def most_regular(results: Results, rows: pl.DataFrame) -> pl.DataFrame:
    """The leading estimator's row at a setting fixed beforehand: lowest shade, fewest nodes, most data."""
    shade = shade_key(results)
    keys = sorted(setting_keys(results), key=lambda key: key != shade)
    ordered = rows.sort(keys, descending=[key not in (shade, "nodes") for key in keys])
    return ordered.filter(estimator=leading_estimator(results)).head(1)


def error_over_bound(results: Results) -> Iterator[Finding]:
    for row in most_regular(results, attainment(results)).drop_nulls("error_over_bound").rows(named=True):
        where = at_setting(row, setting_labels(results))
        claim = (
            f"The error of {row['estimator']} is typically {number(row['error_over_bound'])} times the "
            "least that an unbiased estimate can have on average."
        )
        evidence = (
            f"That is the median of squared error over the bound, for {sample_in(row)}{where}. The mean is "
            f"{with_error(row['mean_error_over_bound'], row['mean_error_over_bound_se'])}."
        )
        if row["excluded"]:
            evidence += f" Both leave out the {row['excluded']:,} with no estimate or an infinite bound."
        metrics = {name: row[name] for name in ("error_over_bound", "mean_error_over_bound")}
        yield Finding(claim, evidence, metrics)


def coverage(results: Results) -> Iterator[Finding]:
    # An estimator that gives no standard errors covers nothing.
    rows = attainment(results).filter(pl.col("coverage").max().over("estimator") > 0).drop_nulls("coverage")
    if rows.is_empty():
        return
    lowest = []
    for row in rows.sort("coverage").unique("estimator", keep="first", maintain_order=True).rows(named=True):
        where = at_setting(row, setting_labels(results))
        count = counted(row["histories"] - row["no_estimate"], "history")
        figure = with_error(row["coverage"], row["coverage_se"], 100)
        lowest.append(f"{figure}% for {row['estimator']}{where} ({count})")
    claim = f"Intervals that should hold 95% of the true values hold {span(100 * rows['coverage'], 3)}%."
    evidence = f"Among histories with an estimate, the lowest coverage is {listed(lowest)}."
    yield Finding(claim, evidence, main=False)


def replicates(results: Results) -> Iterator[Finding]:
    if (study := well_replicated(results)).is_empty():
        return
    parts, ratios = [], {}
    for name in results.estimators:
        rows = study.filter(estimator=name)
        if len(known := rows.drop_nulls(["error_over_bound", "coverage"])):
            ratios[name] = span(known["error_over_bound"], 3)
            parts.append(
                f"{ratios[name]} and {span(100 * known['coverage'], 3)}% for {name} "
                f"({counted(len(known), 'model')}, {rows['excluded'].sum():,} of "
                f"{rows['replicates'].sum():,} histories excluded)"
            )
    if (name := leading_estimator(results)) in ratios:
        claim = (
            f"Over many histories of one model, the mean error of {name} is {ratios[name]} times its bound."
        )
        yield Finding(claim, f"From model to model, that ratio and the coverage are {listed(parts)}.")


FINDERS = existence, error_over_bound, coverage, replicates
