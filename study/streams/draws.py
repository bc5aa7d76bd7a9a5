"""Kernels that fill candidate lists. `study.streams.negatives` states the rule and builds their inputs.

Destinations are positions in the pool here. A list comes out either sorted or uniformly shuffled, so its
order says nothing about which candidate is true, or historical, that the set itself does not.
"""

from typing import NamedTuple

import numpy as np

from study.arrays import Bools, Codes, Ints
from study.compiled import compiled, lean_subroutine, subroutine

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FRESH, _SKIPPED, _TAKEN = 0, 1, 2


class Rows(NamedTuple):
    """Ragged rows, each sorted: row j is `values[offsets[j]:offsets[j + 1]]`."""

    offsets: Ints
    values: Codes


class Exclusions(NamedTuple):
    """What each group of events with one source and one time may not draw.

    Attributes:
        forbidden: the group's own destinations.
        known: those that the source had in training, as ranks among its training destinations.
        fresh: the others, as ranks among the destinations that it did not have.
    """

    forbidden: Rows
    known: Rows
    fresh: Rows


class Request(NamedTuple):
    """The lists to draw for the events at `positions`.

    Attributes:
        group: each event's row in the `Exclusions`.
        known_counts: how many of its negatives are historical.
        offsets: the bounds of the finished lists, which include the true destination.
    """

    key: np.uint64
    positions: Ints
    src: Codes
    true: Codes
    group: Ints
    known_counts: Ints
    offsets: Ints


@lean_subroutine
def _mix(state: np.uint64) -> np.uint64:
    """SplitMix64's output function, which turns a counter into random bits."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@lean_subroutine
def substream(key: np.uint64, index: int) -> np.uint64:
    return _mix(key + np.uint64(index) * _GOLDEN)


@lean_subroutine
def _below(key: np.uint64, bound: int) -> int:
    """A uniform integer below `bound`. Each bound gives an independent draw from one key."""
    return np.int64(np.int64(substream(key, bound) >> np.uint64(11)) * 2.0**-53 * bound)  # type: ignore[return-value]


@subroutine(forceinline=True)
def _row(rows: Rows, index: int) -> Codes:
    return rows.values[rows.offsets[index] : rows.offsets[index + 1]]


@lean_subroutine
def _choose(key: np.uint64, population: int, chosen: Codes, marks: np.ndarray) -> None:
    """Floyd's algorithm: fill `chosen` with distinct ranks below `population`, and flip their marks.

    The marks must start out all equal.
    """
    unmarked = marks[0]
    for index in range(len(chosen)):
        last = population - len(chosen) + index
        rank = np.uint64(_below(key, last + 1))
        rank = rank if marks[rank] == unmarked else np.uint64(last)
        marks[rank] = 1 - unmarked
        chosen[index] = rank


@lean_subroutine
def _mark(key: np.uint64, population: int, count: int, marks: np.ndarray, scratch: Codes) -> None:
    """Set a uniform `count` of the first `population` marks, by drawing the smaller of the two sides."""
    most = 2 * count > population
    for rank in range(population + 1):
        marks[rank] = most
    _choose(key, population, scratch[: population - count if most else count], marks)


@lean_subroutine
def _skip(rank: int, missing: Codes) -> int:
    """The natural number of this rank among those that are not in the sorted `missing`."""
    low, high = 0, len(missing)
    while low < high:
        middle = (low + high) >> 1
        if missing[middle] - middle <= rank:
            low = middle + 1
        else:
            high = middle
    return rank + low


@lean_subroutine
def _shuffle(key: np.uint64, listed: Codes) -> int:
    """Shuffle a list whose last entry is the true destination, and say where that went."""
    other = 0
    for index in range(len(listed)):
        other = _below(key, index + 1)
        listed[index], listed[other] = listed[other], listed[index]
    return other


@compiled
def draw_by_scanning(
    request: Request, history: Rows, exclusions: Exclusions, pool: Codes
) -> tuple[Codes, Ints]:
    """Sorted lists and the true destinations' places, for lists that take a good part of the pool."""
    key, positions, src, true, group, known_counts, offsets = request
    candidates = np.empty(offsets[-1] + 1, np.int32)
    positive = np.empty(len(src), np.int64)
    status = np.empty(len(pool), np.uint8)
    marks = np.empty(len(pool) + 1, np.uint8)
    scratch = np.empty(len(pool), np.int32)
    for query in range(len(src)):
        own_key = substream(key, positions[query])
        known, forbidden = _row(history, src[query]), _row(exclusions.forbidden, group[query])
        for place in range(len(pool)):
            status[place] = _FRESH
        for place in forbidden:
            status[place] = _SKIPPED
        allowed = len(known) - len(_row(exclusions.known, group[query]))
        _mark(substream(own_key, 1), allowed, known_counts[query], marks, scratch)
        rank = 0
        for place in known:
            if status[place] == _FRESH:
                status[place] = _TAKEN if marks[rank] else _SKIPPED
                rank += 1
        status[true[query]] = _TAKEN
        fresh_count = offsets[query + 1] - offsets[query] - 1 - known_counts[query]
        _mark(substream(own_key, 2), len(pool) - len(forbidden) - allowed, fresh_count, marks, scratch)
        # No branch on the random marks, and unsigned indices, which Numba does not test for wrapping.
        cursor, end = np.uint64(0), np.uint64(offsets[query])
        for place in range(len(pool)):
            fresh = status[place] == _FRESH
            candidates[end] = pool[place]
            end += np.uint64((fresh & marks[cursor]) | (status[place] >> 1))
            cursor += np.uint64(fresh)
        low, high = offsets[query], offsets[query + 1] - 1
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if candidates[middle] < pool[true[query]] else (low, middle)
        positive[query] = low
    return candidates[:-1], positive


@compiled
def draw_by_rank(request: Request, history: Rows, exclusions: Exclusions, pool: Codes) -> tuple[Codes, Ints]:
    """Shuffled lists and the true destinations' places, without a walk over the pool or a source's row."""
    key, positions, src, true, group, known_counts, offsets = request
    candidates = np.empty(offsets[-1], np.int32)
    positive = np.empty(len(src), np.int64)
    marks = np.zeros(len(pool) + 1, np.uint8)
    for query in range(len(src)):
        own_key = substream(key, positions[query])
        listed = candidates[offsets[query] : offsets[query + 1]]
        known = _row(history, src[query])
        chosen, missing = listed[: known_counts[query]], _row(exclusions.known, group[query])
        _choose(substream(own_key, 1), len(known) - len(missing), chosen, marks)
        for index in range(len(chosen)):
            marks[chosen[index]] = 0
            chosen[index] = pool[known[_skip(chosen[index], missing)]]
        chosen, missing = listed[known_counts[query] : -1], _row(exclusions.fresh, group[query])
        _choose(substream(own_key, 2), len(pool) - len(known) - len(missing), chosen, marks)
        for index in range(len(chosen)):
            marks[chosen[index]] = 0
            chosen[index] = pool[_skip(_skip(chosen[index], missing), known)]
        listed[-1] = pool[true[query]]
        positive[query] = offsets[query] + _shuffle(substream(own_key, 3), listed)
    return candidates, positive


@compiled
def hide_among(
    key: np.uint64, positions: Ints, true: Codes, offsets: Ints, negatives: Codes, starts: Ints
) -> tuple[Codes, Ints]:
    """Shuffle each true destination into its negatives from `starts` on. `offsets` bound the results."""
    candidates = np.empty(offsets[-1], np.int32)
    positive = np.empty(len(true), np.int64)
    for query in range(len(true)):
        listed = candidates[offsets[query] : offsets[query + 1]]
        for index in range(len(listed) - 1):
            listed[index] = negatives[starts[query] + index]
        listed[-1] = true[query]
        positive[query] = offsets[query] + _shuffle(substream(key, positions[query]), listed)
    return candidates, positive


@compiled
def disguise(
    key: np.uint64, offsets: Ints, candidates: Codes, codes: Ints, shuffled: Bools
) -> tuple[Ints, Ints]:
    """The candidates' `codes`, shuffled within each list that is marked, and where each candidate went."""
    shown, places = np.empty(len(candidates), np.int64), np.empty(len(candidates), np.int64)
    for query in range(len(shuffled)):
        start, stop = offsets[query], offsets[query + 1]
        listed, own, own_key = candidates[start:stop], places[start:stop], substream(key, query)
        for index in range(len(own)):
            other = np.uint64(_below(own_key, index + 1) if shuffled[query] else index)
            own[index] = own[other]
            own[other] = start + index
        for index in range(len(own)):
            shown[np.uint64(own[index])] = codes[np.uint32(listed[index])]
    return shown, places


@compiled
def unite(offsets: Ints, candidates: Codes, group: Ints, order: Ints, nodes: int) -> tuple[Ints, Codes, Ints]:
    """Offsets and candidates of the union of each group's lists, and where each given candidate is in them.

    `order` sorts the lists by `group`.
    """
    bounds = np.zeros(group[order[-1]] + 2, np.int64)
    united, places = np.empty(len(candidates), np.int32), np.empty(len(candidates), np.int64)
    latest, count = np.full(nodes, -1, np.int32), 0
    for query in order:
        first = bounds[group[query]]
        listed, own = candidates[offsets[query] : offsets[query + 1]], places[offsets[query] :]
        for index in range(len(listed)):
            node = np.uint32(listed[index])
            if latest[node] < first:
                latest[node], united[count] = count, node
                count += 1
            own[index] = latest[node]
        bounds[group[query] + 1] = count
    return bounds, united[:count], places
