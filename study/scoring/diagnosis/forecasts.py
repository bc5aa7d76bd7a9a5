"""A model's calibrated forecast and those that improve on it: conditional logits, fitted on validation."""

from dataclasses import dataclass

import numpy as np

from study.arrays import Floats, Ints
from study.prediction.counts.fitting import Singles
from study.prediction.plus.listwise import Sample, fit_linear
from study.prediction.ranking import midranks
from study.scoring.diagnosis.calibration import Calibration, ScoredLists, ScoredRows, choose_calibration
from study.scoring.diagnosis.signals import CHALLENGER, COLUMN_SIGNALS, LISTING, SIGNALS
from study.scoring.scorer import Columns
from study.streams.queries import Chunk

IMPROVED = "improved"
"""The forecast that adds every signal, and the score of `counts-plus`."""
_ADDED = {
    **{name: np.flatnonzero(np.array(COLUMN_SIGNALS) == name) for name in SIGNALS},
    IMPROVED: np.arange(len(COLUMN_SIGNALS)),
}
_MODEL = len(COLUMN_SIGNALS)
"""The model's own column in a sample, after the challenger's."""
# About so many are kept of the challenger's favourites and of all candidates, and all up to this rank.
_BY_CHALLENGER, _BY_CHANCE, _BY_RANK = 10, 8, 4
_SEARCH_QUERIES = 2000


@dataclass(frozen=True)
class Forecasts:
    """All that is fitted for one model.

    Attributes:
        listing: how far the calibrated forecast allows for the way that negatives are drawn, from 0 to 1.
        weights: for each signal and IMPROVED, that of the calibrated forecast and then those of its columns.
    """

    calibration: Calibration
    listing: float
    weights: dict[str, Floats]

    def measure(self, chunk: Chunk, scores: Floats, columns: Singles) -> Columns:
        """Each query's loss under every forecast, and the calibrated one's bet on its first choice."""
        logits = self.calibration.logits(ScoredLists(scores, chunk.queries.offsets))
        logits += np.float32(self.listing) * columns[LISTING]
        loss, confidence = _loss_and_confidence(chunk, logits)
        starts = chunk.queries.offsets[:-1]
        first = logits == np.repeat(np.maximum.reduceat(logits, starts), np.diff(chunk.queries.offsets))
        hit = first[chunk.positive] / np.add.reduceat(first, starts, dtype=np.int32)
        measured = {"log_loss": loss, "confidence": confidence, "hit": hit}
        for name, added in _ADDED.items():
            own, *weights = self.weights[name].astype(np.float32)
            # Not a matrix product, which may round equal candidates apart.
            combined = own * logits
            for weight, column in zip(weights, added, strict=True):
                combined += weight * columns[column]
            measured[f"{name}_log_loss"] = _loss_and_confidence(chunk, combined)[0]
            if name == IMPROVED:
                measured[f"{name}_rank"] = midranks(chunk, combined.astype(np.float64))
        return measured


def _loss_and_confidence(chunk: Chunk, logits: Singles) -> tuple[Floats, Floats]:
    """The softmax's log loss and its highest probability. Single precision makes it several times faster."""
    starts = chunk.queries.offsets[:-1]
    shifted = logits - np.repeat(np.maximum.reduceat(logits, starts), np.diff(chunk.queries.offsets))
    totals = np.add.reduceat(np.exp(shifted), starts).astype(np.float64)
    return np.log(totals) - shifted[chunk.positive], 1 / totals


class ValidationSample:
    """One model's validation lists, each thinned to about 40 candidates with the true destination first.

    A negative that is kept with chance c stands for 1 / c of them, so a softmax keeps its denominator.
    """

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._pieces: list[tuple[np.ndarray, ...]] = []

    def add(self, chunk: Chunk, scores: Floats, columns: Singles) -> None:
        offsets, lengths = chunk.queries.offsets, np.diff(chunk.queries.offsets)
        lists = ScoredLists(scores, offsets)
        chances = (_BY_CHALLENGER * np.exp(columns[CHALLENGER]) + _BY_CHANCE) / np.repeat(lengths, lengths)
        chances = np.minimum(chances + _BY_RANK / lists.ranks, 1)
        chances[chunk.positive] = 1
        # Even steps down the model's order give each range of scores its due, as independent draws do not.
        steps = np.floor(np.cumsum(chances[lists.order]) + self._rng.random())
        kept = chances == 1
        kept[lists.order[np.diff(steps, prepend=0) > 0]] = True
        kept[chunk.positive] = False
        negatives = np.flatnonzero(kept)
        bounds = np.searchsorted(negatives, offsets)
        rows = np.insert(negatives, bounds[:-1], chunk.positive)
        features = np.zeros((len(rows), _MODEL + 1), np.float32)
        features[:, :_MODEL] = columns[:, rows].T
        standing = scores[rows], lists.best[rows], lists.ranks[rows]
        self._pieces.append((np.diff(bounds) + 1, features, chances[rows], *standing))

    def fit(self) -> Forecasts:
        """The sample is used up."""
        lengths, features, chances, *standing = map(np.concatenate, zip(*self._pieces, strict=True))
        self._pieces.clear()
        sample = Sample(_offsets(lengths), features, np.log(chances), np.ones(len(lengths)))
        few = np.arange(len(lengths)) % -(-len(lengths) // _SEARCH_QUERIES) == 0
        rows = np.repeat(few, lengths)
        calibration = choose_calibration(
            ScoredRows(*(values[rows] for values in standing)),
            _offsets(lengths[few]),
            (1 / chances[rows]).astype(np.float32),
        )
        features[:, _MODEL] = calibration.logits(ScoredRows(*standing))
        sharpness, listing = _sharpness_and_listing(sample)
        features[:, _MODEL] = sharpness * features[:, _MODEL] + listing * features[:, LISTING]
        weights = {
            name: fit_linear(sample, np.append(_MODEL, added), np.append(1.0, np.zeros(len(added))))
            for name, added in _ADDED.items()
        }
        return Forecasts(calibration.sharpened(sharpness), listing, weights)


def _sharpness_and_listing(sample: Sample) -> tuple[float, float]:
    """The weights of the model's logits, at least 0, and of LISTING, which past 0 to 1 would be a signal."""
    listing = float(fit_linear(sample, np.array([_MODEL, LISTING]), np.array([1.0, 0.0]))[1].clip(0, 1))
    allowed = sample._replace(log_chances=sample.log_chances - listing * sample.features[:, LISTING])
    return max(float(fit_linear(allowed, np.array([_MODEL]), np.ones(1))[0]), 0.0), listing


def _offsets(lengths: Ints) -> Ints:
    return np.append(0, np.cumsum(lengths))
