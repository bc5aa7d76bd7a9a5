import itertools

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, rel_entr
from scipy.stats import entropy

import study
from study.mechanisms import ladder
from study.mechanisms.causal.oracles import activations, other_nodes
from study.scoring import losses


@pytest.fixture(scope="module")
def task():
    model = study.sample_model(nodes=5, p=0.5, sigma=3.0, rate=np.linspace(0.2, 1.0, 10), seed=3)
    return ladder.RankingTask.on(activations(study.simulate(model, 20_000, seed=4), seed=5))


def test_the_oracle_matches_a_literal_walk_over_the_triggers():
    model = study.sample_model(nodes=4, p=0.6, sigma=2.0, rate=np.linspace(0.2, 1.0, 6), seed=1)
    history = study.simulate(model, 200, seed=2)
    stream = activations(history, seed=3)
    edges = list(itertools.combinations(range(4), 2))
    state, expected = np.zeros(6), []
    for edge, outcome in zip(history.edge, history.outcome, strict=True):
        if outcome and not state[edge]:
            src, dst = stream.events.src[len(expected)], stream.events.dst[len(expected)]
            assert {src, dst} == set(edges[edge])
            own = [edges.index((min(src, z), max(src, z))) for z in range(4) if z != src]
            expected.append(model.rate[own] * (1 - state[own]) * expit(state @ model.theta[:, own]))
        state[edge] = outcome
    np.testing.assert_allclose(np.exp(stream.log_weights(model.theta, model.rate, 0)), expected, rtol=1e-9)


def test_destinations_occur_as_often_as_the_oracle_says(task):
    events, probability = task.stream.events, np.exp(task.truth[1])
    happened = other_nodes(events.src[task.split.test :], 5) == events.dst[task.split.test :, None]
    for low in np.arange(0, 1, 0.2):
        band = (probability > low) & (probability <= low + 0.2)
        deviation = np.sqrt((probability * (1 - probability))[band].sum())
        assert abs(happened[band].sum() - probability[band].sum()) < 4 * deviation
    assert not happened[probability == 0].any()


def test_tied_ranks_average_over_every_order():
    scores = np.random.default_rng(0).integers(0, 3, (30, 4)).astype(float)
    orders = np.array(list(itertools.permutations(range(4)))) / 10
    expected = [np.mean(1 / ((row + orders) >= (row + orders)[:, [2]]).sum(axis=1)) for row in scores]
    np.testing.assert_allclose(losses.reciprocal_ranks(scores, np.full(30, 2)), expected)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e9])
def test_the_loss_split_and_the_temperature_match_scipy(scale):
    rng = np.random.default_rng(1)
    logits = 2 * rng.normal(size=(200, 5))
    truth, scores = log_softmax(logits, axis=1), logits + rng.normal(size=(200, 5))

    def kl(temperature):
        return rel_entr(np.exp(truth), np.exp(log_softmax(scores / temperature, axis=1))).sum(axis=1).mean()

    best = minimize_scalar(kl, bounds=(0.1, 10), options={"xatol": 1e-9})
    assert losses.calibrate(truth, scale * scores) == pytest.approx(scale * best.x, rel=1e-5)
    figures = losses.split_loss(truth, losses.log_softmax(scores / best.x), scores, np.zeros(200, int))
    assert figures["kl"] == pytest.approx(best.fun)
    assert figures["entropy"] == pytest.approx(entropy(np.exp(truth), axis=1).mean())
    assert losses.calibrate(truth, -scores) == np.inf


def test_the_rungs_rise_from_chance_to_the_oracle(task):
    rungs, counts = ladder.reference_rungs(task), ladder.score_predictor(task, "counts", 0)
    assert rungs["chance_mrr"] == pytest.approx((1 + 1 / 2 + 1 / 3 + 1 / 4) / 4)
    assert rungs["chance_kl"] + counts["entropy"] == pytest.approx(np.log(4))
    assert rungs["chance_mrr"] < counts["mrr"] < counts["oracle_mrr"]
    assert rungs["chance_kl"] > rungs["state_kl"] > rungs["fitted_kl"] > 0
    assert rungs["fitted_kl"] < 0.01 < counts["kl"] < rungs["chance_kl"]


def test_a_predictor_that_learned_the_mechanism_suffers_without_it(task):
    matched = ladder.score_predictor(task, "counts", 0)
    changed = ladder.counterfactuals(task, ladder.shifted_task(task, 1.0, 0), "counts", 0)
    assert changed["shift_distance"] > 0.3
    assert changed["shifted_kl"] > matched["kl"]
    assert changed["shuffled_mrr"] < matched["mrr"]
    assert (
        ladder.counterfactuals(task, ladder.shifted_task(task, 0.0, 0), "edgebank", 0)["shift_distance"]
        < 1e-12
    )
