"""Each rule against a literal implementation, and the draws against the probabilities."""

import numpy as np
import pytest
from scipy.stats import chi2

import study
from study.errors import StudyError
from study.mechanisms.copying.model import ONE_SIDED, CopyingModel, CopyRule, Mixture, Setting
from study.mechanisms.copying.plain import MEMORIES, RULES
from study.streams.events import Events
from study.streams.queries import Queries

TRIES = 32
LISTED = ("repeat", "reply", "popular", "active", "sequence", "closure", "arrived")
EVERY_RULE = [
    *(CopyRule(name, memory, fresh) for name in LISTED for memory in (0, 0.7, 1) for fresh in (False, True)),
    *(CopyRule(name, 1, fresh) for name in ("new", "uniform") for fresh in (False, True)),
    CopyRule("self"),
]
SOURCE_RULES = [
    *(CopyRule(name, memory) for name in ("active", "popular", "arrived") for memory in (0, 0.7, 1)),
    CopyRule("new"),
    CopyRule("uniform"),
]


def from_list(entries, memory, nodes):
    law = np.zeros(nodes)
    for age, node in enumerate(reversed(entries)):
        law[node] += memory**age
    return law / law.sum() if entries else law


def literal(rule, past, source, nodes, sources):
    """A rule's law from its definition. With no source, it is the law of the source."""
    side = range(nodes) if not sources else range(sources) if source is None else range(sources, nodes)
    seen = [node for node in dict.fromkeys(sum(past, ())) if node in side]
    own = [v for u, v in past if u == source]

    def partners(node):
        return [u + v - node for u, v in past if node in (u, v) and u != v]

    followers, latest = [], {}
    for u, v in past:
        if own and latest.get(u) == own[-1]:
            followers.append(v)
        latest[u] = v
    entries = {
        "repeat": own,
        "reply": [u for u, v in past if v == source],
        "popular": [v for _, v in past],
        "active": [u for u, _ in past],
        "sequence": followers,
        "arrived": seen,
        "new": [node for node in side if node not in seen],
        "uniform": list(side),
        "self": [source],
    }
    if rule.name == "closure":
        laws = [from_list(partners(node), rule.memory, nodes) for node in partners(source)[-8:]]
        proposal = np.mean(laws, axis=0) if laws else np.zeros(nodes)
    else:
        proposal = from_list(entries[rule.name], rule.memory, nodes)
    others = [node for node in side if node != source]
    allowed = [node for node in others if not (rule.fresh and node in own)] or others
    loop = [source] if rule.name in ("repeat", "self") and not rule.fresh else []
    accepted = proposal * [node in allowed + loop for node in range(nodes)]
    failing = (1 - accepted.sum()) ** np.arange(TRIES + 1)
    return failing[:TRIES].sum() * accepted + failing[TRIES] * from_list(allowed, 1, nodes)


def applicable(rules, sources, across=ONE_SIDED):
    return [rule for rule in rules if not (sources and rule.name in across)]


def even(rules):
    return Mixture.constant(dict.fromkeys(rules, 1.0))


def forecasts(model, events):
    """Every node's probability before every event."""
    count, nodes = len(events), events.nodes
    every = np.tile(np.arange(nodes, dtype=np.int32), count)
    queries = Queries(events.src, events.elapsed, np.arange(count), np.arange(count + 1) * nodes, every)
    return np.exp(model.oracle().replay(events, queries)).reshape(count, nodes)


def small_model(sources, rules, nodes=9, events=70):
    setting = Setting(nodes, sources, np.arange(float(events)))
    return CopyingModel(setting, even(applicable(SOURCE_RULES, sources, ["popular"])), even(rules))


@pytest.mark.parametrize("sources", [0, 3])
def test_each_rule_matches_its_definition_and_sums_to_one(sources):
    rules = applicable(EVERY_RULE, sources)
    model = small_model(sources, rules)
    events = model.simulate(1)
    past = list(zip(events.src.tolist(), events.dst.tolist(), strict=True))
    chosen = np.arange(len(past))
    _, observed = model.setting.chances(rules, events.src, events.dst, chosen)
    for index, rule in enumerate(rules):
        expected = np.array([literal(rule, past[:at], u, 9, sources) for at, (u, _) in enumerate(past)])
        found = forecasts(small_model(sources, [rule]), events)
        np.testing.assert_allclose(found, expected, atol=1e-12, err_msg=str(rule))
        np.testing.assert_allclose(found.sum(axis=1), 1)
        np.testing.assert_allclose(observed[:, index], expected[chosen, events.dst], atol=1e-12)
    _, observed = model.setting.chances(model.source.rules, events.src, events.dst, chosen, of_source=True)
    for index, rule in enumerate(model.source.rules):
        expected = [literal(rule, past[:at], None, 9, sources)[u] for at, (u, _) in enumerate(past)]
        np.testing.assert_allclose(observed[:, index], expected, atol=1e-12, err_msg=str(rule))


def test_looking_up_a_few_nodes_gives_what_reading_long_lists_does():
    model = small_model(0, EVERY_RULE, nodes=400, events=1500)
    events, asked = model.simulate(0), np.arange(1500)
    few = np.stack([events.dst, events.dst, np.roll(events.dst, 5), events.src], axis=1)
    queries = Queries(events.src, events.elapsed, asked, 4 * np.arange(1501), few.ravel())
    found = np.exp(model.oracle().replay(events, queries)).reshape(-1, 4)
    np.testing.assert_allclose(found, forecasts(model, events)[asked[:, None], few], atol=1e-14)


def assert_drawn_from(laws, drawn):
    """Each draw, spread over its step of the law's sorted cumulative sums, is uniform."""
    rows = np.arange(len(drawn))
    own = laws[rows, drawn]
    assert (own > 0).all()
    ahead = (laws > own[:, None]) | ((laws == own[:, None]) & (np.arange(laws.shape[1]) < drawn[:, None]))
    places = (laws * ahead).sum(axis=1) + own * np.random.default_rng(0).random(len(drawn))
    counts, expected = np.histogram(places, 20, (0, 1))[0], len(drawn) / 20
    assert chi2.sf(((counts - expected) ** 2 / expected).sum(), 19) > 1e-4


@pytest.mark.parametrize("sources", [0, 10])
def test_draws_follow_each_rules_probabilities(sources):
    for rule in applicable(EVERY_RULE, sources):
        model = small_model(sources, [rule, CopyRule("uniform")], nodes=30, events=500)
        streams = [model.simulate(seed) for seed in range(8)]
        laws = np.concatenate([forecasts(model, events) for events in streams])
        assert_drawn_from(laws, np.concatenate([events.dst for events in streams]))


def test_sources_follow_their_probabilities():
    model, laws, drawn = small_model(0, [CopyRule("uniform")], nodes=12, events=25), [], []
    for seed in range(40):
        events = model.simulate(seed)
        past = list(zip(events.src.tolist(), events.dst.tolist(), strict=True))
        for at in range(0, 25, 2):
            laws.append(np.mean([literal(rule, past[:at], None, 12, 0) for rule in SOURCE_RULES], axis=0))
            drawn.append(past[at][0])
    assert_drawn_from(np.array(laws), np.array(drawn))


def test_the_grids_weights_reach_the_law_and_the_oracle_reads_only_the_past():
    weights = dict(zip(RULES, (0.3, 0.2, 0.15, 0.1, 0.08, 0.06, 0.04), strict=True))
    events, oracle = study.copying_stream(3, nodes=40, events=60, **weights)
    past, every = (
        list(zip(events.src.tolist(), events.dst.tolist(), strict=True)),
        np.arange(40, dtype=np.int32),
    )
    for visible in (50, 20, 35):
        hidden = np.where(np.arange(60) < visible, [events.src, events.dst], [[0], [1]])
        queries = Queries(np.int32([past[9][0]]), np.zeros(1), np.array([visible]), np.array([0, 40]), every)
        expected = sum(
            weight * literal(CopyRule(name, MEMORIES.get(name, 1)), past[:visible], past[9][0], 40, 0)
            for name, weight in (weights | {"uniform": 0.07}).items()
        )
        found = oracle.replay(Events.from_codes(*hidden, events.time, 40), queries)
        np.testing.assert_allclose(np.exp(found), expected)


def test_streams_have_distinct_times_hubs_arrivals_and_their_sides():
    events, _ = study.copying_stream(nodes=20_000, events=50_000, repeat=0.4, popular=0.4, reply=0.15)
    assert (np.diff(events.time) > 0).all() and (events.src != events.dst).all()
    received = np.bincount(events.dst)
    assert received.max() > 50 * np.median(received[received > 0])
    assert len(np.setdiff1d(events.src[-5000:], [events.src[:-5000], events.dst[:-5000]])) > 100
    sided, _ = study.copying_stream(nodes=50, sources=20, events=2000, repeat=0.4, sequence=0.3, new=0.1)
    assert sided.src.max() < 20 <= sided.dst.min() and sided.pool.tolist() == list(range(20, 50))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"repeat": [0.1, 0.7], "reply": 0.4}, r"repeat 0.7 \+ reply 0.4 is 1.1"),
        ({"sources": 10, "reply": 0.1}, "reply needs nodes that both send and receive"),
        ({"sources": 500}, "leaves none of 500 nodes"),
        ({"rule": "repeat"}, "give rule and weight together"),
        ({"rule": "repeat", "weight": 0.1, "repeat": 0.2}, "keep one"),
        ({"events": 10**9}, "grid.events"),
        ({"sigma": 1}, "unknown key grid.sigma"),
        ({"repeat": [0.1, 0.2]}, "one value for each key"),
    ],
)
def test_bad_values_are_refused(values, message):
    with pytest.raises(StudyError, match=message):
        study.copying_stream(**values)
