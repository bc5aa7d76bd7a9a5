"""Laws with constant weights, as a design's grid gives them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from study.arrays import Floats
from study.mechanisms.copying.model import CopyingModel, CopyRule, Mixture, Setting

RULES = ("repeat", "reply", "popular", "active", "sequence", "closure", "new")
MEMORIES = {"repeat": 0.8, "reply": 0.7, "popular": 0.999, "active": 0.99, "sequence": 1.0}
ROUNDING = 1e-9
"""Weights that sum to within this of 1 leave nothing to the uniform draw."""

_BURST_MEMORY = 0.9
_GAP_DEVIATION = 1.5
"""Of a gap's logarithm."""
_SHORTEST_GAP = 1e-3


def destination_weights(point: Mapping[str, Any]) -> dict[CopyRule, float]:
    """Every rule's weight at a grid point, the uniform draw's last."""
    weights = {CopyRule(name, point.get(f"{name}_memory", 1.0)): point[name] for name in RULES}
    left = 1 - sum(weights.values())
    return weights | {CopyRule("uniform"): left if left > ROUNDING else 0.0}


def plain_model(point: Mapping[str, Any], seed: int) -> CopyingModel:
    """The seed is for the times."""
    # Recent sources make bursts, all past sources make hubs, and recent destinations get their turn to reply.
    source = {
        CopyRule("active", _BURST_MEMORY): 0.5 if point["sources"] else 0.3,
        CopyRule("active"): 0.4,
        CopyRule("popular", _BURST_MEMORY): 0.0 if point["sources"] else 0.2,
        CopyRule("new"): 0.05,
        CopyRule("uniform"): 0.05,
    }
    setting = Setting(point["nodes"], point["sources"], _bursty_times(point["events"], seed))
    return CopyingModel(setting, Mixture.constant(source), Mixture.constant(destination_weights(point)))


def _bursty_times(events: int, seed: int) -> Floats:
    """Log-normal gaps, with a floor that rounding cannot close."""
    gaps = np.random.default_rng(seed).standard_normal(events, np.float32)
    gaps *= _GAP_DEVIATION
    return np.exp(gaps, out=gaps).clip(min=_SHORTEST_GAP, out=gaps).cumsum(dtype=np.float64)
