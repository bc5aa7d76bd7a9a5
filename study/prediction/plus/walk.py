"""The kernel of `counts-plus`: screen each query's candidates, then detail those that are kept."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.compiled import lean, lean_subroutine
from study.prediction.counts.block import Block
from study.prediction.counts.cooccurrences import Cooccurrences, absorb_cooccurrences, read_cooccurrences
from study.prediction.counts.features import Smoothing, describe, weigh
from study.prediction.counts.fitting import Singles
from study.prediction.counts.matching import Matches, copy_repeats, mark, unmark
from study.prediction.counts.tables import Tables, absorb
from study.prediction.plus.details import detail
from study.prediction.plus.features import SCREENED
from study.prediction.plus.negatives import Proposer, propose, slide, thin
from study.prediction.plus.paths import Paths, spread
from study.prediction.plus.screening import describe_tail, screen
from study.prediction.plus.traces import Traces, absorb_traces


class PlusState(NamedTuple):
    """All that `counts-plus` remembers. `history` holds each node's context, shape (nodes, DEPTH)."""

    history: Codes
    tables: Tables
    cooccurrences: Cooccurrences
    traces: Traces


class Lists(NamedTuple):
    """The candidates that each query kept: list j is the rows from `offsets[j]` to `offsets[j + 1]`.

    Attributes:
        features: shape (rows, FEATURES).
        origin: each row's position among the block's candidates. Not for training lists.
        log_chances: the logarithm of each row's chance of being drawn. For training lists only.
    """

    offsets: Ints
    features: Singles
    origin: Ints
    log_chances: Floats


class Screening(NamedTuple):
    """The two linear models, their scores, and scratch space for one query.

    Attributes:
        tail_weights: empty if there is no tail model.
        limits: the longest that each query's shortlist may be.
        features: shape (TAIL, candidates): of the whole block, or of one query if they are fewer.
        scores, tail_scores: one for each of the block's candidates, or in training for each of one query's.
    """

    smoothing: Smoothing
    weights: Floats
    tail_weights: Floats
    limits: Ints
    features: Floats
    scores: Floats
    tail_scores: Floats
    scratch: Floats
    together: Floats
    follows: Ints
    kept: Ints


@lean
def walk(
    state: PlusState,
    screening: Screening,
    matches: Matches,
    paths: Paths,
    block: Block,
    proposer: Proposer,
    lists: Lists,
) -> None:
    """Fill `lists` with each query's best candidates, or with drawn ones if the proposer has any events."""
    _, tables, cooccurrences, traces = state
    (
        smoothing,
        weights,
        tail_weights,
        limits,
        features,
        all_scores,
        tail_scores,
        scratch,
        together,
        follows,
        kept,
    ) = screening
    src, dst, times, contexts, query_src, query_time, query_contexts, visible, offsets, listed = block
    drawing, query = len(proposer.dst) > 0, 0
    for event in range(len(src) + 1):
        while query < len(visible) and visible[query] == event:
            u, time, context = np.int64(query_src[query]), query_time[query], query_contexts[query]
            spread(traces.neighbourhood, paths, u)
            start, candidates = offsets[query], listed[offsets[query] : offsets[query + 1]]
            if drawing:
                held, partners = int(traces.length[0]), traces.neighbourhood.partners[u]
                count = propose(proposer, partners, paths, held, np.int64(candidates[0]))
                start, candidates = 0, proposer.drawn[:count]
            at = start if features.shape[1] == len(all_scores) else 0
            scores = all_scores[start : start + len(candidates)]

            distinct = matches.distinct[: mark(matches.place, matches.distinct, candidates)]
            asked = u, time, context, candidates, distinct
            total = read_cooccurrences(
                cooccurrences, matches, context, time / tables.tau, candidates, distinct, together, follows
            )
            describe(tables, smoothing, matches, scratch, asked, (together, follows, total), features, at)
            screen(traces, paths, matches, asked, features, at)
            if len(distinct) < len(candidates):
                copy_repeats(matches.place, candidates, features, at)
                for j in range(len(candidates)):
                    follows[j] = follows[matches.place[candidates[j]]]
            unmark(matches.place, candidates)
            weigh(weights, features, at, scores)
            if len(tail_weights):
                describe_tail(traces, paths.to, time, candidates, features, at)
                weigh(tail_weights, features, at, tail_scores[start : start + len(candidates)])

            count = (
                thin(proposer.chances, proposer.counters, scores, kept)
                if drawing
                else _best(scores, limits[query], kept)
            )
            first = lists.offsets[query]
            lists.offsets[query + 1] = first + count
            for i in range(count):
                lists.origin[first + i] = start + kept[i]
                lists.log_chances[first + i] = math.log(proposer.chances[kept[i]]) if drawing else 0.0
                for f in range(SCREENED):
                    lists.features[first + i, f] = features[f, at + kept[i]]
            rows = lists.features[first : first + count]
            detail(
                traces, tables.transitions, cooccurrences.table, tables.tau, paths, asked, follows, kept, rows
            )
            query += 1
        if event < len(src):
            if drawing:
                slide(proposer.dst, proposer.windows, int(traces.length[0]))
            time = times[event]
            absorb(tables, src, dst, contexts, event, time)
            absorb_cooccurrences(cooccurrences, contexts, dst, event, time / tables.tau)
            absorb_traces(traces, np.int64(src[event]), np.int64(dst[event]), contexts[event], time)


@lean_subroutine
def _best(scores: Floats, limit: int, kept: Ints) -> int:
    """Up to `limit` best positions. Ties across the cut all stay out, so order does not matter."""
    count = 0
    for j in range(len(scores)):
        if count <= limit or scores[j] > scores[kept[limit]]:
            place = count if count < limit else limit
            count += count <= limit
            while place > 0 and scores[kept[place - 1]] < scores[j]:
                kept[place] = kept[place - 1]
                place -= 1
            kept[place] = j
    if count > limit:
        while count > 0 and not scores[kept[count - 1]] > scores[kept[limit]]:
            count -= 1
    return count
