import numpy as np
import pytest
from scipy.special import expit, log_expit

from study.estimation.algebra import combine, gram, independent_columns, invert, project
from study.estimation.likelihood import chances


@pytest.mark.parametrize("columns", [1, 3, 4, 9, 34])
def test_products_and_inverses_match_numpy(columns):
    rng = np.random.default_rng(columns)
    states = rng.integers(2, size=(columns, 203), dtype=np.uint8)
    weights, theta = rng.random(203), rng.normal(size=columns)
    matrix = states * weights @ states.T
    np.testing.assert_allclose(combine(states, theta), theta @ states, atol=1e-12)
    np.testing.assert_allclose(project(states, weights), states @ weights)
    np.testing.assert_allclose(gram(states, weights), matrix)
    np.testing.assert_allclose(invert(matrix)[0], np.linalg.inv(matrix), atol=1e-12)


def test_the_rank_of_small_designs_matches_numpy():
    rng = np.random.default_rng(0)
    for _ in range(300):
        states = rng.integers(2, size=rng.integers(1, 12, 2), dtype=np.uint8)
        assert len(independent_columns(states)) == np.linalg.matrix_rank(states)


def test_probabilities_keep_their_digits_far_into_the_tails():
    logits = np.append(np.linspace(-690, 690, 20_001), np.linspace(-3, 3, 2001))
    for ours, exact in zip(chances(logits), (expit(logits), expit(-logits), log_expit(logits)), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-12)
