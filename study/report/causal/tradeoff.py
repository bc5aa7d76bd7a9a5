"""What the estimation rows say about the first paper's claims."""

import polars as pl

from study.report.attainment import USED, pooled_ratios, setting_keys
from study.report.families import leading_estimator
from study.report.variation import rank_correlation
from study.results.summaries import NO_ESTIMATE, across_models, per_model
from study.results.tables import Results, distinct, measured_once

DISCOVERY = {
    "auroc": "AUROC",
    "precision": "Precision",
    "recall": "Recall",
    "false_discovery": "False discoveries (share)",
    "hamming_distance": "Hamming distance",
    "noise_auroc": "Noise AUROC",
}


@measured_once
def leading(results: Results) -> pl.DataFrame:
    """One estimator's rows, which give each history's entropy and bound once."""
    return results.estimation.filter(estimator=leading_estimator(results))


@measured_once
def correlations(results: Results) -> pl.DataFrame:
    """Rank correlations with the bound across models: over all sigma (null), then within each.

    Sizes are kept apart, since a longer horizon or a smaller graph lowers the bound by itself.
    """
    size, measures = distinct("nodes", *results.size_keys), ["entropy", "cr_bound", "squared_error"]
    models = per_model(results, leading(results).drop_nulls("entropy"), size, measures)
    finite = pl.col("squared_error").is_finite() & pl.col("cr_bound").is_finite()

    def within(by: list[str]) -> pl.DataFrame:
        entropy = models.group_by(by).agg(
            models=pl.len(),
            histories=pl.col("histories").sum(),
            infinite_bound=pl.col("cr_bound").is_infinite().sum(),
            entropy_with_bound=rank_correlation("entropy", "cr_bound"),
        )
        error = models.filter(finite).group_by(by)
        return entropy.join(
            error.agg(finite_models=pl.len(), error_with_bound=rank_correlation("squared_error", "cr_bound")),
            on=by,
            how="left",
        ).with_columns(pl.col("finite_models").fill_null(0))

    overall = within(size).with_columns(sigma=pl.lit(None, models.schema.get("sigma", pl.Float64)))
    parts = [within([*size, "sigma"]), overall] if "sigma" in results.varied else [overall]
    return pl.concat(parts, how="diagonal").sort(*size, "sigma")


@measured_once
def held_out_kl(results: Results) -> pl.DataFrame:
    """KL summed over a fresh history, beside half the coefficients, where estimate and bound are finite."""
    rows, by = results.estimation.filter(USED), [*setting_keys(results), "estimator"]
    ratios = {"summed_kl": ((pl.col("kl") * pl.col("held_out_triggers")).fill_null(0), pl.lit(1))}
    return pooled_ratios(results, rows, by, ratios, half_coefficients=pl.col("coefficients").mean() / 2)


def at_regular_size(results: Results, rows: pl.DataFrame) -> pl.DataFrame:
    """Those with the fewest nodes and the most data."""
    keys = results.size_keys
    regular = rows.select(keys).sort(keys, descending=[key != "nodes" for key in keys]).head(1)
    return rows.join(regular, on=keys, maintain_order="left")


def discoveries(results: Results) -> pl.DataFrame:
    """The rows of estimators that had links to find."""
    return results.estimation.drop_nulls("hamming_distance")


@measured_once
def recall_by_sigma(results: Results) -> pl.DataFrame:
    """Recall, entropy and bound at each size and sigma, for the estimator that most often has an estimate.

    An edge with no estimate discovers nothing, so another estimator's recall would mix the two effects.
    """
    rows = discoveries(results).drop_nulls("recall")
    if rows.is_empty() or "sigma" not in results.varied or not rows["sigma"].dtype.is_numeric():
        return pl.DataFrame()
    failures = rows.group_by("estimator").agg(NO_ESTIMATE.mean()).sort("squared_error", "estimator")
    by = [*results.size_keys, "sigma", "estimator"]
    return across_models(
        results, rows.filter(estimator=failures["estimator"][0]), by, ["recall", "entropy"], ["cr_bound"]
    )
