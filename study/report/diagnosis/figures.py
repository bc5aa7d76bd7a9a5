"""A study's figures of its diagnosed streams."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from study.report.diagnosis import streams
from study.report.diagnosis.plots import signal_gains
from study.report.plot import Plot
from study.report.text import plain
from study.results.tables import Results


def missed_signals(results: Results) -> Iterator[Plot]:
    for conditions, rows in streams.by_page(streams.signals(results)).items():
        name = f"signals-{PurePosixPath(streams.page_folder(*conditions)).name}"
        yield signal_gains(rows, name, f" on {plain(conditions[0])}, under {conditions[1]}")


FIGURES = {"What was missed on real streams": [missed_signals]}
