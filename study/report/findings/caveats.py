"""What is missing from a study's rows."""

from collections.abc import Iterator

import polars as pl

from study.report.findings.finding import Finding
from study.report.text import counted
from study.results.tables import Results


def caveats(results: Results) -> Iterator[Finding]:
    stored, planned = _stored_of_planned(results), sum(results.manifest["planned"].values())
    if not any(map(len, (results.estimation, results.prediction, results.evaluation))):
        yield Finding("No results yet.", f"None of the {counted(planned, 'planned row')} is stored.")
    elif stored < planned:
        evidence = (
            f"{stored:,} of {planned:,} planned rows are stored, and the findings may change with the rest."
        )
        yield Finding("This study is incomplete.", evidence, {"missing_rows": planned - stored})
    if failed := len(results.failures):
        # The commands print failures themselves.
        evidence = "They are in failures.parquet, and the next run retries them."
        yield Finding(f"{counted(failed, 'unit')} failed.", evidence, main=False)
    if unranked := len(results.prediction) - len(results.ranked):
        evidence = (
            f"{unranked:,} of {len(results.prediction):,} prediction rows have no score for that reason."
        )
        yield Finding("Some graphs have too few events to rank.", evidence)


def _stored_of_planned(results: Results) -> int:
    """A folder keeps the rows of earlier designs, which must not stand in for missing ones."""
    design = results.manifest["design"]
    methods, streams = design["methods"], design.get("streams", {})
    inside = results.where(
        design.get("grid", {})
        | {"estimator": methods["estimators"], "predictor": methods["predictors"]}
        | {"model": list(range(design["models"])), "replicate": list(range(design["replicates"]))}
    )
    runs = results.evaluation.filter(
        pl.col("run") < streams.get("runs", 0),
        pl.col("schedule").is_in(streams.get("schedules", [])),
        pl.col("analysis").is_in(streams.get("analyses", []))
        | ((pl.col("analysis") == "scores") & pl.col("predictor").is_in(streams.get("predictors", []))),
    )
    stored = {"estimation": inside.estimation, "prediction": inside.prediction, "evaluation": runs}
    return sum(min(len(stored[table]), rows) for table, rows in results.manifest["planned"].items())
