"""PopTrack (arXiv 2309.15730): destinations by recent popularity, whatever the source."""

from typing import Any

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import lean, lean_subroutine
from study.errors import StudyError
from study.prediction.baselines.memory import Baseline, Step
from study.prediction.choosing import MAX_VALIDATION_QUERIES, validation_sample
from study.prediction.protocol import Training
from study.prediction.ranking import midranks

DECAYS = (0.1, 0.36, 0.6, 0.8, 0.9, 0.94, 0.97, 0.99, 0.997, 0.999, 1.0)
"""What validation chooses from. The published values run from 0.36 to 0.997."""

_BATCH = 200


class PopTrack(Baseline):
    """Scores a destination by its count, which is multiplied by `decay` after every 200 events.

    Those batches start anew with each split, as TGB's do, and are the same under every schedule.
    """

    def __init__(self, decay: float | None = None) -> None:
        if decay is not None and not 0 < decay <= 1:
            raise StudyError(f"decay must be above 0 and at most 1, not {decay}")
        self._choices = DECAYS if decay is None else (float(decay),)
        self.decay = self._choices[0]
        self.split = [0, 0]

    def fit(self, training: Training) -> None:
        self.split = [int(training.validation_start), len(training.events)]
        if len(self._choices) > 1:
            rivals, totals = [PopTrack(decay) for decay in self._choices], np.zeros(len(self._choices))
            for rival in rivals:
                rival.split = self.split
            for chunk in validation_sample(training, MAX_VALIDATION_QUERIES, "choosing the decay"):
                scores = (rival.replay(training.events, chunk.queries) for rival in rivals)
                totals += [np.sum(1 / midranks(chunk, own)) for own in scores]
            self.decay = self._choices[totals.argmax()]
        self._nodes = 0

    def parameters(self) -> dict[str, Any]:
        return {"decay": self.decay, "split": self.split}

    def _forget(self, nodes: int) -> None:
        # A count is decayed only when read or raised, from the batch in which it was last raised.
        self._counts, self._batches = np.zeros(nodes), np.zeros(nodes, np.int64)
        self._powers = np.empty(0)
        if not 0 <= self.split[0] <= self.split[1]:
            raise StudyError(f"poptrack's split {self.split} is out of order: fit it again")

    def _run(self, step: Step) -> Floats:
        batches = len(step.src) // _BATCH + 3
        if len(self._powers) < batches:
            self._powers = self.decay ** np.arange(2.0 * batches)
            # Arithmetic on subnormal numbers is many times slower.
            self._powers[self._powers < np.finfo(np.float64).tiny] = 0
        scores = np.empty(len(step.candidates))
        _replay(step, *self.split, self._counts, self._batches, self._powers, scores)
        return scores


@lean_subroutine
def _batch(event: int, validation: int, test: int) -> int:
    """How many batches end before this event."""
    if event < validation:
        return event // _BATCH
    ended = (validation + _BATCH - 1) // _BATCH
    if event < test:
        return ended + (event - validation) // _BATCH
    return ended + (test - validation + _BATCH - 1) // _BATCH + (event - test) // _BATCH


@lean
def _replay(
    step: Step, validation: int, test: int, counts: Floats, batches: Ints, powers: Floats, scores: Floats
) -> None:
    seen = step.seen
    for query in range(len(step.query_src)):
        for event in range(seen, step.visible[query]):
            node, now = step.dst[event], _batch(event, validation, test)
            counts[node] = counts[node] * powers[now - batches[node]] + 1
            batches[node] = now
        seen = step.visible[query]
        now = _batch(seen, validation, test)
        for index in range(step.offsets[query], step.offsets[query + 1]):
            node = np.uint32(step.candidates[index])
            scores[index] = counts[node] * powers[np.uint64(now - batches[node])]
