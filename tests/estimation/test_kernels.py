import numpy as np
import pytest
from scipy.special import expit, log_expit

from study.elementary import log
from study.estimation.algebra import combine, count_overlaps, gram, independent_columns, invert, write_sums
from study.estimation.changes import follow_gram, follow_logits, follow_sums
from study.estimation.likelihood import chances
from study.estimation.problems import reduce_flips


@pytest.mark.parametrize("columns", [1, 3, 4, 9, 34])
def test_products_and_inverses_match_numpy(columns):
    rng = np.random.default_rng(columns)
    states = rng.integers(2, size=(columns, 203), dtype=np.uint8)
    weights, theta = rng.random(203), rng.normal(size=columns)
    matrix = states * weights @ states.T
    np.testing.assert_allclose(combine(states, theta), theta @ states, atol=1e-12)
    write_sums(states, weights, sums := np.empty(columns))
    np.testing.assert_allclose(sums, states @ weights)
    np.testing.assert_array_equal(count_overlaps(states), 1.0 * states @ states.T)
    np.testing.assert_allclose(gram(states, weights), matrix)
    np.testing.assert_allclose(invert(matrix)[0], np.linalg.inv(matrix), atol=1e-12)


@pytest.mark.parametrize(("flips", "columns"), [(0, [3]), (255, [7, 1]), (256, []), (900, range(1, 40))])
def test_products_that_follow_a_record_of_flips_match_numpy(flips, columns):
    rng, state, outcome = np.random.default_rng(flips), np.zeros(40, bool), np.empty(flips, bool)
    edge = rng.integers(39, size=flips, dtype=np.int32)
    for flip, changed in enumerate(edge):
        state[changed] = outcome[flip] = not state[changed]
    (design,) = reduce_flips(edge, outcome, np.ones(flips + 1), 40, flips).designs(range(1))
    states, *_, changes = design.rows(np.array(columns, np.int64))
    weights, theta, logits = rng.random(flips + 1), rng.normal(size=len(columns)), np.empty(flips + 1)
    sums, matrix = np.empty(len(columns)), np.empty((len(columns), len(columns)))
    follow_logits(states, changes, theta, logits)
    follow_sums(states, changes, weights, sums)
    follow_gram(states, changes, weights, matrix)
    np.testing.assert_allclose(logits, theta @ states, atol=1e-12)
    np.testing.assert_allclose(sums, states @ weights, atol=1e-11)
    np.testing.assert_allclose(matrix, states * weights @ states.T, atol=1e-11)


def test_the_series_for_the_logarithm_matches_numpy():
    values = np.append(np.geomspace(1e-300, 1e300, 999), [0.5, 1 - 1e-16, 1, 1 + 1e-15, 2])
    np.testing.assert_allclose([log(value) for value in values], np.log(values), rtol=1e-15, atol=1e-15)


def test_the_rank_of_small_designs_matches_numpy():
    rng = np.random.default_rng(0)
    for _ in range(300):
        states = rng.integers(2, size=rng.integers(1, 12, 2), dtype=np.uint8)
        assert len(independent_columns(states)) == np.linalg.matrix_rank(states)


def test_probabilities_keep_their_digits_far_into_the_tails():
    logits = np.append(np.linspace(-690, 690, 20_001), np.linspace(-3, 3, 2001))
    for ours, exact in zip(chances(logits), (expit(logits), expit(-logits), log_expit(logits)), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-12)
