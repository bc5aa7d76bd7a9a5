"""What `counts-plus` remembers beside the paper's tables."""

from typing import Any, NamedTuple

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import lean_subroutine
from study.prediction.counts.tables import raised
from study.prediction.plus.clock import DECAY_SHARES, Clock, age, new_clock, squash
from study.prediction.plus.paths import Neighbourhood, meet, new_neighbourhood
from study.prediction.sparse import EMPTY, PairTable, find, insert, new_table, reserve

DEPTH = 5
STEP_DECAYS = (8.0, 64.0)
"""Decay times in events of the pair's source."""

# A trace sums up the events of a sender, of a receiver or of a pair. It holds their last time, the distinct
# time before it, the first time, their number, their number at the last time, the number of distinct times,
# and a level for each decay time.
LAST, BEFORE, FIRST, COUNT, BURST, MOMENTS, LEVELS = range(7)
_TRACE = (-np.inf, -np.inf, -np.inf, 0.0, 0.0, 0.0, *[-np.inf] * len(DECAY_SHARES))
# A node's trace goes on with its distinct partners, the stream's length at its last event, its last partner's
# count, and its habits: running means of what `_learn_habits` sees.
PARTNERS, POSITION, PARTNER_COUNT, FIRST_HABIT = range(len(_TRACE), len(_TRACE) + 4)
HABITS = 6
REPLYING, BUSY_PARTNERS, PAIR_AGE = FIRST_HABIT + 1, FIRST_HABIT + 2, FIRST_HABIT + 4
# A pair's goes on with the counts of its two ends at its last event, and a level for each of STEP_DECAYS.
SOURCE_STEP, DESTINATION_STEP, STEP_LEVELS = range(len(_TRACE), len(_TRACE) + 3)
_RUNNING_RATE = 0.15

SEQUENCES = 4


class Traces(NamedTuple):
    """The memory of one stream.

    Attributes:
        sent, received: each node's trace in that role.
        incoming: row z holds the last time of each pair (u, z).
        sequences_hashed: the count and last time of each entry of `sequence_key`.
        length: the number of events absorbed, shape (1,).
    """

    sent: Floats
    received: Floats
    pairs: PairTable
    incoming: PairTable
    sequences_hashed: PairTable
    neighbourhood: Neighbourhood
    length: Floats
    clock: Clock


def new_traces(nodes: int, duration: float, tick: float) -> Traces:
    node = np.array([*_TRACE, 0.0, -np.inf, *[0.0] * (HABITS + 1)])
    return Traces(
        np.tile(node, (nodes, 1)),
        np.tile(node, (nodes, 1)),
        new_table(nodes, (*_TRACE, *[-np.inf] * (2 + len(STEP_DECAYS)))),
        new_table(nodes, (-np.inf,)),
        new_table(nodes, (0.0, -np.inf)),
        new_neighbourhood(nodes),
        np.zeros(1),
        new_clock(duration, tick),
    )


def reserve_traces(traces: Traces, src: Codes, dst: Codes, contexts: Codes) -> None:
    """Make room for the events with these sources, destinations and contexts."""
    reserve(traces.pairs, src, len(traces.sent))
    reserve(traces.incoming, dst, len(traces.sent))
    reserve(traces.sequences_hashed, np.concatenate([src, contexts[:, 0]] * (SEQUENCES // 2)))


@lean_subroutine
def sequence_key(kind: int, u: int, context: Codes, z: int) -> tuple[Any, int]:
    """Row and key of the step to z from the last one or two destinations, by u alone or by any source.

    Keys are 31-bit hashes. The rare collision merges two counts, which costs less than exact keys would.
    """
    earlier = context[1] if kind >= 2 else EMPTY
    mixed = ((((kind + 1) * 0x2545F491 + context[0]) * 0x5851F42D4C957F2D + earlier) * 0x14057B7EF767814F) + z
    return u if kind % 2 == 0 else np.int64(context[0]), (mixed * 0x5851F42D4C957F2D >> 32) & 0x7FFFFFFF


@lean_subroutine
def absorb_traces(traces: Traces, u: int, z: int, context: Codes, time: float) -> None:
    """Add one event, for which room is reserved."""
    all_sent, all_received, pairs, incoming, sequences, (partners, met, degrees), length, clock = traces
    if context[0] != EMPTY:
        for kind in range(SEQUENCES):
            row, key = sequence_key(kind, u, context, z)
            step = sequences.values[insert(sequences, row, key)]
            step[0] += 1
            step[1] = time

    pair, reverse = pairs.values[insert(pairs, u, z)], find(incoming, u, z)
    new, reply = pair[COUNT] == 0, reverse != EMPTY and incoming.values[reverse, 0] > pair[LAST]
    incoming.values[insert(incoming, z, u), 0] = time
    length[0] += 1
    sent, received = all_sent[u], all_received[z]
    _learn_habits(clock, sent, received, pair, reply, time)
    _learn_habits(clock, received, sent, pair, reply, time)
    for trace in (sent, received, pair):
        _extend(clock, trace, time)
    for node in (sent, received):
        node[PARTNERS] += new
        node[POSITION] = length[0]
    pair[SOURCE_STEP], pair[DESTINATION_STEP] = sent[COUNT], received[COUNT]
    for scale in range(len(STEP_DECAYS)):
        pair[STEP_LEVELS + scale] = raised(pair[STEP_LEVELS + scale], sent[COUNT] / STEP_DECAYS[scale])
    for one, other in ((u, z), (z, u)):
        degrees[one] += new
        if u != z:
            meet(partners[one], met[one], other, time)


@lean_subroutine
def _learn_habits(
    clock: Clock, node: Floats, partner: Floats, pair: Floats, reply: bool, time: float
) -> None:
    """Follow whether the node's pairs are new or replies, how busy its partners are, and its own pace."""
    node[PARTNER_COUNT] = squash(partner[COUNT])
    ages = age(clock, time, partner[LAST]), age(clock, time, pair[LAST]), age(clock, time, node[LAST])
    rate = max(_RUNNING_RATE, 1 / (node[COUNT] + 1))
    seen = 1.0 * (pair[COUNT] == 0), 1.0 * reply, node[PARTNER_COUNT], *ages
    for habit in range(HABITS):
        node[FIRST_HABIT + habit] += rate * (seen[habit] - node[FIRST_HABIT + habit])


@lean_subroutine
def _extend(clock: Clock, trace: Floats, time: float) -> None:
    if trace[COUNT] == 0:
        trace[FIRST] = time
    if trace[LAST] != time:
        trace[BEFORE], trace[LAST], trace[BURST] = trace[LAST], time, 0
        trace[MOMENTS] += 1
    trace[COUNT] += 1
    trace[BURST] += 1
    for scale in range(len(clock.rates)):
        trace[LEVELS + scale] = raised(trace[LEVELS + scale], time * clock.rates[scale])
