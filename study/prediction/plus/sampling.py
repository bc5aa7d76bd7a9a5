"""One pass over the training events that draws the training lists and fits the screening model."""

from itertools import pairwise, starmap

import numpy as np

from study.arrays import Floats, Ints
from study.prediction.plus.features import FEATURES, SCREENED
from study.prediction.plus.listwise import Sample, fit_linear
from study.prediction.plus.memory import PlusMemory
from study.prediction.plus.negatives import MAX_LIST, Proposer, new_proposer
from study.prediction.protocol import Training
from study.streams.events import Events
from study.streams.queries import Queries
from study.streams.schedules import visible_history
from study.threads import read_ahead

MAX_QUERIES = 64_000
_SCREENING_QUERIES = 8000


def sample_and_screen(memory: PlusMemory, training: Training, columns: Ints) -> tuple[Sample, Floats]:
    """The lists, and the weights of the SCREENING features, which are zero outside `columns`.

    The weights are refitted twice on the way, so that later lists keep only negatives that are hard.
    """
    events, stop = training.events, training.validation_start
    start = max(0, min(stop // 2, stop - MAX_QUERIES))
    count = min(stop, MAX_QUERIES)
    chosen = start + np.arange(count) * (stop - start) // count
    visible = visible_history(events, training.schedule, start, stop, 0)[chosen - start]
    # Queries of one source on one history are nearly one observation; at full weight they are overfitted.
    _, group, repeats = np.unique(
        visible * events.nodes + events.src[chosen], return_inverse=True, return_counts=True
    )
    importance = 1 / np.sqrt(repeats[group], dtype=np.float64)

    proposer = _proposer(events, chosen, stop, training.seed)
    # Room for the longest lists, since only the pages that are written take memory.
    features, log_chances = (
        np.empty((count * MAX_LIST, len(FEATURES)), np.float32),
        np.empty(count * MAX_LIST),
    )
    lengths, weights, done, held = np.zeros(count, np.int64), np.zeros(SCREENED), 0, 0
    for stage in starmap(slice, pairwise([0, count // 32, count // 8, count])):
        src, dst, time = events.src[chosen[stage]], events.dst[chosen[stage]], events.elapsed[chosen[stage]]
        queries = Queries(src, time, visible[stage], np.arange(len(src) + 1), dst)
        drawn = memory.samples(events, queries, proposer, weights, training.progress)
        for lists in read_ahead(drawn) if training.threads > 1 else drawn:
            rows, own = slice(held, held + len(lists.features)), slice(done, done + len(lists.offsets) - 1)
            features[rows], log_chances[rows], lengths[own] = (
                lists.features,
                lists.log_chances,
                np.diff(lists.offsets),
            )
            held, done = rows.stop, own.stop
            training.progress("describing training events", done, count)
        offsets = np.concatenate(([0], np.cumsum(lengths[lengths > 0])))
        sample = Sample(offsets, features[:held], log_chances[:held], importance[lengths > 0])
        weights[columns] = fit_linear(sample.latest(_SCREENING_QUERIES), columns, weights[columns])
    return sample, weights


def _proposer(events: Events, chosen: Ints, stop: int, seed: int) -> Proposer:
    """For queries on the `chosen` events, which are in order and before `stop`."""
    start = int(np.searchsorted(events.time, events.time[chosen[0]]))
    moment = np.searchsorted(events.time[:stop], events.time[start:stop])
    group = moment * events.nodes + events.src[start:stop]
    order = np.lexsort((events.dst[start:stop], group))
    bounds = np.column_stack(
        [np.searchsorted(group[order], group[chosen - start], side) for side in ("left", "right")]
    )
    return new_proposer(
        events.dst[:stop], events.pool, events.nodes, events.dst[start:stop][order], bounds, seed
    )
