"""The features of `counts-plus`: a few for screening every candidate, and many for those that pass.

None depends on a node's id, on the unit of time, or on the other candidates.
"""

import numpy as np

from study.arrays import Codes, Floats
from study.compiled import compiled, lean
from study.prediction.counts.features import feature_rows
from study.prediction.counts.fitting import Singles
from study.prediction.counts.matching import Matches, match
from study.prediction.counts.tables import LEVEL
from study.prediction.plus.paths import BOTH_SEEN, FAR_SEEN, RARE, RECENT, Paths, three_links
from study.prediction.plus.traces import (
    BEFORE,
    COUNT,
    DEPTH,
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
    age,
    sequence_key,
    squash,
)
from study.prediction.sparse import EMPTY, PairTable, find


def _named(group: str, prefix: str, names: str) -> dict[str, str]:
    return {f"{prefix}_{name}": group for name in names.split()}


_TRACE = "age age_before age_first count burst moments decayed_1 decayed_2 decayed_3 decayed_4"
_NODE = f"{_TRACE} partners lag"
_HABITS = "last_partner_count novelty replying partner_count partner_age pair_age pace"
_ROLES = ("source_sent", "source_received", "candidate_sent", "candidate_received")
_PAIR = f"{_TRACE} source_steps destination_steps step_decayed_1 step_decayed_2"

# Each feature's group, in the order in which the kernels below write them.
SCREENING = (
    dict.fromkeys(feature_rows(DEPTH, 0), "paper")
    | _named(
        "activity", "destination", "received_freshness sent_freshness received_count trend unseen is_source"
    )
    | _named("neighbours", "common", "exist rare recent")
    | _named("pair", "pair", "exists freshness step_freshness is_now")
    | _named("replies", "reply", "exists freshness owed")
)
DETAILS = (
    {
        name: group
        for role in _ROLES
        for name, group in (_named("activity", role, _NODE) | _named("habits", role, _HABITS)).items()
    }
    | _named("pair", "forward", _PAIR)
    | _named("replies", "backward", _PAIR)
    | _named("neighbours", "path", "both_age far_age three_rare three_recent three_carriers")
    | _named("sequences", "own_step", "count age")
    | _named("sequences", "any_step", "count age")
    | _named("sequences", "own_two_steps", "count age")
    | _named("sequences", "any_two_steps", "count age")
    | _named("sequences", "latest", "count companions transition_back cooccurrence cooccurrence_back")
    | _named("pair", "forward_to", "before source_sent candidate_received")
    | _named("replies", "backward_to", "forward candidate_sent source_received")
    | _named("activity", "apart", "first_source first_latest received_latest sent_latest sent_source")
)
FEATURES = SCREENING | DETAILS
SCREENED, _PAPER = len(SCREENING), len(feature_rows(DEPTH, 0))
_NEVER_STEPS = 1e6


@lean
def _steps(now: float, then: float) -> float:
    return squash(min(now - then, _NEVER_STEPS))


@lean
def _decayed(level: float, now: float) -> float:
    """The logarithm of a decayed count, with a floor at zero that stands for none."""
    return max(level - now + 4, 0.0)


@lean
def screen(
    traces: Traces,
    paths: Paths,
    matches: Matches,
    u: int,
    time: float,
    candidates: Codes,
    out: Floats,
    at: int,
) -> None:
    """Write candidate j's SCREENING features, after the paper's, to `out[:, at + j]`."""
    never, now = age(traces, time, -np.inf), time * traces.rates[2]
    for j, z in enumerate(candidates):
        received, sent, column = traces.received[z], traces.sent[z], np.uint64(at + j)
        out[_PAPER, column] = never - age(traces, time, received[LAST])
        out[_PAPER + 1, column] = never - age(traces, time, sent[LAST])
        out[_PAPER + 2, column] = squash(received[COUNT])
        out[_PAPER + 3, column] = _decayed(received[LEVELS + 2], now)
        out[_PAPER + 4, column] = received[COUNT] + sent[COUNT] == 0
        out[_PAPER + 5, column] = z == u
        out[_PAPER + 6, column] = paths.to[z, RARE] > 0
        out[_PAPER + 7, column] = squash(8 * paths.to[z, RARE])
        out[_PAPER + 8, column] = squash(64 * paths.to[z, RECENT])
    for row in range(_PAPER + 9, SCREENED):
        zeros = out[row, at : at + len(candidates)]
        for j in range(len(zeros)):
            zeros[j] = 0.0
    for hit in range(match(matches, traces.pairs, u, candidates)):
        pair, column = traces.pairs.values[matches.slot[hit]], at + matches.candidate[hit]
        out[_PAPER + 9, column] = 1.0
        out[_PAPER + 10, column] = never - age(traces, time, pair[LAST])
        out[_PAPER + 11, column] = squash(_NEVER_STEPS) - _steps(traces.sent[u, COUNT], pair[SOURCE_STEP])
        out[_PAPER + 12, column] = pair[LAST] == time
    for hit in range(match(matches, traces.incoming, u, candidates)):
        j, last = matches.candidate[hit], traces.incoming.values[matches.slot[hit], 0]
        out[_PAPER + 13, at + j] = 1.0
        out[_PAPER + 14, at + j] = never - age(traces, time, last)
        out[_PAPER + 15, at + j] = last > _entry(traces.pairs, u, candidates[j])[LAST]


@lean
def detail(traces: Traces, paths: Paths, u: int, time: float, candidates: Codes, out: Singles) -> None:
    """Write candidate j's DETAILS to `out[j, SCREENED:]`."""
    for j, z in enumerate(candidates):
        row = out[j]
        if j == 0:
            at = _put_node(traces, traces.sent[u], time, row, SCREENED)
            shared = _put_node(traces, traces.received[u], time, row, at)
        for at in range(SCREENED, shared):
            row[at] = out[0, at]
        at = _put_node(traces, traces.sent[z], time, row, shared)
        at = _put_node(traces, traces.received[z], time, row, at)
        forward, backward = _entry(traces.pairs, u, z), _entry(traces.pairs, z, u)
        at = _put_pair(traces, forward, u, z, time, row, at)
        at = _put_pair(traces, backward, z, u, time, row, at)
        at = _put_paths(traces, paths, z, time, row, at)
        at = _put_sequences(traces, forward, u, z, time, row, at)
        _put_gaps(traces, forward, backward, u, z, row, at)


# Inlined, because a lean kernel may not return a view.
@compiled(inline="always")
def _entry(table: PairTable, row: int, key: int) -> Floats:
    """The key's values, which are blank if it is absent."""
    slot = EMPTY if row == EMPTY or key == EMPTY else find(table, row, key)
    return table.blank if slot == EMPTY else table.values[slot]


@lean
def _put_trace(traces: Traces, trace: Floats, time: float, row: Singles, at: int) -> int:
    """Write from `row[at]` on and return the next free place, as the functions below do."""
    out = row[at:]
    for column in range(LAST, FIRST + 1):
        out[column] = age(traces, time, trace[column])
    for column in range(COUNT, MOMENTS + 1):
        out[column] = squash(trace[column])
    for scale in range(len(traces.rates)):
        out[LEVELS + scale] = _decayed(trace[LEVELS + scale], time * traces.rates[scale])
    return at + LEVELS + len(traces.rates)


@lean
def _put_node(traces: Traces, node: Floats, time: float, row: Singles, at: int) -> int:
    at = _put_trace(traces, node, time, row, at)
    out = row[at:]
    out[0], out[1], out[2] = (
        squash(node[PARTNERS]),
        _steps(traces.length[0], node[POSITION]),
        node[PARTNER_COUNT],
    )
    for habit in range(HABITS):
        out[3 + habit] = node[FIRST_HABIT + habit]
    return at + 3 + HABITS


@lean
def _put_pair(traces: Traces, pair: Floats, u: int, z: int, time: float, row: Singles, at: int) -> int:
    at = _put_trace(traces, pair, time, row, at)
    out, sent = row[at:], traces.sent[u, COUNT]
    out[0], out[1] = (
        _steps(sent, pair[SOURCE_STEP]),
        _steps(traces.received[z, COUNT], pair[DESTINATION_STEP]),
    )
    for scale, steps in enumerate(STEP_DECAYS):
        out[2 + scale] = _decayed(pair[STEP_LEVELS + scale], sent / steps)
    return at + 2 + len(STEP_DECAYS)


@lean
def _put_paths(traces: Traces, paths: Paths, z: int, time: float, row: Singles, at: int) -> int:
    out, (rare, recent, carriers) = row[at:], three_links(traces, paths, z)
    out[0], out[1] = age(traces, time, paths.to[z, BOTH_SEEN]), age(traces, time, paths.to[z, FAR_SEEN])
    out[2], out[3], out[4] = squash(8 * rare), squash(256 * recent), squash(carriers)
    return at + 5


@lean
def _put_sequences(traces: Traces, pair: Floats, u: int, z: int, time: float, row: Singles, at: int) -> int:
    """How z has followed, preceded or come together with the source's latest destinations."""
    tables, history, out = traces.tables, traces.tables.history[u], row[at:]
    for kind in range(SEQUENCES):
        owner, key = sequence_key(kind, u, history, z)
        step = _entry(traces.sequences, owner, key)
        out[2 * kind], out[2 * kind + 1] = squash(step[0]), age(traces, time, step[1])
    out, latest, now, companions = out[2 * SEQUENCES :], history[0], time / tables.tau, 0
    for v in history:
        if pair[COUNT] > 0 and v != z:
            other = _entry(traces.pairs, u, v)
            companions += pair[LAST] == other[LAST] or pair[LAST] == other[BEFORE]
    out[0], out[1] = squash(_entry(traces.pairs, u, latest)[COUNT]), companions
    out[2] = _decayed(_entry(tables.transitions, z, latest)[LEVEL], now)
    out[3] = _decayed(_entry(tables.cooccurrences, latest, z)[LEVEL], now)
    out[4] = _decayed(_entry(tables.cooccurrences, z, latest)[LEVEL], now)
    return at + 2 * SEQUENCES + 5


@lean
def _put_gaps(
    traces: Traces, forward: Floats, backward: Floats, u: int, z: int, row: Singles, at: int
) -> None:
    """Distances between past times, which the logarithms of their ages blur once both are old."""
    sent, received, latest, out = traces.sent, traces.received, traces.tables.history[u, 0], row[at:]
    latest = u if latest == EMPTY else latest
    out[0] = age(traces, forward[LAST], forward[BEFORE])
    out[1] = age(traces, forward[LAST], sent[u, LAST])
    out[2] = age(traces, forward[LAST], received[z, LAST])
    out[3] = age(traces, backward[LAST], forward[LAST])
    out[4] = age(traces, backward[LAST], sent[z, LAST])
    out[5] = age(traces, backward[LAST], received[u, LAST])
    out[6] = age(traces, received[z, FIRST], sent[u, FIRST])
    out[7] = age(traces, received[z, FIRST], received[latest, FIRST])
    out[8] = age(traces, received[z, LAST], received[latest, BEFORE])
    out[9] = age(traces, sent[z, LAST], sent[latest, LAST])
    out[10] = age(traces, sent[z, LAST], sent[u, LAST])
