"""The few features that every candidate gets."""

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean_subroutine
from study.prediction.counts.matching import Matches, match
from study.prediction.plus.clock import NEVER_STEPS, age, decayed, squash, steps
from study.prediction.plus.features import PAPER, SCREENED
from study.prediction.plus.paths import RARE, RECENT, Paths, three_links
from study.prediction.plus.traces import (
    BURST,
    BUSY_PARTNERS,
    COUNT,
    FIRST,
    LAST,
    LEVELS,
    PAIR_AGE,
    POSITION,
    REPLYING,
    SOURCE_STEP,
    Traces,
)
from study.prediction.sparse import EMPTY, find

_PAIRS = PAPER + 9


@lean_subroutine
def screen(
    traces: Traces,
    paths: Paths,
    matches: Matches,
    asked: tuple[int, float, Codes, Codes, Ints],
    out: Floats,
    at: int,
) -> None:
    """Write candidate j's SCREENING features, after the paper's, to `out[:, at + j]`."""
    (u, time, _, candidates, distinct), clock = asked, traces.clock
    never, now = age(clock, time, -np.inf), time * clock.rates[2]
    for j in range(len(candidates)):
        z, column = np.uint32(candidates[j]), np.uint64(at + j)
        received, sent = traces.received[z], traces.sent[z]
        out[PAPER, column] = never - age(clock, time, received[LAST])
        out[PAPER + 1, column] = never - age(clock, time, sent[LAST])
        out[PAPER + 2, column] = squash(received[COUNT])
        out[PAPER + 3, column] = decayed(received[LEVELS + 2], now)
        out[PAPER + 4, column] = received[COUNT] + sent[COUNT] == 0
        out[PAPER + 5, column] = z == u
        out[PAPER + 6, column] = paths.to[z, RARE] > 0
        out[PAPER + 7, column] = squash(8 * paths.to[z, RARE])
        out[PAPER + 8, column] = squash(64 * paths.to[z, RECENT])
        for row in range(_PAIRS, SCREENED):
            out[row, column] = 0.0
    for hit in range(match(matches, traces.pairs, u, candidates, distinct)):
        pair, column = traces.pairs.values[matches.slots[hit]], np.uint64(at + matches.hits[hit])
        out[_PAIRS, column] = 1.0
        out[_PAIRS + 1, column] = never - age(clock, time, pair[LAST])
        out[_PAIRS + 2, column] = squash(NEVER_STEPS) - steps(traces.sent[u, COUNT], pair[SOURCE_STEP])
        out[_PAIRS + 3, column] = pair[LAST] == time
    for hit in range(match(matches, traces.incoming, u, candidates, distinct)):
        reply, column = traces.incoming.values[matches.slots[hit]], np.uint64(at + matches.hits[hit])
        slot = find(traces.pairs, u, np.int64(candidates[matches.hits[hit]]))
        out[_PAIRS + 4, column] = 1.0
        out[_PAIRS + 5, column] = never - age(clock, time, reply[0])
        out[_PAIRS + 6, column] = slot == EMPTY or reply[0] > traces.pairs.values[slot, LAST]


@lean_subroutine
def describe_tail(traces: Traces, to: Floats, time: float, candidates: Codes, out: Floats, at: int) -> None:
    """Write the rest of candidate j's TAIL features to `out[SCREENED:, at + j]`."""
    length = traces.length[0]
    for j in range(len(candidates)):
        z, column = np.uint32(candidates[j]), np.uint64(at + j)
        received, sent = traces.received[z], traces.sent[z]
        values = (
            squash(received[BURST]),
            age(traces.clock, time, received[FIRST]),
            steps(length, received[POSITION]),
            received[REPLYING],
            received[BUSY_PARTNERS],
            received[PAIR_AGE],
            steps(length, sent[POSITION]),
            sent[REPLYING],
            sent[PAIR_AGE],
            squash(8 * three_links(traces.neighbourhood.partners[z], to)[0]),
        )
        for row in range(len(values)):
            out[SCREENED + row, column] = values[row]
