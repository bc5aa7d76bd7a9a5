"""From scores on any scale to log-probabilities: a reading of the scale, a temperature and a floor.

None of them changes the order of two candidates, except that those on the floor tie.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from study.arrays import Floats, Ints
from study.prediction.counts.fitting import Singles

DEEPEST_FLOOR = 20.0
"""Nats below a list's best candidate. So a mask that hits the true destination costs a bounded loss."""
_CLEAR_GAIN, _RESHAPING_SHARE = 0.02, 0.1
"""Nats a query, and a share of the model's lead over chance, that a more involved calibration has to gain."""
_SEARCH_STEPS = 40
_SATURATED = 2.0**-25
"""A sigmoid in single precision gives exactly 1 for all that lies closer."""


class ScoredLists:
    """A model's scores for whole lists, and how each stands in its list."""

    def __init__(self, scores: Floats, offsets: Ints) -> None:
        self.scores, self._offsets, self._lengths = scores, offsets, np.diff(offsets)

    @cached_property
    def best(self) -> Floats:
        return np.repeat(np.maximum.reduceat(self.scores, self._offsets[:-1]), self._lengths)

    @cached_property
    def order(self) -> Ints:
        """Positions, with each list from its best to its worst."""
        filled = np.arange(self._lengths.max()) < self._lengths[:, None]
        padded = np.full(filled.shape, np.inf)
        padded[filled] = np.minimum(-self.scores, np.finfo(np.float64).max)
        return (padded.argsort(axis=1) + self._offsets[:-1, None])[filled]

    @cached_property
    def ranks(self) -> Floats:
        """From 1. Tied candidates share their mean rank."""
        ordered = self.scores[self.order]
        begins = np.append(True, ordered[1:] != ordered[:-1])
        begins[self._offsets[:-1]] = True
        starts = np.flatnonzero(begins)
        tied = np.diff(starts, append=len(ordered))
        ranks = np.empty(len(ordered))
        ranks[self.order] = np.repeat(starts + (tied + 1) / 2, tied)
        return ranks - np.repeat(self._offsets[:-1], self._lengths)


@dataclass(frozen=True)
class ScoredRows:
    """The same, for some candidates of each list."""

    scores: Floats
    best: Floats
    ranks: Floats


Scored = ScoredLists | ScoredRows


def _log(values: Floats) -> Floats:
    return np.log(values.clip(min=0))


def _log_odds(values: Floats) -> Floats:
    return _log(values) - np.log((1 - values).clip(min=_SATURATED))


_READINGS: dict[str, Callable[[Scored], Floats]] = {
    "logits": lambda own: own.best - own.scores,
    "probabilities": lambda own: _log(own.best) - _log(own.scores),
    "sigmoids": lambda own: _log_odds(own.best) - _log_odds(own.scores),
    "ranks": lambda own: np.log(own.ranks),
}


def _gaps(reading: str, scored: Scored) -> Floats:
    """How far each candidate lies below its list's best. Zero where all of a list are impossible."""
    with np.errstate(all="ignore"):
        return np.fmax(_READINGS[reading](scored), 0)


@dataclass(frozen=True)
class Calibration:
    """A candidate lies `gap / temperature` nats below its list's best, and at most `floor`."""

    reading: str
    temperature: float
    floor: float

    def logits(self, scored: Scored) -> Singles:
        if self.temperature == math.inf:
            return np.zeros(len(scored.scores), np.float32)
        return _floored(_gaps(self.reading, scored), self.temperature, self.floor)

    def sharpened(self, factor: float) -> "Calibration":
        """With its logits multiplied. At zero the scores are no help, and the temperature is infinite."""
        temperature = self.temperature / factor if factor else math.inf
        return Calibration(self.reading, temperature, self.floor * factor)


def _floored(gaps: Floats, temperature: float, floor: float) -> Singles:
    return (np.minimum(gaps, floor * temperature) / -temperature).astype(np.float32)


_Fit = tuple[float, Calibration]
"""A loss, and the calibration that has it."""


def choose_calibration(rows: ScoredRows, offsets: Ints, stands_for: Singles) -> Calibration:
    """The plainest that does about as well as any, on lists whose first row is the true destination.

    `stands_for` is how many of the whole list's candidates each row stands for.
    """

    def fitted(reading: str, floored: bool) -> _Fit:
        gaps = _gaps(reading, rows)

        def unpacked(logs: Floats) -> tuple[float, float]:
            floor = math.exp(min(logs[1], math.log(DEEPEST_FLOOR))) if floored else DEEPEST_FLOOR
            return math.exp(min(max(logs[0], -700), 700)), floor

        def loss(logs: Floats) -> float:
            logits = _floored(gaps, *unpacked(logs))
            totals = np.add.reduceat(np.exp(logits) * stands_for, offsets[:-1])
            return float(np.mean(np.log(totals) - logits[offsets[:-1]], dtype=np.float64))

        # Masks put gaps many decades apart, and the loss has a valley for each, so a grid comes first.
        finite = gaps[(gaps > 0) & (gaps < np.inf)]
        scales = np.quantile(finite if len(finite) else [1.0], [0.002, 0.02, 0.2, 0.5, 0.9], method="lower")
        floors = (2.0, 7.0) if floored else (DEEPEST_FLOOR,)
        start = min(np.log(list(itertools.product(np.unique(scales), floors))), key=loss)
        simplex = start + np.array([[0, 0], [-1, 0], [0, 0.7]])
        options = {"initial_simplex": simplex, "maxfev": _SEARCH_STEPS, "xatol": 0.05, "fatol": 1e-3}
        found = minimize(loss, start, method="Nelder-Mead", options=options)
        return found.fun, Calibration(reading, *unpacked(found.x))

    scales = [fitted("logits", floored=False)]
    if rows.scores.min() >= 0:
        bounded = ["sigmoids"] if rows.best.max() <= 1 else []
        scales += [fitted(reading, floored=False) for reading in ("probabilities", *bounded)]
    loss, chosen = _unless_beaten(scales[0], scales, _CLEAR_GAIN)
    # A softmax with a temperature is what other commands score. Reshaping it is for scores that are no
    # forecast as they stand: it would otherwise mend a part of what the model failed to learn.
    chance = float(np.log(np.add.reduceat(stands_for, offsets[:-1])).mean())
    reshaped = [fitted(reading, floored=True) for reading in (chosen.reading, "ranks")]
    return _unless_beaten((loss, chosen), reshaped, max(_CLEAR_GAIN, _RESHAPING_SHARE * (chance - loss)))[1]


def _unless_beaten(plain: _Fit, others: list[_Fit], margin: float) -> _Fit:
    best = min(others, key=lambda fit: fit[0])
    return best if best[0] < plain[0] - margin else plain
