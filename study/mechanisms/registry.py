"""Mechanisms by name."""

from collections.abc import Mapping
from typing import Any

from study.mechanisms.protocol import Mechanism
from study.resolver import Part, PartSource, Role

DEFAULT_MECHANISM = "causal"
DEFAULT_DESIGN = {"name": "paper", "methods": {"estimators": ["mle", "firth"]}}
"""The first paper's study."""

MECHANISM = Role(
    "mechanism",
    {
        "causal": "study.mechanisms.causal.mechanism:causal",
        "copying": "study.mechanisms.copying.mechanism:Copying",
    },
)


def resolve_mechanism(source: PartSource) -> Part:
    return MECHANISM.resolve(source)


def make_mechanism(part: Part, given_grid: Mapping[str, Any]) -> Mechanism:
    """A user's own is drawn once, at the first point of `given_grid`, to see what kind it is."""
    if not part.own:
        return part.bound()()
    from study.mechanisms.own import own_mechanism

    return own_mechanism(part, given_grid)
