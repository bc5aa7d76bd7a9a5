"""One history's ranking task, with the rungs between chance and the true oracle."""

import numpy as np

from study.mechanisms.causal.estimators import estimate
from study.mechanisms.causal.filtering import MAX_FILTER_EDGES, BestForecast
from study.mechanisms.causal.oracles import StateOracle, activations
from study.mechanisms.causal.simulation import History
from study.mechanisms.protocol import candidates_for
from study.scoring.optimum import RankingTask


def rung_estimator(edges: int) -> str:
    """What fits the ladder's causal model: Firth's estimator, until it becomes too slow."""
    return "firth" if edges <= 45 else "sparse"


def ranking_task(history: History, seed: int, negatives: str = "all", unit: float = 1.0) -> RankingTask:
    """`seed` picks each event's source. `unit` is the model's unit of time in the history's times.

    The rungs are an oracle that knows only rates and states, and a model fitted on the training period.
    """
    model, events = history.model, activations(history, seed)
    sampler = candidates_for(events, negatives, seed, self_loops=False)
    training = history.until(float(events.time[sampler.split.validation]))
    fit = estimate(training, rung_estimator(model.edges), threads=1)
    error = float(((fit.theta - model.theta) ** 2).sum()) if set(fit.status) == {"ok"} else np.inf
    # Half a trigger keeps an edge that was never triggered possible.
    rate = (np.bincount(training.edge, minlength=model.edges) + 0.5) / training.horizon
    return RankingTask(
        sampler,
        StateOracle(history, model.theta, model.rate),
        BestForecast(model, unit) if model.edges <= MAX_FILTER_EDGES else None,
        {
            "state": StateOracle(history, np.zeros_like(model.theta), model.rate),
            "fitted": StateOracle(history, np.nan_to_num(fit.theta, posinf=0, neginf=0), rate),
        },
        {"fitted_squared_error": error},
    )
