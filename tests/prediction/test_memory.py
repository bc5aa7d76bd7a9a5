import io
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import study
from study.prediction.counts import following, shortcut
from study.prediction.counts.features import feature_rows
from study.prediction.plus.features import FEATURES, SCREENING, TAIL
from study.prediction.registry import make_predictor
from study.streams.events import Events
from study.streams.queries import Queries

RNG = np.random.default_rng(0)
PARAMETERS = {
    "counts": {"depth": 3, "alpha": 1.0, "backoff": "continuation", "tau": 90.0, "recency_scale": 9.0}
    | {"features": ["cooccurrence"], "weights": {name: RNG.normal() for name in feature_rows(3, 0)}},
    "counts-plus": {"without": [], "blend": 1.0, "time_scales": {"tau": 90.0, "duration": 400.0, "tick": 1.0}}
    | {"weights": {name: RNG.normal() for name in SCREENING}, "tail": {name: RNG.normal() for name in TAIL}}
    | {"networks": [[RNG.normal(size=shape).tolist() for shape in [(len(FEATURES), 4), 4, (4, 3), 3, 3]]]},
}
# Nodes keep arriving: the first 300 events have 30, and the first 600 have 60.
EVENTS = Events.from_codes(*(RNG.random((2, 600)) * np.arange(600) / 10).astype(int), np.arange(600), 60)
EARLY = Events.from_codes(EVENTS.src[:300], EVENTS.dst[:300], EVENTS.time[:300], 30)


def restored(name="counts-plus", **changes):
    predictor = make_predictor(name)
    predictor.restore(PARAMETERS[name] | changes)
    return predictor


def scores(predictor, events, visible=None):
    count = events.nodes
    visible = np.full(count, len(events) if visible is None else visible)
    offsets, candidates = count * np.arange(count + 1), np.tile(events.pool, count)
    return predictor.replay(events, Queries(events.pool, np.full(count, 600.0), visible, offsets, candidates))


def blanked(events, count):
    """A predictor that went back to the first events would find them changed."""
    return replace(events, dst=np.where(np.arange(len(events)) < count, 0, events.dst).astype(np.int32))


def early_memory():
    predictor = restored()
    scores(predictor, EARLY)
    return predictor, predictor.memory()


def test_a_saved_memory_goes_on_to_new_events_and_nodes_without_replaying():
    predictor, arrays = early_memory()
    np.savez(file := io.BytesIO(), allow_pickle=False, **arrays)
    loaded = restored()
    loaded.remember(dict(np.load(io.BytesIO(file.getvalue()))))
    expected = scores(restored(), EVENTS)
    assert np.array_equal(scores(loaded, blanked(EVENTS, 300)), expected)
    assert np.array_equal(scores(predictor, blanked(EVENTS, 300)), expected)
    # What was handed out is a copy, which later events left alone.
    loaded.remember(arrays)
    assert np.array_equal(scores(loaded, blanked(EARLY, 300)), scores(restored(), EARLY))


def test_an_earlier_query_and_an_empty_memory_start_from_the_first_event():
    predictor, _ = early_memory()
    assert np.array_equal(scores(predictor, EVENTS, 100), scores(restored(), EVENTS, 100))
    assert restored().memory() == {}
    predictor.remember({})
    assert np.array_equal(scores(predictor, blanked(EARLY, 300)), scores(restored(), blanked(EARLY, 300)))


def test_damaged_arrays_are_refused_and_leave_the_memory_as_it_was():
    predictor, arrays = early_memory()
    for key, array in arrays.items():
        damaged = [None, array[:-1], array[None], array.astype(np.float32)]
        if array.dtype.kind == "i":
            damaged.append(np.full_like(array, -2))
        if array.dtype.kind == "i" and key != "held" and not key.endswith("_hashed.keys"):
            damaged.append(np.where(array == array.max(), 10**6, array))
        for change in damaged:
            with pytest.raises(study.StudyError, match="memory is damaged"):
                predictor.remember(arrays | {key: change})
    assert np.array_equal(scores(predictor, blanked(EARLY, 300)), scores(restored(), EARLY))


def test_a_walk_that_fails_midway_leaves_no_half_filled_memory(monkeypatch):
    monkeypatch.setattr(following, "_BLOCK_EVENTS", 50)
    predictor, take_contexts, calls = restored(), following.take_contexts, iter(range(3))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return take_contexts(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(following, "take_contexts", interrupted)
        scores(predictor, EVENTS)
    assert predictor.memory() == {}
    assert np.array_equal(scores(predictor, EVENTS), scores(restored(), EVENTS))


@pytest.mark.parametrize(("backoff", "depth"), [("marginal", 3), ("continuation", 3), ("continuation", 6)])
def test_single_questions_get_exactly_the_answers_of_a_replay(backoff, depth, monkeypatch):
    def answers(predictor, events, source):
        offsets, now = np.array([0, events.nodes]), np.array([610.0])
        query = Queries(np.array([source]), now, np.array([len(events)]), offsets, events.pool)
        return predictor.contributions(events, query)

    new = partial(restored, "counts", backoff=backoff, depth=depth)
    questions = [(EARLY, 3), *((EVENTS, source) for source in range(EVENTS.nodes))]
    replaying, asked_often, held = new(), new(), []
    expected = [answers(replaying, *question) for question in questions]
    monkeypatch.setattr(shortcut, "MIN_EVENTS", 0)
    for question, replayed in zip(questions, expected, strict=True):
        np.testing.assert_equal(answers(asked_once := new(), *question), replayed)
        np.testing.assert_equal(answers(asked_often, *question), replayed)
        assert asked_once._memory.held == 0
        held.append(asked_often._memory.held)
    assert held[1] == 0 and held[-1] == len(EVENTS)
