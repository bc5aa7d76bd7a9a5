"""Where the true destination stands in its list, for the scorer and for choices on validation."""

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import compiled
from study.errors import StudyError
from study.streams.queries import Chunk


@compiled
def _standings(offsets: Ints, positive: Ints, scores: Floats, lowest: float) -> tuple[Ints, Ints]:
    """No candidate ties in a query that has a score of NaN, of infinity or below `lowest`."""
    above, tied = np.empty(len(positive), np.int64), np.empty(len(positive), np.int64)
    for query in range(len(positive)):
        listed, true = scores[offsets[query] : offsets[query + 1]], scores[positive[query]]
        higher, equal, valid = 0, 0, 0
        for index in range(len(listed)):
            higher += listed[index] > true
            equal += listed[index] == true
            valid += (listed[index] >= lowest) & (listed[index] < np.inf)
        above[query], tied[query] = higher, equal if valid == len(listed) else 0
    return above, tied


def standings(chunk: Chunk, scores: Floats, rules_out: bool = False) -> tuple[Ints, Ints]:
    """For each query, the candidates that beat the true destination, and those that tie, itself included.

    With `rules_out`, a score may be minus infinity.
    """
    if scores.shape != chunk.queries.candidates.shape:
        raise StudyError(f"got scores of shape {scores.shape} for {len(chunk.queries.candidates)} candidates")
    lowest = -np.inf if rules_out else float(np.finfo(np.float64).min)
    above, tied = _standings(chunk.queries.offsets, chunk.positive, scores, lowest)
    if not tied.all():
        raise StudyError(
            f"the query for event {chunk.start + int(tied.argmin())} (from 0, in time order) got a NaN or "
            "infinite score: give every candidate a finite one"
        )
    return above, tied


def midranks(chunk: Chunk, scores: Floats) -> Floats:
    """Each true destination's rank: 1, plus the negatives above it, plus half of those that tie with it."""
    return midranks_from(*standings(chunk, scores))


def midranks_from(above: Ints, tied: Ints) -> Floats:
    return above + (tied + 1) / 2
