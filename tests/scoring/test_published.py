"""Figures of docs/benchmarks.md. tests/prediction pins the baselines under `event` and `batch:200`."""

import numpy as np
import pytest

import study
from study.prediction.registry import make_predictor
from study.scoring.blocks import mean_and_error
from study.scoring.evaluation import evaluate_once
from study.scoring.scorer import score_queries
from study.streams.negatives import chunks
from study.streams.splits import split_events


@pytest.fixture(scope="module")
def enron(data):
    return study.read_events(data / "ml_enron.csv", bipartite=True)


def test_baselines_on_enron_under_strict(enron):
    expected = {"heuristic": 56.29, "base3": 45.64, "edgebank-window": 14.31, "edgebank": 10.14}
    found = {name: 100 * study.evaluate(enron, name).mrr for name in expected}
    assert found == pytest.approx(expected, abs=0.005)


def test_counts_and_its_error_on_enron(enron):
    counts = make_predictor("counts")
    run = evaluate_once(enron, counts)
    assert 100 * run.mrr == pytest.approx(60.81, abs=0.3)
    test = chunks(enron, split_events(enron), "test", schedule="strict", negatives="all", seed=0)
    values = score_queries({"": counts}, enron, test, ties="midrank")[""]["reciprocal_rank"]
    each = np.arange(len(values))
    # Twenty blocks of exactly equal size cut the 1,705 events of one time in two, and so give less than ours.
    errors = [mean_and_error(values, blocks)[1] for blocks in (each, 20 * each // len(each))]
    assert [100 * error for error in (*errors, run.mrr_se)] == pytest.approx([0.29, 2.1, 2.6], rel=0.05)


def test_counts_on_uci(data):
    events = study.read_events(data / "ml_uci.csv", bipartite=True)
    assert 100 * study.evaluate(events, "counts", schedule="event").mrr == pytest.approx(51.57, abs=0.5)
