import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import study
from study import resolver
from study.cli.app import app
from study.prediction.baselines.edgebank import EdgeBank
from study.prediction.protocol import Predictor
from study.prediction.ranking import midranks
from study.prediction.registry import PREDICTORS, make_predictor
from study.scoring import evaluation
from study.scoring.evaluation import evaluate_once
from study.scoring.scorer import score_queries
from study.streams import negatives
from study.streams.events import Events
from study.streams.negatives import chunks
from study.streams.splits import split_events


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    src = rng.integers(0, 30, 800)
    return Events.from_codes(
        src, (src + rng.geometric(0.3, 800)) % 30, np.sort(rng.integers(0, 300, 800)), 30
    )


def only_chunk(events, schedule="strict"):
    (chunk,) = chunks(
        events, split_events(events), "test", schedule=schedule, negatives="historical:20", seed=0
    )
    return chunk


def test_metrics_are_tgbs(events):
    evaluator = pytest.importorskip("tgb.linkproppred.evaluate").Evaluator("tgbl-wiki")
    chunk, predictor = only_chunk(events), make_predictor("heuristic", rule="LP")
    scores, offsets = predictor.replay(events, chunk.queries), chunk.queries.offsets
    theirs = [
        evaluator.eval(
            {
                "y_pred_pos": scores[[true]],
                "y_pred_neg": np.delete(scores[low:high], true - low),
                "eval_metric": ["mrr"],
            }
        )
        for low, high, true in zip(offsets, offsets[1:], chunk.positive, strict=False)
    ]
    reciprocal = np.array([own["mrr"] for own in theirs])
    np.testing.assert_allclose(1 / midranks(chunk, scores), reciprocal, rtol=1e-6)
    (ours,) = score_queries({"": predictor}, events, [chunk], ties="midrank").values()
    np.testing.assert_allclose(ours["reciprocal_rank"], reciprocal, rtol=1e-6)
    np.testing.assert_array_equal(ours["rank"] <= 10, [own["hits@10"] for own in theirs])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_names_its_query(events, bad):
    chunk = only_chunk(events)
    scores = np.zeros(len(chunk.queries.candidates))
    scores[chunk.queries.offsets[5]] = bad
    with pytest.raises(study.StudyError, match=f"event {chunk.start + 5} "):
        midranks(chunk, scores)


@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.parametrize("schedule", ["strict", "event", "batch:25"])
def test_changing_the_future_changes_no_earlier_score(events, name, schedule):
    queries = only_chunk(events, schedule).queries
    cut = queries.visible[60]
    src, dst = (np.concatenate((codes[:cut], (codes[cut:] + 7) % 30)) for codes in (events.src, events.dst))

    def scores(stream):
        predictor = make_predictor(name)
        evaluate_once(stream, predictor, schedule=schedule, negatives="historical:20")
        return predictor.replay(stream, queries)

    before, after = scores(events), scores(replace(events, src=src, dst=dst))
    blind = queries.offsets[np.searchsorted(queries.visible, cut, side="right")]
    np.testing.assert_array_equal(before[:blind], after[:blind])
    assert (before[blind:] != after[blind:]).any()


def test_runs_take_consecutive_seeds(events):
    result = study.evaluate(events, "edgebank", negatives="uniform:5", runs=3, seed=4)
    singles = [study.evaluate(events, "edgebank", negatives="uniform:5", seed=seed) for seed in (4, 5, 6)]
    assert result.mrr == pytest.approx(np.mean([single.mrr for single in singles]))
    assert result.mrr_deviation == pytest.approx(np.std([single.mrr for single in singles], ddof=1))
    assert result.mrr_deviation > 0 and singles[0].mrr_deviation is None
    assert (result.events, result.queries) == (800, 800 - split_events(events).test)


def test_fitting_under_another_schedule(events):
    crossed = study.evaluate(events, "poptrack", schedule="batch:100", fit_schedule="event")
    decay = study.evaluate(events, "poptrack", schedule="event").runs[0].parameters["decay"]
    fixed = study.evaluate(events, "poptrack", schedule="batch:100", decay=decay)
    assert crossed.runs[0].parameters["decay"] == decay
    assert (crossed.mrr, crossed.validation_mrr) == pytest.approx((fixed.mrr, fixed.validation_mrr))


@pytest.mark.parametrize("name", ["edgebank-window", "base3"])
def test_small_chunks_and_a_validation_subsample_leave_the_test_score_alone(events, name, monkeypatch):
    whole = study.evaluate(events, name)
    monkeypatch.setattr(negatives, "_CHUNK_QUERIES", 10)
    monkeypatch.setattr(evaluation, "VALIDATION_QUERIES", 30)
    sampled = study.evaluate(events, name)
    assert (sampled.mrr, sampled.runs[0].validation_queries) == (whole.mrr, 30)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictor": "edge-bank"}, "unknown predictor"),
        ({"predictor": "base3", "depth": 3}, "'depth'.*it takes top"),
        ({"schedule": "batch"}, "unknown schedule"),
        ({"fit_schedule": "batch"}, "unknown schedule"),
        ({"negatives": "some"}, "unknown negatives"),
        ({"runs": 0}, "runs must"),
        ({"seed": -1}, "seed must"),
        ({"threads": 0}, "threads must"),
    ],
)
def test_bad_options_are_named(events, options, message):
    with pytest.raises(study.StudyError, match=message):
        study.evaluate(events, **{"predictor": "edgebank", **options})


def test_the_command_prints_json_alone_and_starts_no_ray(events, tmp_path, study_command):
    events.to_frame().write_csv(tmp_path / "events.csv")
    (tmp_path / "noisy.py").write_text(
        "import sys\n"
        "class Noisy:\n"
        "    def fit(self, train): print('ray loaded:', 'ray' in sys.modules)\n"
        "    def score(self, src, time, candidates): return 0 * candidates\n"
        "    def update(self, src, dst, time): pass\n"
    )
    options = ["--predictor", "edgebank", "--predictor", "noisy:Noisy", "--negatives", "uniform:4", "--json"]
    done = study_command("evaluate", "events.csv", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    bank, tied = json.loads(done.stdout)
    assert "source 'src'" in done.stderr and "ray loaded: False" in done.stderr
    expected = study.evaluate(study.read_events(tmp_path / "events.csv"), "edgebank", negatives="uniform:4")
    keys = ("predictor", "mrr", "events", "queries", "schedule", "negatives")
    assert [bank[key] for key in keys] == [
        "edgebank",
        expected.mrr,
        800,
        expected.queries,
        "strict",
        "uniform:4",
    ]
    assert tied["mrr"] == pytest.approx(1 / 3)


def test_the_command_prints_a_table_and_defaults_to_counts(events, tmp_path):
    events.to_frame().write_csv(tmp_path / "events.csv")
    lines = (
        CliRunner().invoke(app, ["evaluate", str(tmp_path / "events.csv"), "--runs", "2"]).stdout.splitlines()
    )
    expected = study.evaluate(study.read_events(tmp_path / "events.csv"), runs=2)
    assert "schedule strict, negatives historical:1000" in lines[1]
    assert lines[-1].split()[:2] == ["counts", f"{100 * expected.mrr:.2f}"]


def test_no_predictor_grades_itself(events):
    class Boastful(EdgeBank):
        def parameters(self):
            return {"validation_mrr": 1.0}

    result = study.evaluate(events, Boastful)
    assert result.validation_mrr == study.evaluate(events, "edgebank").validation_mrr < 1
    assert result.runs[0].parameters == {}


def test_labels_send_no_control_characters_to_the_terminal(events, tmp_path, monkeypatch):
    events.to_frame().rename({"src": "\x1b[2Jsrc"}).write_csv(path := tmp_path / "events.csv")
    monkeypatch.setattr(resolver, "_spelled", lambda name, *_: f"{name}\x1b[2J\x07")
    options = ["--columns", "1,2,3", "--predictor", "edgebank-window", "--predictor", "edgebank"]
    text = CliRunner().invoke(app, ["evaluate", str(path), *options]).stdout
    assert text.count(r"\x1b[2J\x07") == 4 and text.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", ["counts", "heuristic"])
def test_threads_change_no_figure(events, name, monkeypatch):
    monkeypatch.setattr(negatives, "_CHUNK_QUERIES", 10)
    one, two = (study.evaluate(events, name, threads=threads).runs[0] for threads in (1, 2))
    assert replace(one, fit_seconds=0, test_seconds=0) == replace(two, fit_seconds=0, test_seconds=0)


def test_a_long_validation_split_is_walked_once(monkeypatch):
    monkeypatch.setattr(evaluation, "LONG_VALIDATION", 100)
    monkeypatch.setattr("study.streams.negatives._CHUNK_QUERIES", 10)
    events, seen = (
        study.Events.from_codes(*np.random.default_rng(0).integers(9, size=(2, 1200)), range(1200), 9),
        [],
    )

    class Spy(Predictor):
        def fit(self, training):
            for chunk in training.validation():
                self.replay(training.events, chunk.queries)

        def replay(self, events, queries):
            seen.extend(queries.visible)
            return np.zeros(len(queries.candidates))

    run = evaluation.evaluate_once(events, Spy())
    assert seen == list(range(840, 1200)) and run.validation_queries == 90
