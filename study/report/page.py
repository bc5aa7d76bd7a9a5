"""report.html, and the figures and tables beside it."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
from jinja2 import Environment

from study.files import write_atomically
from study.report.results import Results
from study.report.summaries import summarise


@dataclass(frozen=True)
class Report:
    findings: list[str]
    headline: dict[str, float]
    summaries: dict[str, pl.DataFrame]


def write_report(folder: Path) -> Report:
    summaries = summarise(Results.read(folder))
    findings = [f"The {name} table has {len(summary):,} settings." for name, summary in summaries.items()]
    page = Environment(autoescape=True).from_string("{% for line in findings %}<p>{{ line }}</p>{% endfor %}")
    for name in ("figures", "tables"):
        (folder / name).mkdir(exist_ok=True)
    for name, summary in summaries.items():
        write_atomically(folder / "tables" / f"{name}.csv", summary.write_csv().encode())
    write_atomically(folder / "report.html", page.render(findings=findings).encode())
    return Report(findings, {}, summaries)
