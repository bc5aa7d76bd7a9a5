"""The tables that a diagnosis's page and a study's report share."""

import polars as pl

from study.report.diagnosis.wording import measured
from study.report.table import Cell, ReportTable, plain_cell

BY_ANSWER = (
    "* Chosen by the answer. Such a slice describes but does not rank: even the best possible forecast loses "
    "there to one that always bets on it."
)
_BRACKETS = "A gain in brackets is not found: it is within error, or below 0.005."


def score_table(name: str, scores: pl.DataFrame, labels: list[str], note: str = "") -> ReportTable:
    return ReportTable(
        name,
        "Avoidable loss",
        f"Nats a test query, ± one standard error over blocks of time. {_BRACKETS} {note}".strip(),
        scores,
        labels,
        {
            "Queries": plain_cell("queries"),
            "Log loss": measured_cell("log_loss"),
            "Avoidable, at least": _if_found("avoidable_at_least", "found"),
            "MRR (%)": measured_cell("mrr", 100),
            "Improved MRR (%)": measured_cell("improved_mrr", 100),
        },
    )


def signal_table(name: str, signals: pl.DataFrame, labels: list[str], note: str = "") -> ReportTable:
    names = signals["signal"].unique(maintain_order=True).to_list()
    columns = {
        f"{signal}_{column}": pl.col(column).filter(signal=signal).first()
        for signal in names
        for column in ("gain", "gain_se", "found")
    }
    return ReportTable(
        name,
        "Gain from each signal",
        f"Nats a test query that each signal saves alone. They do not add up. {_BRACKETS} {note}".strip(),
        signals.group_by(labels, maintain_order=True).agg(pl.first("queries"), **columns),
        labels,
        {own.capitalize(): _if_found(f"{own}_gain", f"{own}_found") for own in names},
    )


def measured_cell(column: str, scale: float = 1.0) -> Cell:
    return lambda row: measured(row, column, scale)


def _if_found(value: str, found: str) -> Cell:
    cell = measured_cell(value)
    return lambda row: cell(row) if row[found] else f"({cell(row)})"
