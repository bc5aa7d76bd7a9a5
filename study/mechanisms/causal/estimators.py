"""Estimates of a whole causal model, edge by edge."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from study.arrays import Bools, Floats, Ints
from study.estimation.problems import TABLED_EDGES, Problems, reduce_flips, reduce_triggers
from study.estimation.sparse import fit_sparse
from study.mechanisms.causal.methods import Method, check_size, parse_method
from study.mechanisms.causal.simulation import History
from study.mechanisms.protocol import Problem
from study.resolver import PartSource
from study.threads import one_blas_thread, thread_count


@dataclass(frozen=True)
class Fit:
    """Estimates for some child edges, one in each column.

    Attributes:
        theta: `theta[parent, child]`. NaN where the estimate does not exist.
        standard_error: of each entry. Zero for one that was held at zero rather than estimated.
        estimated: which entries the method had to estimate; for `sparse`, the parents that it chose.
        strength: the evidence for each link: |z|, or from `sparse` a measure that covers the links left out.
        status: for each child, "ok", "separated", "singular" or "unconverged".
        separated: for each child, whether the unpenalised likelihood is separated, whatever the method.
        rate, rate_error: each child's trigger rate and its standard error. NaN except from `intervals`.
    """

    theta: Floats
    standard_error: Floats
    estimated: Bools
    strength: Floats
    status: list[str]
    separated: Bools
    rate: Floats
    rate_error: Floats

    @classmethod
    def join(cls, parts: Sequence["Fit"]) -> "Fit":
        """One fit from those of consecutive ranges of edges."""
        if len(parts) == 1:
            return parts[0]
        names = [field.name for field in fields(cls) if field.name != "status"]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names}
        return cls(status=[status for part in parts for status in part.status], **arrays)


def reduce_history(history: History, data: str = "triggers") -> Problems:
    """The problems posed by a history's "triggers", or by its "intervals" alone."""
    edges = history.model.edges
    if data == "triggers":
        return reduce_triggers(history.edge, history.outcome, edges)
    flipped = np.flatnonzero(history.flipped)
    dwell = np.diff(history.time[flipped], prepend=0.0, append=history.horizon)
    return reduce_flips(history.edge[flipped], history.outcome[flipped], dwell, edges, len(history))


def candidate_parents(method: Method, edges: int, edge: int, support: Bools | None) -> Ints:
    """The columns of `edge`'s regression. `support` marks its true parents, if they are known."""
    columns = np.arange(edges) if support is None else np.flatnonzero(support)
    # Flips cannot tell an edge's pull on itself from its trigger rate.
    return columns[columns != edge] if method.data == "intervals" else columns


def fit_edges(problems: Problems, method: Method, edges: range, support: Bools | None = None) -> Fit:
    """Fit the child `edges`. If the method knows the support, `support` holds its columns for them.

    Each edge is fitted alone, so the result does not depend on how the edges are shared out.
    """
    # A child's entries lie together in memory.
    shape = (len(edges), problems.edges)
    theta, variance, strength = np.zeros(shape), np.zeros(shape), np.zeros(shape)
    estimated = np.zeros(shape, np.bool_)
    fits, fit_edge = [], method.edge_fitter()
    for index, (edge, design) in enumerate(zip(edges, problems.designs(edges), strict=True)):
        if method.selects:
            columns, fit, strength[index] = fit_sparse(design, edge, problems.edges)
        else:
            known = None if support is None else support[:, index]
            columns = candidate_parents(method, problems.edges, edge, known)
            fit = fit_edge(design.rows(columns))
        theta[index][columns], variance[index][columns] = fit.theta, fit.variance
        estimated[index][columns] = True
        fits.append((fit.status, fit.separated, fit.rate, fit.rate_error))
    error = np.sqrt(variance, out=variance)
    if not method.selects:
        with np.errstate(divide="ignore", invalid="ignore"):
            np.divide(np.abs(theta), error, out=strength, where=estimated)
    status, *per_child = zip(*fits, strict=True) if fits else ((),) * 4
    return Fit(theta.T, error.T, estimated.T, strength.T, list(status), *map(np.array, per_child))


@dataclass(frozen=True)
class EdgeProblems(Problem):
    """One method's per-edge problems on one history. It holds no truth, but for a known support."""

    method: Method
    problems: Problems
    support: Bools | None

    def fit(self, piece: int = 0, pieces: int = 1) -> Fit:
        edges = self.problems.edges
        start, stop = edges * piece // pieces, edges * (piece + 1) // pieces
        support = None if self.support is None else self.support[:, start:stop]
        return fit_edges(self.problems, self.method, range(start, stop), support)


def estimate(
    history: History, method: PartSource = "mle", *, threads: int | None = None, **settings: Any
) -> Fit:
    """Estimate theta from a history.

    Args:
        history: from `simulate` or `replay`.
        method: "mle" (Rahman, Eq. 16), "firth", "ridge", "sparse" or "intervals", which sees no triggers.
            With the suffix ":known", each edge is fitted on its true parents only. Or your own
            `function(states, trials, successes)`, itself or as "module:name".
        threads: all cores by default, for a built-in method past 12 edges. The result does not depend on it.
        settings: passed to the estimator, such as `scale` for "ridge".

    Returns:
        `theta` with its standard errors, and each edge's `status`. An estimate that does not exist is NaN.

    Raises:
        StudyError: for an unknown method or setting, or a history past the method's limits.

    Example:
        >>> fit = study.estimate(history, "ridge", scale=1.0)
    """
    parsed, model = parse_method(method, **settings), history.model
    check_size(parsed, model.edges, len(history))
    support = model.support if parsed.known_support else None
    problem = EdgeProblems(parsed, reduce_history(history, parsed.data), support)
    pieces = 1 if parsed.part.own or model.edges <= TABLED_EDGES else min(thread_count(threads), model.edges)
    if pieces == 1:
        return problem.fit()
    with one_blas_thread, ThreadPoolExecutor(pieces) as pool:
        return Fit.join(list(pool.map(problem.fit, range(pieces), [pieces] * pieces)))
