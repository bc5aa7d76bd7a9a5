"""What a forecast may add to a model's score: the features of `counts-plus`, in groups, and its own score."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from study.arrays import Floats
from study.prediction.counts.fitting import Singles
from study.prediction.plus.features import SCREENING
from study.prediction.plus.predictor import CountsPlus
from study.prediction.protocol import Predictor, Training
from study.scoring.losses import log_softmax
from study.streams.events import Events
from study.streams.negatives import Sampler
from study.streams.queries import Queries

SIGNALS = ("repeats", "replies", "activity", "neighbours", "sequences")


def _signal(feature: str) -> str:
    """`counts-plus` keeps the paper's features in one group, which is here sorted by what each one reads."""
    if feature in ("popularity", "global_recency"):
        return "activity"
    if feature.startswith(("transition", "cooccurrence")):
        return "sequences"
    return SCREENING[feature] if SCREENING[feature] in SIGNALS else "repeats"


_FLOORS = np.array([[0.05], [0.4], [3.0]], np.float32)
"""In units of a uniform chance. With its probability on each, a fit can reshape the challenger's tail."""
COLUMN_SIGNALS = (*map(_signal, SCREENING), "repeats", *[""] * (1 + len(_FLOORS)))
"""The signal of each of `Challenger.columns`: the features, LISTING, CHALLENGER and one for each floor.

CHALLENGER is the logarithm of its probability over a uniform one.
"""
LISTING, CHALLENGER = len(SCREENING), len(SCREENING) + 1
_SMOOTHED = [
    row for row, name in enumerate(SCREENING) if name.startswith(("source", "transition", "cooccurrence"))
]


class Challenger(Predictor):
    """`counts-plus`, which keeps the `columns` of the candidates that it scored last, a row for each."""

    def __init__(self, sampler: Sampler) -> None:
        self._plus, self._pool = CountsPlus(), len(sampler.events.pool)
        self._training_pairs: csr_array | None = None
        partial = sampler.width("test") < self._pool
        if partial and sampler.negatives.startswith(("historical", "official")):
            training = sampler.events.head(sampler.split.validation)
            pairs = (np.ones(len(training), np.bool_), (training.src, training.dst))
            self._training_pairs = csr_array(pairs, shape=(training.nodes, training.nodes))
        self.columns: Singles = np.empty((len(COLUMN_SIGNALS), 0), np.float32)

    def fit(self, training: Training) -> None:
        self._plus.fit(training)
        self._weights = self._plus.parameters()["weights"]

    def restore(self, parameters: dict[str, Any]) -> None:
        self._plus.restore(parameters)
        self._weights = parameters["weights"]

    def replay(self, events: Events, queries: Queries) -> Floats:
        united = queries.united(events)
        scores, columns = self._features(events, united.queries if united else queries)
        if united:
            scores, columns = scores.take(united.places), columns.take(united.places, axis=1)
        lengths = np.diff(queries.offsets)
        columns[LISTING] = self._listing(queries)
        columns[CHALLENGER] = log_softmax(scores, queries.offsets) + np.repeat(np.log(lengths), lengths)
        columns[CHALLENGER + 1 :] = np.log(np.exp(columns[CHALLENGER]) + _FLOORS)
        self.columns = columns
        return scores

    def _features(self, events: Events, queries: Queries) -> tuple[Floats, Singles]:
        """The scores, and the columns with all that does not depend on a candidate's list."""
        shares = self._plus.contributions(events, queries)
        scores = np.zeros(len(queries.candidates))
        for share in shares.values():
            scores += share
        columns = np.empty((len(COLUMN_SIGNALS), len(scores)), np.float32)
        for column, feature in zip(columns, SCREENING, strict=False):
            # A feature without weight never varied in training, and stays out.
            np.multiply(shares[feature], 1 / (self._weights[feature] or 1), out=column, casting="same_kind")
        # These log-probabilities back off to popularity, which is another signal. What lies well above a
        # uniform chance comes from their own counts.
        columns[_SMOOTHED] = np.log1p(np.exp(columns[_SMOOTHED]) * np.float32(self._pool))
        return scores, columns

    def _listing(self, queries: Queries) -> Floats | float:
        """The log-odds that historical negatives take from a source's training destinations.

        These are listed more often than others, so being listed says less about them. That can be learned
        from the lists of any stream, and is no fault of a model.
        """
        if self._training_pairs is None:
            return 0.0
        lengths, partners = np.diff(queries.offsets), self._training_pairs.indptr
        known = partners[queries.src + 1] - partners[queries.src]
        fresh = self._pool - known
        listed = np.maximum(np.minimum(known, lengths // 2), lengths - fresh)
        odds = (lengths - listed).clip(1) / fresh.clip(1) / (listed.clip(1) / known.clip(1))
        is_known = self._training_pairs[np.repeat(queries.src, lengths), queries.candidates]
        return np.repeat(np.log(odds), lengths) * is_known
