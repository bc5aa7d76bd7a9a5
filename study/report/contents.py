"""All that a study's rows support: the general part, that of its family, and the analyses of `counts`.

Only `make_plots` imports Matplotlib.
"""

import math
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from study.report.families import family_of
from study.report.finding import Finding
from study.report.findings.caveats import caveats
from study.report.plot import Plot
from study.report.table import ReportTable
from study.results.schema import typed
from study.results.tables import Results, measured_once

_WORKING_COLUMNS = typed(
    "text",
    "bar behind best_known bin coverage excluded histories log_loss loss method models no_estimate place "
    "replicates rung squared_bias summed variance verdict",
)
"""The report puts these beside the grid's keys, which are a user's to name."""


@dataclass(frozen=True)
class Conclusions:
    """What a study found.

    Attributes:
        findings: the caveats and main findings, as plain sentences.
        headline: the findings' numbers by name, for MLflow.
    """

    findings: list[str]
    headline: dict[str, float]


def conclusions(results: Results) -> Conclusions:
    """Writes and draws nothing."""
    everything = [*caveats(results), *find(results)]
    metrics = {name: value for finding in everything for name, value in finding.metrics.items()}
    return Conclusions(
        [str(finding) for finding in [finding for finding in everything if finding.main] or everything],
        {name: float(value) for name, value in metrics.items() if value is not None and math.isfinite(value)},
    )


@measured_once
def find(results: Results) -> list[Finding]:
    finders = [finder for module in _modules(results, "findings") for finder in module.FINDERS]
    return [finding for finder in finders for finding in finder(_own_keys(results))]


@measured_once
def make_tables(results: Results) -> list[ReportTable]:
    """Those that have rows."""
    makers = [make for module in _modules(results, "tables") for make in module.TABLES]
    return [table for make in makers for table in make(_own_keys(results)) if len(table.numbers)]


@measured_once
def make_plots(results: Results) -> dict[str, list[Plot]]:
    """By section. None is drawn yet."""
    sections: dict[str, list[Plot]] = {}
    for module in _modules(results, "figures"):
        for section, makers in module.FIGURES.items():
            sections.setdefault(section, []).extend(
                plot for make in makers for plot in make(_own_keys(results))
            )
    return {section: plots for section, plots in sections.items() if plots}


def list_plots(results: Results) -> list[Plot]:
    return [plot for section in make_plots(results).values() for plot in section]


@measured_once
def _own_keys(results: Results) -> Results:
    return results.with_keys_apart_from(_WORKING_COLUMNS)


def _modules(results: Results, name: str) -> list[Any]:
    packages = ["study.report", family_of(results).package]
    if len(results.evaluation):
        packages += ["study.report.diagnosis", "study.report.counts"]
    return [import_module(f"{package}.{name}") for package in packages if package]
