import numpy as np
import pytest

import study
from study.mechanisms.causal.model import Model


@pytest.mark.parametrize("p", [0.1, 0.2, 0.3])
def test_edges_are_linked_as_often_as_they_share_an_object(p):
    densities = np.array([study.sample_model(6, p=p, seed=seed).density for seed in range(300)])
    assert abs(densities.mean() - (1 - (1 - p * p) ** 20)) < 4 * densities.std() / np.sqrt(300)


def test_links_have_one_fair_direction_and_normal_weights():
    model = study.sample_model(15, p=1, sigma=3)
    assert (model.support ^ model.support.T ^ np.eye(105, dtype=bool)).all()
    assert np.triu(model.support).sum() / model.support.sum() == pytest.approx(0.5, abs=0.03)
    assert model.theta[model.support].std() == pytest.approx(3, rel=0.04)


def test_noisy_edges_lose_their_parents_and_keep_their_children():
    model = study.sample_model(25, noise=0.41)
    assert model.noisy.sum() == 123
    assert (model.support.any(axis=0) == ~model.noisy).all()
    assert model.support[model.noisy].any(axis=1).all()


def test_parents_sets_the_expected_number_of_parents():
    counts = np.array([study.sample_model(20, parents=3, seed=s).support.sum() / 190 for s in range(100)])
    assert abs(counts.mean() - 3) < 4 * counts.std() / 10


def test_edges_are_numbered_lexicographically():
    assert study.sample_model(4).endpoints.tolist() == [[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]


@pytest.mark.parametrize(
    "settings",
    [{"nodes": 1}, {"p": 1.5}, {"sigma": -1}, {"noise": 2}, {"rate": 0}, {"rate": [1, 2]}, {"parents": 9}],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(study.StudyError, match=next(iter(settings))):
        study.sample_model(**settings)


def test_a_model_made_by_hand_is_checked():
    with pytest.raises(study.StudyError, match="finite"):
        Model(3, np.full((3, 3), np.nan), np.ones(3), np.zeros(3, bool))
