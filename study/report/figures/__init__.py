"""Every figure, by section of the report.

To add one, write a function from `Results` to a `Plot`, or to None where the rows do not support it, and
list it here. Its files take the function's name.
"""

from collections.abc import Callable

from study.report.figures import example, paper, predictors, streams, sweeps
from study.report.figures.plot import Plot
from study.results.tables import Results

FIGURES: dict[str, list[Callable[[Results], Plot | None]]] = {
    "The tradeoff": [
        paper.entropy_against_bound,
        paper.loss_against_error,
        sweeps.heat_maps,
        paper.bernoulli_tradeoff,
    ],
    "Estimation": [
        paper.error_against_bound,
        sweeps.bound_check,
        sweeps.discovery_against_noise,
    ],
    "Prediction": [
        predictors.mrr_against_entropy,
        predictors.ladder,
        predictors.entropy_or_model,
        predictors.counterfactuals,
        predictors.fitted_loss_against_error,
    ],
    "Across the grid": [sweeps.learning_curves, sweeps.size_curves],
    "One graph": [example.timeline, example.true_against_estimated],
    "Real streams": [
        streams.scores_by_schedule,
        streams.backoff,
        streams.feature_additions,
        streams.depth,
        streams.alpha,
        streams.update_timing,
        streams.fitted_weights,
        streams.coverage,
    ],
}
