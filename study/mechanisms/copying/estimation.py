"""Estimating a plain stream's weights in a study."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.errors import StudyError
from study.estimation.discovery import Z_95
from study.mechanisms.copying.model import ONE_SIDED, CopyingModel, CopyRule, Setting
from study.mechanisms.copying.weights import covariance, most_likely
from study.mechanisms.protocol import Problem
from study.resolver import Part, Role
from study.results.parts import Records

_KNOWN, _ALL = "mle", "mle:all"
ESTIMATOR = Role("estimator", dict.fromkeys((_KNOWN, _ALL), "study.mechanisms.copying.weights:most_likely"))


def require_built_in(estimator: Part) -> None:
    if estimator.own:
        raise StudyError(
            f"methods.estimators: {estimator.label} fits one edge of a causal graph, and the copying "
            f"mechanism has no such edges: use {_KNOWN} or {_ALL}"
        )
    estimator.bound(None)


def estimated_rules(estimator: Part, weights: dict[CopyRule, float], two_sided: bool) -> list[CopyRule]:
    """`mle` is told which rules are on. `mle:all` is not, so the truth may lie on its boundary."""
    if estimator.name == _KNOWN:
        return [rule for rule, weight in weights.items() if weight > 0]
    return [rule for rule in weights if not (two_sided and rule.name in ONE_SIDED)]


class WeightFit(NamedTuple):
    weights: Floats
    standard_errors: Floats


@dataclass(frozen=True)
class WeightProblem(Problem):
    """A stream and the rules to weigh. Their chances are many times its size, so they do not travel."""

    setting: Setting
    rules: Sequence[CopyRule]
    src: Codes
    dst: Codes

    def chances(self) -> Floats:
        return self.setting.chances(self.rules, self.src, self.dst, np.arange(len(self.src)))[1]

    def fit(self, piece: int = 0, pieces: int = 1) -> WeightFit:
        chances = self.chances()
        weights = most_likely(chances)
        return WeightFit(weights, np.sqrt(np.diag(covariance(chances, weights))))


def assess_weights(model: CopyingModel, problem: WeightProblem, fit: WeightFit, seed: int) -> Records:
    """The error beside its bound, and the losses, in nats per event, on a fresh stream drawn from `seed`.

    Weights that the stream cannot tell apart have no estimate: their error is infinite, like their bound.
    """
    true_weights = dict(zip(model.destination.rules, model.destination.weights[0], strict=True))
    truth = np.array([true_weights.get(rule, 0.0) for rule in problem.rules])
    exists, error = bool(np.isfinite(fit.standard_errors).all()), fit.weights - truth
    fresh = model.simulate(seed)
    held_out = WeightProblem(problem.setting, problem.rules, fresh.src, fresh.dst).chances()
    true_chance = held_out @ truth
    ratio = held_out @ fit.weights / true_chance
    row: dict[str, Any] = {
        "coefficients": len(truth),
        "covered": int(np.count_nonzero(np.abs(error) <= Z_95 * fit.standard_errors)) if exists else 0,
        "squared_error": float(error @ error) if exists else math.inf,
        "cr_bound": float(np.trace(covariance(problem.chances(), truth))),
        "entropy": float(-np.log(true_chance).mean()),
        # The ratio's mean is 1, so adding it keeps the KL's expectation and takes away most of its noise.
        "kl": float((ratio - 1 - np.log(ratio)).mean()) if exists else math.inf,
        "on_boundary": bool((truth == 0).any()),
    }
    return {"estimation": [row], "coefficients": [{"error": error.tolist()}]}
