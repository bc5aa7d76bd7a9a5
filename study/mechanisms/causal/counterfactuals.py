"""Two checks that a predictor learned the mechanism: train it on another, and shuffle the test times."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from study.mechanisms.causal.model import Model, Seed
from study.mechanisms.causal.oracles import StateOracle, activations
from study.mechanisms.causal.simulation import History, simulate
from study.mechanisms.protocol import TooFewEventsError, candidates_for
from study.prediction.protocol import Predictor
from study.prediction.registry import make_predictor
from study.resolver import Part
from study.scoring.optimum import SCHEDULE, TIES, RankingTask, split_losses, temperatures
from study.scoring.scorer import score_queries
from study.streams.events import Events


def shift_mechanism(model: Model, share: float, seed: Seed) -> Model:
    """A model with the same causal graph and scale of weights, with `share` of their variance redrawn."""
    weights = model.theta[model.support]
    scale = np.linalg.norm(weights) / math.sqrt(max(len(weights), 1))
    fresh = np.random.default_rng(seed).normal(0, scale, len(weights))
    theta = np.zeros_like(model.theta)
    theta[model.support] = math.sqrt(1 - share) * weights + math.sqrt(share) * fresh
    return replace(model, theta=theta)


def after_another_mechanism(
    history: History, task: RankingTask, parts: Sequence[Part], share: float, shift_seed: int, seed: int
) -> dict[str, dict[str, Any]]:
    """Scores on the task's test events after training on a shifted model. Empty if that is too short."""
    model, events, test = history.model, task.sampler.events, task.sampler.split.test
    seeds = np.random.SeedSequence(shift_seed).spawn(3)
    other = simulate(shift_mechanism(model, share, seeds[0]), history.horizon, seeds[1])
    try:
        sampler = candidates_for(activations(other, seeds[2]), task.sampler.negatives, seed, self_loops=False)
    except TooFewEventsError:
        return {part.label: {} for part in parts}
    trained = RankingTask(sampler, StateOracle(other, other.model.theta, model.rate), None)
    predictors = _fitted(parts, trained, seed)

    past = sampler.events.head(sampler.split.test)
    spliced = Events.from_codes(
        np.concatenate([past.src, events.src[test:]]),
        np.concatenate([past.dst, events.dst[test:]]),
        np.concatenate([past.time, events.time[test:] - events.time[test - 1] + past.time[-1]]),
        events.nodes,
    )
    oracle, mistaken = (
        StateOracle(history, theta, model.rate, test - len(past))
        for theta in (model.theta, other.model.theta)
    )
    spliced = replace(spliced, official_split=sampler.split)
    tested = RankingTask(
        candidates_for(spliced, task.sampler.negatives, seed, self_loops=False),
        oracle,
        None,
        {"other": mistaken},
    )
    return {
        label: {"shift_distance": row["other_kl"], "shifted_mrr": row["mrr"], "shifted_kl": row["kl"]}
        for label, row in split_losses(tested, predictors, temperatures(trained, predictors)).items()
    }


def after_shuffling(task: RankingTask, parts: Sequence[Part], seed: int) -> dict[str, float]:
    """Each predictor's MRR when the test events are dealt out again over the test times."""
    events, order = task.sampler.events, np.arange(len(task.sampler.events))
    np.random.default_rng(seed).shuffle(order[task.sampler.split.test :])
    shuffled = replace(events, src=events.src[order], dst=events.dst[order])
    chunks = candidates_for(shuffled, task.sampler.negatives, seed, self_loops=False).chunks("test", SCHEDULE)
    rows = score_queries(_fitted(parts, task, seed), shuffled, chunks, ties=TIES)
    return {label: float(own["reciprocal_rank"].mean()) for label, own in rows.items()}


def _fitted(parts: Sequence[Part], task: RankingTask, seed: int) -> dict[str, Predictor]:
    predictors = {part.label: make_predictor(part.fresh()) for part in parts}
    for predictor in predictors.values():
        predictor.fit(task.training(seed))
    return predictors
