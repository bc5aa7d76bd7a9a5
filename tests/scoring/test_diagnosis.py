"""The diagnosis's figures, against a known law, literal computations and published values."""

import math

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from scipy.stats import rankdata

import study
from study.prediction.plus import network
from study.prediction.protocol import Predictor
from study.prediction.registry import make_predictor
from study.report.diagnosis.wording import describe
from study.results import schema
from study.scoring.diagnosis.calibration import ScoredLists
from study.scoring.diagnosis.forecasts import ValidationSample
from study.scoring.diagnosis.signals import COLUMN_SIGNALS, SIGNALS
from study.scoring.diagnosis.summaries import summarise_queries
from study.scoring.diagnosis.task import StreamTask
from study.scoring.optimum import RankingTask, fit_and_score
from study.streams.queries import Chunk, Queries

SIZE = {"nodes": 400, "events": 14_000}
WEIGHTS = {"repeat": 0.25, "reply": 0.25, "active": 0.2, "sequence": 0.2}
BLAMED = {"repeat": "repeats", "reply": "replies", "active": "activity", "sequence": "sequences"}
NEGATIVES = "uniform:40"


@pytest.fixture(scope="module")
def copying():
    """A diagnosis on a stream whose law is known, and each model's true avoidable loss."""
    events, oracle = study.copying_stream(0, **SIZE, **WEIGHTS)
    models = {"counts": "counts", "oracle": oracle}
    models |= {rule: study.copying_stream(0, **SIZE, **WEIGHTS | {rule: 0.0})[1] for rule in WEIGHTS}
    listed = [{"name": model, "label": label} for label, model in models.items()]
    task = RankingTask(StreamTask(events, "event", NEGATIVES, 0).sampler, oracle, oracle)
    truth = fit_and_score(task, {label: make_predictor(model) for label, model in models.items()}, 0)
    return events, study.diagnose(events, listed, negatives=NEGATIVES, threads=1), truth


def test_the_bound_is_never_above_the_truth_and_comes_close_for_counts(copying):
    _, diagnosis, truth = copying
    for label, model in diagnosis.models.items():
        assert model.avoidable_at_least <= truth[label]["avoidable"] + 3 * model.avoidable_at_least_se + 1e-9
    counts = diagnosis.models["counts"]
    assert counts.avoidable_at_least + 2 * counts.avoidable_at_least_se > 0.8 * truth["counts"]["avoidable"]
    assert counts.mrr < counts.improved_mrr < diagnosis.models["oracle"].mrr
    assert counts.temperature == pytest.approx(truth["counts"]["temperature"], rel=0.1)


@pytest.mark.parametrize("rule", WEIGHTS)
def test_a_model_blind_to_one_rule_is_blamed_for_it_first(copying, rule):
    signals = copying[1].models[rule].signals
    assert max(signals, key=lambda name: signals[name].gain) == BLAMED[rule]
    assert signals[BLAMED[rule]].found


def test_the_oracle_is_blamed_for_nothing(copying):
    oracle = copying[1].models["oracle"]
    assert not oracle.found and not any(gain.found for gain in oracle.signals.values())
    assert oracle.temperature == pytest.approx(1, abs=0.07)
    assert "No avoidable loss was found for oracle." in [own.claim for own in describe(copying[1].tables)]
    bins = copying[1].tables["calibration"].filter(pl.col("queries") > 100, predictor="oracle")
    assert len(bins) > 3 and ((bins["hit"] - bins["confidence"]).abs() < 4 * bins["hit_se"]).all()


def test_ranks_are_those_of_evaluate(copying):
    events, diagnosis, _ = copying
    result = study.evaluate(events, "counts", negatives=NEGATIVES)
    assert (diagnosis.models["counts"].mrr, diagnosis.models["counts"].mrr_se) == (result.mrr, result.mrr_se)


@pytest.mark.parametrize("negatives", ["uniform:20", "historical:6"])
def test_with_nothing_to_learn_nothing_is_found(negatives):
    """Historical lists make a known pair the less likely answer, which is no fault of a model."""
    events, _ = study.copying_stream(1, nodes=300, events=2500)
    diagnosis = study.diagnose(events, ["edgebank", "poptrack"], negatives=negatives, threads=1)
    assert not diagnosis.tables["scores"]["found"].any() and not diagnosis.tables["signals"]["found"].any()
    assert not any("misses" in str(own) or "At least" in str(own) for own in describe(diagnosis.tables))


def test_the_test_split_changes_nothing_that_is_fitted(monkeypatch):
    monkeypatch.setattr(network, "_MIN_STEPS", 10)
    events, _ = study.copying_stream(2, nodes=40, events=800, repeat=0.4, reply=0.3)
    changed = study.Events.from_codes(events.src, [*events.dst[:740], *events.dst[:739:-1]], events.time, 40)
    rows = [study.diagnose(own, "poptrack", threads=1).queries for own in (events, changed)]
    earlier = [own.filter(pl.col("query") <= 740) for own in rows]
    assert len(earlier[0]) > 50 and earlier[0].equals(earlier[1]) and not rows[0].equals(rows[1])


def lists_of(logits, rng):
    """A chunk whose answers are drawn from the softmax of each row."""
    count, width = logits.shape
    offsets, zeros = np.arange(count + 1) * width, np.zeros(count, np.int64)
    answers = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return Chunk(
        Queries(zeros, zeros, zeros, offsets, np.zeros(logits.size, np.int32)), offsets[:-1] + answers
    )


def calibrated_loss(chunk, scores):
    sample, columns = ValidationSample(0), np.zeros((len(COLUMN_SIGNALS), scores.size), np.float32)
    sample.add(chunk, scores.ravel(), columns)
    forecasts = sample.fit()
    return forecasts.calibration, forecasts.measure(chunk, scores.ravel(), columns)["log_loss"].mean()


LOGITS = 2 * np.random.default_rng(0).standard_normal((600, 150))
CHUNK = lists_of(LOGITS, np.random.default_rng(1))


def softmax_loss(logits):
    return (logsumexp(logits, axis=1) - logits.ravel()[CHUNK.positive]).mean()


@pytest.mark.parametrize(
    ("scores", "reading", "excess"),
    [
        (LOGITS, "logits", 0.01),
        (1e-200 * LOGITS, "logits", 0.01),
        (1e200 * LOGITS + 1e203, "logits", 0.01),
        (np.exp(LOGITS - logsumexp(LOGITS, axis=1, keepdims=True)), "probabilities", 0.01),
        (1 / (1 + np.exp(-LOGITS)), "sigmoids", 0.01),
        (np.where(LOGITS < -3, -1e38, LOGITS), "logits", 0.05),
        (np.where(LOGITS < 0, np.finfo(np.float64).min, LOGITS), "logits", 0.1),
        (rankdata(LOGITS, axis=1), "ranks", 0.2),
        (np.exp(20 * LOGITS) - 1e3, "ranks", 0.25),
    ],
    ids=["logits", "tiny", "huge", "softmax", "sigmoid", "masked", "half masked", "ranks", "heavy tail"],
)
def test_scores_on_any_scale_come_close_to_the_true_loss(scores, reading, excess):
    calibration, loss = calibrated_loss(CHUNK, scores)
    assert calibration.reading == reading
    assert -0.01 < loss - softmax_loss(LOGITS) < excess


@pytest.mark.parametrize(
    "scores", [(LOGITS > 2) * 1.0, LOGITS + np.random.default_rng(2).normal(0, 1.5, LOGITS.shape)]
)
def test_a_thinned_sample_finds_the_temperature_of_the_whole_lists(scores):
    best = minimize_scalar(lambda weight: softmax_loss(weight * scores), bounds=(0, 20), method="bounded")
    assert calibrated_loss(CHUNK, scores)[1] == pytest.approx(best.fun, abs=0.003)


@pytest.mark.parametrize("scores", [np.zeros_like(LOGITS), -LOGITS])
def test_useless_scores_have_the_loss_of_guessing(scores):
    assert calibrated_loss(CHUNK, scores)[1] == pytest.approx(math.log(150), abs=1e-3)


def test_ranks_in_ragged_lists_are_scipys():
    rng = np.random.default_rng(0)
    lists = [rng.choice([-np.inf, 0, 1, 2.5], size) for size in rng.integers(1, 9, 50)]
    scored = ScoredLists(np.concatenate(lists), np.cumsum([0, *map(len, lists)]))
    assert scored.ranks.tolist() == np.concatenate([rankdata(-own) for own in lists]).tolist()


class Constant(Predictor):
    def fit(self, training):
        """Nothing is learned."""

    def replay(self, events, queries):
        return np.zeros(len(queries.candidates))


@pytest.mark.parametrize("schedule", ["strict", "batch:7"])
def test_rows_describe_each_query_from_what_it_may_see(schedule, monkeypatch):
    monkeypatch.setattr(network, "_MIN_STEPS", 10)
    rng = np.random.default_rng(3)
    ends = (rng.integers(0, 4 + np.arange(300) // 2) for _ in "ab")
    frame = pl.DataFrame({"src": next(ends), "dst": next(ends), "time": np.sort(rng.integers(0, 120, 300))})
    frame = frame.with_columns(pl.format("n{}", pl.col(end)).alias(end) for end in ("src", "dst"))
    queries, history = study.diagnose(frame, Constant, schedule=schedule, threads=1).queries, frame.rows()
    first = queries["query"][0] - 1
    assert queries["query"].to_list() == list(range(first + 1, 301))
    for row in queries.iter_rows(named=True):
        source, destination, time = history[position := row["query"] - 1]
        seen = history[: position - (position - first) % 7]
        if schedule == "strict":
            seen = [event for event in history if event[2] < time]
        sent, nodes = (
            [event for event in seen if event[0] == source],
            {end for own in seen for end in own[:2]},
        )
        assert row == row | {
            "source": source,
            "destination": destination,
            "time": time,
            "source_history": len(sent),
            "source_idle": time - sent[-1][2] if sent else None,
            "new_source": source not in nodes,
            "new_destination": destination not in nodes,
            "new_pair": all(event[1] != destination for event in sent),
            "rank": (row["candidates"] + 1) / 2,
        }


def test_tables_follow_from_the_rows(copying):
    queries, tables = copying[1].queries, copying[1].tables
    oracle, counts = (queries.filter(predictor=name) for name in ("oracle", "counts"))
    gaps = (oracle["log_loss"] - counts["log_loss"]).to_numpy().reshape(20, -1).mean(axis=1)
    paired = tables["differences"].filter(predictor="oracle", other="counts").row(0, named=True)
    assert paired["log_loss"] == pytest.approx(gaps.mean()) and not paired["log_loss_tie"]
    assert paired["log_loss_se"] == pytest.approx(gaps.std(ddof=1) / math.sqrt(20))

    slices = tables["slices"].filter(predictor="counts")
    assert set(slices.filter("chosen_by_answer")["by"]) == {"destination", "pair"}
    totals = dict(slices.group_by("by").agg(pl.sum("queries")).rows())
    assert totals.pop("source's idle time") == counts["source_idle"].count()
    assert set(totals.values()) == {len(counts)}
    new = slices.filter(by="pair", slice="new")["mrr"].item()
    assert new == pytest.approx((1 / counts.filter("new_pair")["rank"]).mean())


def test_no_claim_is_made_within_error(copying):
    rows = copying[1].queries.filter(predictor="counts")
    twins = summarise_queries(pl.concat([rows, rows.with_columns(predictor=pl.lit("twin"))]))
    assert describe(twins)[-1].claim == "The data cannot tell counts and twin apart in MRR."
    (alone,) = describe(summarise_queries(rows.with_columns(block=1)))
    assert alone.claim.startswith("Nothing can be said of counts")


def test_the_result_tables_know_every_signal():
    assert schema.SIGNALS == SIGNALS


def test_counts_on_uci_misses_replies(data):
    """A prototype of the method gave a loss of 1.76, a bound of 0.71, and gains of 0.51, 0.31 and 0.12."""
    model = study.diagnose(data / "ml_uci.csv", negatives="uniform:100", threads=1).models["counts"]
    gains = [model.signals[name].gain for name in ("replies", "activity", "repeats", "neighbours")]
    assert gains == pytest.approx([0.51, 0.31, 0.12, 0], abs=0.06)
    assert model.log_loss == pytest.approx(1.76, abs=0.08) and 0.65 < model.avoidable_at_least < 0.9
