"""Findings from the evaluation table."""

import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from study.report.comparison import standing
from study.report.finding import Finding
from study.report.streams import MAIN_STREAMS, condition_labels, error_note, scores, stream_name
from study.report.text import counted, with_error
from study.results.tables import Results


def best_predictors(results: Results) -> Iterator[Finding]:
    named = scores(results).with_columns(stream_name(scores(results), ["negatives", "pool"]))
    pools = "pool" in condition_labels(named)
    for index, rows in enumerate(named.partition_by("data", "negatives", "pool")):
        # The strict schedule leads, since it is the one that cannot leak.
        parts = sorted(rows.partition_by("schedule"), key=lambda part: part["schedule"][0] != "strict")
        for place, part in enumerate(parts):
            yield _on_one_schedule(part, pools, main=index < MAIN_STREAMS and not place)


def _on_one_schedule(rows: pl.DataFrame, pools: bool, main: bool) -> Finding:
    best = rows.row(0, named=True)
    where = f" on {best['data']} under the {best['schedule']} schedule"
    if pools:
        where += f" (pool: {best['pool']})"
    scope = (
        f"over {counted(best['queries'], 'query')} and {counted(best['runs'], 'run')}, with "
        f"negatives {best['negatives']}. {error_note(rows)}"
    )
    # MLflow takes few characters in a metric's name.
    stream = re.sub(r"\W+", "_", best["stream"], flags=re.ASCII)[-200:]
    metrics = {f"top_stream_mrr.{stream}": best["mrr_mean"]} if main else {}
    if len(rows) == 1:
        claim = f"{best['predictor']} has a test MRR of {percent_mrr(best)}{where}."
        return Finding(claim, f"That is {scope}", metrics, main)
    claim, evidence = standing(rows, where, 100)
    evidence += f" Its test MRR is {percent_mrr(best)}, {scope}"
    chosen = rows.sort("validation_mrr_mean", descending=True, maintain_order=True)["predictor"][0]
    if chosen != best["predictor"]:
        evidence += f" A choice made on validation would have been {chosen}."
    return Finding(claim, evidence, metrics, main)


def percent_mrr(row: dict[str, Any]) -> str:
    return f"{with_error(row['mrr_mean'], row['mrr_se'], 100)}%"


FINDERS = (best_predictors,)
