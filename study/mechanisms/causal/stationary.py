"""The exact long-run law of a small model, which needs no simulation."""

from dataclasses import dataclass

import numpy as np

from study.arrays import Floats
from study.errors import StudyError
from study.mechanisms.causal.model import Model
from study.mechanisms.causal.simulation import TABLED_EDGES, expit

_BLOCK = 64


@dataclass(frozen=True)
class Stationary:
    """What a model does in the long run.

    Attributes:
        law: the share of time spent in each state, shape (2**edges,). Bit j of a state is edge j.
        on: the share of time that each edge is on.
        entropy: the expected entropy of a trigger's outcome, in nats per trigger.
        information: each child's Fisher information per unit of time, shape (child, edges, edges).
            Over a horizon T, Rahman's J is T times this.
    """

    law: Floats
    on: Floats
    entropy: float
    information: Floats


def stationary(model: Model) -> Stationary:
    """The stationary law, entropy and information of a model of up to 5 nodes.

    The states form a Markov chain in which edge i turns on at `rate[i] * p` and off at `rate[i] * (1 - p)`.

    Args:
        model: from `sample_model`, or your own `Model`.

    Returns:
        The `law` over states, each edge's share of time `on`, the `entropy` and the `information`.

    Raises:
        StudyError: for more than 5 nodes, or weights so large that the law overflows.

    Example:
        >>> study.stationary(study.sample_model(sigma=2.0)).entropy
    """
    if model.edges > TABLED_EDGES:
        raise StudyError(f"the exact law takes at most 5 nodes, not {model.nodes}: simulate a long history")
    state, bit = np.arange(1 << model.edges)[:, None], 1 << np.arange(model.edges)
    states = (state & bit != 0) * 1.0
    logits = states @ model.theta
    on, off = expit(logits), expit(-logits)
    rates = np.zeros((len(state), len(state)))
    rates[state, state ^ bit] = model.rate * np.where(states, off, on)
    law = _balance(rates)
    entropies = on * np.logaddexp(0, -logits) + off * np.logaddexp(0, logits)
    weights = (law[:, None] * model.rate * on * off).T
    information = (states.T * weights[:, None, :]) @ states
    return Stationary(law, law @ states, float(law @ entropies @ model.rate / model.rate.sum()), information)


@np.errstate(all="ignore")
def _balance(rates: Floats) -> Floats:
    """The stationary law by the elimination of Grassmann, Taksar and Heyman, which overwrites `rates`.

    It never subtracts, so it keeps its digits where strong influences all but split the chain in two.
    There a general linear solver returns negative probabilities.
    """
    for end in range(len(rates), 1, -_BLOCK):
        start = max(end - _BLOCK, 1)
        for last in range(end - 1, start - 1, -1):
            gone = slice(last + 1, end)
            rates[last, :last] += rates[last, gone] @ rates[gone, :last]
            rates[:last, last] += rates[:last, gone] @ rates[gone, last]
            rates[:last, last] /= rates[last, :last].sum()
        rates[:start, :start] += rates[:start, start:end] @ rates[start:end, :start]
    law = np.ones(len(rates))
    for state in range(1, len(rates)):
        law[state] = law[:state] @ rates[:state, state]
    if not np.isfinite(law.sum()):
        raise StudyError("theta is so large that the exact law overflows: use a smaller sigma")
    return law / law.sum()
