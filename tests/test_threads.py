"""BLAS splits a long sum among its threads, which would change its last digits."""

import pickle
from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import study
from study.mechanisms.copying.weights import covariance, most_likely
from study.scoring.losses import calibrate
from study.scoring.optimum import pair_entropy
from study.threads import one_blas_thread

LONG = 40_000


def temperature(rng):
    truth = rng.dirichlet(np.ones(100), LONG // 100).ravel()
    return calibrate(truth, np.log(truth) + rng.normal(size=LONG), np.arange(0, LONG + 1, 100))


def entropy(rng):
    src, dst = rng.integers(200, size=(2, LONG))
    return pair_entropy(study.read_events(pl.DataFrame({"src": src, "dst": dst, "time": range(LONG)})))


def weights(rng):
    chances = rng.random((5 * LONG, 6))
    return (fitted := most_likely(chances)), covariance(chances, fitted)


def effects(rng):
    u, start = rng.integers(60, size=LONG // 4), rng.random(LONG // 4) * 1000
    frame = pl.DataFrame({"u": u, "v": u + rng.integers(1, 30, len(u)), "start": start, "end": start + 2})
    return study.fit_influence(frame, min_changes=100).effects.rows()


@pytest.mark.parametrize("result", [temperature, entropy, weights, effects])
def test_no_digit_depends_on_blas_threads(result):
    def with_threads(count):
        with threadpool_limits(count, user_api="blas"):
            return pickle.dumps(result(np.random.default_rng(0)))

    assert with_threads(1) == with_threads(3)


def test_limits_that_overlap_as_in_two_threads_hold_until_the_last_ends():
    def threads():
        return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    with threadpool_limits(3, user_api="blas"):
        with ExitStack() as first, ExitStack() as second:
            first.enter_context(one_blas_thread)
            second.enter_context(one_blas_thread)
            first.close()
            between = threads()
        assert (between, threads()) == (1, 3)
