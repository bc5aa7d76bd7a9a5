"""A list lacks the other answers of its source and time. No model may learn them from that."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest

import study
from study.prediction import driver
from study.prediction.registry import make_predictor
from study.progress import silent
from study.scoring import evaluation
from study.scoring.scorer import walk
from study.streams import negatives, simultaneous
from study.streams.events import Candidates, Events
from study.streams.negatives import Sampler
from study.streams.splits import split_events

SCHEDULES = ["strict", "event", "batch:7"]


@pytest.fixture(scope="module")
def events():
    """At each time three sources, interleaved, each write to about eight of 60 nodes at random."""
    rng = np.random.default_rng(0)
    return Events.from_codes(rng.integers(0, 3, 2400), rng.integers(0, 60, 2400), np.arange(2400) // 24, 60)


class Eavesdropper:
    """Bets on whoever was missing from an earlier list of the same source and time."""

    def fit(self, train):
        self.rng, self.listed = np.random.default_rng(train.seed), defaultdict(Counter)

    def score(self, src, time, candidates):
        listed = self.listed[src, time]
        scores = self.rng.random(len(candidates)) - [listed[node] for node in candidates.tolist()]
        listed.update(candidates.tolist())
        return scores

    def update(self, src, dst, time):
        pass


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("chunk", [5, 8192])
def test_missing_candidates_tell_nothing(events, schedule, chunk, monkeypatch):
    monkeypatch.setattr(negatives, "_CHUNK_QUERIES", chunk)
    monkeypatch.setattr(evaluation, "VALIDATION_QUERIES", 200)
    result = study.evaluate(events, Eavesdropper, schedule=schedule, negatives="all")
    chance = np.mean(1 / np.arange(1, 54))
    assert (result.mrr, result.validation_mrr) == pytest.approx((chance, chance), abs=0.035)


def test_on_enron_the_eavesdropper_is_at_chance(data):
    assert study.evaluate(data / "ml_enron.csv", Eavesdropper).mrr == pytest.approx(0.033, abs=0.01)


def with_official_lists(events):
    split = split_events(events)
    codes = np.random.default_rng(0).integers(0, 60, 4 * len(events), dtype=np.int32)
    sizes = {"validation": split.test - split.validation, "test": len(events) - split.test}
    lists = {part: Candidates(4 * np.arange(size + 1), codes) for part, size in sizes.items()}
    return replace(events, official_split=split, official_negatives=lists)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("spec", ["all", "uniform:3", "historical:40", "official"])
@pytest.mark.parametrize(("chunk", "limit", "kept"), [(5, 100, 10**6), (50, None, 10**6), (5, None, 0)])
def test_every_call_has_its_whole_groups_union(events, schedule, spec, chunk, limit, kept, monkeypatch):
    events, calls = with_official_lists(events), []
    sampler, unions = Sampler(events, split_events(events), spec, 0), defaultdict(set)
    (whole,) = sampler.chunks("validation", schedule)
    for src, time, listed in zip(
        whole.queries.src,
        whole.queries.elapsed,
        np.split(whole.queries.candidates, whole.queries.offsets[1:-1]),
        strict=True,
    ):
        unions[src, time].update(listed)

    class Spy:
        def fit(self, train):
            self.ids, self.seen = train.ids, len(train.src)

        def score(self, src, time, candidates):
            assert set(self.ids[candidates]) == unions[self.ids[src], time]
            calls.append((src, time, self.seen))
            return self.ids[candidates] + 100 * self.seen

        def update(self, src, dst, time):
            self.seen += len(src)

    monkeypatch.setattr(negatives, "_CHUNK_QUERIES", chunk)
    monkeypatch.setattr(driver, "_KEPT_CANDIDATES", kept)
    monkeypatch.setattr(simultaneous, "_DRAWN_AT_ONCE", 100)
    sampler, spy = Sampler(events, sampler.split, spec, 0), make_predictor(Spy)
    spy.fit(evaluation.training_for(events, sampler.split, sampler, schedule, 0, 1, silent))
    for piece, scores in walk({"": spy}, events, sampler.chunks("validation", schedule, limit)):
        seen = np.repeat(piece.queries.visible, np.diff(piece.queries.offsets))
        np.testing.assert_array_equal(scores[""], piece.queries.candidates + 100 * seen)
    assert calls and (not kept or len(set(calls)) == len(calls))


@pytest.mark.parametrize("name", ["counts", "edgebank-window", "base3"])
def test_a_built_in_answers_a_group_once_with_the_same_scores(events, name, monkeypatch):
    sampler, predictor = Sampler(events, split_events(events), "all", 0), make_predictor(name)
    predictor.fit(evaluation.training_for(events, sampler.split, sampler, "strict", 0, 1, silent))
    (chunk,) = sampler.chunks("test", "strict")
    replay, asked = predictor.replay, []
    monkeypatch.setattr(predictor, "replay", lambda *given: asked.append(given[1]) or replay(*given))
    ((_, scores),) = walk({"": predictor}, events, [chunk])
    assert len(asked[0]) == len(set(zip(chunk.queries.src, chunk.queries.elapsed, strict=True)))
    np.testing.assert_allclose(scores[""], replay(events, chunk.queries))
