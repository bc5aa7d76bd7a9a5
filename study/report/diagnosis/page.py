"""The page of one diagnosis."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from study.report.diagnosis import plots
from study.report.diagnosis.layouts import BY_ANSWER, measured_cell, score_table, signal_table
from study.report.diagnosis.wording import TERMS, Frames, caveats, describe
from study.report.table import Cell, ReportTable, plain_cell
from study.report.text import counted, plain
from study.report.writing import Page, write_page


def write_diagnosis(folder: Path, frames: Frames, data: str, schedule: str, negatives: str) -> Path:
    """Write report.html, figures/ and tables/ into `folder`."""
    queries, blocks = frames["scores"].select("queries", "blocks").row(0)
    scope = [
        counted(len(frames["scores"]), "model"),
        f"{counted(queries, 'test query')} in {counted(blocks, 'block')} of time",
        f"schedule {schedule}",
        f"negatives {negatives}",
    ]
    figures = {
        "What was missed": [plots.avoidable_loss(frames), plots.signal_gains(frames["signals"])],
        "Models against each other": [plots.paired_differences(frames)] if len(frames["differences"]) else [],
        "Where": [plots.slices(frames), plots.over_time(frames)],
        "Calibration": [plots.calibration(frames)],
    }
    page = Page(
        f"Diagnosis of {plain(data)}",
        " · ".join(scope),
        list(caveats(queries)),
        describe(frames),
        TERMS,
        figures,
        list(_tables(frames)),
    )
    return write_page(page, folder)


def _tables(frames: Frames) -> Iterator[ReportTable]:
    yield score_table("scores", frames["scores"], ["predictor"])
    yield signal_table("signals", frames["signals"], ["predictor"])
    if len(frames["differences"]):
        yield ReportTable(
            "differences",
            "Paired differences",
            "The first model less the other, on the same queries. A lower loss is better.",
            frames["differences"],
            ["predictor", "other"],
            {"MRR (points)": _unless_tied("mrr", 100), "Log loss": _unless_tied("log_loss", 1)},
        )
    marked = pl.when("chosen_by_answer").then(pl.col("by") + "*").otherwise("by")
    yield ReportTable(
        "slices",
        "Slices",
        f"The gain is that of the improved forecast. Idle time is in the data's unit, or in seconds for "
        f"dates. {BY_ANSWER}",
        frames["slices"]
        .with_columns(by=marked)
        .sort(
            pl.int_range(pl.len()).min().over("by"),
            pl.int_range(pl.len()).min().over("by", "slice"),
            maintain_order=True,
        ),
        ["by", "slice", "predictor"],
        {
            "Queries": plain_cell("queries"),
            "MRR (%)": measured_cell("mrr", 100),
            "Log loss": measured_cell("log_loss"),
            "Gain": measured_cell("gain"),
        },
    )


def _unless_tied(column: str, scale: float) -> Cell:
    cell = measured_cell(column, scale)
    return lambda row: f"{cell(row)} (tie)" if row[f"{column}_tie"] else cell(row)
