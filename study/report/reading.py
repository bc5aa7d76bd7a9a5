"""A study's folder from Python: its tables, findings and figures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from study.errors import StudyError
from study.report.contents import conclusions, list_plots
from study.results.folder import read_table
from study.results.tables import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _StoredTables(Mapping[str, pl.DataFrame]):
    """Each is read on first use, since some are large."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._read = {name: rows for name, rows in vars(results).items() if isinstance(rows, pl.DataFrame)}

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self._results.layout.tables:
            raise KeyError(f"{name}: the tables are {', '.join(self)}")
        if name not in self._read:
            self._read[name] = read_table(self._results.folder, name, self._results.layout)
        return self._read[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results.layout.tables)

    def __len__(self) -> int:
        return len(self._results.layout.tables)

    def __repr__(self) -> str:
        return f"<tables: {', '.join(self)}>"


@dataclass(frozen=True)
class Study:
    """A study's stored results. Get it from `study.read_study`."""

    results: Results = field(repr=False)

    @property
    def folder(self) -> Path:
        return self.results.folder

    @cached_property
    def tables(self) -> Mapping[str, pl.DataFrame]:
        """Every result table by name. One that has no rows is empty, with its columns."""
        return _StoredTables(self.results)

    @property
    def findings(self) -> list[str]:
        """The caveats and main findings, as plain sentences."""
        return conclusions(self.results).findings

    @property
    def figures(self) -> list[str]:
        """The names of the figures that the rows support."""
        return [plot.name for plot in list_plots(self.results)]

    def figure(self, name: str) -> "Figure":
        """Draw one of `figures`. The Matplotlib figure shows itself in a notebook, and has `savefig`."""
        from study.report.style import styled

        if name not in self.figures:
            raise StudyError(f"this study has no figure {name!r}: it has {', '.join(self.figures) or 'none'}")
        with styled():
            return list_plots(self.results)[self.figures.index(name)].draw()

    def __repr__(self) -> str:
        return f"<study in {self.folder}>"


def read_study(folder: str | Path) -> Study:
    """Open a study's folder. It changes nothing there, and starts neither Ray nor MLflow.

    Args:
        folder: where `study run` or `study.run_study` wrote, in this release or an earlier one.

    Returns:
        An object with `tables` (Polars frames by name), `findings` (sentences), `figures` (names) and
        `figure(name)`, which gives a Matplotlib figure that shows in a notebook.

    Raises:
        StudyError: if the folder holds no study, or one in a later format.

    Example:
        >>> found = study.read_study("results/paper")
        >>> found.tables["prediction"].group_by("predictor").agg(pl.col("avoidable").mean())
        >>> found.figure("loss-split")
    """
    return Study(Results.read(Path(folder).expanduser()))
