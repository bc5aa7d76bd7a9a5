"""EdgeBank (Poursafaei et al. 2022), with TGB's rule for the window."""

from typing import Any

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import lean
from study.prediction.baselines.memory import Baseline, Step, look_up, release
from study.prediction.protocol import Training
from study.prediction.sparse import EMPTY, PairTable, insert, new_table, reserve

_WINDOW_SHARE = 0.15


class EdgeBank(Baseline):
    """Scores 1 if the source has gone to the candidate before, and 0 if not."""

    window = np.inf

    def fit(self, training: Training) -> None:
        self._nodes = 0

    def _forget(self, nodes: int) -> None:
        self._last_times = new_table(nodes, blank=(0.0,))
        self._slots = np.full(nodes, EMPTY)

    def _run(self, step: Step) -> Floats:
        reserve(self._last_times, step.src[step.seen :])
        scores = np.empty(len(step.candidates))
        _replay(step, self._last_times, self._slots, float(self.window), scores)
        return scores


class WindowedEdgeBank(EdgeBank):
    """Forgets a pair once it is 15% of the training duration older than the newest event in memory."""

    def fit(self, training: Training) -> None:
        super().fit(training)
        self.window = _WINDOW_SHARE * float(training.events.elapsed[training.validation_start - 1])

    def parameters(self) -> dict[str, Any]:
        return {"window": self.window}


@lean
def _replay(step: Step, last_times: PairTable, slots: Ints, window: float, scores: Floats) -> None:
    seen = step.seen
    for query, source in enumerate(step.query_src):
        for event in range(seen, step.visible[query]):
            last_times.values[insert(last_times, step.src[event], step.dst[event]), 0] = step.elapsed[event]
        seen = step.visible[query]
        oldest = step.elapsed[seen - 1] - window if seen else 0.0
        start, stop = step.offsets[query], step.offsets[query + 1]
        listed, own = step.candidates[start:stop], scores[start:stop]
        look_up(last_times, source, listed, slots)
        for index in range(len(listed)):
            slot = slots[np.uint32(listed[index])]
            own[index] = 1.0 if slot != EMPTY and last_times.values[slot, 0] >= oldest else 0.0
        release(last_times, source, listed, slots)
