"""The peer of a whole study: what a careful user would write with NumPy, scikit-learn and joblib.

It neither checks for separation, nor draws figures, nor logs to MLflow.

python joblib_study.py thetas.npy results.csv
"""

import math
import sys
import time
import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy import special
from sklearn.linear_model import LogisticRegression

RATE, HORIZON = 0.5, 10_000


def simulate(theta, rng):
    """Each trigger's edge, its outcome and the state before it."""
    edges = len(theta)
    count = rng.poisson(edges * RATE * HORIZON)
    edge, draws = rng.integers(edges, size=count), rng.random(count)
    columns, state, states = list(theta.T.copy()), np.zeros(edges), np.zeros((count + 1, edges))
    for trigger, (child, draw) in enumerate(zip(edge.tolist(), draws.tolist(), strict=True), 1):
        state[child] = draw < 1 / (1 + math.exp(-columns[child].dot(state)))
        states[trigger] = state
    return edge, states[np.arange(1, count + 1), edge], states[:-1]


def one_history(theta, seed):
    rng = np.random.default_rng(seed)
    edge, outcome, states = simulate(theta, rng)
    fresh_edge, _, fresh_states = simulate(theta, rng)
    error = bound = entropy = loss = 0.0
    for child, truth in enumerate(theta.T):
        x, y, fresh = states[edge == child], outcome[edge == child], fresh_states[fresh_edge == child]
        solver = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky")
        try:
            with warnings.catch_warnings(action="ignore"):
                estimate = solver.fit(x, y).coef_[0]
            bound += np.trace(
                np.linalg.inv((x.T * (special.expit(x @ truth) * special.expit(-x @ truth))) @ x)
            )
        except ValueError:  # One class only, or singular information.
            return [math.inf] * 4
        error += ((estimate - truth) ** 2).sum()
        true_logit, logit = fresh @ truth, fresh @ estimate
        off = special.expit(-true_logit)
        entropy += (off * true_logit - special.log_expit(true_logit)).sum()
        loss += (off * logit - special.log_expit(logit)).sum()
    return error, bound, entropy / len(fresh_edge), (loss - entropy) / len(fresh_edge)


if __name__ == "__main__":
    thetas = np.load(sys.argv[1])
    # The workers start before the clock does, since the time is scaled up.
    Parallel(n_jobs=-1)(delayed(one_history)(thetas[0], seed) for seed in range(4))
    started = time.perf_counter()
    results = Parallel(n_jobs=-1)(delayed(one_history)(theta, seed) for seed, theta in enumerate(thetas))
    np.savetxt(sys.argv[2], results, delimiter=",", header="squared_error,cr_bound,entropy,kl", comments="")
    print(time.perf_counter() - started)
