import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import study
from study.estimation.discovery import discovery_scores, select_links
from study.mechanisms.causal.model import Model

PAIRS = ~np.eye(15, dtype=bool)


@pytest.mark.parametrize("seed", range(8))
def test_selection_and_scores_match_scipy_and_scikit_learn(seed):
    model = study.sample_model(6, parents=3, sigma=4, noise=0.3, seed=seed)
    z = np.round(model.theta + np.random.default_rng(seed).normal(size=(15, 15)), 1)
    selected = select_links(z)
    assert (
        selected[PAIRS] == (stats.false_discovery_control(2 * stats.norm.sf(abs(z[PAIRS]))) <= 0.05)
    ).all()
    scores, truth = discovery_scores(z, selected, model), model.support[PAIRS]
    assert scores["auroc"] == pytest.approx(roc_auc_score(truth, abs(z[PAIRS])))
    assert scores["precision"] == pytest.approx(precision_score(truth, selected[PAIRS]))
    assert scores["recall"] == pytest.approx(recall_score(truth, selected[PAIRS]))
    assert scores["false_discovery"] == pytest.approx(1 - scores["precision"])
    caused, strongest = model.support.any(axis=0), abs(z * PAIRS).max(axis=0)
    compared = caused | model.noisy
    assert scores["noise_auroc"] == pytest.approx(roc_auc_score(caused[compared], strongest[compared]))


def test_a_reversed_link_counts_once_and_undefined_scores_are_none():
    theta = np.array([[0, 1.0, 0], [0, 0, 1], [0, 0, 0]])
    model = Model(3, theta, np.ones(3), np.zeros(3, bool))
    assert discovery_scores(theta.T, theta.T != 0, model)["hamming_distance"] == 2
    nothing = discovery_scores(np.full((3, 3), np.nan), np.eye(3, dtype=bool), model)
    assert (nothing["auroc"], nothing["precision"], nothing["noise_auroc"]) == (0.5, None, None)
    with pytest.raises(study.StudyError, match="shape"):
        discovery_scores(theta[:2], theta[:2] != 0, model)
