"""One finding, and the phrases that several share."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from study.report.text import with_error


@dataclass(frozen=True)
class Finding:
    """A short `claim` and its `evidence`. `metrics` go to MLflow, and a `main` finding to the terminal."""

    claim: str
    evidence: str
    metrics: dict[str, float | None] = field(default_factory=dict)
    main: bool = True

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}"


def mean_in(row: dict[str, Any], column: str) -> str:
    return with_error(row[f"{column}_mean"], row[f"{column}_se"])


def median(values: pl.Series) -> float:
    return values.to_frame().median().item()


def beyond_chance(correlation: pl.Series, count: pl.Series) -> pl.Series:
    """With no relation, a rank correlation has standard deviation 1 / sqrt(n - 1). This asks for two."""
    return correlation.abs() > 2 / (count - 1).sqrt()
