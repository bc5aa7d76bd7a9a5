"""The passes over a given stream: forecasting it, and giving each rule's chance of what happened."""

import math

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean
from study.mechanisms.copying.contexts import Clock, context
from study.mechanisms.copying.lists import Past, record
from study.mechanisms.copying.rules import NO_SOURCE, chance, outlook, rule_at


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
