"""Fitting a twin's law to a real stream. One configuration serves all streams."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import vectorised
from study.errors import StudyError
from study.mechanisms.copying.calibration import calibrated
from study.mechanisms.copying.contexts import DESTINATION_CONTEXTS, GAPS, IDLES, SOURCE_CONTEXTS
from study.mechanisms.copying.model import (
    MAX_EVENTS,
    MAX_NODES,
    ONE_SIDED,
    CopyingModel,
    CopyRule,
    Mixture,
    Setting,
)
from study.mechanisms.copying.shape import pair_keys, previous
from study.streams.events import Events

FITTED_EVENTS = 100_000
"""The weights are fitted on at most this many events, taken at random. Each still sees the whole past."""
_MOST_LOOKUPS = 20_000_000
"""Fewer are used where their sources have more earlier destinations than this in all."""
_FEWEST_FITTED = 2_000
_PRIOR_EVENTS = 1.0
"""Each factor is shrunk towards 1, and so towards the pooled weights, as if by this many events."""
_NEARLY_NONE = 1e-9
_EM_STEPS = 60

_SOURCE_MEMORIES = {
    "active": (0, 0.7, 0.95, 0.995, 0.9995, 1),
    "popular": (0, 0.7, 0.95, 0.995, 0.9995, 1),
    "arrived": (0.9, 0.99, 1),
    "new": (1,),
    "uniform": (1,),
}
_REPEAT_MEMORIES = {"repeat": (0, 0.6, 0.95, 1)}
_MEMORIES = {
    "reply": (0, 0.7, 1),
    "popular": (0.9, 0.99, 0.999, 1),
    "active": (0.9, 0.99, 0.999, 1),
    "sequence": (0.8, 1),
    "closure": (1,),
}
"""These rules come twice: as they are, and fresh."""
_FRESH_MEMORIES = {"arrived": (0.9, 0.99, 1), "new": (1,), "uniform": (1,)}


class FittedModel(NamedTuple):
    """A law, with each rule's mean weight over the real stream's events."""

    model: CopyingModel
    source_shares: Floats
    destination_shares: Floats


def fit_model(events: Events) -> FittedModel:
    src, dst, nodes, sources = _anonymous(events)
    if nodes < 2:
        raise StudyError("a twin needs at least two nodes, and this stream has one")
    if len(events) > MAX_EVENTS or nodes > MAX_NODES:
        raise StudyError(
            f"a twin takes up to {MAX_EVENTS:,} events and {MAX_NODES:,} nodes, not {len(events):,} and "
            f"{nodes:,}: fit the latest part of the stream"
        )
    times, earlier = distinct_times(events), previous(src)
    idle = (times - times[earlier])[earlier >= 0]
    setting = Setting(nodes, sources, times, _edges(np.diff(times), GAPS), _edges(idle, IDLES))

    loops, first = src == dst, previous(pair_keys(src, dst)) < 0
    lookups = np.bincount(src[first], minlength=nodes)[src].mean()
    count = min(FITTED_EVENTS, max(int(_MOST_LOOKUPS / lookups), _FEWEST_FITTED))
    chosen = np.sort(np.random.default_rng(0).permutation(len(src))[:count])

    def fitted(rules: list[CopyRule], of_source: bool) -> tuple[Mixture, Ints]:
        """Also gives the contexts of the chosen events."""
        across = ("popular",) if of_source else ONE_SIDED
        rules = [rule for rule in rules if not (sources and rule.name in across)]
        contexts, chances = setting.chances(rules, src, dst, chosen, of_source)
        shape = SOURCE_CONTEXTS if of_source else DESTINATION_CONTEXTS
        return Mixture(tuple(rules), _weights_by_context(chances, contexts, shape)), contexts

    source, source_contexts = fitted(_rules(_SOURCE_MEMORIES, fresh=False), of_source=True)
    # Where pairs never repeat, no rule can repeat one.
    rules = [] if (first | loops).all() else _rules(_REPEAT_MEMORIES | _MEMORIES, fresh=False)
    rules += _rules(_MEMORIES | _FRESH_MEMORIES, fresh=True) + ([CopyRule("self")] if loops.any() else [])
    destination, contexts = fitted(rules, of_source=False)
    model = calibrated(CopyingModel(setting, source, destination), src, dst)
    source_shares = model.source.weights[source_contexts].mean(axis=0)
    return FittedModel(model, source_shares, model.destination.weights[contexts].mean(axis=0))


def distinct_times(events: Events) -> Floats:
    """The stream's times, with dates as seconds, and each tied group spread over half the shortest gap.

    With ties, a query under the strict schedule would not see all that its answer was copied from.
    """
    exact = events.time[0] >= 0 and (events.dated or events.time[-1] < 2**53)
    times = (events.time if exact else events.elapsed) / (1e9 if events.dated else 1.0)
    values, first, group, size = np.unique(times, return_index=True, return_inverse=True, return_counts=True)
    room = np.diff(values).min() / 2 if len(values) > 1 else 1.0
    times = times + room * (np.arange(len(times)) - first[group]) / size[group]
    # Where rounding leaves a tie, step on to later floats. Their bits rise as they do.
    steps = 2 * np.arange(len(times))
    return (np.maximum.accumulate(times.view(np.int64) - steps) + steps).view(np.float64)


def _anonymous(events: Events) -> tuple[Codes, Codes, int, int]:
    """Sources, destinations, the number of nodes and that of `Setting.sources`, for the nodes that occur."""
    sends, receives = (np.bincount(end, minlength=events.nodes) > 0 for end in (events.src, events.dst))
    order = np.concatenate([np.flatnonzero(sends), np.flatnonzero(receives & ~sends)])
    code = np.zeros(events.nodes, np.int32)
    code[order] = np.arange(len(order))
    return code[events.src], code[events.dst], len(order), 0 if (sends & receives).any() else int(sends.sum())


def _edges(durations: Floats, classes: int) -> Floats:
    return np.quantile(durations if len(durations) else np.zeros(1), np.arange(1, classes) / classes)


def _rules(memories: Mapping[str, tuple[float, ...]], fresh: bool) -> list[CopyRule]:
    return [CopyRule(name, float(memory), fresh) for name, own in memories.items() for memory in own]


def _weights_by_context(chances: Floats, contexts: Ints, shape: tuple[int, ...]) -> Floats:
    """A rule's weight is in proportion to a pooled factor times one factor for each circumstance.

    Each step of EM shares the events out among the rules, and then scales one table of factors after another
    to match those shares. Contexts that the real stream never met get weights all the same.
    """
    from scipy.sparse import csr_array

    rules, every = chances.shape[1], np.arange(math.prod(shape))
    met, rows, sizes = np.unique(contexts, return_inverse=True, return_counts=True)
    levels = [np.zeros_like(every), *np.unravel_index(every, shape)]
    factors = [np.ones((size, rules)) for size in (1, *shape)]
    totals = [
        csr_array((np.ones(len(met)), (level[met], np.arange(len(met)))), (len(factor), len(met)))
        for level, factor in zip(levels, factors, strict=True)
    ]
    priors = [_NEARLY_NONE, *[_PRIOR_EVENTS] * len(shape)]
    weights = np.full((len(met), rules), 1 / rules)
    for _ in range(_EM_STEPS):
        credit = np.zeros_like(weights)
        _credit_rules(chances, rows, weights, credit)
        for level, factor, total, prior in zip(levels, factors, totals, priors, strict=True):
            better = (total @ credit + prior) / (total @ (sizes[:, None] * weights) / factor + prior)
            weights *= (better / factor)[level[met]]
            weights /= weights.sum(axis=1, keepdims=True)
            factor[:] = better
    weights = np.prod([factor[level] for level, factor in zip(levels, factors, strict=True)], axis=0)
    return weights / weights.sum(axis=1, keepdims=True)


@vectorised
def _credit_rules(chances: Floats, contexts: Ints, weights: Floats, credit: Floats) -> None:
    """Share each event out among the rules, by the probability that each one made it."""
    for event in range(len(contexts)):
        row, total = contexts[event], 0.0
        for rule in range(chances.shape[1]):
            total += weights[row, rule] * chances[event, rule]
        scale = 1 / total
        for rule in range(chances.shape[1]):
            credit[row, rule] += weights[row, rule] * chances[event, rule] * scale
