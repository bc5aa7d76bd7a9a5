"""The many features of the candidates that pass the screening."""

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean_subroutine
from study.prediction.counts.fitting import Singles
from study.prediction.counts.tables import LEVEL
from study.prediction.plus.clock import DECAY_SHARES, Clock, age, decayed, squash, steps
from study.prediction.plus.features import SCREENED, SCREENING
from study.prediction.plus.paths import BOTH_SEEN, FAR_SEEN, Paths, three_links
from study.prediction.plus.traces import (
    BEFORE,
    COUNT,
    DESTINATION_STEP,
    FIRST,
    FIRST_HABIT,
    HABITS,
    LAST,
    LEVELS,
    MOMENTS,
    PARTNER_COUNT,
    PARTNERS,
    POSITION,
    SEQUENCES,
    SOURCE_STEP,
    STEP_DECAYS,
    STEP_LEVELS,
    Traces,
    sequence_key,
)
from study.prediction.sparse import EMPTY, PairTable, expect, find

# How many features a trace, a node and a pair have.
_SCALES = len(DECAY_SHARES)
_TRACE = LEVELS + _SCALES
_NODE, _PAIR = _TRACE + 3 + HABITS, _TRACE + 2 + len(STEP_DECAYS)
# Where each part of a row starts.
_CANDIDATE = SCREENED + 2 * _NODE
_PAIRS = _CANDIDATE + 2 * _NODE
_PATHS = _PAIRS + 2 * _PAIR
_SEQUENCES = _PATHS + 5
_LATEST = _SEQUENCES + 2 * SEQUENCES
_GAPS = _LATEST + 5
_PAIR_EXISTS, _REPLY_EXISTS = map(list(SCREENING).index, ("pair_exists", "reply_exists"))


@lean_subroutine
def detail(
    traces: Traces,
    transitions: PairTable,
    cooccurrences: PairTable,
    tau: float,
    paths: Paths,
    asked: tuple[int, float, Codes, Codes, Ints],
    follows: Ints,
    kept: Ints,
    out: Singles,
) -> None:
    """Write the DETAILS of the candidate at `kept[i]` to `out[i, SCREENED:]`, for every row of `out`.

    The rows hold their SCREENING features already. `follows` is from `read_cooccurrences`.
    """
    sent, received, pairs, _, sequences, neighbourhood, length, clock = traces
    u, time, context, candidates, _ = asked
    latest, now = np.int64(context[0]), time / tau
    latest_count, other = squash(_value(pairs, u, latest, np.int64(COUNT))), u if latest == EMPTY else latest
    # The searches below would each wait for memory in turn.
    for i in range(len(out) if latest != EMPTY else 0):
        z = np.int64(candidates[kept[i]])
        expect(cooccurrences, z, latest)
        for kind in range(SEQUENCES):
            owner, key = sequence_key(kind, u, context, z)
            expect(sequences, owner, key)
    for i in range(len(out)):
        row, z = out[i], np.int64(candidates[kept[i]])
        if i == 0:
            _put_node(clock, sent[u], time, length[0], row[SCREENED:])
            _put_node(clock, received[u], time, length[0], row[SCREENED + _NODE :])
        for f in range(SCREENED, _CANDIDATE):
            row[f] = out[0, f]
        _put_node(clock, sent[z], time, length[0], row[_CANDIDATE:])
        _put_node(clock, received[z], time, length[0], row[_CANDIDATE + _NODE :])

        there = find(pairs, u, z) if row[_PAIR_EXISTS] else EMPTY
        back = find(pairs, z, u) if row[_REPLY_EXISTS] else EMPTY
        forward = pairs.blank if there == EMPTY else pairs.values[there]
        backward = pairs.blank if back == EMPTY else pairs.values[back]
        _put_pair(clock, forward, time, sent[u, COUNT], received[z, COUNT], row[_PAIRS:])
        _put_pair(clock, backward, time, sent[z, COUNT], received[u, COUNT], row[_PAIRS + _PAIR :])

        rare, recent, carriers = three_links(neighbourhood.partners[z], paths.to)
        row[_PATHS] = age(clock, time, paths.to[z, BOTH_SEEN])
        row[_PATHS + 1] = age(clock, time, paths.to[z, FAR_SEEN])
        row[_PATHS + 2], row[_PATHS + 3], row[_PATHS + 4] = (
            squash(8 * rare),
            squash(256 * recent),
            squash(carriers),
        )

        # How z has followed, preceded or come together with the source's latest destinations.
        for kind in range(SEQUENCES):
            owner, key = sequence_key(kind, u, context, z)
            slot = EMPTY if latest == EMPTY else find(sequences, owner, key)
            step = sequences.blank if slot == EMPTY else sequences.values[slot]
            row[_SEQUENCES + 2 * kind], row[_SEQUENCES + 2 * kind + 1] = (
                squash(step[0]),
                age(clock, time, step[1]),
            )
        row[_LATEST], row[_LATEST + 1] = (
            latest_count,
            0 if there == EMPTY else _companions(pairs, u, z, context, forward[LAST]),
        )
        # A transition is also a co-occurrence, so most need no search.
        level = np.int64(LEVEL)
        before = _value(cooccurrences, z, latest, level)
        row[_LATEST + 2] = decayed(_value(transitions, z, latest, level), now) if before > -np.inf else 0.0
        row[_LATEST + 3] = (
            decayed(_value(cooccurrences, latest, z, level), now) if follows[kept[i]] & 1 else 0.0
        )
        row[_LATEST + 4] = decayed(before, now)

        # Distances between past times, which the logarithms of their ages blur once both are old.
        gaps = (
            (forward[LAST], forward[BEFORE]),
            (forward[LAST], sent[u, LAST]),
            (forward[LAST], received[z, LAST]),
            (backward[LAST], forward[LAST]),
            (backward[LAST], sent[z, LAST]),
            (backward[LAST], received[u, LAST]),
            (received[z, FIRST], sent[u, FIRST]),
            (received[z, FIRST], received[other, FIRST]),
            (received[z, LAST], received[other, BEFORE]),
            (sent[z, LAST], sent[other, LAST]),
            (sent[z, LAST], sent[u, LAST]),
        )
        for gap in range(len(gaps)):
            row[_GAPS + gap] = age(clock, gaps[gap][0], gaps[gap][1])


@lean_subroutine
def _value(table: PairTable, row: int, key: int, column: int) -> float:
    """One of the key's values, which is blank if it is absent."""
    slot = EMPTY if row == EMPTY or key == EMPTY else find(table, row, key)
    return table.blank[column] if slot == EMPTY else table.values[slot, column]


@lean_subroutine
def _companions(pairs: PairTable, u: int, z: int, context: Codes, last: float) -> int:
    """How many others of the source's latest destinations it had at the `last` time that it had z."""
    companions = 0
    for v in context:
        slot = find(pairs, u, np.int64(v)) if EMPTY < v != z else EMPTY
        if slot != EMPTY:
            companions += last == pairs.values[slot, LAST] or last == pairs.values[slot, BEFORE]
    return companions


@lean_subroutine
def _put_trace(clock: Clock, trace: Floats, time: float, out: Singles) -> None:
    for column in range(LAST, FIRST + 1):
        out[column] = age(clock, time, trace[column])
    for column in range(COUNT, MOMENTS + 1):
        out[column] = squash(trace[column])
    for scale in range(_SCALES):
        out[LEVELS + scale] = decayed(trace[LEVELS + scale], time * clock.rates[scale])


@lean_subroutine
def _put_node(clock: Clock, node: Floats, time: float, length: float, out: Singles) -> None:
    _put_trace(clock, node, time, out)
    out[_TRACE], out[_TRACE + 1] = squash(node[PARTNERS]), steps(length, node[POSITION])
    out[_TRACE + 2] = node[PARTNER_COUNT]
    for habit in range(HABITS):
        out[_TRACE + 3 + habit] = node[FIRST_HABIT + habit]


@lean_subroutine
def _put_pair(clock: Clock, pair: Floats, time: float, sent: float, received: float, out: Singles) -> None:
    """`sent` and `received` count the events of the pair's two ends."""
    _put_trace(clock, pair, time, out)
    out[_TRACE], out[_TRACE + 1] = steps(sent, pair[SOURCE_STEP]), steps(received, pair[DESTINATION_STEP])
    for scale in range(len(STEP_DECAYS)):
        out[_TRACE + 2 + scale] = decayed(pair[STEP_LEVELS + scale], sent / STEP_DECAYS[scale])
