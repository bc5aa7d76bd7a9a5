"""Tables of the variants of `counts`."""

from collections.abc import Iterator

from study.report import streams
from study.report.counts.analyses import ANALYSES, analyses, backoffs
from study.report.table import ReportTable, plain_cell
from study.report.tables import STREAM_NOTE, STREAM_SCORES
from study.results.tables import Results


def variants(results: Results) -> Iterator[ReportTable]:
    chosen = backoffs(results)
    yield ReportTable(
        "backoffs",
        "The backoff that counts chose",
        "Each run chooses its own on validation.",
        chosen,
        [*streams.condition_labels(chosen), "predictor"],
        {"Backoff": plain_cell("backoff")},
    )
    rows = analyses(results)
    labels = [key for key in streams.CONDITIONS if key in ("data", "schedule") or rows[key].n_unique() > 1]
    labels += ["analysis", *(key for key in ANALYSES if rows[key].count())]
    note = f"{STREAM_NOTE} {streams.error_note(rows)}"
    yield ReportTable(
        "choices",
        "Settings chosen on validation",
        f"For each analysis of counts, the variant with the best mean validation MRR. {note}",
        rows.filter("chosen"),
        labels,
        STREAM_SCORES,
    )
    yield ReportTable(
        "analyses",
        "Every variant of counts",
        f"{note} The choice is made on mean validation MRR.",
        rows,
        labels,
        STREAM_SCORES | {"Chosen": lambda row: "yes" if row["chosen"] else ""},
    )


TABLES = (variants,)
