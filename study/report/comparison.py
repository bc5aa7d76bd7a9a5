"""Paired differences from the best predictor, and what they allow one to say."""

from collections.abc import Callable
from typing import Any

import polars as pl

from study.paired import within_error
from study.report.text import listed, plain, with_error

BEST, TIE, BEHIND, UNKNOWN = "best", "tie", "behind", "unknown"


def verdict(behind: float, error: float | None, units: int) -> str:
    if error is None or units < 2:
        return UNKNOWN
    return TIE if within_error(behind, error, units) else BEHIND


def standing(rows: pl.DataFrame, where: str, scale: float = 1.0) -> tuple[str, str]:
    """A claim and its evidence, from rows with `predictor`, `behind`, `behind_se` and `verdict`."""
    best, *others = rows.sort(pl.col("verdict") != BEST, "behind", "predictor").rows(named=True)
    tied = [row["predictor"] for row in others if row["verdict"] == TIE]
    if tied:
        claim = f"{listed([best['predictor'], *tied])} tie for the best MRR{where}."
    elif any(row["verdict"] == UNKNOWN for row in others):
        claim = f"{best['predictor']} has the highest MRR{where}, by a margin whose error is unknown."
    else:
        claim = f"{best['predictor']} ranks best{where}."
    margins = [f"{behind_cell(scale)(row)} over {row['predictor']}" for row in others]
    unit = ", in percentage points," if scale == 100 else ""
    return claim, f"The paired lead of {best['predictor']}{unit} is {listed(margins)}."


def behind_cell(scale: float = 1.0) -> Callable[[dict[str, Any]], str]:
    def cell(row: dict[str, Any]) -> str:
        if row["verdict"] == BEST:
            return BEST
        if row["verdict"] is None:
            return plain(None)
        margin = with_error(row["behind"], row["behind_se"], scale)
        return margin + {TIE: " (tie)", UNKNOWN: " (error unknown)"}.get(row["verdict"], "")

    return cell
