"""A study's tables of its diagnosed streams."""

from collections.abc import Iterator

from study.report.diagnosis import streams
from study.report.diagnosis.layouts import score_table, signal_table
from study.report.table import ReportTable
from study.results.tables import Results


def diagnoses(results: Results) -> Iterator[ReportTable]:
    if len(scores := streams.scores(results)):
        varied = (key for key in streams.PAGE_KEYS[1:] if scores[key].n_unique() > 1)
        labels = ["data", *varied, "predictor"]
        yield score_table("diagnosis", scores, labels, streams.OVER_RUNS)
        yield signal_table("diagnosis-signals", streams.signals(results), labels, streams.OVER_RUNS)


TABLES = (diagnoses,)
