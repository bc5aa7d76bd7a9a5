import numpy as np
import pytest
from scipy.special import entr, expit

import study
from study.mechanisms.causal.model import Model


def test_a_parent_and_its_child_match_the_closed_form():
    theta = np.zeros((3, 3))
    theta[0, 1] = 2.0
    exact = study.stationary(Model(3, theta, np.array([1.0, 3.0, 1.0]), np.zeros(3, bool)))
    # The child's last trigger is more recent than its parent's three times in four.
    both = 0.5 * (0.75 * expit(2) + 0.25 * (0.5 + expit(2)) / 2)
    assert exact.on == pytest.approx([0.5, (0.5 + expit(2)) / 2, 0.5])
    assert exact.law[0b011] + exact.law[0b111] == pytest.approx(both)
    assert exact.information[1, 0, 0] == pytest.approx(3 * 0.5 * expit(2) * expit(-2))


@pytest.mark.parametrize("sigma", [1, 20])
def test_flow_into_every_state_equals_flow_out_however_rare_it_is(sigma):
    model = study.sample_model(sigma=sigma, rate=np.linspace(0.1, 2, 10))
    law = study.stationary(model).law
    inflow, outflow = np.zeros(1024), np.zeros(1024)
    for state in range(1024):
        on = state >> np.arange(10) & 1
        flows = law[state] * model.rate * expit((1 - 2 * on) * (on @ model.theta))
        outflow[state] = flows.sum()
        inflow[state ^ 1 << np.arange(10)] += flows
    assert law.min() > 0
    assert law.sum() == pytest.approx(1)
    np.testing.assert_allclose(inflow, outflow, rtol=1e-10)


def test_a_long_history_has_the_exact_law_entropy_and_bound():
    model = study.sample_model(4, sigma=1.5, rate=np.linspace(0.5, 2, 6))
    exact, history = study.stationary(model), study.simulate(model, 200_000)
    state = np.bitwise_xor.accumulate(1 << history.edge[history.flipped])
    dwell = np.diff(history.time[history.flipped], append=history.horizon)
    assert np.abs(np.bincount(state, dwell, 64) / history.horizon - exact.law).sum() < 0.02
    entropy = entr(history.probability) + entr(1 - history.probability)
    assert entropy.mean() == pytest.approx(exact.entropy, abs=0.002)
    expected = np.linalg.inv(exact.information * history.horizon).trace(axis1=1, axis2=2).sum()
    assert study.cramer_rao(model, history) == pytest.approx(expected, rel=0.02)


def test_what_cannot_be_solved_is_refused():
    with pytest.raises(study.StudyError, match="5 nodes"):
        study.stationary(study.sample_model(6))
    with pytest.raises(study.StudyError, match="sigma"):
        study.stationary(Model(3, 1000.0 * (1 - np.eye(3)), np.ones(3), np.zeros(3, bool)))
