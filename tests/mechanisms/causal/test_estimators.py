import pickle
from dataclasses import fields

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.linear_model import LogisticRegression
from statsmodels.api import Logit

import study
from study.mechanisms.causal.assessment import assess
from study.mechanisms.causal.estimators import Fit, fit_edges, reduce_history
from study.mechanisms.causal.graphs import graph_layout
from study.mechanisms.causal.methods import ESTIMATOR, check_size, parse_method

# Few edges are counted by state. Many are replayed from a log, here across two words of packed states.
sizes = pytest.mark.parametrize("nodes", [5, 9])
METHODS = list(ESTIMATOR.built_ins)


def regular_history(nodes, horizon=3000, seed=1):
    return study.simulate(study.sample_model(nodes, parents=2, sigma=1), horizon, seed)


def states_before(history):
    """One row for each trigger, and a last one for the final state."""
    states = np.zeros((len(history) + 1, history.model.edges))
    for trigger, (edge, outcome) in enumerate(zip(history.edge, history.outcome, strict=True)):
        states[trigger + 1] = states[trigger]
        states[trigger + 1, edge] = outcome
    return states


def regressions(history, edges):
    states = states_before(history)[:-1]
    return [(edge, states[history.edge == edge], history.outcome[history.edge == edge]) for edge in edges]


def assessed(history, name, held_out=None):
    method = parse_method(name)
    problems, fresh = reduce_history(history, method.data), reduce_history(held_out or history)
    return assess(history.model, problems, study.estimate(history, name), method, fresh)


@sizes
@pytest.mark.parametrize(("method", "strength"), [("mle", np.inf), ("ridge", 2.5**2)])
def test_estimates_match_scikit_learn(nodes, method, strength):
    history = regular_history(nodes)
    fit = study.estimate(history, method)
    peer = LogisticRegression(C=strength, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    for edge, x, y in regressions(history, [0, 4, history.model.edges - 1]):
        np.testing.assert_allclose(fit.theta[:, edge], peer.fit(x, y).coef_[0], rtol=0, atol=1e-7)


@sizes
@pytest.mark.parametrize("method", ["mle", "mle:known"])
def test_standard_errors_match_statsmodels_and_the_bound_matches_equation_17(nodes, method):
    history = regular_history(nodes)
    model, fit, bound = history.model, study.estimate(history, method), 0
    for edge, x, y in regressions(history, range(model.edges)):
        columns = model.support[:, edge] | (method == "mle")
        assert (fit.estimated[:, edge] == columns).all()
        assert not fit.theta[~columns, edge].any()
        x, p = x[:, columns], history.probability[history.edge == edge]
        bound += np.linalg.inv(x.T * p * (1 - p) @ x).trace()
        if edge < 4 and columns.any():
            np.testing.assert_allclose(fit.standard_error[columns, edge], Logit(y, x).fit(disp=0).bse, 1e-6)
    assert study.cramer_rao(model, history, method) == pytest.approx(bound)


def test_firth_maximises_the_penalised_likelihood_where_the_mle_does_not_exist():
    history = study.simulate(study.sample_model(4, sigma=5, seed=3), 600)
    fit, mle = study.estimate(history, "firth"), study.estimate(history)
    assert "separated" in mle.status
    assert fit.separated.tolist() == [status == "separated" for status in mle.status]
    for edge, x, y in regressions(history, range(6)):

        def loss(theta, x=x, y=y):
            z = x @ theta
            information = x.T * expit(z) * expit(-z) @ x
            return -log_expit(np.where(y, z, -z)).sum() - np.linalg.slogdet(information)[1] / 2

        direct = minimize(loss, np.zeros(6), jac="3-point", tol=1e-8)
        np.testing.assert_allclose(fit.theta[:, edge], direct.x, atol=1e-5)


def test_firth_is_finite_on_the_whole_of_the_papers_grid():
    grid = [(p / 10, sigma) for p in range(1, 10) for sigma in (1, 2, 2.5, 3, 4, 5)]
    separated = 0
    for seed, (p, sigma) in enumerate(grid * 3):
        history = study.simulate(study.sample_model(p=p, sigma=sigma, seed=seed), seed=seed)
        fit = study.estimate(history, "firth")
        assert np.abs(fit.theta).max() < 30
        for status, design in zip(fit.status, reduce_history(history).designs(range(10)), strict=True):
            if status != "ok":
                assert status == "singular"
                assert np.linalg.matrix_rank(design.rows(np.arange(10)).states) < 10
        separated += fit.separated.any()
    assert 0.3 < separated / 162 < 0.5


def test_a_singular_firth_fit_can_predict_but_owns_up_to_what_it_cannot_tell():
    history = study.simulate(study.sample_model(), 12)
    fit = study.estimate(history, "firth")
    assert np.isfinite(fit.theta).all()
    assert "singular" in fit.status
    for edge, x, _ in regressions(history, range(10)):
        identified = np.isclose((np.linalg.pinv(x) @ x).diagonal(), 1)
        assert (np.isfinite(fit.standard_error[:, edge]) == identified).all()


@pytest.mark.parametrize("nodes", [4, 6])
def test_intervals_maximises_the_chains_likelihood_without_seeing_idle_triggers(nodes):
    history = regular_history(nodes, 1000)
    fit = study.estimate(history, "intervals")
    states = states_before(history)[np.append(history.flipped, True)]
    dwell = np.diff(history.time[history.flipped], prepend=0, append=history.horizon)
    flipped = np.append(history.edge[history.flipped], -1)
    for edge in (0, 5):
        x, sign = np.delete(states, edge, axis=1), 1 - 2 * states[:, edge]

        def loss(point, x=x, sign=sign, flips=flipped == edge):
            log_rate = point[-1] + log_expit(sign * (x @ point[:-1]))
            return dwell @ np.exp(log_rate) - log_rate[flips].sum()

        direct = minimize(loss, np.zeros(len(fit.theta)), jac="3-point", tol=1e-7).x
        ours = np.append(np.delete(fit.theta[:, edge], edge), np.log(fit.rate[edge]))
        np.testing.assert_allclose(ours, direct, atol=1e-5)


@pytest.mark.parametrize("method", ["mle", "mle:known", "intervals", "intervals:known"])
def test_on_a_regular_model_the_error_meets_the_bound_and_intervals_cover(method):
    model = study.sample_model(4, sigma=1, rate=np.linspace(0.4, 0.9, 6))
    histories = [study.simulate(model, 10_000, seed) for seed in range(201)]
    rows = [assessed(histories[seed], method, histories[seed + 1]) for seed in range(200)]

    def column(name):
        return np.array([row[name] for row in rows])

    ratio = column("squared_error") / column("cr_bound")
    assert abs(ratio.mean() - 1) < 3 * ratio.std() / np.sqrt(200)
    assert 0.93 < column("covered").sum() / column("coefficients").sum() < 0.97
    if method.startswith("mle"):
        total_kl = column("kl") * column("held_out_triggers")
        assert total_kl.mean() == pytest.approx(rows[0]["coefficients"] / 2, rel=0.1)
    else:
        fits = [study.estimate(history, method) for history in histories]
        assert np.mean([((fit.rate - model.rate) / fit.rate_error) ** 2 for fit in fits]) == pytest.approx(
            1, 0.15
        )


@sizes
def test_held_out_loss_is_entropy_plus_kl(nodes):
    history, held_out = regular_history(nodes), regular_history(nodes, 500, seed=2)
    row, theta = assessed(history, "mle", held_out), study.estimate(history).theta
    p = held_out.probability
    q = expit(np.einsum("tj,jt->t", states_before(held_out)[:-1], theta[:, held_out.edge]))
    assert row["entropy"] == pytest.approx(-np.mean(p * np.log(p) + (1 - p) * np.log(1 - p)))
    assert row["kl"] == pytest.approx(np.mean(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))))
    assert row["squared_error"] == pytest.approx(((theta - history.model.theta) ** 2).sum())


@pytest.mark.parametrize("method", ["mle", "intervals"])
def test_an_estimate_that_does_not_exist_is_no_number_and_has_infinite_error(method):
    history = study.simulate(study.sample_model(4, sigma=5, seed=3), 600)
    fit, row = study.estimate(history, method), assessed(history, method)
    assert np.isnan(fit.theta).any(axis=0).tolist() == [status != "ok" for status in fit.status]
    assert row["separated_edges"] == fit.status.count("separated") > 0
    assert row["squared_error"] == row["kl"] == np.inf
    assert 0 < row["entropy"] < np.log(2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("nodes", [2, 4, 6])
@pytest.mark.parametrize("horizon", [1e-9, 3, 30])
def test_tiny_histories_give_whole_rows_without_nan(method, nodes, horizon):
    history = study.simulate(study.sample_model(nodes, sigma=3), horizon)
    row = assessed(history, method)
    assert set(row) <= set(graph_layout({}).schema("estimation"))
    assert not any(value != value for value in row.values())
    if horizon < 1 and nodes > 2:
        assert row["cr_bound"] == np.inf


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("nodes", [4, 7])
def test_any_partition_of_read_only_problems_gives_the_same_bits(name, nodes, monkeypatch):
    history, method = study.simulate(study.sample_model(nodes, parents=2, sigma=3), 1000), parse_method(name)
    whole, edges = study.estimate(history, name), history.model.edges
    problems = pickle.loads(pickle.dumps(reduce_history(history, method.data)))
    for value in vars(problems).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    monkeypatch.setattr("study.estimation.problems.SNAPSHOT_BYTES", 7000)
    parts = [range(1), range(1, 4), range(4, edges)]
    supports = [history.model.support[:, part] if method.known_support else None for part in parts]
    joined = Fit.join([fit_edges(problems, method, *task) for task in zip(parts, supports, strict=True)])
    for field in fields(Fit):
        np.testing.assert_array_equal(getattr(joined, field.name), getattr(whole, field.name))


def test_sparse_recovers_435_edges_and_keeps_false_discoveries_under_5_percent():
    row = assessed(study.simulate(study.sample_model(30, parents=3, sigma=2, noise=0.1), 4000), "sparse")
    assert row["auroc"] > 0.9
    assert row["false_discovery"] < 0.05
    assert row["recall"] > 0.5
    assert row["noise_auroc"] > 0.95
    assert row["covered"] / row["coefficients"] > 0.9


def test_sparse_seldom_claims_anything_where_there_is_nothing():
    model = study.sample_model(6, parents=0)
    assert sum(assessed(study.simulate(model, 1000, s), "sparse")["false_discovery"] for s in range(60)) <= 5


def test_bad_names_and_sizes_are_refused_with_the_way_out():
    with pytest.raises(study.StudyError, match="firth"):
        parse_method("firht")
    with pytest.raises(study.StudyError, match="sparse"):
        check_size(parse_method("mle"), 4950, 1e7)
    with pytest.raises(study.StudyError, match="shorter horizon"):
        check_size(parse_method("intervals:known"), 4950, 1e7)
    with pytest.raises(study.StudyError, match="6 edges"):
        study.cramer_rao(study.sample_model(4), regular_history(5, 10))
    check_size(parse_method("sparse"), 4950, 1e7)
