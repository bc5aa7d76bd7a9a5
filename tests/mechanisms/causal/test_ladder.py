import itertools

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.special import expit

import study
from study.mechanisms.causal.counterfactuals import after_another_mechanism, after_shuffling
from study.mechanisms.causal.filtering import BestForecast
from study.mechanisms.causal.ladder import ranking_task
from study.mechanisms.causal.oracles import StateOracle, activations
from study.prediction.registry import PREDICTOR, make_predictor
from study.scoring.losses import log_softmax
from study.scoring.optimum import fit_and_score
from study.streams.events import Split
from study.streams.negatives import EveryNode


@pytest.fixture(scope="module")
def history():
    model = study.sample_model(nodes=5, p=0.5, sigma=3.0, rate=np.linspace(0.2, 1.0, 10), seed=3)
    return study.simulate(model, 40_000, seed=4)


@pytest.fixture(scope="module")
def task(history):
    return ranking_task(history, seed=5)


@pytest.fixture(scope="module")
def counts(task):
    return fit_and_score(task, {"counts": make_predictor("counts")}, 0)["counts"]


def forecasts(predictor, events, first):
    """The probabilities of each event's other nodes from `first` on, and which of them came."""
    chances, happened = [], []
    for chunk in EveryNode(events, Split(first, first), self_loops=False).chunks("test", "event"):
        chances.append(np.exp(log_softmax(predictor.replay(events, chunk.queries), chunk.queries.offsets)))
        happened.append(np.isin(np.arange(len(chances[-1])), chunk.positive))
    return (np.concatenate(own).reshape(-1, events.nodes - 1) for own in (chances, happened))


def edges_of(source, nodes):
    edges = list(itertools.combinations(range(nodes), 2))
    return [edges.index((min(source, z), max(source, z))) for z in range(nodes) if z != source]


def test_the_oracle_matches_a_literal_walk_over_the_triggers():
    model = study.sample_model(nodes=4, p=0.6, sigma=2.0, rate=np.linspace(0.2, 1.0, 6), seed=1)
    history = study.simulate(model, 200, seed=2)
    events, state, expected = activations(history, seed=3), np.zeros(6), []
    for edge, outcome in zip(history.edge, history.outcome, strict=True):
        if outcome and not state[edge]:
            assert {events.src[len(expected)], events.dst[len(expected)]} == set(model.endpoints[edge])
            own = edges_of(events.src[len(expected)], 4)
            weights = model.rate[own] * (1 - state[own]) * expit(state @ model.theta[:, own])
            expected.append(weights / weights.sum())
        state[edge] = outcome
    oracle = StateOracle(history, model.theta, model.rate)
    for first in (100, 0):
        np.testing.assert_allclose(next(forecasts(oracle, events, first)), expected[first:], rtol=1e-9)


@pytest.mark.parametrize(("nodes", "sigma", "first"), [(3, 1.0, 0), (4, 2.0, 0), (4, 6.0, 150)])
def test_the_best_forecast_matches_dense_matrix_exponentials(nodes, sigma, first):
    edges = nodes * (nodes - 1) // 2
    model = study.sample_model(nodes, p=0.6, sigma=sigma, rate=np.linspace(0.2, 1.0, edges), seed=1)
    events = activations(study.simulate(model, 1500, seed=2), seed=3).head(250)
    states = np.array([[state >> edge & 1 for edge in range(edges)] for state in range(2**edges)])
    on = model.rate * (1 - states) * expit(states @ model.theta)
    off = model.rate * states * expit(-states @ model.theta)
    generator = -np.diag((on + off).sum(axis=1))
    for state, edge in zip(*np.nonzero(states), strict=True):
        generator[state, state - 2**edge] = off[state, edge]

    belief, expected = np.eye(2**edges)[0], []
    for src, dst, wait in zip(events.src, events.dst, np.diff(events.time, prepend=0), strict=True):
        belief = belief @ expm(generator * wait)
        weights = belief @ on[:, edges_of(src, nodes)]
        expected.append(weights / weights.sum())
        edge = model.edge_between[src, dst]
        belief = np.roll(belief * on[:, edge], 2**edge)
        belief /= belief.sum()
    ours, _ = forecasts(BestForecast(model), events, first)
    assert len(ours) > 50
    np.testing.assert_allclose(ours, expected[first:], atol=1e-4)


@pytest.mark.parametrize("forecast", ["oracle", "best"])
def test_destinations_occur_as_often_as_the_forecast_says(task, forecast):
    probability, happened = forecasts(
        getattr(task, forecast), task.sampler.events, task.sampler.split.validation
    )
    for low in np.arange(0, 1, 0.2):
        band = (probability > low) & (probability <= low + 0.2)
        deviation = np.sqrt((probability * (1 - probability))[band].sum())
        assert abs(happened[band].sum() - probability[band].sum()) <= 4 * deviation
    assert not happened[probability == 0].any()
    surprise = -np.log(probability[happened]) + (probability * np.log(probability + 1e-300)).sum(axis=1)
    assert abs(surprise.mean()) < 4 * surprise.std() / np.sqrt(len(surprise))


@pytest.mark.parametrize(("nodes", "sigma"), [(2, 1), (5, 1000), (6, 2)])
def test_the_best_forecast_is_finite_at_the_limits(nodes, sigma):
    model = study.sample_model(nodes, sigma=sigma, seed=2)
    events = activations(study.simulate(model, 60), seed=0)
    probability, happened = forecasts(BestForecast(model), events, 0)
    assert (probability[happened] > 1e-4).all()


def test_the_loss_splits_into_entropy_hidden_and_avoidable(counts):
    assert counts["chance_mrr"] == pytest.approx((1 + 1 / 2 + 1 / 3 + 1 / 4) / 4)
    assert counts["chance_kl"] + counts["entropy"] == pytest.approx(np.log(4))
    assert counts["chance_mrr"] < counts["mrr"] < counts["best_mrr"] < counts["oracle_mrr"]
    assert counts["chance_kl"] > counts["state_kl"] > counts["fitted_kl"] > 0
    assert counts["fitted_kl"] < 0.01 < counts["avoidable"] < counts["chance_avoidable"]
    assert counts["hidden"] + counts["avoidable"] == pytest.approx(counts["kl"], abs=3 * counts["kl_se"])


def test_the_best_forecast_has_nothing_avoidable(history, task):
    row = fit_and_score(task, {"best": BestForecast(history.model)}, 0)["best"]
    assert row["avoidable"] < 1e-3 < row["hidden"]
    assert row["mrr"] == pytest.approx(row["best_mrr"], abs=1e-3)


def test_past_15_edges_the_best_forecast_is_unknown(harness):
    grid = {"nodes": [6, 7], "p": 0.2, "sigma": 1, "horizon": 30}
    rows = harness.without_ray(
        {"models": 1, "grid": grid, "methods": {"predictors": "edgebank"}}, "prediction"
    )
    for column in ("best_mrr", "hidden", "avoidable"):
        assert rows[column].is_null().to_list() == [False, True]
    assert rows["kl"].is_finite().all()


def test_a_predictor_that_learned_the_mechanism_suffers_without_it(history, task, counts):
    parts = [PREDICTOR.resolve("counts")]
    changed = after_another_mechanism(history, task, parts, 1.0, 0, 0)["counts"]
    assert changed["shift_distance"] > 0.3
    assert changed["shifted_kl"] > counts["kl"]
    assert after_shuffling(task, parts, 0)["counts"] < counts["mrr"]
    assert after_another_mechanism(history, task, parts, 0.0, 0, 0)["counts"]["shift_distance"] < 1e-12


def test_a_shifted_history_that_is_too_short_costs_only_its_own_columns(harness):
    design = {"models": 30, "grid": {"nodes": 3, "p": 0.9, "sigma": 5, "horizon": 45}}
    plain, checked = (
        harness.without_ray(
            {**design, "methods": {"predictors": "edgebank", "counterfactual": share}}, "prediction"
        )
        for share in (0, 1)
    )
    assert checked["mrr"].equals(plain["mrr"])
    assert (checked["mrr"].is_not_null() & checked["shifted_mrr"].is_null()).any()


def test_an_edge_cannot_be_its_own_parent():
    with pytest.raises(study.StudyError, match="diagonal"):
        study.Model(3, 1.5 * np.eye(3))
