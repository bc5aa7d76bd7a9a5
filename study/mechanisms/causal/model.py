"""Causal models: which edges influence which, and how strongly (Rahman, Algorithm 1, lines 1 to 11)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from study.arrays import Bools, Floats, Ints
from study.errors import StudyError

Seed = int | np.random.SeedSequence

MAX_NODES = 200
"""Theta is dense: 19,900 edges take 3.2 GB."""
MAX_OBJECTS = 10_000
MAX_SIGMA = 1000


def edge_count(nodes: int) -> int:
    return nodes * (nodes - 1) // 2


@dataclass(frozen=True, init=False, eq=False)
class Model:
    """A causal mechanism on the undirected edges between `nodes` nodes, numbered lexicographically.

    Args:
        nodes: from 2 to 200.
        theta: `theta[parent, child]` is added to the child's log-odds while the parent is on. Its shape is
            (edges, edges), and its diagonal is zero.
        rate: triggers per unit of time: one number, or one per edge.
        noisy: which edges had their parents removed. By default none.

    Raises:
        StudyError: for a wrong shape, a value that is not finite, or an edge that is its own parent.

    Example:
        >>> model = study.Model(3, [[0, 2, 0], [0, 0, -1], [0, 0, 0]])
        >>> history = study.simulate(model)
    """

    nodes: int
    theta: Floats
    rate: Floats
    noisy: Bools

    def __init__(
        self, nodes: int, theta: ArrayLike, rate: ArrayLike = 0.5, noisy: ArrayLike | None = None
    ) -> None:
        if not 2 <= nodes <= MAX_NODES:
            raise StudyError(f"nodes must be between 2 and {MAX_NODES}, not {nodes}")
        edges, weights, rates = edge_count(nodes), _numbers("theta", theta), _numbers("rate", rate)
        marks = np.zeros(edges, np.bool_) if noisy is None else np.asarray(noisy, np.bool_)
        if weights.shape != (edges, edges) or marks.shape != (edges,):
            raise StudyError(f"theta and noisy must each have one row per edge, {edges} in all")
        if rates.shape not in ((), (edges,)):
            raise StudyError(f"rate must be one number or one per edge ({edges}), not {rates.size}")
        if not np.isfinite(weights).all():
            raise StudyError("theta must be finite")
        if weights.diagonal().any():
            # From intervals, an edge's pull on itself cannot be told from its rate.
            raise StudyError("theta's diagonal must be zero: an edge cannot be its own parent")
        if not (np.isfinite(rates) & (rates > 0)).all():
            raise StudyError("rate must be positive and finite")
        vars(self).update(nodes=int(nodes), theta=weights, rate=np.full(edges, rates), noisy=marks)

    @classmethod
    def from_theta(cls, theta: ArrayLike) -> "Model":
        """The model with as many nodes as theta's size implies."""
        weights = np.atleast_1d(_numbers("theta", theta))
        nodes = math.isqrt(2 * len(weights)) + 1
        if edge_count(nodes) != len(weights):
            raise StudyError(f"theta needs a row per pair of nodes (1, 3, 6, 10, ...), not {len(weights)}")
        return cls(nodes, weights)

    @property
    def edges(self) -> int:
        return edge_count(self.nodes)

    @cached_property
    def endpoints(self) -> Ints:
        """The two nodes of each edge, lower first, shape (edges, 2)."""
        return np.column_stack(np.triu_indices(self.nodes, 1))

    @cached_property
    def edge_between(self) -> Ints:
        """The edge between any two nodes, shape (nodes, nodes). It is -1 from a node to itself."""
        edge, (u, v) = np.full((self.nodes, self.nodes), -1), self.endpoints.T
        edge[u, v] = edge[v, u] = np.arange(self.edges)
        return edge

    @cached_property
    def support(self) -> Bools:
        """The causal graph, as `support[parent, child]`."""
        return self.theta != 0

    @property
    def density(self) -> float:
        """The share of pairs of edges that are linked."""
        return int(self.support.sum()) / max(edge_count(self.edges), 1)


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        return np.asarray(values, np.float64, order="C")
    except (TypeError, ValueError):
        raise StudyError(f"{name} must be an array of numbers") from None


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

    Each edge holds each object with probability `p`. Edges that share one are linked, a fair coin orients
    the link, and its weight is normal.

    Args:
        nodes: every pair of them is an edge.
        objects, p: `p` is 0.5 unless it or `parents` is given.
        sigma: the standard deviation of the weights.
        rate: triggers per unit of time: one number, or one per edge.
        noise: the share of the edges, rounded down, that lose their parents.
        seed: the same seed gives the same model.
        parents: the expected number per edge, in place of `p`.

    Returns:
        The model, with its `theta[parent, child]`.

    Raises:
        StudyError: for a setting out of range.

    Example:
        >>> study.sample_model(nodes=5, p=0.3, sigma=2.0).theta.shape
        (10, 10)
    """
    if p is not None and parents is not None:
        raise StudyError("give p or parents, not both")
    p = 0.5 if p is None else p
    _check_settings(nodes, objects, p, sigma, noise)
    if parents is not None:
        p = probability_for_parents(nodes, objects, parents)
    edges = edge_count(nodes)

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
    return Model(nodes, theta, rate, noisy)
