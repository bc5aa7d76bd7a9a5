"""How often Firth's 95% intervals hold the truth, on edges that are separated and on the others.

    python -m jobs.separated_coverage results/paper

The tables count coverage by history, so this generates each history again and looks at its edges.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import study
from study.estimation.discovery import Z_95
from study.report.attainment import ratio_error


def coverage_by_separation(folder: Path) -> pl.DataFrame:
    """For each sigma and kind of edge, over the edges that have an estimate. Errors are across histories."""
    edges = []
    fits = study.read_study(folder).tables["estimation"].filter(estimator="firth")
    for index, row in enumerate(fits.iter_rows(named=True)):
        history = study.replay(folder, row)
        assert isinstance(history, study.History)
        fit = study.estimate(history, "firth")
        covered = (np.abs(fit.theta - history.model.theta) <= Z_95 * fit.standard_error).mean(axis=0)
        edges += [
            (row["sigma"], bool(separated), index, share)
            for status, separated, share in zip(fit.status, fit.separated, covered, strict=True)
            if status == "ok"
        ]
    by, share, count = ["sigma", "separated"], pl.col("covered"), pl.col("edges")
    return (
        pl.DataFrame(edges, [*by, "history", "covered"], orient="row")
        .group_by(*by, "history")
        .agg(share.sum(), edges=pl.len())
        .group_by(by)
        .agg(count.sum(), coverage=share.sum() / count.sum(), coverage_se=ratio_error(share, count))
        .sort(by)
    )


if __name__ == "__main__":
    with pl.Config(tbl_rows=-1, float_precision=4):
        print(coverage_by_separation(Path(sys.argv[1])))
