"""Replicate studies: one theta, many histories. Every figure has its Monte Carlo standard error."""

import numpy as np
import polars as pl

from study.report.tradeoff import ratio_error
from study.results.causal_keys import GRID, KEYS
from study.results.folder import read_table
from study.results.summaries import NO_ESTIMATE
from study.results.tables import Results, measured_once

FEWEST_REPLICATES = 5
"""Fewer are tabulated, but are too noisy for a figure or a finding."""
_FIT = [*GRID, "model", "estimator"]


@measured_once
def replicate_study(results: Results) -> pl.DataFrame:
    """One row per model and estimator with several replicates.

    Fits with no estimate or an infinite bound are `excluded`, so the figures are conditional on both
    existing. Squared bias and variance are summed over the coefficients, and null for graphs so large that
    their error vectors are not stored.
    """
    if not results.estimation["replicate"].max():
        return pl.DataFrame()
    rows = results.estimation.filter(pl.len().over(_FIT) > 1)
    used = ~NO_ESTIMATE & pl.col("cr_bound").is_finite()
    error, bound, covered, coefficients = map(
        pl.col, ("squared_error", "cr_bound", "covered", "coefficients")
    )
    study = rows.group_by(_FIT).agg(replicates=pl.len(), excluded=(~used).sum())
    scores = rows.filter(used).group_by(_FIT)
    for part in (
        scores.agg(
            mean_squared_error=error.mean(),
            cr_bound=bound.mean(),
            error_over_bound=pl.when(bound.sum() > 0).then(error.sum() / bound.sum()),
            error_over_bound_se=ratio_error(error, bound),
            coverage=(covered.sum() / coefficients.sum()).fill_nan(None),
            coverage_se=ratio_error(covered, coefficients),
        ),
        _bias_and_variance(results, rows.filter(used).select(KEYS["coefficients"])),
    ):
        study = study.join(part, on=_FIT, how="left", nulls_equal=True)
    return study.sort(_FIT)


def _bias_and_variance(results: Results, used: pl.DataFrame) -> pl.DataFrame:
    """The squared length of the mean error overstates the squared bias by variance / n, which is taken off.

    What is left is unbiased, and so can be negative. Its standard error is the jackknife's, which errs on
    the large side where the bias is near zero.
    """
    stored = read_table(results.folder, "coefficients")
    keys = stored.drop("error").with_row_index("row")
    keys = keys.join(used, on=used.columns, how="semi", nulls_equal=True).sort(*_FIT, "replicate")
    products = [_products(stored["error"], part) for part in keys.partition_by("nodes") if len(part)]
    if not products:
        products = [keys.with_columns(own=0.0, shared=0.0)]

    # With S the sum of a model's error vectors e: own is e.e, and shared is e.S.
    own, shared, n = pl.col("own"), pl.col("shared"), pl.len().cast(pl.Float64)
    cross = shared.sum() - own.sum()
    left_out = (cross - 2 * (shared - own)) / ((n - 1) * (n - 2))
    spread = (own - 2 * shared / n + shared.sum() / n**2) * n / (n - 1)
    return (
        pl.concat(products)
        .group_by(_FIT)
        .agg(
            squared_bias=pl.when(n > 1).then(cross / (n * (n - 1))),
            squared_bias_se=pl.when(n > 2).then(left_out.std() * (n - 1) / n.sqrt()),
            variance=pl.when(n > 1).then(spread.mean()),
            variance_se=pl.when(n > 2).then(spread.std() / n.sqrt()),
        )
    )


def _products(vectors: pl.Series, keys: pl.DataFrame) -> pl.DataFrame:
    """For graphs of one size, sorted by fit. Blocks of whole fits keep the working copies small."""
    nodes = keys["nodes"][0]
    length = (nodes * (nodes - 1) // 2) ** 2
    keys = keys.with_columns(fit=pl.struct(_FIT).rle_id())
    block = pl.int_range(pl.len()).alias("place")
    keys = keys.with_columns(block).with_columns(block=pl.col("place").min().over("fit") * length // 2**20)
    own, shared = [], []
    for part in keys.select("row", "fit", "block").partition_by("block"):
        errors = vectors.gather(part["row"]).explode().to_numpy().reshape(-1, length).astype(np.float64)
        _, starts, fit = np.unique(part["fit"].to_numpy(), return_index=True, return_inverse=True)
        own.append(np.einsum("ij,ij->i", errors, errors))
        shared.append(np.einsum("ij,ij->i", errors, np.add.reduceat(errors, starts)[fit]))
    return keys.select(_FIT).with_columns(own=np.concatenate(own), shared=np.concatenate(shared))
