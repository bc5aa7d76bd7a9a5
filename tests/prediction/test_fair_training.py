"""What a user's model can ask for while it trains: its validation MRR, and the data's other columns."""

import json
import pickle
import sys
import threading
from dataclasses import replace
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import study
from study.cli.app import app
from study.streams import negatives
from study.streams.splits import split_events


@pytest.fixture(scope="module")
def frame():
    """Out of time order, with a weight that tells its row."""
    rng = np.random.default_rng(0)
    src, time = rng.integers(0, 20, 600), rng.integers(0, 250, 600)
    dst = (src + rng.geometric(0.4, 600)) % 20
    columns = {"Weight": 1e6 * time + 1e3 * src + dst, "kind": rng.choice(["to", "cc"], 600)}
    return pl.DataFrame({"src": src, "dst": dst, "time": time, **columns})


class Tally:
    sign = 1

    def fit(self, train):
        self.counts = np.zeros((train.nodes, train.nodes))
        np.add.at(self.counts, (train.src, train.dst), 1)

    def score(self, src, time, candidates):
        return self.sign * self.counts[src, candidates]

    def update(self, src, dst, time):
        np.add.at(self.counts, (src, dst), 1)


class Choosing(Tally):
    def fit(self, train):
        super().fit(train)
        self.train, mrr = train, {}
        for self.sign in (1, -1):
            mrr[self.sign] = train.validate()
        self.sign = max(mrr, key=mrr.get)


@pytest.mark.parametrize("schedule", ["strict", "event", "batch:20"])
def test_validating_gives_the_scorers_mrr_and_leaves_no_trace(frame, schedule, monkeypatch):
    monkeypatch.setattr(negatives, "_CHUNK_QUERIES", 25)
    measured, times = [], []

    class Validating(Tally):
        def fit(self, train):
            super().fit(train)
            measured.extend([train.validate(), train.validate(10**6), max(times)])
            times.clear()
            train.validate(30)
            measured.append(max(times))

        def score(self, src, time, candidates):
            times.append(time)
            return super().score(src, time, candidates)

    events, options = study.read_events(frame), {"schedule": schedule, "negatives": "historical:8"}
    plain, validating = (study.evaluate(events, model, **options) for model in (Tally, Validating))
    split = split_events(events)
    assert measured[:2] == pytest.approx([plain.validation_mrr] * 2)
    assert measured[2:] == events.elapsed[[split.test - 1, split.validation + 29]].tolist()
    assert (validating.mrr, validating.validation_mrr) == (plain.mrr, plain.validation_mrr)


def test_a_model_chooses_on_validation_inside_a_study(harness):
    methods = {"estimators": [], "predictors": [Tally, Choosing]}
    design = {
        "name": "fair",
        "models": 1,
        "grid": {"p": 0.3, "sigma": 2.0, "horizon": 1000},
        "methods": methods,
    }
    rows = harness.without_ray(design, "prediction")
    plain, choosing = (rows.filter(pl.col("predictor").str.ends_with(own)) for own in ("Tally", "Choosing"))
    assert set(rows["status"]) == {"ok"} and choosing["mrr"].to_list() == plain["mrr"].to_list() != []


def test_a_model_that_keeps_its_train_can_be_pickled_but_not_validate_later(frame):
    class Late(Choosing):
        def score(self, src, time, candidates):
            assert len(pickle.dumps(self.train)) < 20_000
            return self.train.validate()

    with pytest.raises(study.StudyError, match="only inside fit"):
        study.evaluate(frame, Late)


def test_a_model_that_cannot_be_copied_is_told_what_to_do(frame):
    class Locked(Choosing):
        def __init__(self):
            self.lock = threading.Lock()

    with pytest.raises(study.StudyError, match="__deepcopy__"):
        study.evaluate(frame, Locked)


def test_the_check_finds_memory_that_a_copy_shares():
    class Closure(Choosing):
        def __init__(self):
            self.update = lambda *new: Tally.update(self, *new)

    assert study.check_predictor(Choosing)[-1] == "the same scores after validating"
    with pytest.raises(study.StudyError, match="shares its memory"):
        study.check_predictor(Closure)


class Weighted(Tally):
    extra_columns: ClassVar = ["weight"]

    def fit(self, train):
        super().fit(train)
        assert list(train.extra) == ["weight"] and len(train.extra["weight"]) == len(train.src)
        train.validate()

    def update(self, src, dst, time, extra):
        np.add.at(self.counts, (src, dst), extra["weight"])


@pytest.mark.parametrize("asked", [True, ["Weight", "kind"]])
def test_other_columns_arrive_with_their_events(frame, asked):
    rows = []

    class Asking(Tally):
        def __init__(self):
            self.extra_columns = asked

        def fit(self, train):
            super().fit(train)
            self.ids = train.ids
            self.update(train.src, train.dst, train.time, train.extra)

        def update(self, src, dst, time, extra):
            assert extra["Weight"].base is None
            rows.extend(zip(self.ids[src], self.ids[dst], extra["Weight"], extra["kind"], strict=True))

    with pytest.raises(study.StudyError, match="set it on the class, or pass an instance"):
        study.evaluate(frame, Asking)
    study.evaluate(frame, Asking(), schedule="event")
    assert rows == frame.sort("time", maintain_order=True).drop("time").rows()[:-1]


def test_a_column_that_was_not_read_is_named(frame):
    assert len(study.check_predictor(Weighted)) == 5
    events = study.read_events(frame, extra=True)
    assert study.evaluate(events, Weighted).mrr == study.evaluate(frame, Weighted).mrr
    with pytest.raises(study.StudyError, match=r"column 'weight'.*extra=\['weight'\]"):
        study.evaluate(replace(events, extra=None), Weighted)


def test_a_designs_streams_are_read_with_the_columns(frame, harness):
    design = {"name": "columns", "streams": {"data": [frame], "predictors": [Weighted], "runs": 1}}
    assert harness.without_ray(design, "evaluation")["mrr"].item() == study.evaluate(frame, Weighted).mrr


def test_an_own_mechanisms_other_columns_reach_the_model(frame, harness):
    class Given:
        def simulate(self, rng):
            return frame

        def oracle(self):
            return Tally()

    def mechanism(rng):
        return Given()

    methods = {"estimators": [], "predictors": [Weighted]}
    design = {"name": "columns", "mechanism": mechanism, "models": 1, "methods": methods}
    assert harness.without_ray(design, "prediction")["status"].to_list() == ["ok"]


def test_the_command_reads_the_columns_that_any_model_asks_for(frame, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])
    frame.write_csv(tmp_path / "events.csv")
    options = ["--predictor", "mine:Tally", "--predictor", "mine:Weighted", "--json"]
    done = CliRunner().invoke(app, ["evaluate", str(tmp_path / "events.csv"), *options])
    assert "columns left out: 'kind'" in done.stderr
    expected = [study.evaluate(frame, model).mrr for model in (Tally, Weighted)]
    assert [row["mrr"] for row in json.loads(done.stdout)] == expected
