"""What the estimation rows say about the first paper's claims."""

import polars as pl

from study.results.summaries import NO_ESTIMATE, per_model
from study.results.tables import MODEL, SIZE, Results, measured_once

FEWEST_MODELS = 5
"""Fewer models than this get no correlation and no split of their variance."""


def rank_correlation(first: str, second: str) -> pl.Expr:
    """Spearman's, with infinities ranked last. Null for too few values, or where one side is constant."""
    correlation = pl.corr(pl.col(first).rank(), pl.col(second).rank()).fill_nan(None)
    return pl.when(pl.len() >= FEWEST_MODELS).then(correlation)


def ratio_error(top: pl.Expr, bottom: pl.Expr) -> pl.Expr:
    """The standard error of `top.sum() / bottom.sum()` over independent rows, by the delta method."""
    residuals = top - bottom * (top.sum() / bottom.sum())
    return (residuals.std() * top.count().sqrt() / bottom.sum()).fill_nan(None)


@measured_once
def correlations(results: Results) -> pl.DataFrame:
    """Rank correlations with the bound across models: over all sigma (null), then within each.

    Sizes are kept apart, since a longer horizon or a smaller graph lowers the bound by itself.
    """
    models = per_model(results.leading.drop_nulls("entropy"), SIZE, ["entropy", "cr_bound", "squared_error"])
    finite = pl.col("squared_error").is_finite() & pl.col("cr_bound").is_finite()

    def within(by: list[str]) -> pl.DataFrame:
        entropy = models.group_by(by).agg(
            models=pl.len(),
            infinite_bound=pl.col("cr_bound").is_infinite().sum(),
            entropy_with_bound=rank_correlation("entropy", "cr_bound"),
        )
        error = models.filter(finite).group_by(by)
        return entropy.join(
            error.agg(finite_models=pl.len(), error_with_bound=rank_correlation("squared_error", "cr_bound")),
            on=by,
            how="left",
        ).with_columns(pl.col("finite_models").fill_null(0))

    overall = within(SIZE).with_columns(sigma=pl.lit(None, pl.Float64))
    parts = [within([*SIZE, "sigma"]), overall] if "sigma" in results.varied else [overall]
    return pl.concat(parts, how="diagonal").sort(*SIZE, "sigma")


@measured_once
def attainment(results: Results) -> pl.DataFrame:
    """Summed error over summed bound, and summed held-out KL beside half the coefficients.

    Both are over the `used` histories, which have an estimate and a finite bound. The others are counted.
    """
    by, used = [*SIZE, "sigma", "estimator"], ~NO_ESTIMATE & pl.col("cr_bound").is_finite()
    sums = {
        "error": pl.col("squared_error"),
        "bound": pl.col("cr_bound"),
        "kl": (pl.col("kl") * pl.col("held_out_triggers")).fill_null(0),
        "half": pl.col("coefficients") / 2,
    }
    counts = results.estimation.group_by(by).agg(
        histories=pl.len(),
        no_estimate=NO_ESTIMATE.sum(),
        excluded=(~used).sum(),
        least_ratio_se=ratio_error(sums["error"].filter(used), sums["bound"].filter(used)),
        least_kl_se=sums["kl"].filter(used).std() / used.sum().sqrt(),
    )
    models = (
        results.estimation.filter(used)
        .group_by(*dict.fromkeys([*by, *MODEL]), maintain_order=True)
        .agg(pl.len().alias("used"), **{name: term.sum() for name, term in sums.items()})
    )
    error, bound, kl, half, histories = map(pl.col, [*sums, "used"])
    ratios = models.group_by(by).agg(
        models=pl.len(),
        error_over_bound=pl.when(bound.sum() > 0).then(error.sum() / bound.sum()),
        error_over_bound_se=ratio_error(error, bound),
        summed_kl=kl.sum() / histories.sum(),
        summed_kl_se=ratio_error(kl, histories),
        half_coefficients=half.sum() / histories.sum(),
    )
    # A few models can agree by luck more closely than their own replicates allow.
    return (
        counts.join(ratios, on=by, how="left")
        .with_columns(
            pl.col("models").fill_null(0),
            pl.max_horizontal("error_over_bound_se", "least_ratio_se"),
            pl.max_horizontal("summed_kl_se", "least_kl_se"),
        )
        .drop("least_ratio_se", "least_kl_se")
        .sort(by)
    )
