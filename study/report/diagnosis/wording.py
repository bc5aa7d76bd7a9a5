"""A diagnosis in sentences. None claims what is within error."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from study.report.finding import Finding
from study.report.text import MINUS, counted, listed, plain

Frames = Mapping[str, pl.DataFrame]

_FEW_QUERIES = 500

TERMS = (
    "A query asks for an event's destination among a list of candidates. MRR is the mean of 1 / the rank of "
    "the true one, and log loss is in nats a query, after the scores are calibrated. If any forecast from "
    "the same past has a loss that is lower by d, at least d was avoidable; the rest may be avoidable too. "
    "A signal's gain is the loss that adding it alone to the model's score saves. Gains overlap, and do not "
    "add up. The signals are repeats (the source's earlier destinations), replies (who sent to the source), "
    "activity (how much and how lately a candidate sent or received), neighbours (shared partners) and "
    "sequences (what followed the source's latest destinations). Everything is fitted on validation and "
    "measured on test. ± is one standard error over blocks of time. A gain is found if its 99% interval "
    "lies above zero and it is at least 0.005, and two models tie if the 95% interval of their paired "
    "difference holds zero."
)


def caveats(queries: int) -> Iterator[Finding]:
    if queries < _FEW_QUERIES:
        yield Finding(
            f"The test split has only {counted(queries, 'query')}.",
            "Fits on so short a stream miss much, so a small bound says little.",
        )


def describe(frames: Frames) -> list[Finding]:
    """One finding for each model, and one that compares them."""
    scores = frames["scores"].iter_rows(named=True)
    each = [describe_model(row, frames["signals"].filter(predictor=row["predictor"])) for row in scores]
    return [*each, *_comparison(frames)]


def describe_model(row: dict[str, Any], signals: pl.DataFrame) -> Finding:
    name, bound = plain(row["predictor"]), measured(row, "avoidable_at_least")
    missed = signals.filter("found").sort("gain", descending=True).rows(named=True)
    scored = (
        f"Its log loss is {measured(row, 'log_loss')}, where guessing has {row['chance_log_loss']:.2f}, and "
        f"its MRR is {measured(row, 'mrr', 100)}%."
    )
    if row["blocks"] < 2:
        claim = f"Nothing can be said of {name}: one block of time gives no standard error."
        return Finding(claim, scored)
    if row["found"]:
        claim = f"At least {bound} nats of the loss of {name} were avoidable."
        evidence = f"{scored} The improved forecast has an MRR of {measured(row, 'improved_mrr', 100)}%."
    elif missed:
        claim = f"For {name}, all signals together gain {bound} nats, which is no finding."
        evidence = scored
    else:
        return Finding(
            f"No avoidable loss was found for {name}.",
            f"{scored} All signals together gain {bound} nats, which is too small or too uncertain to count. "
            "That does not show that the model is the best possible.",
        )
    if not missed:
        return Finding(claim, f"{evidence} No single signal's gain is found.")
    if others := [f"{own['signal']} ({measured(own, 'gain')})" for own in missed[1:]]:
        evidence += f" It also gains from {listed(others)}."
    return Finding(f"{claim} It misses {missed[0]['signal']}: {measured(missed[0], 'gain')} nats.", evidence)


def _comparison(frames: Frames) -> Iterator[Finding]:
    if frames["differences"].is_empty():
        return
    best = frames["differences"]["predictor"][0]
    rows = frames["differences"].filter(predictor=best).rows(named=True)
    ties = [plain(row["other"]) for row in rows if row["mrr_tie"]]
    claim = f"{plain(best)} has the highest MRR."
    if ties:
        claim = f"The data cannot tell {listed([plain(best), *ties])} apart in MRR."
    leads = listed([f"{measured(row, 'mrr', 100)} over {plain(row['other'])}" for row in rows])
    queries = counted(rows[0]["queries"], "query")
    yield Finding(claim, f"On the same {queries}, the paired lead of {plain(best)}, in points, is {leads}.")


def measured(row: dict[str, Any], column: str, scale: float = 1.0) -> str:
    """Nats have three decimals and percentages two, so that the figures of a column line up."""
    decimals, error = 3 if scale == 1 else 2, scale * row[f"{column}_se"]
    value = f"{scale * row[column]:z.{decimals}f}".replace("-", MINUS)
    return f"{value} ± {error:.{decimals}f}" if math.isfinite(error) else value
