"""The Cramér-Rao bound on the summed squared error of theta (Rahman, Eq. 17)."""

import math

import numpy as np

from study.errors import StudyError
from study.estimation.algebra import SAFE_PIVOT, gram, invert, write_sums
from study.estimation.edges import has_full_rank
from study.estimation.likelihood import chances, trigger_information
from study.estimation.problems import Problems
from study.mechanisms.causal.estimators import candidate_parents, reduce_history
from study.mechanisms.causal.methods import Method, check_size, parse_method
from study.mechanisms.causal.model import Model
from study.mechanisms.causal.simulation import History
from study.resolver import PartSource


def cramer_rao(model: Model, history: History, method: PartSource = "mle") -> float:
    """The bound that matches `method`, at the true theta and the states that `history` visited.

    Args:
        model: the truth.
        history: from `simulate` or `replay`.
        method: as in `estimate`. It says what is seen: "intervals" sees no triggers, and "sparse" gets the
            bound for a known support.

    Returns:
        The least summed squared error that an unbiased estimator can expect. It is infinite if any edge's
        information is singular.

    Raises:
        StudyError: if model and history differ in size, or are past the method's limits.

    Example:
        >>> study.cramer_rao(model, history, "mle")
    """
    parsed = parse_method(method)
    if model.edges != history.model.edges:
        raise StudyError(f"the model has {model.edges} edges and the history {history.model.edges}")
    check_size(parsed, model.edges, len(history))
    return bound(model, reduce_history(history, parsed.data), parsed)


def bound(model: Model, problems: Problems, method: Method) -> float:
    """The sum over edges of the trace of the inverse information."""
    total = 0.0
    for edge, design in enumerate(problems.designs(range(model.edges))):
        support = model.support[:, edge] if method.few_columns else None
        rows = design.rows(candidate_parents(method, model.edges, edge, support))
        logits = design.logits(model.theta[:, edge])
        if method.data == "triggers":
            information = trigger_information(rows.states, rows.exposure, logits)
        else:
            flip, stay, _ = chances(rows.sign * logits)
            expected = model.rate[edge] * rows.exposure * flip
            # The rate is unknown too, which costs the part of the information that it shares with theta.
            write_sums(rows.states, expected * stay * rows.sign, shared := np.empty(len(rows.states)))
            information = gram(rows.states, expected * stay**2) - np.outer(shared, shared) / expected.sum()
        covariance, pivot = invert(information)
        if pivot == 0 or (pivot < SAFE_PIVOT and not has_full_rank(rows)):
            return math.inf
        total += covariance.trace()
    return float(total)
