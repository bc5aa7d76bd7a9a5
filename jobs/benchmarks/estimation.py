"""Simulation against a NumPy loop, and per-edge fits against scikit-learn, glum and statsmodels.

Both sides get one core. Our time covers grouping, the separation check and standard errors. The peers are
handed their designs ready made, skip the edges that have no estimate, and stop at the loosest tolerance
that brings them within ACCURACY of our answer.
"""

import math
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression
from statsmodels.api import Logit
from threadpoolctl import threadpool_limits

import study
from jobs.benchmarks.timing import Row, best_seconds, require_agreement
from study.arrays import Floats
from study.mechanisms.causal.estimators import Fit, fit_edges, reduce_history
from study.mechanisms.causal.methods import parse_method
from study.mechanisms.causal.model import Model
from study.mechanisms.causal.simulation import History

ACCURACY = 1e-4
"""The largest difference allowed in any coefficient. Ours are good to about 1e-8."""
TRIAL_EDGES = 3
"""How many edges the contest between the peers' solvers is held on."""

Solver = Callable[[Floats, Floats, float], Floats]
Regression = tuple[Floats, Floats, Floats]
"""States, outcomes and our estimate."""


def _scikit_learn(solver: str, x: Floats, y: Floats, tol: float) -> Floats:
    model = LogisticRegression(C=np.inf, fit_intercept=False, solver=solver, tol=tol, max_iter=1000)
    return model.fit(x, y).coef_[0]


def _glum(x: Floats, y: Floats, tol: float) -> Floats:
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, fit_intercept=False, gradient_tol=tol)
    return model.fit(x, y).coef_


def _statsmodels(x: Floats, y: Floats, tol: float) -> Floats:
    return Logit(y, x, check_rank=False).fit(method="newton", tol=tol, disp=False, skip_hessian=True).params


PEERS: dict[str, Solver] = {
    **{
        f"scikit-learn {name}": partial(_scikit_learn, name)
        for name in ("newton-cholesky", "newton-cg", "lbfgs")
    },
    "glum": _glum,
    "statsmodels newton": _statsmodels,
}


def _numpy_loop(model: Model, edge: np.ndarray, draws: Floats) -> tuple[np.ndarray, Floats]:
    """Algorithm 1 with one NumPy call per trigger, and everything else kept out of the loop."""
    columns, state, chances = model.theta.T.copy(), np.zeros(model.edges), []
    for child, draw in zip(edge.tolist(), draws.tolist(), strict=True):
        chance = 1 / (1 + math.exp(-columns[child].dot(state)))
        state[child] = draw < chance
        chances.append(chance)
    probability = np.array(chances)
    return draws < probability, probability


def _numpy_simulation(model: Model, horizon: float) -> tuple[Floats, np.ndarray, np.ndarray, Floats]:
    rng = np.random.default_rng(0)
    count = rng.poisson(model.rate.sum() * horizon)
    time, edge = np.sort(rng.uniform(0, horizon, count)), rng.integers(model.edges, size=count)
    return time, edge, *_numpy_loop(model, edge, rng.random(count))


def _simulation_row(work: str, model: Model, horizon: float) -> Row:
    history = study.simulate(model, horizon)
    # Draws of 0 and 1 steer the loop along our history, where it must find the same probabilities.
    _, probability = _numpy_loop(model, history.edge, 1.0 - history.outcome)
    require_agreement(np.allclose(probability, history.probability, rtol=0, atol=1e-10), work)
    ours = best_seconds(lambda: study.simulate(model, horizon), 20)
    peer = best_seconds(lambda: _numpy_simulation(model, horizon), 3)
    return Row(work, "NumPy loop over triggers", ours, peer)


def _our_fit(history: History) -> Fit:
    return fit_edges(reduce_history(history), parse_method("mle"), range(history.model.edges))


def _regressions(history: History, most: int) -> list[Regression]:
    """The first `most` edges that have an estimate."""
    fit, edges = _our_fit(history), history.model.edges
    chosen = [edge for edge in range(edges) if fit.status[edge] == "ok"][:most]
    state, before = np.zeros(edges), {edge: [] for edge in chosen}
    for edge, outcome in zip(history.edge.tolist(), history.outcome.tolist(), strict=True):
        if edge in before:
            before[edge].append(state.copy())
        state[edge] = outcome
    return [(np.array(before[e]), history.outcome[history.edge == e] * 1.0, fit.theta[:, e]) for e in chosen]


def _tuned(solver: Solver, regression: Regression) -> Callable[[], Floats] | None:
    x, y, ours = regression
    for tol in 10.0 ** -np.arange(2, 13):
        if np.abs(solver(x, y, tol) - ours).max() < ACCURACY:
            return partial(solver, x, y, tol)
    return None


def _peer_seconds(solver: Solver, regressions: list[Regression]) -> float:
    calls = [_tuned(solver, regression) for regression in regressions]
    return sum(best_seconds(call, 3) if call else math.inf for call in calls)


def _fit_row(work: str, histories: list[History], timed_edges: int) -> Row:
    """The peer is timed on `timed_edges` edges of each history, and scaled to all that have an estimate."""
    regressions = [one for history in histories for one in _regressions(history, timed_edges)]
    trial = regressions[:: len(regressions) // TRIAL_EDGES]
    peer = min(PEERS, key=lambda name: _peer_seconds(PEERS[name], trial))
    seconds = _peer_seconds(PEERS[peer], regressions)
    require_agreement(seconds < math.inf, work)
    fitted = sum(_our_fit(history).status.count("ok") for history in histories)
    ours = sum(best_seconds(partial(_our_fit, history), 3) for history in histories)
    return Row(work, peer, ours / len(histories), seconds * fitted / len(regressions) / len(histories))


def rows() -> list[Row]:
    def history(nodes: int, **settings: float) -> History:
        return study.simulate(study.sample_model(nodes, **settings), 10_000, seed=1)

    grid = [(p, sigma) for p in (0.2, 0.5) for sigma in (1, 2, 2.5, 3, 4, 5)]
    paper = [history(5, p=p, sigma=sigma, seed=seed) for seed, (p, sigma) in enumerate(grid)]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return [
            _simulation_row("Simulate 5 nodes, 50,000 triggers", study.sample_model(5, sigma=2), 10_000),
            _simulation_row("Simulate 50 nodes, 610,000 triggers", study.sample_model(50, parents=3), 1000),
            _fit_row("Fit 10 edges, mean over the paper's grid", paper, 10),
            _fit_row("Fit 45 edges", [history(10, parents=5)], 45),
            _fit_row("Fit 190 edges", [history(20, parents=5)], 12),
        ]
