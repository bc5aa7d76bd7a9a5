"""One finding, and the phrases that several share."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from study.report.text import counted, with_error


@dataclass(frozen=True)
class Finding:
    """A `claim` that a newcomer can follow, and its `evidence`.

    `metrics` go to MLflow, and a `main` finding to the terminal.
    """

    claim: str
    evidence: str
    metrics: dict[str, float | None] = field(default_factory=dict)
    main: bool = True

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}"


def mean_in(row: dict[str, Any], column: str) -> str:
    return with_error(row[f"{column}_mean"], row[f"{column}_se"])


def sample_in(row: dict[str, Any]) -> str:
    """What a summary's row is over. Models are named only where they are not the histories themselves."""
    histories = counted(row["histories"], "history")
    if row["models"] == row["histories"]:
        return histories
    return f"{histories} of {counted(row['models'], 'model')}"


def largest_sample(summary: pl.DataFrame) -> str:
    largest = sample_in(summary.sort("histories", "models").row(-1, named=True))
    return f"up to {largest}" if summary["histories"].n_unique() > 1 else largest


def median(values: pl.Series) -> float:
    return values.to_frame().median().item()
