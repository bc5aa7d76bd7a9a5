from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

from study.errors import StudyError
from study.streams import negatives as module
from study.streams.events import Candidates, Events, Split
from study.streams.negatives import Sampler, check_negatives, chunks, default_negatives
from study.streams.splits import split_events


def random_events(seed, nodes, count=400):
    """Few sources and many ties, so that histories and forbidden sets are large; odd codes are the pool."""
    rng = np.random.default_rng(seed)
    src, dst = rng.integers(0, 4, count), 2 * rng.integers(0, nodes, count) + 1
    events = Events.from_codes(src, dst, np.sort(rng.integers(0, 40, count)), 2 * nodes)
    return replace(events, pool=events.pool[1::2].copy())


def lists(events, negatives, split=None, part="test", seed=0):
    """(position, candidates, place of the true destination) of every query."""
    split = split or split_events(events)
    return [
        (chunk.start + j, chunk.queries.candidates[low:high].tolist(), int(chunk.positive[j] - low))
        for chunk in chunks(events, split, part, schedule="event", negatives=negatives, seed=seed)
        for j, (low, high) in enumerate(zip(chunk.queries.offsets, chunk.queries.offsets[1:], strict=False))
    ]


@pytest.mark.parametrize("nodes", [2, 6, 30, 300])
@pytest.mark.parametrize(
    "spec", ["all", "uniform:3", "uniform:20", "historical:1", "historical:3", "historical:25"]
)
def test_lists_follow_tgbs_rule(nodes, spec):
    events = random_events(nodes, nodes)
    split, pool = split_events(events), set(events.pool.tolist())
    rule, _, count = spec.partition(":")
    count = int(count or nodes)
    for part, positions in ("validation", range(*split)), ("test", range(split.test, len(events))):
        found = lists(events, spec, part=part)
        assert [position for position, _, _ in found] == list(positions)
        for position, listed, place in found:
            own = events.src == events.src[position]
            forbidden = set(events.dst[own & (events.time == events.time[position])].tolist())
            trained = own & (np.arange(len(events)) < split.validation) & (rule == "historical")
            known = set(events.dst[trained].tolist())
            assert listed.pop(place) == events.dst[position]
            assert len(set(listed)) == len(listed) and set(listed) <= pool - forbidden
            historical = min(count // 2, len(known - forbidden))
            assert len(set(listed) & known) == historical
            assert len(set(listed) - known) == min(count - historical, len(pool - known - forbidden))


@pytest.mark.parametrize(("nodes", "count"), [(12, 4), (12, 8), (60, 4)])
def test_draws_are_uniform_and_their_order_hides_the_answer(nodes, count):
    dst = np.r_[0:6, np.full(6000, 2)]
    events = Events.from_codes(np.zeros(len(dst)), dst, np.arange(len(dst)), nodes)
    found = lists(events, f"historical:{count}", Split(6, 6))
    subsets = Counter(frozenset(z for z in listed if z < 6) for _, listed, _ in found)
    fresh = Counter(z for _, listed, _ in found for z in listed if z >= 6)
    assert len(subsets) == {4: 10, 8: 5}[count] and len(fresh) == nodes - 6
    assert min(chisquare(list(tally.values())).pvalue for tally in (subsets, fresh)) > 1e-3
    if not all(listed == sorted(listed) for _, listed, _ in found):
        layouts = Counter((place, tuple(z < 6 for z in listed)) for _, listed, place in found)
        assert len(layouts) == 30 and chisquare(list(layouts.values())).pvalue > 1e-3


@pytest.mark.parametrize("spec", ["historical:4", "historical:50"])
def test_a_draw_depends_on_seed_and_position_only(spec, monkeypatch):
    events = random_events(0, 300)
    whole = lists(events, spec)
    assert lists(events, spec, seed=1) != whole
    monkeypatch.setattr(module, "_CHUNK_QUERIES", 7)
    assert lists(events, spec) == whole


def test_a_subsample_is_spread_over_the_part(monkeypatch):
    monkeypatch.setattr(module, "_CHUNK_QUERIES", 10)
    sampler = Sampler(random_events(0, 30), Split(100, 300), "uniform:5", 0)
    assert [chunk.start for chunk in sampler.chunks("validation", "event", 40)] == [120, 170, 220, 270]
    assert (sampler.size("validation", 40), sampler.size("validation", 200)) == (40, 200)


def test_official_lists_are_kept_and_shuffled(monkeypatch):
    monkeypatch.setattr(module, "_CHUNK_QUERIES", 7)
    events, rng = random_events(0, 300), np.random.default_rng(0)
    shipped = [rng.integers(0, 600, rng.integers(0, 6)).tolist() for _ in range(100)]
    offsets = np.cumsum([0, *map(len, shipped)])
    codes = np.array([code for listed in shipped for code in listed], np.int32)
    events = replace(
        events, official_split=Split(200, 300), official_negatives={"test": Candidates(offsets, codes)}
    )
    assert default_negatives(events) == "official"
    found = lists(events, "official")
    for (position, listed, place), expected in zip(found, shipped, strict=True):
        assert listed.pop(place) == events.dst[position] and sorted(listed) == sorted(expected)
    assert {place for _, _, place in found} == set(range(6))
    assert lists(events, "official", part="validation") == lists(events, "uniform:100", part="validation")


@pytest.mark.parametrize("spec", ["uniform", "uniform:0", "historical:-1", "all:3", "random:5", ""])
def test_unknown_negatives_are_refused(spec):
    with pytest.raises(StudyError, match="use all, uniform:N"):
        check_negatives(spec)


def test_impossible_requests_are_refused():
    with pytest.raises(StudyError, match="no official negatives"):
        lists(random_events(0, 5), "official")
    positions = np.arange(1_500_000)
    with pytest.raises(StudyError, match="past the limit"):
        lists(Events.from_codes(positions, positions, positions, len(positions)), "all")
