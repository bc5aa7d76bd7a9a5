"""The recency and popularity heuristics of Cornell et al. (arXiv 2502.04910).

For a source u and a candidate z: LR is the last time of (u, z), GR the last time that z was a destination,
LP the count of (u, z) and GP the count of z. Higher ranks first, and never seen ranks last. In a rule such
as "LR,GR" each statistic only breaks the ties that those before it leave.
"""

from functools import cache
from itertools import permutations, product
from typing import Any

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import compiled, lean, lean_subroutine
from study.errors import StudyError
from study.prediction.baselines.memory import Baseline, Step, look_up, release
from study.prediction.choosing import MAX_VALIDATION_QUERIES, validation_sample
from study.prediction.protocol import Training
from study.prediction.sparse import EMPTY, PairTable, insert, new_table, reserve
from study.streams.events import Events
from study.streams.queries import Queries

STATISTICS = ("LR", "GR", "LP", "GP")
RULES = tuple(",".join(rule) for size in range(1, 5) for rule in permutations(STATISTICS, size))
_SHORT_LIST = 32


class Heuristic(Baseline):
    """Ranks by `rule`, or by the best of all 64 rules on validation; of equals, the shortest.

    Four statistics do not fit in one float, so a candidate scores minus the log of its midrank in its list.
    """

    def __init__(self, rule: str | None = None) -> None:
        if rule is not None and rule not in RULES:
            raise StudyError(
                f"unknown rule {rule!r}: join some of {', '.join(STATISTICS)} by commas, as in LR,GR"
            )
        self._choices = RULES if rule is None else (rule,)
        self.rule = self._choices[0]

    def fit(self, training: Training) -> None:
        self._nodes = 0
        if len(self._choices) > 1:
            costs, totals = _costs(self._choices), np.zeros(len(self._choices))
            for chunk in validation_sample(training, MAX_VALIDATION_QUERIES, "choosing the rule"):
                statistics = self._answer(training.events, chunk.queries)
                _add_reciprocal_ranks(statistics, chunk.queries.offsets, chunk.positive, costs, totals)
            self.rule = self._choices[totals.argmax()]

    def replay(self, events: Events, queries: Queries) -> Floats:
        return _rank(self._answer(events, queries), queries.offsets, np.array(_columns(self.rule)))

    def parameters(self) -> dict[str, Any]:
        return {"rule": self.rule}

    def _forget(self, nodes: int) -> None:
        self._pairs, self._slots = new_table(nodes, blank=(0.0, 0.0)), np.full(nodes, EMPTY)
        self._destinations = np.zeros((nodes, 2), np.int32)

    def _run(self, step: Step) -> Codes:
        reserve(self._pairs, step.src[step.seen :])
        statistics = np.empty((len(step.candidates), len(STATISTICS)), np.int32)
        _gather(step, self._pairs, self._slots, self._destinations, statistics)
        return statistics


def _columns(rule: str) -> list[int]:
    return [STATISTICS.index(name) for name in rule.split(",")]


@cache
def _costs(rules: tuple[str, ...]) -> Floats:
    """What a candidate adds to the true destination's rank, shape (81, rules).

    A row is one way for the four statistics to be below, equal to or above the true destination's.
    """
    orders = [_columns(rule) for rule in rules]
    return np.array(
        [
            [next((sides[column] for column in order if sides[column] != 0.5), 0.5) for order in orders]
            for sides in product((0.0, 0.5, 1.0), repeat=len(STATISTICS))
        ]
    )


@lean
def _gather(step: Step, pairs: PairTable, slots: Ints, destinations: Codes, statistics: Codes) -> None:
    """Times are given as their rank among the stream's distinct times, from 1."""
    seen = step.seen
    moment = destinations[step.dst[seen - 1], 0] if seen else 0
    for query, source in enumerate(step.query_src):
        for event in range(seen, step.visible[query]):
            moment += event == 0 or step.elapsed[event] != step.elapsed[event - 1]
            node = step.dst[event]
            slot = insert(pairs, step.src[event], node)
            pairs.values[slot, 0] = destinations[node, 0] = moment
            pairs.values[slot, 1] += 1
            destinations[node, 1] += 1
        seen = step.visible[query]
        start, stop = step.offsets[query], step.offsets[query + 1]
        listed, own = step.candidates[start:stop], statistics[start:stop]
        look_up(pairs, source, listed, slots)
        for index in range(len(listed)):
            node = np.uint32(listed[index])
            slot = slots[node]
            own[index, 0] = 0 if slot == EMPTY else pairs.values[slot, 0]
            own[index, 1] = destinations[node, 0]
            own[index, 2] = 0 if slot == EMPTY else pairs.values[slot, 1]
            own[index, 3] = destinations[node, 1]
        release(pairs, source, listed, slots)


@compiled
def _add_reciprocal_ranks(
    statistics: Codes, offsets: Ints, positive: Ints, costs: Floats, totals: Floats
) -> None:
    """Score every rule at once, from a tally of how each list's candidates compare with the true one."""
    tally, ranks = np.zeros(len(costs), np.int64), np.empty(len(totals))
    for query, true in enumerate(positive):
        for index in range(offsets[query], offsets[query + 1]):
            sides = 0
            for column in range(4):
                value, own = statistics[index, column], statistics[true, column]
                sides = 3 * sides + (value > own) + (value >= own)
            tally[sides] += 1
        for rule in range(len(ranks)):
            ranks[rule] = 0.5  # The true destination's tie with itself adds the other half.
        for sides in range(len(tally)):
            if tally[sides]:
                for rule in range(len(ranks)):
                    ranks[rule] += tally[sides] * costs[sides, rule]
                tally[sides] = 0
        for rule in range(len(ranks)):
            totals[rule] += 1 / ranks[rule]


@compiled
def _rank(statistics: Codes, offsets: Ints, columns: Ints) -> Floats:
    """Minus the log midrank, by a radix sort of each list that takes the last statistic's low byte first."""
    scores = np.empty(len(statistics))
    order, spare = np.empty(len(statistics), np.uint32), np.empty(len(statistics), np.uint32)
    starts = np.empty(257, np.uint32)
    for query in range(len(offsets) - 1):
        own, size = statistics[offsets[query] : offsets[query + 1]], offsets[query + 1] - offsets[query]
        for index in range(size):
            order[index] = index
        if size <= _SHORT_LIST:
            _insertion_sort(own, columns, order)
        else:
            for column in columns[::-1]:
                bits, shift = 0, 0
                for index in range(size):
                    bits |= own[index, column]
                while bits >> shift:
                    _sort_by_byte(own[:, column], shift, order, spare, starts)
                    order, spare, shift = spare, order, shift + 8
        tied_from = 0
        for index in range(1, size + 1):
            if index == size or _precedes(own, columns, order[index - 1], order[index]):
                score = -np.log(size - 0.5 * (tied_from + index - 1))
                for tied in range(tied_from, index):
                    scores[offsets[query] + order[tied]] = score
                tied_from = index
    return scores


@lean_subroutine
def _precedes(statistics: Codes, columns: Ints, first: int, second: int) -> bool:
    for column in columns:
        if statistics[first, column] != statistics[second, column]:
            return statistics[first, column] < statistics[second, column]
    return False


@lean_subroutine
def _insertion_sort(statistics: Codes, columns: Ints, order: np.ndarray) -> None:
    for index in range(1, len(statistics)):
        while index > 0 and _precedes(statistics, columns, order[index], order[index - 1]):
            order[index], order[index - 1] = order[index - 1], order[index]
            index -= 1


@lean_subroutine
def _sort_by_byte(
    values: Codes, shift: int, order: np.ndarray, result: np.ndarray, starts: np.ndarray
) -> None:
    """One stable counting sort."""
    for byte in range(len(starts)):
        starts[byte] = 0
    for index in range(len(values)):
        starts[((values[index] >> shift) & 255) + 1] += 1
    for byte in range(1, len(starts)):
        starts[byte] += starts[byte - 1]
    for index in range(len(values)):
        byte = (values[order[index]] >> shift) & 255
        result[starts[byte]] = order[index]
        starts[byte] += 1
