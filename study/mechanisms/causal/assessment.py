"""Scoring a fit against the truth: one row of the estimation table."""

import math
from typing import Any

import numpy as np

from study.arrays import Floats
from study.estimation.discovery import Z_95, discovery_scores, select_links
from study.estimation.likelihood import trigger_losses
from study.estimation.problems import Problems
from study.mechanisms.causal.bounds import bound
from study.mechanisms.causal.estimators import Fit
from study.mechanisms.causal.methods import Method
from study.mechanisms.causal.model import Model


def held_out_losses(model: Model, theta: Floats, held_out: Problems) -> tuple[float, float]:
    """The entropy of the held-out triggers and theta's KL divergence on them, in nats per trigger."""
    entropy = divergence = 0.0
    for edge, design in enumerate(held_out.designs(range(model.edges))):
        truth, estimate = design.logits(model.theta[:, edge]), design.logits(theta[:, edge])
        losses = trigger_losses(design.exposure, truth, estimate)
        entropy, divergence = entropy + losses[0], divergence + losses[1]
    return entropy / held_out.triggers, divergence / held_out.triggers


def assess(model: Model, problems: Problems, fit: Fit, method: Method, held_out: Problems) -> dict[str, Any]:
    """The estimation table's columns for a fit of all edges. `held_out` holds a fresh history's triggers.

    If any edge has no estimate, squared error and KL are infinite, and that edge covers and discovers
    nothing. With a known support there is nothing to discover, so those scores are left out.
    """
    exists = np.array([status == "ok" for status in fit.status])
    failed = len(exists) - int(np.count_nonzero(exists))
    usable = fit.estimated & exists
    error = fit.theta - model.theta
    row: dict[str, Any] = {
        "triggers": problems.triggers,
        "coefficients": int(np.count_nonzero(fit.estimated)),
        "covered": int(np.count_nonzero(np.abs(error[usable]) <= Z_95 * fit.standard_error[usable])),
        "separated_edges": int(np.count_nonzero(fit.separated)),
        "failed_edges": failed,
        "squared_error": math.inf if failed else float(np.square(error, out=error).sum()),
        "cr_bound": bound(model, problems, method),
        "held_out_triggers": held_out.triggers,
    }
    del error
    if held_out.triggers:
        row["entropy"], row["kl"] = held_out_losses(model, model.theta if failed else fit.theta, held_out)
    if failed:
        row["kl"] = math.inf
    if not method.known_support:
        with np.errstate(divide="ignore", invalid="ignore"):
            z = np.divide(fit.theta, fit.standard_error, out=np.zeros_like(fit.theta), where=usable)
        row |= discovery_scores(fit.strength, select_links(z), model)
    return row
