"""A study's report."""

from collections.abc import Iterator
from typing import Any

import tomli_w

from study.report.contents import find, make_plots, make_tables
from study.report.families import family_of
from study.report.findings.caveats import caveats
from study.report.text import counted, listed, symbol
from study.report.writing import Appendix, Page, write_page
from study.results.tables import Results

_LISTED_FAILURES, _ERROR_LENGTH = 20, 1000


def write_report(results: Results) -> None:
    """Write report.html, figures/ and tables/ into the folder that the results were read from."""
    page = Page(
        results.manifest["design"]["name"],
        _scope(results),
        list(caveats(results)),
        find(results),
        " ".join(_terms(results)),
        make_plots(results),
        make_tables(results),
        list(_appendices(results)),
    )
    write_page(page, results.folder)


def _scope(results: Results) -> str:
    parts = []
    if points := len(results.points):
        along = f" over {listed([symbol(key) for key in results.varied])}" if results.varied else ""
        parts.append(counted(points, "grid point") + along)
    for names, noun in ((results.estimators, "estimator"), (results.predictors, "predictor")):
        if names:
            parts.append(counted(len(names), noun))
    if runs := len(results.evaluation):
        streams = counted(results.evaluation["data"].n_unique(), "real stream")
        parts.append(f"{counted(runs, 'run')} on {streams}")
    return " · ".join(parts)


def _terms(results: Results) -> Iterator[str]:
    yield "± is one standard error."
    if len(results.points):
        yield "A model is one draw of a mechanism's parameters, and a history is one run of a model."
    if len(results.ranked) or len(results.evaluation):
        yield (
            "A query asks for an event's destination, and MRR is the mean of 1 / the rank of the true one. "
            "Two predictors tie when the 95% interval of their paired difference holds zero."
        )
    if len(results.ranked):
        yield (
            "The oracle knows the model and its whole state. The best forecast knows the model, but sees "
            "only past events, as a predictor does. Log loss is the oracle's entropy, plus the hidden part "
            "that the best forecast adds, plus the avoidable part that a predictor failed to learn. KL is "
            "the last two together."
        )
    if len(results.estimation):
        yield "The bound is Cramér and Rao's: the least mean squared error of an unbiased estimate."
    if len(results.points):
        yield family_of(results).terms


def _appendices(results: Results) -> Iterator[Appendix]:
    if len(results.failures):
        failures = results.failures.head(_LISTED_FAILURES).rows(named=True)
        yield Appendix(
            "Failures",
            f"{len(failures)} of {len(results.failures):,}, each with the command that replays it alone. "
            "All are in failures.parquet.",
            [f"{failure['error'][:_ERROR_LENGTH]}\n$ {failure['replay']}" for failure in failures],
        )
    versions = ", ".join(f"{name} {version}" for name, version in results.manifest["versions"].items())
    yield Appendix(
        "Design",
        "The design that last ran in this folder. The report covers every stored row, including those of "
        f"earlier designs. Made with {versions}.",
        [_compact_toml(results.manifest["design"])],
    )


def _compact_toml(design: dict[str, Any]) -> str:
    """With each list on one line."""
    return tomli_w.dumps(design).replace("[\n    ", "[").replace(",\n    ", ", ").replace(",\n]", "]")
