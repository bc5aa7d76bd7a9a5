"""The causal family's figures, by section."""

from study.report.causal.figures import example, paper, predictors, sweeps

FIGURES = {
    "Prediction": [predictors.counterfactuals, predictors.fitted_loss_against_error],
    "The tradeoff": [
        paper.entropy_against_bound,
        paper.loss_against_error,
        sweeps.heat_maps,
        paper.bernoulli_tradeoff,
    ],
    "Finding the links": [sweeps.recall, sweeps.discovery_against_noise],
    "One history": [example.timeline, example.true_against_estimated],
}
