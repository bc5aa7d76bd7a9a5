import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import expit

from study.estimation.edges import fit_mle
from study.estimation.likelihood import EdgeData
from study.estimation.separation import check_separation


def separated_by_linear_program(rows):
    """Konis's program: the most that a bounded direction can gain while it misclassifies nothing."""
    x = rows.states.T * 1.0
    signed = np.vstack([x[rows.events > 0], -x[rows.events < rows.exposure]])
    return -linprog(-signed.sum(axis=0), -signed, np.zeros(len(signed)), bounds=(-1, 1)).fun > 1e-7


def random_rows(rng, columns, size, repeats):
    states = (rng.random((columns, size)) < rng.uniform(0.1, 0.9, (columns, 1))).astype(np.uint8)
    exposure = rng.integers(1, repeats + 1, size)
    events = rng.binomial(exposure, expit(rng.normal(0, rng.uniform(0, 4) / columns**0.5, columns) @ states))
    return EdgeData(states, events * 1.0, exposure * 1.0, np.empty(0))


@pytest.mark.parametrize(("columns", "sizes", "trials"), [((1, 7), (1, 30), 400), ((17, 25), (30, 90), 120)])
def test_the_status_matches_a_plain_linear_program(columns, sizes, trials):
    rng, statuses = np.random.default_rng(0), []
    for _ in range(trials):
        rows = random_rows(rng, rng.integers(*columns), rng.integers(*sizes), rng.choice([1, 1, 4]))
        full_rank = np.linalg.matrix_rank(rows.states) == len(rows.states)
        statuses.append(
            "separated" if separated_by_linear_program(rows) else "ok" if full_rank else "singular"
        )
        fit = fit_mle(rows)
        assert fit.status == statuses[-1]
        assert np.isfinite(fit.theta).all() == (fit.status == "ok")
    assert min(statuses.count("ok"), statuses.count("separated")) > trials / 5


def test_the_linear_program_decides_when_least_squares_proves_nothing(monkeypatch):
    monkeypatch.setattr("scipy.optimize.nnls", lambda matrix, *_, **__: (np.zeros(matrix.shape[1]), 0))
    rng = np.random.default_rng(1)
    for _ in range(40):
        rows = random_rows(rng, 5, 20, 1)
        assert check_separation(rows)[0] == separated_by_linear_program(rows)
