"""Trials of a user's estimator or mechanism, before it is trusted with a long run."""

import inspect
from typing import Any

import numpy as np

from study.errors import StudyError
from study.mechanisms.causal.estimators import estimate
from study.mechanisms.causal.methods import ESTIMATOR
from study.mechanisms.causal.model import sample_model
from study.mechanisms.causal.simulation import History, simulate
from study.mechanisms.protocol import Cell
from study.mechanisms.registry import make_mechanism, resolve_mechanism
from study.prediction.registry import PREDICTOR
from study.resolver import PartSource
from study.scoring.blocks import mean_and_error, time_blocks
from study.scoring.losses import Distribution
from study.scoring.optimum import SCHEDULE, TIES, RankingTask
from study.scoring.scorer import Columns, score_queries
from study.streams.queries import Chunk

_MOST_ERRORS = 5
"""Standard errors by which an oracle's loss may differ from its entropy."""


def role_of(name: str) -> str:
    """ "predictor", "estimator" or "mechanism", from what the name leads to."""
    bare = name.partition("(")[0].strip()
    for role in (PREDICTOR, ESTIMATOR):
        if bare in role.built_ins:
            return role.noun
    if not (part := resolve_mechanism(name)).own:
        return "mechanism"
    target = part.load()
    if hasattr(target, "simulate") or not (callable(target) or hasattr(target, "score")):
        return "mechanism"
    if isinstance(target, type) or hasattr(target, "score"):
        return "predictor"
    words = list(inspect.signature(target).parameters.values())
    takes_counts = len(words) >= 3 and words[2].default is words[2].empty and words[0].name != "rng"
    return "estimator" if takes_counts else "mechanism"


def check_estimator(estimator: PartSource, /, **settings: Any) -> list[str]:
    """Try an estimator on a small, regular history, where maximum likelihood does well.

    Args:
        estimator: a `function(states, trials, successes)`, itself or as "module:name".
        settings: passed to it as keywords.

    Returns:
        What was found to hold, one phrase for each check.

    Raises:
        StudyError: at the first check that fails, with its usual cause.

    Example:
        >>> study.check_estimator("least_squares:least_squares")
    """
    part = ESTIMATOR.resolve(estimator, **settings)
    model = sample_model(nodes=4, p=0.5, sigma=1.0)
    history = simulate(model, 4000)
    fit = estimate(history, part)
    if set(fit.status) != {"ok"}:
        raise StudyError(f"{part.name} gave coefficients that are not finite where the estimate exists")
    if not np.allclose(estimate(history, part).theta, fit.theta):
        raise StudyError(f"{part.name} gave different estimates for the same data: fix the seed of its draws")
    error, size = float(((fit.theta - model.theta) ** 2).sum()), float((model.theta**2).sum())
    if error > size:
        raise StudyError(
            f"{part.name} is further from the truth than all zeros are: "
            "its arguments are states, trials and successes, and its result the log-odds of a success"
        )
    return [
        "one finite coefficient per edge",
        "the same estimates in a second run",
        f"squared error {error:.3g}, where all zeros would have {size:.3g}",
    ]


def check_mechanism(mechanism: PartSource, /, **values: Any) -> list[str]:
    """Draw one history of a mechanism twice and, for an event stream, hold its oracle to the draws.

    Args:
        mechanism: a `function(rng, ...)`, a model, or "module:name".
        values: for its grid keys. The others take their defaults.

    Returns:
        What was found to hold, one phrase for each check.

    Raises:
        StudyError: at the first check that fails, with its usual cause.

    Example:
        >>> study.check_mechanism("sticky:sticky", stay=0.8)
    """
    part = resolve_mechanism(mechanism)
    made = make_mechanism(part, values)
    grid = made.grid(values)
    made.layout(grid)
    first, second = (made.realise(Cell(0, next(made.points(grid)), 0, 0)) for _ in range(2))
    histories = first.replayed(), second.replayed()
    drawn = [own.triggers if isinstance(own, History) else own.to_frame() for own in histories]
    if not drawn[0].equals(drawn[1]):
        raise StudyError(f"{part.name} gave different histories for one seed: draw all randomness from rng")
    if isinstance(histories[0], History):
        return ["a study.Model, to which every estimator applies", "the same history in a second run"]
    return ["the same events in a second run", *_check_oracle(first.task("all"), part.name)]


def _check_oracle(task: RankingTask, name: str) -> list[str]:
    """If the scores are the true log-probabilities, the realised loss equals their entropy on average."""

    def losses(chunk: Chunk, scores: Any) -> dict[str, Columns]:
        law = Distribution(scores[name], chunk.queries.offsets)
        return {name: {"entropy": law.entropy, "loss": -law.log[chunk.positive]}}

    events = task.sampler.events
    chunks = (chunk for part in ("validation", "test") for chunk in task.sampler.chunks(part, SCHEDULE))
    rows = score_queries({name: task.oracle}, events, chunks, ties=TIES, measure=losses)[name]
    gap, error = mean_and_error(rows["loss"] - rows["entropy"], time_blocks(events.time[rows["query"]]))
    entropy, loss = rows["entropy"].mean(), rows["loss"].mean()
    if not abs(gap) <= _MOST_ERRORS * error + 1e-9:
        raise StudyError(
            f"the oracle of {name} expects a loss of {entropy:.3f} nats and has {loss:.3f}: "
            "its scores must be the logarithms of the probabilities that simulate draws with"
        )
    return [f"the oracle's loss, {loss:.3f} nats, equals its entropy, {entropy:.3f}, within error"]
