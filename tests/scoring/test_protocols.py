import json

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import average_precision_score, roc_auc_score

import study
from study.cli.app import app
from study.prediction.registry import make_predictor
from study.scoring import precision
from study.scoring.evaluation import evaluate_once
from study.streams import negatives
from study.streams.events import Events
from study.streams.queries import Queries
from study.streams.splits import split_events


@pytest.fixture(scope="module")
def events():
    """Ties, and nodes that are never a destination."""
    rng = np.random.default_rng(0)
    src = rng.integers(0, 40, 3000)
    dst = (src + rng.geometric(0.3, 3000)) % 30
    return Events.from_codes(src, dst, np.sort(rng.integers(0, 1000, 3000)), 40)


class Guess:
    """Knows nothing."""

    def fit(self, train):
        self.rng = np.random.default_rng(train.seed)

    def score(self, src, time, candidates):
        return self.rng.random(len(candidates))

    def update(self, src, dst, time):
        pass


class LogCounts:
    def __init__(self, shift=0.0, softmax=False, over_list=False):
        self.shift, self.softmax, self.over_list = shift, softmax, over_list

    def fit(self, train):
        self.counts = np.ones((train.nodes, train.nodes))
        self.update(train.src, train.dst, train.time)

    def score(self, src, time, candidates):
        counts = self.counts[src, candidates]
        return np.log(counts / (counts.sum() if self.over_list else 1)) + self.shift * (time % 7)

    def update(self, src, dst, time):
        np.add.at(self.counts, (src, dst), 1)


@pytest.mark.parametrize("levels", [1, 2, 5, 1000])
def test_ap_and_auc_are_scikit_learns(levels):
    rng = np.random.default_rng(levels)
    scores, true = rng.integers(0, levels, 300).astype(float), np.arange(300) < 110
    expected = average_precision_score(true, scores), roc_auc_score(true, scores)
    assert precision.precision_and_auc(scores[true], scores[~true]) == pytest.approx(expected)


@pytest.mark.parametrize(("name", "softmax"), [("edgebank", False), ("heuristic", False), ("counts", True)])
def test_dyglib_averages_batches_of_200_with_a_softmax_taken_over_the_pool(
    events, name, softmax, monkeypatch
):
    monkeypatch.setattr(negatives, "_CHUNK_QUERIES", 130)
    monkeypatch.setattr(precision, "_SCORED_AT_ONCE", 2000)
    predictor, split = make_predictor(name), split_events(events)
    run = evaluate_once(events, predictor, protocol="dyglib")
    chunks = list(negatives.chunks(events, split, "test", schedule="strict", negatives="unfiltered", seed=0))
    drawn = np.concatenate([chunk.queries.candidates[chunk.positive ^ 1] for chunk in chunks])
    src, dst, time = (own[split.test :] for own in (events.src, events.dst, events.elapsed))
    lists = np.arange(len(src) + 1) * 40, np.tile(events.pool, len(src))
    scores = predictor.replay(events, Queries(src, time, events.elapsed.searchsorted(time), *lists))
    scores = scores.reshape(-1, 40)
    if softmax:
        scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
    pairs = np.take_along_axis(scores, np.column_stack([dst, drawn]), axis=1)
    batches = [([1, 0] * len(own), own.ravel()) for own in np.split(pairs, range(200, len(pairs), 200))]
    assert len(batches) == 3
    assert run.ap == pytest.approx(np.mean([average_precision_score(*own) for own in batches]))
    assert run.auc == pytest.approx(np.mean([roc_auc_score(*own) for own in batches]))
    assert set(drawn) == set(events.dst) and (drawn == dst).any()


def test_a_users_scores_are_taken_as_they_are_unless_it_declares_a_softmax(events):
    def ap(**settings):
        return study.evaluate(events, LogCounts, protocol="dyglib", **settings).ap

    normalised = ap(softmax=True)
    assert ap(shift=5.0, softmax=True) == pytest.approx(normalised, abs=1e-3)
    assert ap(shift=5.0) < normalised - 0.1
    # Normalising over what it is shown gains a model nothing, since it is shown the pool.
    assert ap(over_list=True) == pytest.approx(normalised, abs=1e-3)
    assert study.evaluate(events, Guess, protocol="dyglib").auc == pytest.approx(0.5, abs=0.06)


def test_options_override_a_protocol(events, tmp_path):
    events.to_frame().write_csv(tmp_path / "events.csv")

    def run(*options):
        arguments = ["evaluate", str(tmp_path / "events.csv"), "--predictor", "edgebank", *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    def chosen(*options):
        (row,) = json.loads(run("--json", *options))
        return row["protocol"], row["schedule"], row["negatives"], row["ap"] is not None

    assert chosen() == (None, "strict", "historical:1000", False)
    assert chosen("--protocol", "tgb") == ("tgb", "batch:200", "historical:1000", False)
    assert chosen("--protocol", "tgb", "--schedule", "strict") == ("tgb", "strict", "historical:1000", False)
    assert chosen("--protocol", "dyglib") == ("dyglib", "strict", "unfiltered", True)
    assert chosen("--protocol", "dyglib", "--negatives", "all") == ("dyglib", "strict", "all", True)
    assert "test AP" in run("--protocol", "dyglib")
    with pytest.raises(study.StudyError, match="use tgb or dyglib"):
        run("--protocol", "jodie")


@pytest.mark.parametrize(("file", "published"), [("wikipedia.csv", 90.37), ("ml_uci.csv", 76.20)])
def test_edgebank_has_its_published_ap(data, file, published):
    result = study.evaluate(data / file, "edgebank", protocol="dyglib", schedule="batch:200")
    assert 100 * result.ap == pytest.approx(published, abs=1)
