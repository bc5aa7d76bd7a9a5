"""What is missing from a study's rows."""

from collections.abc import Iterator
from pathlib import PurePath

import polars as pl

from study.report.finding import Finding
from study.report.streams import SCORES
from study.report.text import counted
from study.results.tables import Results


def caveats(results: Results) -> Iterator[Finding]:
    planned = sum(results.manifest["planned"].values())
    if (missing := results.manifest.get("missing")) is None:
        missing = planned - _stored_of_planned(results)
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


def _stored_of_planned(results: Results) -> int:
    """For a manifest that does not say. Rows of earlier designs must not stand in for missing ones."""
    design, methods = results.manifest["design"], results.manifest["methods"]
    grid = design.get("grid", {})
    inside = results.where(
        grid
        | {"estimator": methods["estimation"], "predictor": methods["prediction"]}
        | {
            "model": list(range(design.get("models", 0))),
            "replicate": list(range(design.get("replicates", 0))),
        }
    )
    unset = [pl.col(key).is_null() for key in results.layout.derived.values() if key not in grid]
    stored = {
        "estimation": inside.estimation.filter(True, *unset),
        "prediction": inside.prediction.filter(True, *unset),
        "evaluation": _planned_runs(results),
    }
    return sum(min(len(stored[table]), rows) for table, rows in results.manifest["planned"].items())


def _planned_runs(results: Results) -> pl.DataFrame:
    if not (streams := results.manifest["design"].get("streams")):
        return results.evaluation.clear()
    names = [source.get("name") or PurePath(source["path"]).name for source in streams["data"]]
    negatives = [streams["negatives"]] if "negatives" in streams else ["official", "historical:1000"]
    analysis, schedule, predictor = pl.col("analysis"), pl.col("schedule"), pl.col("predictor")
    # An analysis whose key lists the values to try plans those alone.
    values = [
        (analysis != name)
        | pl.col("variant").str.json_path_match(f"$.{name}").cast(pl.Float64).is_in([*map(float, tried)])
        for name in streams["analyses"]
        if (tried := streams.get(f"{name}s"))
    ]
    return results.evaluation.filter(
        pl.col("data").is_in(names),
        pl.col("negatives").is_in(negatives),
        pl.col("run") < streams["runs"],
        schedule.is_in(streams["schedules"]),
        analysis.is_in(streams["analyses"])
        | ((analysis == SCORES) & predictor.is_in(results.manifest["methods"]["evaluation"])),
        *values,
    )
