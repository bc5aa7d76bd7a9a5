import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import study

MODELS = {
    "tabled": {"nodes": 4, "sigma": 2},
    "dense": {"nodes": 6, "sigma": 1},
    "sparse": {"nodes": 9, "parents": 3, "sigma": 2, "noise": 0.2},
    "unequal rates": {"nodes": 3, "sigma": 2, "rate": [0.2, 1, 3]},
}
models = pytest.mark.parametrize("model", [study.sample_model(**s) for s in MODELS.values()], ids=MODELS)


def algorithm_1(model, horizon, rng):
    """One Poisson process for each edge, walked in time order. Returns edges and outcomes."""
    triggers = [
        (time, edge)
        for edge, rate in enumerate(model.rate)
        for time in rng.uniform(0, horizon, rng.poisson(rate * horizon))
    ]
    state, log = np.zeros(model.edges), []
    for _, edge in sorted(triggers):
        state[edge] = rng.random() < expit(model.theta[:, edge] @ state)
        log.append((edge, state[edge]))
    return np.array(log, dtype=int).T


@models
def test_each_probability_follows_from_the_state_just_before(model):
    history = study.simulate(model, 12_000 / model.rate.sum(), seed=1)
    state, logits = np.zeros(model.edges), []
    for edge, outcome in zip(history.edge, history.outcome, strict=True):
        logits.append(model.theta[:, edge] @ state)
        state[edge] = outcome
    np.testing.assert_allclose(history.probability, expit(logits), rtol=1e-10)


@models
def test_outcomes_are_drawn_with_their_probability_at_every_edge(model):
    history = study.simulate(model, 20_000, seed=2)
    group = history.edge * 2 + (history.probability > 0.5)
    surplus = np.bincount(group, history.outcome - history.probability)
    variance = np.bincount(group, history.probability * (1 - history.probability))
    assert (np.abs(surplus) <= 4 * np.sqrt(variance)).all()


@models
def test_each_edge_is_triggered_by_a_poisson_process(model):
    history = study.simulate(model, 5000, seed=3)
    assert 0 <= history.time[0] <= history.time[-1] < 5000
    assert (np.diff(history.time) >= 0).all()
    gaps = [np.diff(history.time[history.edge == edge]) * rate for edge, rate in enumerate(model.rate)]
    assert min(stats.kstest(scaled, "expon").pvalue for scaled in gaps) > 0.001 / model.edges


@models
def test_short_histories_are_distributed_as_those_of_a_literal_algorithm_1(model):
    def summary(edge, outcome):
        return np.bincount(2 * edge + outcome, minlength=2 * model.edges)

    rng, horizon = np.random.default_rng(0), 150 / model.rate.sum()
    literal = [summary(*algorithm_1(model, horizon, rng)) for _ in range(300)]
    ours = [summary(h.edge, h.outcome) for h in (study.simulate(model, horizon, s) for s in range(300))]
    assert stats.ttest_ind(literal, ours).pvalue.min() > 0.001 / model.edges


def test_intervals_are_the_spells_in_which_an_edge_is_on():
    history = study.simulate(study.sample_model(4), 50)
    since, spells = {}, []
    for time, edge, outcome, _ in history.triggers.iter_rows():
        pair = tuple(history.model.endpoints[edge].tolist())
        if outcome:
            since.setdefault(pair, time)
        elif pair in since:
            spells.append((*pair, since.pop(pair), time))
    assert since
    spells += [(*pair, start, 50) for pair, start in since.items()]
    assert history.intervals.rows() == sorted(spells, key=lambda spell: spell[2])


def test_the_seed_decides_the_history_and_until_cuts_it():
    model = study.sample_model()
    history = study.simulate(model, 100, seed=1)
    assert history.triggers.equals(study.simulate(model, 100, seed=1).triggers)
    assert not history.triggers.equals(study.simulate(model, 100, seed=2).triggers)
    assert history.until(40).triggers.equals(history.triggers.filter(history.time < 40))


@pytest.mark.parametrize("nodes", [2, 5, 7])
def test_extreme_settings_give_valid_histories(nodes):
    model = study.sample_model(nodes, sigma=1000)
    assert study.simulate(model, 1e-9).intervals.is_empty()
    probability = study.simulate(model, 100).probability
    assert ((probability >= 0) & (probability <= 1)).all()


@pytest.mark.parametrize("horizon", [0, -1, float("nan"), 1e12])
def test_a_bad_horizon_is_refused(horizon):
    with pytest.raises(study.StudyError, match="horizon"):
        study.simulate(study.sample_model(), horizon)
