import json
import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import study
from study.prediction.plus import sampling
from study.prediction.plus.features import DETAILS, FEATURES, SCREENED, SCREENING, TAIL
from study.prediction.plus.listwise import Sample, fit_linear
from study.prediction.plus.memory import PlusMemory
from study.prediction.plus.network import backpropagate
from study.prediction.plus.predictor import CountsPlus
from study.prediction.plus.tail import extend_opinion, fit_tail
from study.prediction.protocol import Training
from study.streams.events import Events
from study.streams.queries import Chunk, Queries
from study.streams.schedules import visible_history
from study.streams.splits import split_events


def conversations(count=1500, nodes=60, seed=0):
    """Half of the events answer one of the last few; the others pair nodes at random."""
    rng = np.random.default_rng(seed)
    src, dst = rng.integers(nodes, size=(2, count))
    for event in np.flatnonzero(rng.random(count) < 0.5):
        answered = max(0, event - rng.integers(1, 30))
        src[event], dst[event] = dst[answered], src[answered]
    return Events.from_codes(src, dst, np.sort(rng.integers(2 * count, size=count)), nodes)


def training_on(events, threads=1):
    start, stop = split_events(events)
    queries = ask(events.head(stop), events.pool, start=start)
    chunk = Chunk(replace(queries, first=start), queries.offsets[:-1] + events.dst[start:stop])
    return Training(events.head(stop), start, lambda: iter([chunk]), "strict", 0, threads)


def fitted(events, threads=1, **settings):
    predictor = CountsPlus(**settings)
    predictor.fit(training_on(events, threads=threads))
    return predictor


def ask(events, candidates, schedule="strict", start=0):
    visible = visible_history(events, schedule, start, len(events), start)
    offsets, listed = len(candidates) * np.arange(len(visible) + 1), np.tile(candidates, len(visible))
    return Queries(events.src[start:], events.elapsed[start:], visible, offsets, listed)


@pytest.fixture(scope="module")
def parameters():
    """A fit whose re-ranker is in use, as a saved file would give it back."""
    predictor = CountsPlus()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("study.prediction.plus.predictor._BLENDS", (1e6, 0.7))
        predictor.fit(training_on(conversations()))
    assert predictor.parameters()["blend"] == 0.7
    return json.loads(json.dumps(predictor.parameters(), allow_nan=False))


def restored(parameters):
    predictor = CountsPlus()
    predictor.restore(parameters)
    return predictor


def squash(value):
    power = math.floor(math.log2(1 + value))
    return power + (1 + value) / 2**power - 1


def naive_features(past, u, z, t):
    """Some features of every group, from a plain list of (source, destination, time)."""

    def age(times, since=t):
        return squash(min(abs(since - times[-1]), 4000) if times else 4000)

    def partners(node):
        return {b if a == node else a for a, b, _ in past if node in (a, b) and a != b}

    def together(first, then, within=5):
        count, history = 0, {}
        for a, b, s in past:
            count += (b == then) * history.get(a, [])[-within:].count(first) * math.exp((s - t) / 50)
            history.setdefault(a, []).append(b)
        return max(0, math.log(count) + 4) if count else 0

    forward, backward = ([s for *pair, s in past if pair == wanted] for wanted in ([u, z], [z, u]))
    visits = [b for a, b, _ in past if a == u]
    received = [s for _, b, s in past if b == z]
    steps = sum(step == (visits[-1], z) for step in pairwise(visits))
    decayed = sum(math.exp((s - t) / 100) for s in forward)
    return {
        "destination_received_count": squash(len(received)),
        "destination_is_source": u == z,
        "common_exist": u != z and bool(partners(u) & partners(z)),
        "pair_is_now": t in forward,
        "reply_owed": max(backward, default=-1) > max(forward, default=-1),
        "source_sent_partners": squash(len(set(visits))),
        "candidate_sent_age": age([s for a, _, s in past if a == z]),
        "candidate_received_age_first": age(received[:1]),
        "candidate_received_moments": squash(len(set(received))),
        "forward_age_before": age(sorted(set(forward))[:-1]),
        "forward_decayed_4": max(0, math.log(decayed) + 4) if forward else 0,
        "forward_source_steps": squash(visits[::-1].index(z) if forward else 1e6),
        "backward_count": squash(len(backward)),
        "backward_age": age(backward),
        "own_step_count": squash(steps),
        "latest_cooccurrence_back": together(z, visits[-1]) if visits else 0,
        "latest_cooccurrence": together(visits[-1], z) if visits else 0,
        "latest_transition_back": together(z, visits[-1], within=1) if visits else 0,
        "latest_count": squash(visits.count(visits[-1]) if visits else 0),
        "backward_to_forward": age(backward, forward[-1]) if forward else age([]),
    } | ({"source_sent_novelty": len(set(visits)) / len(visits)} if 0 < len(visits) <= 6 else {})


@pytest.mark.parametrize("schedule", ["event", "strict", "batch:7"])
def test_features_match_their_definitions(schedule):
    events = conversations(count=70, nodes=12)
    queries = ask(events, np.array([*range(12), 3], np.int32), schedule)
    memory, stream = (
        PlusMemory(50.0, 1000.0, 1.0),
        list(zip(events.src, events.dst, events.elapsed, strict=True)),
    )
    weights, limits = (np.ones(SCREENED), np.ones(len(TAIL))), np.full(len(queries), 13)
    ((_, _, screening, lists),) = memory.shortlists(events, queries, *weights, limits, explained=True)
    columns = [list(FEATURES).index(name) for name in TAIL]
    assert pytest.approx(lists.features[:, columns], abs=1e-5) == screening.features[:, lists.origin].T
    assert len(lists.origin) == len(queries.candidates)
    assert len(FEATURES) == len(SCREENING) + len(DETAILS)
    for row, origin in zip(lists.features, lists.origin, strict=True):
        (u, _, t), ours = stream[origin // 13], dict(zip(FEATURES, row, strict=True))
        naive = naive_features(stream[: queries.visible[origin // 13]], u, queries.candidates[origin], t)
        assert {name: ours[name] for name in naive} == pytest.approx(
            {k: float(v) for k, v in naive.items()}, abs=1e-4
        )


def test_stated_chances_are_those_of_the_draws():
    # Weighted by one over its chance, a list's negatives count every other destination once on average.
    rng, nodes = np.random.default_rng(0), 300
    src, dst = (nodes * rng.random((2, 6000)) ** 2).astype(np.int32)
    training = training_on(Events.from_codes(src, dst, np.arange(6000), nodes))
    sample, _ = sampling.sample_and_screen(PlusMemory(900.0, 4200.0, 1.0), training, np.arange(SCREENED))
    negatives = np.delete(sample.log_chances, sample.offsets[:-1])
    assert np.exp(-negatives).sum() / training.validation_start == pytest.approx(nodes - 1, rel=0.02)


def random_sample(rng, lists=80, width=4):
    offsets = np.cumsum([0, *rng.integers(2, 7, size=lists)])
    features = rng.normal(size=(offsets[-1], width)).astype(np.float32)
    features[offsets[:-1]] += 1
    return Sample(offsets, features, -rng.random(offsets[-1]), 0.5 + rng.random(lists))


def list_losses(scores, sample):
    return np.array(
        [logsumexp(own) - own[0] for own in np.split(scores - sample.log_chances, sample.offsets[1:-1])]
    )


def test_linear_fit_reaches_scipys_minimum():
    sample = random_sample(np.random.default_rng(0))

    def loss(weights):
        return sample.weights @ list_losses(sample.features @ weights, sample) + weights @ weights / 2

    ours = fit_linear(sample, np.arange(4), np.full(4, -9.0))
    assert loss(ours) == pytest.approx(minimize(loss, np.zeros(4)).fun, abs=0.02)


def test_backpropagation_matches_finite_differences():
    rng = np.random.default_rng(0)
    sample, shapes = random_sample(rng, lists=9), [(4, 5), (5,), (5, 3), (3,), (3,)]
    network = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    slopes = [np.empty_like(part) for part in network]
    backpropagate(network, sample.features, sample.log_chances, sample.offsets, slopes)

    def loss(direction, step):
        a, b, c, d, e = (part + step * change for part, change in zip(network, direction, strict=True))
        return list_losses(np.maximum(np.maximum(sample.features @ a + b, 0) @ c + d, 0) @ e, sample).mean()

    for _ in range(5):
        direction = [rng.normal(size=shape) for shape in shapes]
        ours = sum((slope * change).sum() for slope, change in zip(slopes, direction, strict=True))
        assert ours == pytest.approx((loss(direction, 1e-6) - loss(direction, -1e-6)) / 2e-6, rel=1e-3)


def test_a_fit_steps_back_to_validation_and_scores_as_its_restored_copy_does():
    events = conversations()
    predictor, queries = fitted(events), next(training_on(events).validation()).queries
    # A memory that was rebuilt from the first event would see this change.
    changed = replace(events, dst=np.append(events.dst[99::-1], events.dst[100:]))
    copy = restored(json.loads(json.dumps(predictor.parameters())))
    assert np.array_equal(predictor.replay(changed, queries), copy.replay(events, queries))


def test_contributions_add_up(parameters):
    events = conversations(count=200)
    queries, predictor = ask(events, events.pool), restored(parameters)
    assert sum(predictor.contributions(events, queries).values()) == pytest.approx(
        predictor.replay(events, queries)
    )


def test_a_fit_without_a_tail_model_keeps_the_probability_of_its_shortlists(parameters):
    events, released = (
        conversations(count=200),
        {name: parameters[name] for name in parameters.keys() - {"tail"}},
    )
    shares = restored(released).contributions(events, ask(events, events.pool))
    scores = sum(shares.values())
    assert np.count_nonzero(shares["reranker"].reshape(200, -1), axis=1).max() == 32
    before, after = (logsumexp(s.reshape(200, -1), axis=1) for s in (scores - shares["reranker"], scores))
    assert before == pytest.approx(after)


def test_the_tail_model_recovers_a_linear_opinion_whatever_each_list_adds_to_it():
    rng = np.random.default_rng(0)
    sample = random_sample(rng, lists=4000, width=len(FEATURES))
    source = list(FEATURES).index("source_sent_count")
    sample.features[:, source] = np.repeat(rng.normal(size=4000), np.diff(sample.offsets))
    columns, truth = [list(FEATURES).index(name) for name in TAIL], rng.normal(size=len(TAIL))
    used = np.ones(len(FEATURES), bool)
    ours = fit_tail(
        sample, np.ones(SCREENED), used, lambda rows: rows[:, columns] @ truth + 50 * rows[:, source]
    )
    assert ours == pytest.approx(truth, abs=0.02)


def test_tail_scores_meet_the_opinion_on_the_lower_half_of_each_shortlist():
    screened, tail = np.array([5.0, 9, 1, 7, 6, 0, 0]), np.array([1.0, 2, 3, 4, 5, 6, 6])
    # The second query's candidates tie, and none is on its shortlist.
    opinion, origin, bounds = np.array([50.0, 40, 15, 21]), np.array([1, 3, 4, 0]), np.array([0, 4, 4])
    extended = extend_opinion(opinion, origin, bounds, screened, tail, np.array([0, 5, 7]))
    assert extended.tolist() == [21, 50, 3 + (10 + 20) / 2, 40, 15, 6, 6]


def test_the_order_of_candidates_reveals_nothing(parameters):
    events = conversations(count=200)
    order = np.random.default_rng(0).permutation(events.pool)
    plain, shuffled = (
        restored(parameters).replay(events, ask(events, pool)) for pool in (events.pool, order)
    )
    assert shuffled.reshape(200, -1) == pytest.approx(plain.reshape(200, -1)[:, order], abs=1e-5)


def test_candidates_that_nothing_tells_apart_tie(parameters):
    events = Events.from_codes(*np.random.default_rng(0).integers(5, size=(2, 200)), np.arange(200), 25)
    scores = restored(parameters).replay(events, ask(events, events.pool)).reshape(200, -1)
    assert (scores[:, 5:] == scores[:, 5:6]).all()


def test_changing_the_future_changes_no_earlier_score(parameters):
    events = conversations(count=300)
    changed = replace(events, dst=np.concatenate([events.dst[:200], events.dst[:100]]))
    queries = ask(events, events.pool)
    before, after = (restored(parameters).replay(stream, queries) for stream in (events, changed))
    unaffected = queries.offsets[np.searchsorted(queries.visible, 200, side="right")]
    assert before[:unaffected] == pytest.approx(after[:unaffected], abs=1e-5)
    assert not np.allclose(before, after, atol=0.1)


def test_neither_threads_nor_the_unit_of_time_change_the_fit():
    events = conversations()
    plain = fitted(events).parameters()
    scaled = fitted(replace(events, time=events.time * 2**30 + 10**18), threads=2).parameters()
    assert plain | {"time_scales": None} == scaled | {"time_scales": None}


def test_replies_are_what_beats_counts_on_conversations(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_QUERIES", 700)
    events = conversations()
    plus = study.evaluate(events, "counts-plus")
    blind = study.evaluate(events, "counts-plus", without=["replies", "reranker"])
    assert plus.mrr > max(blind.mrr, study.evaluate(events, "counts").mrr) + 0.1
    assert blind.runs[0].parameters["weights"]["reply_owed"] == blind.runs[0].parameters["blend"] == 0


def test_noise_is_ranked_no_better_than_chance():
    src, dst = np.random.default_rng(0).integers(50, size=(2, 3000))
    result = study.evaluate(Events.from_codes(src, dst, np.arange(3000), 50), "counts-plus")
    assert result.mrr == pytest.approx(np.mean(1 / np.arange(1, 51)), abs=3 * result.mrr_se)


@pytest.mark.parametrize("nodes", [1, 2])
def test_the_smallest_streams_are_scored(nodes):
    events = Events.from_codes(np.zeros(12), np.full(12, nodes - 1), np.arange(12), nodes)
    assert study.evaluate(events, "counts-plus").mrr == 1


def test_an_unknown_part_is_refused():
    with pytest.raises(study.StudyError, match="without must be"):
        CountsPlus(without=["embeddings"])
