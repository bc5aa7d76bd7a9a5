import json
import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

import study
from study.prediction.counts import fitting, memory
from study.prediction.counts import predictor as counts
from study.prediction.counts.coverage import coverage
from study.prediction.counts.features import feature_rows
from study.prediction.counts.predictor import Counts
from study.progress import silent
from study.scoring.evaluation import training_for
from study.scoring.scorer import mean_reciprocal_rank
from study.streams.events import Events
from study.streams.negatives import Sampler
from study.streams.queries import Queries
from study.streams.schedules import visible_history
from study.streams.splits import split_events

SCHEDULES = ["event", "strict", "batch:7"]


def random_stream(seed, count=300, nodes=40):
    rng = np.random.default_rng(seed)
    src, dst = (nodes * rng.random((2, count)) ** 3).astype(np.int32)
    return Events.from_codes(src, dst, np.sort(rng.integers(count // 2, size=count)), nodes)


def with_unit_weights(depth, alpha, backoff, tau, recency):
    """A predictor whose contributions are its features."""
    predictor = Counts()
    predictor.restore(
        {"depth": depth, "alpha": alpha, "backoff": backoff, "tau": tau, "recency_scale": recency}
        | {"features": ["cooccurrence", "global_recency", "multiscale"]}
        | {"weights": dict.fromkeys(feature_rows(depth, 0), 1.0)}
    )
    return predictor


def ask(events, schedule, lists):
    visible = visible_history(events, schedule, 0, len(events), 0)
    offsets = np.cumsum([0, *map(len, lists)])
    return Queries(events.src, events.elapsed, visible, offsets, np.concatenate(lists).astype(np.int32))


def fitted(events, schedule="strict", threads=1, **settings):
    split = split_events(events)
    training = training_for(events, split, Sampler(events, split, "all", 0), schedule, 0, threads, silent)
    predictor = Counts(**settings)
    predictor.fit(training)
    return predictor, training


def naive_features(events, seen, u, t, candidates, depth, alpha, backoff, tau, recency):
    """The paper's definitions, recounted from the first event."""
    count, last, history = defaultdict(lambda: defaultdict(float)), {}, defaultdict(list)
    predecessors = defaultdict(set)
    for a, z, s in zip(events.src[:seen], events.dst[:seen], events.elapsed[:seen], strict=True):
        rows = ["all", ("source", a), *(("co", v) for v in history[a])]
        for v in history[a][:1]:
            rows.append(("next", v))
            predecessors[z].add(v)
        for row in rows:
            count[row][z] += math.exp(-(t - s) / tau)
        last[z] = last[a, z] = s
        history[a] = [z, *history[a]][:depth]
    spread = alpha * len(events.pool)
    for z in candidates:
        marginal = (count["all"][z] + alpha) / (sum(count["all"].values()) + spread)
        continuation = (len(predecessors[z]) + alpha) / (sum(map(len, predecessors.values())) + spread)
        base = marginal if backoff == "marginal" else continuation

        def smoothed(rows, z=z, base=base):
            total = sum(sum(count[row].values()) for row in rows)
            return math.log((sum(count[row][z] for row in rows) + alpha * base) / (total + alpha))

        age = (t - last.get((u, z), -math.inf)) / recency
        transitions = [smoothed([("next", v)]) for v in history[u]] + [0.0] * depth
        yield {
            "popularity": math.log(marginal),
            "source": smoothed([("source", u)]),
            "cooccurrence": smoothed([("co", v) for v in history[u]]),
            "recency": math.exp(-age),
            "recency_short": math.exp(-10 * age),
            "recency_long": math.exp(-age / 10),
            "global_recency": math.exp(-(t - last.get(z, -math.inf)) / recency),
        } | {f"transition_{k + 1}": transitions[k] for k in range(depth)}


def test_worked_example():
    a, b, c, d, u, other = range(6)
    events = Events.from_codes([u] * 5 + [other], [a, b, c, b, c, d], np.arange(6), 6)
    events = replace(events, pool=np.arange(4, dtype=np.int32))
    query = Queries(np.array([u]), np.array([6.0]), np.array([6]), np.array([0, 4]), events.pool)
    features = with_unit_weights(2, 1.0, "marginal", math.inf, 1.0).contributions(events, query)
    expected = {
        "popularity": [0.2, 0.3, 0.3, 0.2],
        "source": [0.2, 0.3833, 0.3833, 0.0333],
        "transition_1": [0.1, 0.65, 0.15, 0.1],
        "transition_2": [0.0667, 0.1, 0.7667, 0.0667],
    }
    for name, probabilities in expected.items():
        assert np.exp(features[name]) == pytest.approx(probabilities, abs=5e-5)
    # A source without history gets the base itself.
    stranger = replace(query, src=np.array([d]))
    features = with_unit_weights(2, 1.0, "continuation", math.inf, 1.0).contributions(events, stranger)
    assert np.exp(features["source"]) == pytest.approx(np.array([1, 3, 2, 1]) / 7)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize(
    "settings",
    [(5, 1.0, "marginal", 30.0, 4.0), (20, 0.3, "continuation", 9.0, 2.0), (1, 2.0, "marginal", 1e-4, 1.0)],
)
def test_features_match_the_definitions(schedule, settings, monkeypatch):
    monkeypatch.setattr(memory, "_BLOCK_EVENTS", 5)
    monkeypatch.setattr(memory, "_BLOCK_CANDIDATES", 30)
    events, rng = random_stream(len(schedule), count=160), np.random.default_rng(0)
    # Short lists probe the rows, long ones walk them, and both repeat candidates.
    lists = [(40 * rng.random(rng.choice([0, 1, 3, 25])) ** 2).astype(int) for _ in range(len(events))]
    queries = ask(events, schedule, lists)
    ours = with_unit_weights(*settings).contributions(events, queries)
    rows = zip(queries.visible, queries.src, queries.elapsed, lists, strict=True)
    naive = [features for row in rows for features in naive_features(events, *row, *settings)]
    assert set(ours) == set(naive[0])
    for name, values in ours.items():
        assert values == pytest.approx([features[name] for features in naive], abs=1e-8), name


def test_both_backoffs_at_once_give_the_same_fit_as_the_chosen_one_alone():
    events = random_stream(1, count=900)
    alone = [fitted(events, backoff=backoff)[0].parameters() for backoff in ("marginal", "continuation")]
    assert alone[0]["weights"] != alone[1]["weights"]
    assert fitted(events)[0].parameters() == max(alone, key=lambda fit: fit["validation_mrr"])


def test_auto_features_are_the_best_on_validation():
    events = random_stream(2, count=900)
    sets = [(), ("cooccurrence",), ("global_recency",), ("multiscale",), tuple(counts.ADDITIONS)]
    fits = [fitted(events, features=features)[0].parameters() for features in sets]
    assert [len(fit["weights"]) for fit in fits] == [8, 9, 9, 10, 12]
    assert fitted(events, features="auto")[0].parameters() == max(fits, key=lambda fit: fit["validation_mrr"])


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_restored_predictor_earns_the_recorded_validation_mrr(schedule):
    predictor, training = fitted(random_stream(3, count=900), schedule)
    restored = Counts()
    restored.restore(json.loads(json.dumps(predictor.parameters(), allow_nan=False)))
    mrr = mean_reciprocal_rank(restored, training.events, training.validation())
    assert mrr == pytest.approx(predictor.parameters()["validation_mrr"], abs=1e-12)
    queries = next(training.validation()).queries
    scores = predictor.replay(training.events, queries)
    assert np.array_equal(scores, restored.replay(training.events, queries))
    assert sum(predictor.contributions(training.events, queries).values()) == pytest.approx(scores)


def test_adam_matches_a_literal_one():
    rng = np.random.default_rng(0)
    differences = (3 + 6 * rng.normal(size=(200, 4))).astype(np.float32)  # one batch, so order is immaterial
    used = np.array([[True, True, False, True]])
    path = fitting.descend(differences, used, 0, 1, silent)[0]
    weights, mean, square = np.zeros((3, 4))
    for step in range(1, fitting.EPOCHS + 1):
        gradient = -(differences / (1 + np.exp(differences @ weights))[:, None]).mean(axis=0) * used[0]
        gradient /= max(1, np.linalg.norm(gradient))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights = weights - 0.01 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        assert path[:, step - 1] == pytest.approx(weights, abs=1e-5)


def test_patience_hides_a_later_better_epoch():
    assert fitting.best_epoch(np.array([1, 2, *[0] * 9, 3, 0])) == 11
    assert fitting.best_epoch(np.array([1, 2, *[2] * 10, 3])) == 1


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(fitting, "_THREADED_SAMPLES", 0)
    events = random_stream(4, count=900)
    one, three = (fitted(events, threads=threads, features="auto")[0].parameters() for threads in (1, 3))
    assert one == three


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_changing_the_future_changes_no_earlier_score(schedule):
    events = random_stream(5)
    changed = replace(events, dst=np.concatenate([events.dst[:200], events.dst[:100]]))
    queries = ask(events, schedule, [events.pool] * len(events))
    settings = (5, 1.0, "continuation", 30.0, 4.0)
    before, after = (with_unit_weights(*settings).replay(stream, queries) for stream in (events, changed))
    unaffected = queries.offsets[np.searchsorted(queries.visible, 200, side="right")]
    assert np.array_equal(before[:unaffected], after[:unaffected])
    assert not np.array_equal(before, after)


def test_a_capped_sample_still_learns(monkeypatch):
    events = random_stream(6, count=3000)
    whole = fitted(events)[0].parameters()
    monkeypatch.setattr(counts, "MAX_SAMPLES", 1000)
    capped = fitted(events)[0].parameters()
    assert capped["weights"] != whole["weights"]
    assert capped["validation_mrr"] == pytest.approx(whole["validation_mrr"], abs=0.02)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_coverage_matches_its_definition(schedule):
    events = random_stream(7, nodes=90)
    split = split_events(events)
    covered = []
    for query, seen in enumerate(visible_history(events, schedule, split.test, len(events), split.test)):
        u, latest, left = events.src[split.test + query], {}, set()
        for a, z in zip(events.src[:seen], events.dst[:seen], strict=True):
            if a in latest:
                left |= {latest[a], (a, latest[a])}
            latest[a] = z
        covered.append((latest.get(u) in left, (u, latest.get(u)) in left))
    assert coverage(events, split, schedule) == pytest.approx(np.mean(covered, axis=0))


@pytest.mark.parametrize(
    "settings",
    [{"depth": 0}, {"depth": 2.5}, {"alpha": 0}, {"alpha": math.nan}, {"backoff": "x"}, {"features": ["x"]}],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(study.StudyError, match=next(iter(settings))):
        Counts(**settings)


def test_published_score_on_enron(data):
    events = study.read_events(data / "ml_enron.csv", bipartite=True)
    result = study.evaluate(events, "counts", schedule="event", negatives="historical:1000")
    assert 100 * result.mrr == pytest.approx(86.83, abs=0.5)
