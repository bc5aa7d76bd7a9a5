"""The paper's features of a query's candidates. Fitting and scoring both take them from here."""

import math
from typing import NamedTuple

from study.arrays import Codes, Floats, Ints
from study.compiled import lean
from study.prediction.counts.matching import Matches, match
from study.prediction.counts.tables import (
    COOCCURRENCES,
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
# Rows of the scratch array: alpha * B(z) for each backoff, their logarithms, and the counts to smooth.
_MASS, _LOG_MASS, _COUNT, SCRATCH_ROWS = 0, 2, 4, 5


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


@lean
def describe(
    tables: Tables,
    smoothing: Smoothing,
    matches: Matches,
    scratch: Floats,
    u: int,
    time: float,
    candidates: Codes,
    out: Floats,
    at: int,
) -> None:
    """Write marked candidate j's features to `out[:, at + j]`, laid out by `feature_rows`."""
    nodes, history, now = tables.nodes, tables.history[u], time / tables.tau
    depth, count = len(history), len(candidates)
    _describe_nodes(tables, smoothing, scratch, time, candidates, out, at)

    found = match(matches, tables.pairs, u, candidates)
    for hit in range(found):
        j, slot = matches.candidate[hit], matches.slot[hit]
        scratch[_COUNT, j] = fade(tables.pairs.values[slot, LEVEL] - now)
        age = (time - tables.pairs.values[slot, LAST]) / smoothing.recency
        out[_RECENCY, at + j] = fade(-age)
        out[_SHORT, at + j] = fade(-10 * age)
        out[_LONG, at + j] = fade(-age / 10)
    total = fade(nodes[u, SENT] - now)
    _smooth(smoothing, scratch, matches.candidate[:found], total, out, _SMOOTHED, depth, at, count)

    for k in range(depth):
        row, v = _SMOOTHED + 1 + k, history[k]
        first = _first(history, v)
        if v != EMPTY and first == k:
            found = match(matches, tables.transitions, v, candidates)
            for hit in range(found):
                level = tables.transitions.values[matches.slot[hit], LEVEL]
                scratch[_COUNT, matches.candidate[hit]] = fade(level - now)
            total = fade(nodes[v, TRANSITIONS] - now)
            _smooth(smoothing, scratch, matches.candidate[:found], total, out, row, depth, at, count)
            continue
        for backoff in range(smoothing.backoffs):
            target = out[row + backoff * (depth + 2), at : at + count]
            earlier = out[row + backoff * (depth + 2) - k + first, at : at + count]
            for j in range(count):
                target[j] = 0.0 if v == EMPTY else earlier[j]

    total = 0.0
    for k in range(depth):
        v = history[k]
        if v != EMPTY and _first(history, v) == k:
            repeats = 0
            for other in history:
                repeats += other == v
            total += repeats * fade(nodes[v, COOCCURRENCES] - now)
            for hit in range(match(matches, tables.cooccurrences, v, candidates)):
                level = tables.cooccurrences.values[matches.slot[hit], LEVEL]
                scratch[_COUNT, matches.candidate[hit]] += repeats * fade(level - now)
    found = 0
    for j in range(count):
        matches.candidate[found] = j
        found += scratch[_COUNT, j] > 0.0
    _smooth(
        smoothing, scratch, matches.candidate[:found], total, out, _SMOOTHED + 1 + depth, depth, at, count
    )


@lean
def add_weighted(features: Floats, rows: Ints, weights: Floats, scores: Floats) -> None:
    """`scores += weights @ features[rows]`. Unlike BLAS, it always gives equal columns equal scores."""
    for f in range(len(rows)):
        add_scaled(scores, weights[f], features[rows[f]])


@lean
def add_scaled(scores: Floats, weight: float, feature: Floats) -> None:
    for j in range(len(scores)):
        scores[j] += weight * feature[j]


@lean
def _first(history: Codes, v: int) -> int:
    k = 0
    while history[k] != v:
        k += 1
    return k


@lean
def _describe_nodes(
    tables: Tables,
    smoothing: Smoothing,
    scratch: Floats,
    time: float,
    candidates: Codes,
    out: Floats,
    at: int,
) -> None:
    """Write what is the same for every source, and the bases that the smoothed features fall back on."""
    alpha, now = smoothing.alpha, time / tables.tau
    received = fade(tables.totals[RECEIVED] - now) + alpha * smoothing.vocabulary
    predecessors = tables.totals[PREDECESSORS] + alpha * smoothing.vocabulary
    log_alpha, last = math.log(alpha), smoothing.backoffs - 1
    count, mass, log_mass, counts = len(candidates), scratch[_MASS], scratch[_LOG_MASS], scratch[_COUNT]
    popularity, recency = out[_POPULARITY, at : at + count], out[_GLOBAL_RECENCY, at : at + count]
    # One step to a loop: cache misses then overlap, as do calls to exp and log, and the rest is vectorised.
    for j, z in enumerate(candidates):
        popularity[j], recency[j] = tables.nodes[z, RECEIVED], tables.nodes[z, LAST_RECEIVED]
        counts[j] = tables.nodes[z, PREDECESSORS]
    for j in range(count):
        recency[j] = (recency[j] - time) / smoothing.recency
    for j in range(count):
        recency[j] = fade(recency[j])
    for j in range(count):
        mass[j] = fade(popularity[j] - now)
    for j in range(count):
        mass[j] = (mass[j] + alpha) / received
    for j in range(count):
        popularity[j] = math.log(mass[j])
    for j in range(count):
        mass[j], log_mass[j] = alpha * mass[j], log_alpha + popularity[j]
    if smoothing.first_backoff + last == 1:
        for j in range(count):
            scratch[_MASS + last, j] = alpha * (counts[j] + alpha) / predecessors
            scratch[_LOG_MASS + last, j] = math.log(scratch[_MASS + last, j])
    counts[:count] = 0.0
    for row in (_RECENCY, _SHORT, _LONG):
        out[row, at : at + count] = 0.0


@lean
def _smooth(
    smoothing: Smoothing,
    scratch: Floats,
    hits: Ints,
    total: float,
    out: Floats,
    row: int,
    depth: int,
    at: int,
    count: int,
) -> None:
    """Write `log((c + alpha * B) / (total + alpha))` under each backoff, and clear c, zero outside `hits`."""
    counts, log_total = scratch[_COUNT], math.log(total + smoothing.alpha)
    for backoff in range(smoothing.backoffs):
        target = out[row + backoff * (depth + 2), at : at + count]
        mass, log_mass = scratch[_MASS + backoff], scratch[_LOG_MASS + backoff]
        for j in range(count):
            target[j] = log_mass[j] - log_total
        for j in hits:
            target[j] = math.log(counts[j] + mass[j]) - log_total
    for j in hits:
        counts[j] = 0.0
