"""The figures that any study may have, by section. Each function yields the `Plot`s that the rows support."""

from study.report.figures import estimation, losses, predictors, streams, sweeps

FIGURES = {
    "Prediction": [
        losses.loss_split,
        predictors.ladder,
        predictors.comparison,
        predictors.mrr_against_entropy,
        predictors.entropy_or_model,
    ],
    "Estimation": [estimation.error_against_bound, estimation.bound_check],
    "Across the grid": [sweeps.along_each_key],
    "Real streams": [streams.scores_by_schedule, streams.paired_differences],
}
