"""What is missing from a study's rows."""

from collections.abc import Iterator

from study.report.finding import Finding
from study.report.text import counted
from study.results.tables import Results


def caveats(results: Results) -> Iterator[Finding]:
    planned, missing = sum(results.manifest["planned"].values()), results.manifest["missing"]
    if not any(map(len, (results.estimation, results.prediction, results.evaluation))):
        yield Finding("No results yet.", f"None of the {counted(planned, 'planned row')} is stored.")
    elif missing:
        evidence = (
            f"{planned - missing:,} of {planned:,} planned rows are stored, and the findings may change with "
            "the rest."
        )
        yield Finding("This study is incomplete.", evidence, {"missing_rows": missing})
    if failed := len(results.failures):
        # The commands print failures themselves.
        evidence = "They are in failures.parquet, and the next run retries them."
        yield Finding(f"{counted(failed, 'unit')} failed.", evidence, main=False)
    if unranked := len(results.prediction) - len(results.ranked):
        evidence = (
            f"{unranked:,} of {len(results.prediction):,} prediction rows have no score for that reason."
        )
        yield Finding("Some histories have too few events to rank.", evidence)
