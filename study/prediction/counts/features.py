"""The paper's features of a query's candidates. Fitting and scoring both take them from here."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean_subroutine, subroutine
from study.elementary import decay, log
from study.prediction.counts.cooccurrences import occurrences
from study.prediction.counts.matching import Matches, match
from study.prediction.counts.tables import (
    FADED,
    LAST,
    LAST_RECEIVED,
    LEVEL,
    PREDECESSORS,
    RECEIVED,
    SENT,
    TRANSITIONS,
    Tables,
    fade,
)
from study.prediction.sparse import EMPTY

BACKOFFS = ("marginal", "continuation")
ADDITIONS = {
    "cooccurrence": ("cooccurrence",),
    "global_recency": ("global_recency",),
    "multiscale": ("recency_short", "recency_long"),
}
_SHARED = ("popularity", "recency", "global_recency", "recency_short", "recency_long")
_POPULARITY, _RECENCY, _GLOBAL_RECENCY, _SHORT, _LONG, _SMOOTHED = range(6)
# Rows of the scratch array: B(z) under one backoff and then the other, its logarithm, and the counts.
_CHANCES, _LOGS, _COUNT = range(3)
# Fused multiply-adds, but no reordering: that could round equal candidates differently.
_fused = subroutine(_nrt=False, fastmath={"contract"})


class Smoothing(NamedTuple):
    """How counts become features.

    Attributes:
        vocabulary: the number of possible destinations.
        recency: the time scale of the recency features.
        first_backoff, backoffs: the position in BACKOFFS of the first base to use, and how many to use.
    """

    alpha: float
    vocabulary: int
    recency: float
    first_backoff: int
    backoffs: int


def feature_rows(depth: int, nth_backoff: int) -> dict[str, int]:
    """The row of each feature under the nth backoff in use. Every backoff repeats the smoothed features."""
    smoothed = ["source", *(f"transition_{k + 1}" for k in range(depth)), "cooccurrence"]
    start = _SMOOTHED + nth_backoff * len(smoothed)
    return {name: row for row, name in [*enumerate(_SHARED), *enumerate(smoothed, start)]}


def new_scratch(candidates: int) -> Floats:
    """Room for `describe` to work on a query of up to this many candidates."""
    return np.empty((3, 2 * candidates))


@lean_subroutine
def describe(
    tables: Tables,
    smoothing: Smoothing,
    matches: Matches,
    scratch: Floats,
    asked: tuple[int, float, Codes, Codes, Ints],
    read: tuple[Floats, Ints, float],
    out: Floats,
    at: int,
) -> None:
    """Write the features of each distinct candidate j to `out[:, at + j]`, laid out by `feature_rows`.

    Args:
        asked: the query's source, time, context, marked candidates, and the positions of the distinct ones.
        read: what `read_cooccurrences` wrote and returned for it.
    """
    nodes, totals, pairs, transitions, tau = tables
    (u, time, context, candidates, distinct), (together, follows, together_total) = asked, read
    now, depth, count, hits, slots = time / tau, len(context), len(candidates), matches.hits, matches.slots
    received, predecessors = fade(totals[RECEIVED] - now), totals[PREDECESSORS]
    _describe_nodes(nodes, received, predecessors, smoothing, scratch, time, now, candidates, out, at)

    found = match(matches, pairs, u, candidates, distinct)
    for hit in range(found):
        j = hits[hit]
        scratch[_COUNT, j] = fade(pairs.values[slots[hit], LEVEL] - now)
        age = (time - pairs.values[slots[hit], LAST]) / smoothing.recency
        out[_RECENCY, at + j] = fade(-age)
        out[_SHORT, at + j] = fade(-10 * age)
        out[_LONG, at + j] = fade(-age / 10)
    stride, total = depth + 2, fade(nodes[u, SENT] - now)
    _smooth(smoothing, scratch, hits[:found], total, out, np.int64(_SMOOTHED), stride, at, count)

    for k in range(depth):
        row, v, first = _SMOOTHED + 1 + k, np.int64(context[k]), occurrences(context, k)[0]
        if v == EMPTY or first < k:
            for target in range(row, row + smoothing.backoffs * stride, stride):
                for j in range(at, at + count):
                    out[target, j] = 0.0 if v == EMPTY else out[target - k + first, j]
            continue
        # A transition is also a co-occurrence, so the other candidates need no second search.
        found = 0
        for j in distinct:
            hits[found] = j
            found += follows[j] >> k & 1
        found = match(matches, transitions, v, candidates, hits[:found])
        for hit in range(found):
            scratch[_COUNT, hits[hit]] = fade(transitions.values[slots[hit], LEVEL] - now)
        total = fade(nodes[v, TRANSITIONS] - now)
        _smooth(smoothing, scratch, hits[:found], total, out, row, stride, at, count)

    found = 0
    for j in distinct:
        hits[found], scratch[_COUNT, j] = j, together[j]
        found += together[j] > 0.0
    _smooth(smoothing, scratch, hits[:found], together_total, out, _SMOOTHED + 1 + depth, stride, at, count)


@lean_subroutine
def weigh(weights: Floats, features: Floats, at: int, scores: Floats) -> None:
    """`scores[:] = weights @ features[:, at:]`. Unlike BLAS, it always gives equal columns equal scores."""
    for j in range(len(scores)):
        scores[j] = 0.0
    for f in range(len(weights)):
        weight, feature = weights[f], features[f, at:]
        for j in range(len(scores)):
            scores[j] += weight * feature[j]


@lean_subroutine
def _describe_nodes(
    nodes: Floats,
    received: float,
    predecessors: float,
    smoothing: Smoothing,
    scratch: Floats,
    time: float,
    now: float,
    candidates: Codes,
    out: Floats,
    at: int,
) -> None:
    """Write what is the same for every source, and the bases that the smoothed features fall back on."""
    alpha, count, last = smoothing.alpha, len(candidates), smoothing.backoffs - 1
    spread, continuing = alpha * smoothing.vocabulary, smoothing.first_backoff + last == 1
    # Distances and then chances lie side by side, so that one SIMD loop serves each kind.
    faded, chances = scratch[_LOGS], scratch[_CHANCES]
    for j in range(count):
        z = np.uint32(candidates[j])
        faded[j], faded[count + j] = (
            now - nodes[z, RECEIVED],
            (time - nodes[z, LAST_RECEIVED]) / smoothing.recency,
        )
        chances[count + j] = (nodes[z, PREDECESSORS] + alpha) / (predecessors + spread)
    _fade_each(faded[: 2 * count])
    for j in range(count):
        chances[j], out[_GLOBAL_RECENCY, at + j] = (faded[j] + alpha) / (received + spread), faded[count + j]
    _log_each(chances[: (1 + continuing) * count], scratch[_LOGS])
    for j in range(count):
        out[_POPULARITY, at + j] = scratch[_LOGS, j]
        out[_RECENCY, at + j] = out[_SHORT, at + j] = out[_LONG, at + j] = 0.0
        scratch[_COUNT, j] = 0.0


@_fused
def _fade_each(distances: Floats) -> None:
    for j in range(len(distances)):
        distance = distances[j]
        value = decay(distance)
        distances[j] = value if distance < FADED else 0.0


@_fused
def _log_each(values: Floats, logs: Floats) -> None:
    for j in range(len(values)):
        logs[j] = log(values[j])


@lean_subroutine
def _smooth(
    smoothing: Smoothing,
    scratch: Floats,
    hits: Ints,
    total: float,
    out: Floats,
    row: int,
    stride: int,
    at: int,
    count: int,
) -> None:
    """Write `log((c + alpha * B) / (total + alpha))` under each backoff, and clear c, zero outside `hits`."""
    alpha, counts = smoothing.alpha, scratch[_COUNT]
    log_share = math.log(alpha / (total + alpha))
    for backoff in range(smoothing.backoffs):
        base, target = (smoothing.first_backoff + backoff) * count, out[row + backoff * stride, at:]
        chances, logs = scratch[_CHANCES, base:], scratch[_LOGS, base:]
        for j in range(count):
            target[j] = logs[j] + log_share
        for j in hits:
            # A count that has faded away must tie with one that never was.
            if counts[j] > 0.0:
                target[j] = math.log(counts[j] / alpha + chances[j]) + log_share
    for j in hits:
        counts[j] = 0.0
