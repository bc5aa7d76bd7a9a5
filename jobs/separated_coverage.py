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
    """For each sigma and kind of edge, over the edges that have an estimate. Errors are across histories.

    `coverage` is of all their coefficients, and `of_links` of those that are not truly zero.
    """
    edges = []
    fits = study.read_study(folder).tables["estimation"].filter(estimator="firth")
    for index, row in enumerate(fits.iter_rows(named=True)):
        history = study.replay(folder, row)
        assert isinstance(history, study.History)
        fit = study.estimate(history, "firth")
        covered = np.abs(fit.theta - history.model.theta) <= Z_95 * fit.standard_error
        links = history.model.support
        counts = np.column_stack([covered.mean(axis=0), (covered & links).sum(axis=0), links.sum(axis=0)])
        edges += [
            (row["sigma"], bool(separated), index, 1, *own)
            for status, separated, own in zip(fit.status, fit.separated, counts.tolist(), strict=True)
            if status == "ok"
        ]
    by, sums = ["sigma", "separated"], ["edges", "covered", "covered_links", "links"]
    count, covered_share, covered_links, link_count = map(pl.col, sums)
    return (
        pl.DataFrame(edges, [*by, "history", *sums], orient="row")
        .group_by(*by, "history")
        .sum()
        .group_by(by)
        .agg(
            count.sum(),
            coverage=covered_share.sum() / count.sum(),
            coverage_se=ratio_error(covered_share, count),
            of_links=covered_links.sum() / link_count.sum(),
            of_links_se=ratio_error(covered_links, link_count),
        )
        .sort(by)
    )


if __name__ == "__main__":
    with pl.Config(tbl_rows=-1, float_precision=4):
        print(coverage_by_separation(Path(sys.argv[1])))
