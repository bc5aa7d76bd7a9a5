"""Replicate studies: one model, many histories. Every figure has its Monte Carlo standard error."""

import numpy as np
import polars as pl

from study.report.attainment import RATIO, USED, ratio_error
from study.results.tables import Results, measured_once

_FEWEST_REPLICATES = 5


@measured_once
def replicate_study(results: Results) -> pl.DataFrame:
    """One row per model and estimator with several replicates.

    Fits with no estimate or an infinite bound are `excluded`, so the figures are conditional on both
    existing. Squared bias and variance are summed over the coefficients, and null for models so large that
    their error vectors are not stored.
    """
    if not results.estimation["replicate"].max():
        return pl.DataFrame()
    fit = [*results.grid, "model", "estimator"]
    rows = results.estimation.filter(pl.len().over(fit) > 1)
    error, bound, covered, coefficients = map(
        pl.col, ("squared_error", "cr_bound", "covered", "coefficients")
    )
    study = rows.group_by(fit).agg(replicates=pl.len(), excluded=(~USED).sum())
    scores = rows.filter(USED).group_by(fit)
    for part in (
        scores.agg(
            mean_squared_error=error.mean(),
            cr_bound=bound.mean(),
            error_over_bound=RATIO.mean(),
            error_over_bound_se=RATIO.std() / RATIO.count().sqrt(),
            coverage=(covered.sum() / coefficients.sum()).fill_nan(None),
            coverage_se=ratio_error(covered, coefficients),
        ),
        _bias_and_variance(results, rows.filter(USED).select(results.layout.keys("coefficients")), fit),
    ):
        study = study.join(part, on=fit, how="left", nulls_equal=True)
    return study.sort(fit)


def well_replicated(results: Results) -> pl.DataFrame:
    """Fewer replicates are tabulated, but are too noisy for a figure or a finding."""
    study = replicate_study(results)
    return study.filter(pl.col("replicates") >= _FEWEST_REPLICATES) if len(study) else study


def _bias_and_variance(results: Results, used: pl.DataFrame, fit: list[str]) -> pl.DataFrame:
    """The squared length of the mean error overstates the squared bias by variance / n, which is taken off.

    What is left is unbiased, and so can be negative. Its standard error is the jackknife's, which errs on
    the large side where the bias is near zero.
    """
    stored = results.scan("coefficients", {})
    keys = (
        stored.with_columns(pl.col("error").list.len().alias("_length")).drop("error").with_row_index("_row")
    )
    keys = keys.join(used, on=used.columns, how="semi", nulls_equal=True).sort(*fit, "replicate")
    products = [_products(stored["error"], part, fit) for part in keys.partition_by("_length") if len(part)]
    if not products:
        products = [keys.with_columns(_own=0.0, _shared=0.0)]

    # With S the sum of a model's error vectors e: own is e.e, and shared is e.S.
    own, shared, n = pl.col("_own"), pl.col("_shared"), pl.len().cast(pl.Float64)
    cross = shared.sum() - own.sum()
    left_out = (cross - 2 * (shared - own)) / ((n - 1) * (n - 2))
    spread = (own - 2 * shared / n + shared.sum() / n**2) * n / (n - 1)
    return (
        pl.concat(products)
        .group_by(fit)
        .agg(
            squared_bias=pl.when(n > 1).then(cross / (n * (n - 1))),
            squared_bias_se=pl.when(n > 2).then(left_out.std() * (n - 1) / n.sqrt()),
            variance=pl.when(n > 1).then(spread.mean()),
            variance_se=pl.when(n > 2).then(spread.std() / n.sqrt()),
        )
    )


def _products(vectors: pl.Series, keys: pl.DataFrame, fit: list[str]) -> pl.DataFrame:
    """For vectors of one length, sorted by fit. Blocks of whole fits keep the working copies small."""
    length = keys["_length"][0]
    places = keys.select(row="_row", fit=pl.struct(fit).rle_id(), place=pl.int_range(pl.len()))
    places = places.with_columns(block=pl.col("place").min().over("fit") * length // 2**20)
    own, shared = [], []
    for part in places.partition_by("block"):
        errors = vectors.gather(part["row"]).explode().to_numpy().reshape(-1, length).astype(np.float64)
        _, starts, member = np.unique(part["fit"].to_numpy(), return_index=True, return_inverse=True)
        own.append(np.einsum("ij,ij->i", errors, errors))
        shared.append(np.einsum("ij,ij->i", errors, np.add.reduceat(errors, starts)[member]))
    return keys.select(fit).with_columns(_own=np.concatenate(own), _shared=np.concatenate(shared))
