"""Findings from the evaluation table."""

from collections.abc import Iterator
from typing import Any

from study.report.findings.finding import Finding
from study.report.streams import CONDITIONS, analyses, scores
from study.report.text import counted, listed, setting, with_error
from study.results.tables import Results

_MAIN_STREAMS = 5


def best_predictors(results: Results) -> Iterator[Finding]:
    for index, rows in enumerate(scores(results).partition_by("data", "negatives")):
        # The strict schedule leads, since it is the one that cannot leak.
        parts = sorted(rows.partition_by("schedule"), key=lambda part: part["schedule"][0] != "strict")
        first, *others = (part.sort("validation_mrr_mean", "predictor").row(-1, named=True) for part in parts)
        claim = "On {data}, {predictor} has test MRR {} under {schedule}.".format(_mrr(first), **first)
        evidence = (
            f"The score is over {counted(first['queries'], 'query', 'queries')} and "
            f"{counted(first['runs'], 'run')}, with negatives {first['negatives']}."
        )
        if len(parts[0]) > 1:
            evidence += f" Each predictor named here is the best of {len(parts[0])} on validation."
        for row in others:
            evidence += f" Under {row['schedule']}, {row['predictor']} has {_mrr(row)}."
        yield Finding(claim, evidence, main=index < _MAIN_STREAMS)


def chosen_settings(results: Results) -> Iterator[Finding]:
    for rows in analyses(results).filter("chosen").partition_by(CONDITIONS):
        choices = {
            row["analysis"]: f'the features "{row["features"]}" with the {row["backoff"]} backoff'
            if row["analysis"] == "features"
            else setting(row, [row["analysis"]])
            for row in rows.iter_rows(named=True)
        }
        lead = rows.sort(rows["analysis"] != "features", "analysis").row(0, named=True)
        claim = f"For counts on {lead['data']}, validation picks {choices.pop(lead['analysis'])}."
        evidence = (
            f"Its test MRR under {lead['schedule']} is {_mrr(lead)}, over {counted(lead['runs'], 'run')}."
        )
        if choices:
            evidence += f" Varied alone, it picks {listed(list(choices.values()))}."
        yield Finding(claim, evidence, main=scores(results).is_empty())


def _mrr(row: dict[str, Any]) -> str:
    return f"{with_error(row['mrr_mean'], row['mrr_se'], 100)}%"


FINDERS = best_predictors, chosen_settings
