"""The three passes over a stream: drawing it, forecasting it, and giving each rule's chance of it."""

import math

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean
from study.mechanisms.copying.contexts import Clock, context
from study.mechanisms.copying.lists import KNOWN, Past, inlined, length, list_of, record, side
from study.mechanisms.copying.rules import NO_SOURCE, chance, outlook, pick, random_share, rule_at
from study.streams.draws import _substream


@inlined
def _choose(
    past: Past, clock: Clock, table: Floats, cumulative: Floats, event: int, source: int, key: np.uint64
) -> int:
    row, share, index = context(past, clock, event, source), random_share(key, 0), 0
    for rule in range(len(table) - 1):
        index += cumulative[row, rule] <= share
    return pick(past, rule_at(table, index), source, _substream(key, 1))


@lean
def draw_events(
    past: Past,
    clock: Clock,
    source_table: Floats,
    source_cumulative: Floats,
    table: Floats,
    cumulative: Floats,
    never_repeats: bool,
    key: np.uint64,
    src: Codes,
    dst: Codes,
) -> None:
    """Fill `src` and `dst`. Where pairs never repeat, a source that has sent to everyone gives way."""
    _, sources, _ = side(past, False)
    others = past.nodes - (past.sources if past.sources else 1)
    for event in range(len(src)):
        source_key, own_key = _substream(key, 2 * event), _substream(key, 2 * event + 1)
        source = _choose(past, clock, source_table, source_cumulative, event, NO_SOURCE, source_key)
        attempt = 2
        while never_repeats and length(past, list_of(past, KNOWN, source)) == others:
            source, attempt = int(random_share(source_key, attempt) * sources), attempt + 1
        src[event], dst[event] = source, _choose(past, clock, table, cumulative, event, source, own_key)
        record(past, event, source, np.int64(dst[event]))


@lean
def forecast(
    past: Past,
    clock: Clock,
    table: Floats,
    weights: Floats,
    src: Codes,
    dst: Codes,
    recorded: int,
    asking: Codes,
    visible: Ints,
    offsets: Ints,
    candidates: Codes,
    scores: Floats,
) -> None:
    """Turn `scores`, which are zeros, into log-probabilities. `past` holds `recorded` events."""
    for query in range(len(asking)):
        while recorded < visible[query]:
            record(past, recorded, np.int64(src[recorded]), np.int64(dst[recorded]))
            recorded += 1
        source = np.int64(asking[query])
        row = context(past, clock, min(recorded, len(clock.times) - 1), source)
        for index in range(len(table)):
            rule, weight = rule_at(table, index), weights[row, index]
            if weight == 0:
                continue
            factor, last_resort = outlook(past, rule, source)
            for place in range(offsets[query], offsets[query + 1]):
                node = np.int64(candidates[place])
                if node >= past.sources:
                    scores[place] += weight * chance(past, rule, source, node, factor, last_resort)
        for place in range(offsets[query], offsets[query + 1]):
            scores[place] = math.log(scores[place])


@lean
def observe(
    past: Past,
    clock: Clock,
    table: Floats,
    of_source: bool,
    src: Codes,
    dst: Codes,
    chosen: Ints,
    contexts: Ints,
    chances: Floats,
) -> None:
    """For each of the rising `chosen` events, its context and each rule's chance of one of its ends."""
    recorded = np.int64(0)
    for row in range(len(chosen)):
        while recorded < chosen[row]:
            record(past, recorded, np.int64(src[recorded]), np.int64(dst[recorded]))
            recorded += 1
        source = NO_SOURCE if of_source else np.int64(src[recorded])
        node = np.int64(src[recorded] if of_source else dst[recorded])
        contexts[row] = context(past, clock, recorded, source)
        for index in range(len(table)):
            rule = rule_at(table, index)
            factor, last_resort = outlook(past, rule, source)
            chances[row, index] = chance(past, rule, source, node, factor, last_resort)
