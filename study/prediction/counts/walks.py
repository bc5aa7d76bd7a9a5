"""The two kernels of `counts`, each of which walks a block's events and queries together."""

from typing import NamedTuple

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import lean
from study.prediction.counts.block import Block
from study.prediction.counts.cooccurrences import Cooccurrences, absorb_cooccurrences, read_cooccurrences
from study.prediction.counts.features import Smoothing, describe, weigh
from study.prediction.counts.matching import Matches, copy_repeats, mark, unmark
from study.prediction.counts.tables import Tables, absorb


class Readings(NamedTuple):
    """What `read_cooccurrences` gave: two values for each of a block's candidates, and each query's total."""

    together: Floats
    follows: Ints
    totals: Floats


@lean
def walk_cooccurrences(
    cooccurrences: Cooccurrences, tau: float, matches: Matches, block: Block, readings: Readings
) -> None:
    """Fill `readings`."""
    _, dst, times, contexts, _, query_time, query_contexts, visible, offsets, listed = block
    query = 0
    for event in range(len(dst) + 1):
        while query < len(visible) and visible[query] == event:
            start, now = offsets[query], query_time[query] / tau
            candidates, context = listed[start : offsets[query + 1]], query_contexts[query]
            distinct = matches.distinct[: mark(matches.place, matches.distinct, candidates)]
            together, follows = readings.together[start:], readings.follows[start:]
            readings.totals[query] = read_cooccurrences(
                cooccurrences, matches, context, now, candidates, distinct, together, follows
            )
            unmark(matches.place, candidates)
            query += 1
        if event < len(dst):
            absorb_cooccurrences(cooccurrences, contexts, dst, event, times[event] / tau)


@lean
def walk_tables(
    tables: Tables,
    smoothing: Smoothing,
    matches: Matches,
    scratch: Floats,
    block: Block,
    readings: Readings,
    features: Floats,
    weights: Floats,
    scores: Floats,
) -> None:
    """Fill `features`, a column a candidate. Given `weights`, it holds one query's, and fill `scores`."""
    src, dst, times, contexts, query_src, query_time, query_contexts, visible, offsets, listed = block
    query = 0
    for event in range(len(src) + 1):
        while query < len(visible) and visible[query] == event:
            start, stop = offsets[query], offsets[query + 1]
            candidates, at = listed[start:stop], 0 if len(weights) else start
            distinct = matches.distinct[: mark(matches.place, matches.distinct, candidates)]
            asked = np.int64(query_src[query]), query_time[query], query_contexts[query], candidates, distinct
            read = readings.together[start:], readings.follows[start:], readings.totals[query]
            describe(tables, smoothing, matches, scratch, asked, read, features, at)
            if len(distinct) < len(candidates):
                copy_repeats(matches.place, candidates, features, at)
            unmark(matches.place, candidates)
            if len(weights):
                weigh(weights, features, at, scores[start:stop])
            query += 1
        if event < len(src):
            absorb(tables, src, dst, contexts, event, times[event])
