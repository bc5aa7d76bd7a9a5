"""One pass over the training events that draws the training lists and fits the screening model."""

from itertools import pairwise

import numpy as np

from study.arrays import Floats, Ints
from study.prediction.plus.features import FEATURES, SCREENED
from study.prediction.plus.listwise import Sample, fit_linear
from study.prediction.plus.memory import PlusMemory
from study.prediction.plus.negatives import new_proposer
from study.prediction.protocol import Training
from study.streams.queries import Queries
from study.streams.schedules import visible_history

MAX_QUERIES = 150_000
_QUERIES_AT_ONCE = 1024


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

    proposer, rng = new_proposer(events, chosen, stop), np.random.default_rng([training.seed, 0])
    features, log_chances = np.empty((0, len(FEATURES)), np.float32), [np.empty(0)]
    lengths, weights = np.zeros(count, np.int64), np.zeros(SCREENED)
    for stage_start, stage_stop in pairwise([0, count // 32, count // 8, count]):
        for first in range(stage_start, stage_stop, _QUERIES_AT_ONCE):
            own = slice(first, min(first + _QUERIES_AT_ONCE, stage_stop))
            src, dst, time = events.src[chosen[own]], events.dst[chosen[own]], events.elapsed[chosen[own]]
            queries = Queries(src, time, visible[own], np.arange(len(src) + 1), dst)
            for query, lists, chances in memory.samples(
                events, queries, first, proposer, weights, rng, training.progress
            ):
                held = len(features)
                # In place, because a second copy would double the fit's peak memory.
                features.resize((held + len(chances), len(FEATURES)), refcheck=False)
                features[held:] = lists.features
                log_chances.append(chances)
                lengths[query : query + len(lists.offsets) - 1] = np.diff(lists.offsets)
            training.progress("describing training events", own.stop, count)
        offsets = np.concatenate(([0], np.cumsum(lengths[lengths > 0])))
        sample = Sample(offsets, features, np.concatenate(log_chances), importance[lengths > 0])
        weights[columns] = fit_linear(sample, columns, weights[columns])
    return sample, weights
