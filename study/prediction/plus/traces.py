"""What `counts-plus` remembers beside the paper's tables."""

from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import lean
from study.prediction.counts.tables import (
    Tables,
    absorb,
    histories_before,
    new_tables,
    raised,
    reserve_tables,
)
from study.prediction.sparse import EMPTY, PairTable, find, insert, new_table, reserve

DEPTH = 5
NEIGHBOURS = 24
# Decay times as shares of the training duration, and in events of the pair's source.
_DECAY_SHARES = (1e-4, 1e-3, 1e-2, 1e-1)
STEP_DECAYS = (8.0, 64.0)

# A trace sums up the events of a sender, of a receiver or of a pair. It holds their last time, the distinct
# time before it, the first time, their number, their number at the last time, the number of distinct times,
# and a level for each decay time.
LAST, BEFORE, FIRST, COUNT, BURST, MOMENTS, LEVELS = range(7)
_TRACE = (-np.inf, -np.inf, -np.inf, 0.0, 0.0, 0.0, *[-np.inf] * len(_DECAY_SHARES))
# A node's trace goes on with its distinct partners, the stream's length at its last event, its last partner's
# count, and its habits: running means of what `_learn_habits` sees.
PARTNERS, POSITION, PARTNER_COUNT, FIRST_HABIT = range(len(_TRACE), len(_TRACE) + 4)
HABITS = 6
# A pair's goes on with the counts of its two ends at its last event, and a level for each of STEP_DECAYS.
SOURCE_STEP, DESTINATION_STEP, STEP_LEVELS = range(len(_TRACE), len(_TRACE) + 3)
_RUNNING_RATE = 0.15

SEQUENCES = 4


class Traces(NamedTuple):
    """The memory of one stream.

    Attributes:
        sent, received: each node's trace in that role.
        incoming: row z holds the last time of each pair (u, z).
        sequences: the count and last time of each entry of `sequence_key`.
        neighbours, met: each node's latest distinct partners in either direction, newest first, and when.
        length: the number of events absorbed, shape (1,).
        rates: one over each decay time.
        tick: the shortest time that is told from zero.
        horizon: the age given to what never happened.
    """

    tables: Tables
    sent: Floats
    received: Floats
    pairs: PairTable
    incoming: PairTable
    sequences: PairTable
    neighbours: Codes
    met: Floats
    length: Floats
    rates: Floats
    tick: float
    horizon: float


def new_traces(nodes: int, tau: float, duration: float, tick: float) -> Traces:
    node = np.array([*_TRACE, 0.0, -np.inf, *[0.0] * (HABITS + 1)])
    return Traces(
        new_tables(nodes, DEPTH, tau, True),
        np.tile(node, (nodes, 1)),
        np.tile(node, (nodes, 1)),
        new_table(nodes, (*_TRACE, *[-np.inf] * (2 + len(STEP_DECAYS)))),
        new_table(nodes, (-np.inf,)),
        new_table(nodes, (0.0, -np.inf)),
        np.full((nodes, NEIGHBOURS), EMPTY, np.int32),
        np.empty((nodes, NEIGHBOURS)),
        np.zeros(1),
        1 / (duration * np.array(_DECAY_SHARES)),
        float(tick),
        4.0 * duration,
    )


def reserve_traces(traces: Traces, src: Codes, dst: Codes) -> None:
    """Make room for these events, which must be the next to be absorbed."""
    reserve_tables(traces.tables, src, dst)
    reserve(traces.pairs, src)
    reserve(traces.incoming, dst)
    latest = histories_before(traces.tables.history, src, dst)[:, 0]
    reserve(traces.sequences, np.concatenate([src, latest] * (SEQUENCES // 2)))


@lean
def squash(value: float) -> float:
    """`log2(1 + value)`, straight between powers of two: read off the float's bits, ten times as fast."""
    return np.float32(1 + value).view(np.int32) * 2.0**-23 - 127


@lean
def age(traces: Traces, time: float, then: float) -> float:
    """The squashed distance between two times, which is the horizon if either is never."""
    distance = abs(time - then)
    return squash((distance if distance < traces.horizon else traces.horizon) / traces.tick)


@lean
def sequence_key(kind: int, u: int, history: Codes, z: int) -> tuple[int, int]:
    """Row and key of the step to z from the last one or two destinations, by u alone or by any source.

    Keys are 31-bit hashes. The rare collision merges two counts, which costs less than exact keys would.
    """
    earlier = history[1] if kind >= 2 else EMPTY
    mixed = ((((kind + 1) * 0x2545F491 + history[0]) * 0x5851F42D4C957F2D + earlier) * 0x14057B7EF767814F) + z
    return u if kind % 2 == 0 else history[0], (mixed * 0x5851F42D4C957F2D >> 32) & 0x7FFFFFFF


@lean
def absorb_event(traces: Traces, u: int, z: int, time: float) -> None:
    """Add one event, for which room is reserved."""
    history = traces.tables.history[u]
    if history[0] != EMPTY:
        for kind in range(SEQUENCES):
            row, key = sequence_key(kind, u, history, z)
            step = traces.sequences.values[insert(traces.sequences, row, key)]
            step[0] += 1
            step[1] = time
    absorb(traces.tables, u, z, time)

    pair, reverse = traces.pairs.values[insert(traces.pairs, u, z)], find(traces.incoming, u, z)
    reply = reverse != EMPTY and traces.incoming.values[reverse, 0] > pair[LAST]
    traces.incoming.values[insert(traces.incoming, z, u), 0] = time
    traces.length[0] += 1
    sent, received = traces.sent[u], traces.received[z]
    _learn_habits(traces, sent, received, pair, reply, time)
    _learn_habits(traces, received, sent, pair, reply, time)
    for node in (sent, received):
        _extend(node, traces.rates, time)
        node[PARTNERS] += pair[COUNT] == 0
        node[POSITION] = traces.length[0]
    _extend(pair, traces.rates, time)
    pair[SOURCE_STEP], pair[DESTINATION_STEP] = traces.sent[u, COUNT], traces.received[z, COUNT]
    for scale, steps in enumerate(STEP_DECAYS):
        pair[STEP_LEVELS + scale] = raised(pair[STEP_LEVELS + scale], pair[SOURCE_STEP] / steps)
    if u != z:
        _meet(traces.neighbours[u], traces.met[u], z, time)
        _meet(traces.neighbours[z], traces.met[z], u, time)


@lean
def _learn_habits(
    traces: Traces, node: Floats, partner: Floats, pair: Floats, reply: bool, time: float
) -> None:
    """Follow whether the node's pairs are new or replies, how busy its partners are, and its own pace."""
    node[PARTNER_COUNT] = squash(partner[COUNT])
    ages = age(traces, time, partner[LAST]), age(traces, time, pair[LAST]), age(traces, time, node[LAST])
    rate = max(_RUNNING_RATE, 1 / (node[COUNT] + 1))
    for habit, value in enumerate((1.0 * (pair[COUNT] == 0), 1.0 * reply, node[PARTNER_COUNT], *ages)):
        node[FIRST_HABIT + habit] += rate * (value - node[FIRST_HABIT + habit])


@lean
def _extend(trace: Floats, rates: Floats, time: float) -> None:
    if trace[COUNT] == 0:
        trace[FIRST] = time
    if trace[LAST] != time:
        trace[BEFORE], trace[LAST], trace[BURST] = trace[LAST], time, 0
        trace[MOMENTS] += 1
    trace[COUNT] += 1
    trace[BURST] += 1
    for scale in range(len(rates)):
        trace[LEVELS + scale] = raised(trace[LEVELS + scale], time * rates[scale])


@lean
def _meet(neighbours: Codes, met: Floats, partner: int, time: float) -> None:
    """Move the partner to the front."""
    place = 0
    while place < NEIGHBOURS - 1 and neighbours[place] != partner and neighbours[place] != EMPTY:
        place += 1
    for k in range(place, 0, -1):
        neighbours[k], met[k] = neighbours[k - 1], met[k - 1]
    neighbours[0], met[0] = partner, time
