"""The baselines against dictionaries that are rebuilt from nothing for each query."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy.stats import rankdata

import study
from study.prediction.baselines import memory
from study.prediction.baselines.heuristic import RULES
from study.prediction.baselines.poptrack import DECAYS
from study.prediction.registry import make_predictor
from study.scoring.evaluation import evaluate_once
from study.streams.events import Events
from study.streams.negatives import chunks
from study.streams.splits import split_events


def skewed_events(seed, count=1500, nodes=60):
    rng = np.random.default_rng(seed)
    src, dst = (rng.zipf(1.3, (2, count)) + np.array([[0], [seed]])) % nodes
    return Events.from_codes(src, dst, 5000 * np.sort(rng.integers(0, count // 2, count)), nodes)


def edgebank(history, split, times, source, now, listed, share=math.inf):
    window = share * (times[split.validation - 1] - times[0])
    last = {(u, v): t for u, v, t in history}
    return [float((source, z) in last and last[source, z] >= history[-1][2] - window) for z in listed]


def poptrack(history, split, times, source, now, listed):
    counts = defaultdict(float)
    for position, (_, v, _) in enumerate(history):
        counts[v] += 1
        part_start = max(start for start in (0, *split) if start <= position)
        if (position + 1 - part_start) % 200 == 0 or position + 1 in split:
            counts = defaultdict(float, {z: 0.6 * count for z, count in counts.items()})
    return [counts[z] for z in listed]


def base3(history, split, times, source, now, listed):
    popularity, pairs = Counter(), Counter()
    for position, (u, v, _) in enumerate(history):
        popularity[v] += 0.95 ** (len(history) - position)
        pairs[u, v] += 1
        pairs[v, u] += 1
    start = np.quantile(times[: split.test if len(history) >= split.test else split.validation], 0.9)
    bank = {v for u, v, t in history if u == source and t >= start}
    top = {z for z, _ in popularity.most_common(7)}
    recent = [(v, now - t) for u, v, t in history if u == source][-100:]
    activity = sum(math.exp(-age / 1e6) * popularity[v] for v, age in recent if age <= 1e6)
    weights = {
        (1, 1): (0.35, 0.45, 0.20),
        (1, 0): (0.45, 0.25, 0.30),
        (0, 1): (0.15, 0.70, 0.15),
        (0, 0): (0.20, 0.45, 0.35),
    }
    evidence = {z: activity + pairs[source, z] / (1 + pairs[source, z]) for z in listed}
    signals = [(z in bank, z in top, evidence[z] / (1 + evidence[z])) for z in listed]
    return [np.dot(weights[own[:2]], own) for own in signals]


def heuristic(history, split, times, source, now, listed, rule):
    own = [event for event in history if event[0] == source]
    tables = {
        "LR": {v: t for _, v, t in own},
        "GR": {v: t for _, v, t in history},
        "LP": Counter(v for _, v, _ in own),
        "GP": Counter(v for _, v, _ in history),
    }
    keys = [tuple(tables[name].get(z, -1) for name in rule.split(",")) for z in listed]
    order = sorted(set(keys), reverse=True)
    return -np.log(rankdata([order.index(key) for key in keys]))


CASES = [
    ("edgebank", {}, edgebank),
    ("edgebank-window", {}, lambda *query: edgebank(*query, share=0.15)),
    ("poptrack", {"decay": 0.6}, poptrack),
    ("base3", {"top": 7}, base3),
    *(
        ("heuristic", {"rule": rule}, lambda *query, rule=rule: heuristic(*query, rule))
        for rule in ("LP", "LR,GR,LP,GP", "GP,LR")
    ),
]


@pytest.mark.parametrize(("name", "settings", "literal"), CASES)
@pytest.mark.parametrize(
    ("seed", "schedule", "negatives"),
    [(0, "strict", "all"), (1, "event", "historical:4"), (2, "batch:50", "uniform:9")],
)
def test_scores_match_the_definition(name, settings, literal, seed, schedule, negatives, monkeypatch):
    monkeypatch.setattr(memory, "_CATCH_UP", 400)
    events, predictor = skewed_events(seed), make_predictor(name, **settings)
    evaluate_once(events, predictor, schedule=schedule, negatives=negatives)
    split = split_events(events)
    stream = list(zip(events.src.tolist(), events.dst.tolist(), events.elapsed.tolist(), strict=True))
    for part in ("validation", "test"):
        (chunk,) = chunks(events, split, part, schedule=schedule, negatives=negatives, seed=0)
        queries, scores = chunk.queries, predictor.replay(events, chunk.queries)
        for j in range(0, len(queries), 7):
            own = slice(*queries.offsets[j : j + 2])
            query = (int(queries.src[j]), queries.elapsed[j], queries.candidates[own].tolist())
            expected = literal(stream[: queries.visible[j]], split, events.elapsed, *query)
            np.testing.assert_allclose(scores[own], expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "setting", "choices"), [("poptrack", "decay", DECAYS), ("heuristic", "rule", RULES)]
)
def test_the_choice_is_the_best_on_validation(name, setting, choices):
    events = skewed_events(3)
    options = {"schedule": "event", "negatives": "uniform:10"}
    each = {
        choice: study.evaluate(events, name, **options, **{setting: choice}).validation_mrr
        for choice in choices
    }
    chosen = study.evaluate(events, name, **options)
    assert len(set(each.values())) > 5
    assert chosen.validation_mrr == pytest.approx(max(each.values()))
    assert each[chosen.runs[0].parameters[setting]] == pytest.approx(max(each.values()))


@pytest.mark.parametrize(
    ("name", "settings"),
    [("poptrack", {"decay": 0}), ("heuristic", {"rule": "LR,LR"}), ("base3", {"top": 0})],
)
def test_bad_settings_are_refused(name, settings):
    with pytest.raises(study.StudyError, match=next(iter(settings))):
        make_predictor(name, **settings)


# Event-wise and batch-200 test MRR from Qarkaxhija and Scholtes, with the tolerance in points. On wiki and
# enron every candidate is ranked; on uci TGB's own draw of negatives differs from ours.
PUBLISHED = {
    "wikipedia.csv": {
        "edgebank": (52.50, 49.47, 0.005),
        "edgebank-window": (64.40, 57.10, 0.005),
        "base3": (73.26, 68.07, 0.01),
        "heuristic": (82.06, 72.90, 0.01),
    },
    "ml_enron.csv": {
        "edgebank": (10.78, 10.08, 0.005),
        "edgebank-window": (15.60, 14.14, 0.005),
        "base3": (48.65, 45.17, 0.01),
        "heuristic": (84.66, 54.93, 1),
    },
    "ml_uci.csv": {"base3": (35.22, 28.22, 1), "heuristic": (52.75, 37.49, 1)},
}


@pytest.mark.parametrize("file", PUBLISHED)
def test_published_scores(data, file):
    events = study.read_events(data / file, bipartite=True)
    for name, (*published, tolerance) in PUBLISHED[file].items():
        ours = [100 * study.evaluate(events, name, schedule=each).mrr for each in ("event", "batch:200")]
        assert ours == pytest.approx(published, abs=tolerance), name
