import json
import math
from collections import defaultdict
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import polars as pl
import pytest

import study
from study.prediction.choosing import validation_sample
from study.prediction.counts import fitting, following, memory
from study.prediction.counts import predictor as counts
from study.prediction.counts.coverage import coverage
from study.prediction.counts.epochs import Described, mean_reciprocal_ranks
from study.prediction.counts.features import feature_rows
from study.prediction.counts.predictor import Counts
from study.prediction.protocol import Training
from study.prediction.ranking import midranks
from study.streams.events import Events
from study.streams.queries import Chunk, Queries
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


def training_on(events, schedule="strict", threads=1):
    start, stop = split_events(events)

    def validation():
        for first in range(start, stop, 50):
            part = slice(first, min(first + 50, stop))
            visible = visible_history(events, schedule, first, part.stop, start)
            offsets, candidates = (
                events.nodes * np.arange(len(visible) + 1),
                np.tile(events.pool, len(visible)),
            )
            queries = Queries(events.src[part], events.elapsed[part], visible, offsets, candidates, first)
            yield Chunk(queries, offsets[:-1] + events.dst[part])

    return Training(events.head(stop), start, validation, schedule, 0, threads)


def fitted(events, schedule="strict", threads=1, **settings):
    """The parameters, with the MRR that they earn on validation."""
    predictor, training = Counts(**settings), training_on(events, schedule, threads)
    predictor.fit(training)
    ranks = [midranks(chunk, predictor.replay(events, chunk.queries)) for chunk in training.validation()]
    return predictor.parameters() | {"validation_mrr": np.mean(1 / np.concatenate(ranks))}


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
    monkeypatch.setattr(following, "_BLOCK_EVENTS", 5)
    monkeypatch.setattr(memory, "_DESCRIBED_CANDIDATES", 30)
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
    alone = [fitted(events, backoff=backoff) for backoff in ("marginal", "continuation")]
    assert alone[0]["weights"] != alone[1]["weights"]
    assert fitted(events) == max(alone, key=lambda fit: fit["validation_mrr"])


def test_auto_features_are_the_best_on_validation():
    events = random_stream(2, count=900)
    sets = [(), ("cooccurrence",), ("global_recency",), ("multiscale",), tuple(counts.ADDITIONS)]
    fits = [fitted(events, features=features) for features in sets]
    assert [len(fit["weights"]) for fit in fits] == [8, 9, 9, 10, 12]
    assert fitted(events, features="auto") == max(fits, key=lambda fit: fit["validation_mrr"])


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_fit_steps_back_to_validation_and_scores_as_its_restored_copy_does(schedule):
    predictor, restored, training = Counts(), Counts(), training_on(random_stream(3, count=900), schedule)
    predictor.fit(training)
    restored.restore(json.loads(json.dumps(predictor.parameters(), allow_nan=False)))
    # A memory that was rebuilt from the first event would see this change.
    changed = replace(training.events, dst=np.append(training.events.dst[99::-1], training.events.dst[100:]))
    for chunk in training.validation():
        scores = restored.replay(training.events, chunk.queries)
        assert np.array_equal(scores, predictor.replay(changed, chunk.queries))
    assert sum(predictor.contributions(training.events, chunk.queries).values()) == pytest.approx(scores)


def test_stopping_the_epochs_early_chooses_what_running_them_all_does(monkeypatch):
    streams = [random_stream(seed, count=600) for seed in range(4)]
    early = [fitted(events) for events in streams]
    monkeypatch.setattr(counts, "_KEPT_COLUMNS", 0)
    assert early == [fitted(events) for events in streams]
    assert max(fit["epoch"] for fit in early) > counts._EXTRA_EPOCHS  # so one batch of epochs was not enough


def test_ranks_under_every_epoch_match_a_literal_count():
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.integers(1, 9, size=60)])
    features, columns = rng.integers(-1, 2, size=(3, 20)) * 1.0, rng.integers(20, size=offsets[-1])
    paths = np.stack([rng.integers(3, 6, size=(3, 7)), rng.integers(-2, 3, size=(3, 7)), np.ones((3, 7))])
    for start, stop in pairwise(offsets):
        block = Described(features, 5, columns + 5, *np.array([[start], [stop], [start]]))
        true, *others = np.einsum("fc,mfe->cme", features[:, columns[start:stop]], paths)
        rank = 1 + sum((other > true) + (other == true) / 2 for other in others)
        assert mean_reciprocal_ranks([block], paths) == pytest.approx(1 / rank)


def test_queries_of_one_source_and_time_choose_together_what_they_choose_apart(monkeypatch):
    events = random_stream(0, count=3000, nodes=6)
    events = replace(events, time=np.arange(len(events)) // 50)
    training = training_on(events, "strict")
    assert next(training.validation()).queries.united(events)
    together, apart = counts.Counts(), counts.Counts()
    together.fit(training)
    monkeypatch.setattr(Queries, "united", lambda self, events: None)
    apart.fit(training)
    assert together.parameters() == apart.parameters()


def test_a_sample_of_validation_is_spread_evenly_and_keeps_its_answers():
    events = replace(random_stream(0, count=2000), time=np.arange(2000))
    sample = list(validation_sample(training_on(events), 30, "choosing"))
    positions = np.concatenate([chunk.queries.visible for chunk in sample])
    assert len(positions) == 30 and set(np.diff(positions)) == {10}
    answers = np.concatenate([chunk.queries.candidates[chunk.positive] for chunk in sample])
    assert np.array_equal(answers, events.dst[positions])


def test_nodes_never_seen_tie_wherever_they_stand_in_a_list():
    events = replace(random_stream(0, nodes=10), ids=pl.Series(range(99)), pool=np.arange(99, dtype=np.int32))
    queries = ask(events, "event", [events.pool] * len(events))
    scores = with_unit_weights(5, 0.7, "marginal", 30.0, 4.0).replay(events, queries).reshape(-1, 99)
    assert (scores[:, 10:] == scores[:, 10:11]).all()


def test_adam_matches_a_literal_one():
    rng = np.random.default_rng(0)
    differences = (3 + 6 * rng.normal(size=(200, 4))).astype(np.float32)  # one batch, so order is immaterial
    used = np.array([[True, True, False, True]])
    weights, mean, square = np.zeros((3, 4))
    for step, (ours,) in enumerate(islice(fitting.descend(differences, used, 0), 100), 1):
        gradient = -(differences / (1 + np.exp(differences @ weights))[:, None]).mean(axis=0) * used[0]
        gradient /= max(1, np.linalg.norm(gradient))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        weights = weights - 0.01 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        assert ours == pytest.approx(weights, abs=1e-5)


def test_patience_hides_a_later_better_epoch():
    assert fitting.best_epoch(np.array([1, 2, *[0] * 9, 3, 0])) == 11
    assert fitting.best_epoch(np.array([1, 2, *[2] * 10, 3])) == 1


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(memory, "_DESCRIBED_CANDIDATES", 200)
    monkeypatch.setattr(memory, "_SCORED_CANDIDATES", 200)
    events = random_stream(4, count=900)
    one, three = (fitted(events, threads=threads, features="auto") for threads in (1, 3))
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
    whole = fitted(events)
    monkeypatch.setattr(counts, "MAX_SAMPLES", 1000)
    capped = fitted(events)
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
