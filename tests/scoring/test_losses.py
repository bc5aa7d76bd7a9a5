import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, rel_entr
from scipy.stats import entropy

from study.scoring import losses
from study.scoring.blocks import mean_and_error, time_blocks
from study.scoring.scorer import score_queries
from study.scoring.stored import StoredScores
from study.streams.events import Events, Split
from study.streams.negatives import EveryNode


def test_tied_ranks_follow_the_rule_that_is_asked_for():
    scores = np.random.default_rng(0).integers(0, 3, (30, 4)).astype(float)
    scores[0] = 1
    events = Events.from_codes(np.zeros(30), np.full(30, 2), np.arange(30), 4)
    given = {"": StoredScores(*np.divmod(np.arange(120), 4), scores.ravel())}
    chunks = list(EveryNode(events, Split(0, 0), self_loops=True).chunks("test", "event"))
    expected, midrank = (
        score_queries(given, events, chunks, ties=ties)[""] for ties in ("expected", "midrank")
    )
    orders = np.array(list(itertools.permutations(range(4)))) / 10
    every_order = [np.mean(1 / ((row + orders) >= (row + orders)[:, [2]]).sum(axis=1)) for row in scores]
    np.testing.assert_allclose(expected["reciprocal_rank"], every_order)
    assert (midrank["reciprocal_rank"][0], midrank["rank"][0]) == (0.4, 2.5)
    assert expected["query"].tolist() == list(range(30))


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e9])
def test_the_losses_and_the_temperature_match_scipy(scale):
    rng, offsets = np.random.default_rng(1), 5 * np.arange(201)
    logits = 2 * rng.normal(size=(200, 5))
    truth, scores = np.exp(log_softmax(logits, axis=1)), logits + rng.normal(size=(200, 5))

    def kl(temperature):
        return rel_entr(truth, np.exp(log_softmax(scores / temperature, axis=1))).sum(axis=1).mean()

    best, law = (
        minimize_scalar(kl, bounds=(0.1, 10), options={"xatol": 1e-9}),
        losses.Distribution(logits.ravel(), offsets),
    )
    assert losses.calibrate(truth.ravel(), scale * scores.ravel(), offsets) == pytest.approx(
        scale * best.x, rel=1e-5
    )
    assert law.divergence(losses.log_softmax(scores.ravel(), offsets, best.x)).mean() == pytest.approx(
        best.fun
    )
    np.testing.assert_allclose(law.entropy, entropy(truth, axis=1))
    assert losses.calibrate(truth.ravel(), -scores.ravel(), offsets) == np.inf


def test_errors_over_blocks_are_statsmodels_clustered_ones():
    rng = np.random.default_rng(0)
    time = np.sort(rng.integers(0, 60, 1000))
    values, blocks = rng.normal(size=60)[time] + rng.normal(size=1000), time_blocks(time)
    assert blocks.max() == 19
    assert all(len(set(blocks[time == moment])) == 1 for moment in set(time))
    fit = sm.OLS(values, np.ones(1000)).fit(cov_type="cluster", cov_kwds={"groups": blocks})
    assert mean_and_error(values, blocks) == pytest.approx((fit.params[0], fit.bse[0]))
    assert np.isnan(mean_and_error(values, time_blocks(np.zeros(1000)))[1])


def test_one_miss_under_a_tiny_temperature_costs_a_bounded_loss():
    offsets = np.array([0, 2])
    forecast = losses.log_softmax(np.array([0.0, 1.0]), offsets, 1e-9)
    assert losses.Distribution(np.array([0.0, -np.inf]), offsets).divergence(forecast) == pytest.approx(40)
