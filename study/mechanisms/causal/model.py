"""Causal models: which edges influence which, and how strongly (Rahman, Algorithm 1, lines 1 to 11)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from study.arrays import Bools, Floats, Ints
from study.errors import StudyError

Seed = int | np.random.SeedSequence

MAX_NODES = 200
"""Theta is dense: 19,900 edges take 3.2 GB."""
MAX_OBJECTS = 10_000
MAX_SIGMA = 1000


def edge_count(nodes: int) -> int:
    return nodes * (nodes - 1) // 2


@dataclass(frozen=True)
class Model:
    """A causal mechanism on the undirected edges between `nodes` nodes, numbered lexicographically.

    Attributes:
        theta: `theta[parent, child]` is added to the child's log-odds while the parent is on.
        rate: each edge's triggers per unit of time.
        noisy: the edges whose parents were removed.
    """

    nodes: int
    theta: Floats
    rate: Floats
    noisy: Bools

    def __post_init__(self) -> None:
        if self.theta.shape != (self.edges, self.edges) or self.rate.shape != (self.edges,):
            raise StudyError(f"theta and rate must each have one row per edge, {self.edges} in all")
        if not np.isfinite(self.theta).all():
            raise StudyError("theta must be finite")
        if not (np.isfinite(self.rate) & (self.rate > 0)).all():
            raise StudyError("rate must be positive and finite")

    @property
    def edges(self) -> int:
        return edge_count(self.nodes)

    @cached_property
    def endpoints(self) -> Ints:
        """The two nodes of each edge, lower first, shape (edges, 2)."""
        return np.column_stack(np.triu_indices(self.nodes, 1))

    @cached_property
    def support(self) -> Bools:
        """The causal graph, as `support[parent, child]`."""
        return self.theta != 0

    @property
    def density(self) -> float:
        """The share of pairs of edges that are linked."""
        return int(self.support.sum()) / max(edge_count(self.edges), 1)


def probability_for_parents(nodes: int, objects: int, parents: float) -> float:
    """The `p` at which an edge has `parents` parents in expectation, before noise removes any."""
    most = (edge_count(nodes) - 1) / 2
    if not 0 <= parents <= most:
        raise StudyError(f"parents must be between 0 and {most:g} with {nodes} nodes, not {parents:g}")
    linked = parents / most if parents else 0.0
    return math.sqrt(1 - (1 - linked) ** (1 / objects))


def _check_settings(nodes: int, objects: int, p: float, sigma: float, noise: float) -> None:
    """Refuse settings outside the generator's range, naming the first."""
    for name, value, low, high in (
        ("nodes", nodes, 2, MAX_NODES),
        ("objects", objects, 1, MAX_OBJECTS),
        ("p", p, 0, 1),
        ("sigma", sigma, 0, MAX_SIGMA),
        ("noise", noise, 0, 1),
    ):
        if not low <= value <= high:
            raise StudyError(f"{name} must be between {low} and {high:,}, not {value}")


def sample_model(
    nodes: int = 5,
    objects: int = 20,
    p: float | None = None,
    sigma: float = 1.0,
    rate: float | Sequence[float] | Floats = 0.5,
    noise: float = 0.0,
    seed: Seed = 0,
    *,
    parents: float | None = None,
) -> Model:
    """Draw a causal model.

    Each edge holds each of `objects` objects with probability `p` (0.5 unless given). Edges that share
    one are linked, a fair coin orients the link, and its weight is normal with deviation `sigma`. A share
    `noise` of the edges, rounded down, lose their parents. `rate` is one trigger rate or one per edge.
    `parents`, the expected number per edge, may be given in place of `p`.
    """
    if p is not None and parents is not None:
        raise StudyError("give p or parents, not both")
    p = 0.5 if p is None else p
    _check_settings(nodes, objects, p, sigma, noise)
    if parents is not None:
        p = probability_for_parents(nodes, objects, parents)
    edges = edge_count(nodes)
    rates = np.array(rate, dtype=np.float64)
    if rates.shape not in ((), (edges,)):
        raise StudyError(f"rate must be one number or one per edge ({edges}), not {rates.size}")

    rng = np.random.default_rng(seed)
    holds = (rng.random((edges, objects)) < p).astype(np.float32)
    first, second = np.nonzero(np.triu(holds @ holds.T > 0, 1))
    forward = rng.random(len(first)) < 0.5
    theta = np.zeros((edges, edges))
    theta[np.where(forward, first, second), np.where(forward, second, first)] = rng.normal(
        0, sigma, len(first)
    )

    # In floating point 0.41 * 300 falls just short of 123.
    noisy = rng.permutation(edges) < math.floor(Fraction(noise).limit_denominator(10**9) * edges)
    theta[:, noisy] = 0
    return Model(nodes, theta, np.broadcast_to(rates, edges).copy(), noisy)
