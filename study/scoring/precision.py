"""DyGLib's metrics: average precision and AUC, on batches of queries whose scores are pooled."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from study.arrays import Bools, Floats
from study.errors import StudyError
from study.prediction.protocol import Predictor, Training
from study.scoring.blocks import block_means, mean_and_error, time_blocks
from study.scoring.losses import log_softmax
from study.scoring.scorer import Columns
from study.streams.events import Events, Split
from study.streams.negatives import MAX_CANDIDATES
from study.streams.queries import Chunk, Queries

BATCH = 200
_SCORED_AT_ONCE = 1 << 20


class OverPool(Predictor):
    """Asks a predictor about the whole pool, and picks the listed candidates' scores from its answer.

    Pooled scores must be comparable across queries, so a softmax's are normalised. Doing that over a list
    that is known to hold the answer would inflate them, whether it is done here or inside the model.
    """

    def __init__(self, predictor: Predictor, events: Events, split: Split) -> None:
        if (total := (len(events) - split.test) * len(events.pool)) > MAX_CANDIDATES:
            raise StudyError(
                f"the dyglib protocol scores the whole pool, which comes to {total:,} test candidates, "
                f"past the limit of {MAX_CANDIDATES:,}: use the tgb protocol, or a shorter period"
            )
        self._predictor = predictor

    def fit(self, training: Training) -> None:
        self._predictor.fit(training)

    def replay(self, events: Events, queries: Queries) -> Floats:
        step = max(1, _SCORED_AT_ONCE // len(events.pool))
        places = np.zeros(events.nodes, np.int64)
        places[events.pool] = np.arange(len(events.pool))
        picked = []
        for start in range(0, len(queries), step):
            listed = queries.between(start, start + step)
            firsts, group = listed.alike()
            offsets = np.arange(len(firsts) + 1) * len(events.pool)
            asked = listed.with_lists(firsts, offsets, np.tile(events.pool, len(firsts)))
            scores = self._predictor.replay(events, asked)
            if self._predictor.softmax:
                scores = log_softmax(scores, offsets)
            picked.append(
                scores[np.repeat(offsets[group], np.diff(listed.offsets)) + places[listed.candidates]]
            )
        return np.concatenate(picked)


class BatchMetrics:
    """A `measure` for `score_queries` that notes one predictor's AP and AUC on each 200 queries in turn."""

    def __init__(self, events: Events) -> None:
        self._time = events.time
        self._starts: list[int] = []
        self._finished: list[tuple[float, float]] = []
        self._open: list[tuple[Floats, Bools]] = []
        self._room = 0

    def __call__(self, chunk: Chunk, scores: Mapping[str, Floats]) -> dict[str, Columns]:
        (own,), offsets, done = scores.values(), chunk.queries.offsets, 0
        true = np.zeros(len(own), np.bool_)
        true[chunk.positive] = True
        while done < len(chunk.queries):
            if not self._room:
                self._close()
                self._starts.append(chunk.start + done)
                self._room = BATCH
            count = min(self._room, len(chunk.queries) - done)
            taken = slice(offsets[done], offsets[done + count])
            self._open.append((own[taken], true[taken]))
            done, self._room = done + count, self._room - count
        return {}

    def figures(self) -> dict[str, Any]:
        """The fields of a `Run`, once every chunk has passed."""
        self._close()
        (ap, auc), blocks = np.transpose(self._finished), time_blocks(self._time[self._starts])
        figures: dict[str, Any] = {"block_ap": block_means(ap, blocks).tolist()}
        figures["block_batches"] = np.bincount(blocks).tolist()
        figures["ap"], figures["ap_se"] = mean_and_error(ap, blocks)
        figures["auc"], figures["auc_se"] = mean_and_error(auc, blocks)
        return figures

    def _close(self) -> None:
        if self._open:
            scores, true = map(np.concatenate, zip(*self._open, strict=True))
            self._finished.append(precision_and_auc(scores[true], scores[~true]))
            self._open = []


def precision_and_auc(positives: Floats, negatives: Floats) -> tuple[float, float]:
    """Average precision and the area under the ROC curve, with ties as scikit-learn treats them."""
    if not len(negatives):
        raise StudyError("AP and AUC need negatives, and a batch of queries has none: use unfiltered ones")
    positives, negatives = np.sort(positives), np.sort(negatives)
    below, up_to = np.searchsorted(negatives, positives), np.searchsorted(negatives, positives, side="right")
    found = len(positives) - np.searchsorted(positives, positives)
    precision = found / (found + len(negatives) - below)
    return float(precision.mean()), float((below + up_to).mean() / (2 * len(negatives)))
