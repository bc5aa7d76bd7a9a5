import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import study
from study.prediction.registry import make_predictor
from study.scoring.evaluation import evaluate_once
from study.streams.events import Events, Split
from study.streams.negatives import chunks
from study.streams.splits import split_events

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(1)
    return Events.from_codes(*rng.integers(0, 25, (2, 500)), np.sort(rng.integers(0, 200, 500)), 25)


class Bank:
    def __init__(self, scale=1.0):
        self.scale = scale

    def fit(self, train):
        self.seen = np.zeros((train.nodes, train.nodes))
        self.update(train.src, train.dst, train.time)

    def score(self, src, time, candidates):
        return self.scale * self.seen[src, candidates]

    def update(self, src, dst, time):
        self.seen[src, dst] = 1


@pytest.mark.parametrize("schedule", ["strict", "event", "batch:20"])
def test_a_class_or_an_instance_scores_like_the_built_in(events, schedule):
    instance, options = Bank(), {"schedule": schedule, "negatives": "historical:8", "runs": 2}
    results = [study.evaluate(events, model, **options) for model in ("edgebank", Bank, instance)]
    assert len({(result.mrr, result.validation_mrr) for result in results}) == 1
    assert not hasattr(instance, "seen")
    assert study.evaluate(events, Bank, scale=-1, **options).mrr != results[0].mrr


@pytest.mark.parametrize("schedule", ["strict", "event", "batch:20"])
@pytest.mark.parametrize("official", [False, True])
def test_each_event_is_revealed_once_and_only_after_it_is_scored(events, schedule, official):
    if official:
        inside_a_tie = 300 + int(np.argmin(np.diff(events.time[299:])))
        events = replace(events, official_split=Split(inside_a_tie, 400))
    split, revealed, asked = split_events(events), [], []

    class Spy:
        def fit(self, train):
            self.ids = train.ids
            self.update(train.src, train.dst, train.time)

        def score(self, src, time, candidates):
            assert candidates.base is None
            asked.append((self.ids[src], time, len(revealed)))
            return np.zeros(len(candidates))

        def update(self, src, dst, time):
            assert len(src) and src.base is dst.base is time.base is None
            revealed.extend(zip(self.ids[src], self.ids[dst], time, strict=True))
            src[:], dst[:], time[:] = 0, 0, 0

    stream = list(zip(events.src, events.dst, events.elapsed, strict=True))
    study.evaluate(events, Spy, schedule=schedule)
    assert revealed == stream[: len(revealed)]
    assert stream == list(zip(events.src, events.dst, events.elapsed, strict=True))
    expected = []
    for position in range(split.validation, len(events)):
        first = split.test if position >= split.test else split.validation
        visible = {
            "strict": np.sum(events.time < events.time[position]),
            "event": position,
            "batch:20": first + (position - first) // 20 * 20,
        }[schedule]
        expected.append((first, (events.src[position], events.elapsed[position], visible)))
    assert asked == [call for _, call in dict.fromkeys(expected)]


@pytest.mark.parametrize("hint", [lambda codes: -codes, lambda codes: -np.arange(len(codes))])
def test_codes_and_positions_do_not_tell_which_new_node_is_next(hint):
    class NextNew(Bank):
        def score(self, src, time, candidates):
            return hint(candidates) - 1e6 * self.seen[src, candidates]

    events = Events.from_codes(np.zeros(600), np.arange(600), np.arange(600), 600)
    assert study.evaluate(events, NextNew, negatives="all").mrr < 0.25


def test_going_back_fits_a_new_model(events):
    predictor = make_predictor(Bank)
    evaluate_once(events, predictor)
    (chunk,) = chunks(events, split_events(events), "test", schedule="event", negatives="all", seed=0)
    expected = make_predictor("study.prediction.baselines.edgebank:EdgeBank").replay(events, chunk.queries)
    np.testing.assert_array_equal(predictor.replay(events, chunk.queries), expected)


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (lambda codes: np.zeros((len(codes), 1)), r"returned shape \(\d+, 1\)"),
        (lambda codes: 0.5, r"returned shape \(\)"),
        (lambda codes: None, "returned None"),
        (lambda codes: ["likely"] * len(codes), "must return numbers"),
        (lambda codes: np.full(len(codes), np.nan), "NaN or infinite"),
        (lambda codes: np.random.default_rng().random(len(codes)), "two runs with one seed"),
        (np.sort, "shuffled"),
    ],
)
def test_the_check_names_the_fault(score, message):
    class Faulty(Bank):
        def score(self, src, time, candidates):
            return score(candidates)

    with pytest.raises(study.StudyError, match=message):
        study.check_predictor(Faulty)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent_module:Model", "installed or in the current folder"),
        ("incomplete.py:Model", "without .py"),
        ("needy:Model", "No module named 'absent_library'"),
        ("garbled:Model", "SyntaxError"),
        ("incomplete:Other", "has no class or function Other"),
        ("incomplete:Model", "no method score or update"),
    ],
)
def test_import_failures_take_one_line(name, message, tmp_path, monkeypatch):
    (tmp_path / "needy.py").write_text("import absent_library")
    (tmp_path / "garbled.py").write_text("class (")
    (tmp_path / "incomplete.py").write_text("class Model:\n    def fit(self, train): pass")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(study.StudyError, match=message) as caught:
        study.check_predictor(name)
    assert "\n" not in str(caught.value)


def test_the_example_passes_the_check(monkeypatch):
    monkeypatch.chdir(CHECKOUT)
    assert len(study.check_predictor("jobs.examples.recency:Recency")) == 4
