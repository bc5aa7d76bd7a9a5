"""Scores against a known distribution: log loss split into entropy and KL, in nats per query.

Every array has one row per query and one column per candidate.
"""

import math

import numpy as np

from study.arrays import Floats, Ints


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def reciprocal_ranks(scores: Floats, positive: Ints) -> Floats:
    """Each query's reciprocal rank, in expectation over a random order among ties.

    TGB's midrank would put a scorer that ties four candidates at 0.40, below the 0.52 of guessing.
    """
    own = np.take_along_axis(scores, positive[:, None], axis=1)
    above, tied = (scores > own).sum(axis=1), (scores == own).sum(axis=1)
    harmonic = np.concatenate([[0.0], np.cumsum(1 / np.arange(1, scores.shape[1] + 1))])
    return (harmonic[above + tied] - harmonic[above]) / tied


def cross_entropy(log_truth: Floats, log_forecast: Floats) -> Floats:
    """Each query's expected log loss. It is the entropy when the forecast is the truth."""
    truth = np.exp(log_truth)
    return -(truth * np.where(truth > 0, log_forecast, 0)).sum(axis=1)


def divergence(log_truth: Floats, log_forecast: Floats) -> Floats:
    """Each query's KL(truth || forecast)."""
    return np.maximum(cross_entropy(log_truth, log_forecast) - cross_entropy(log_truth, log_truth), 0)


def tempered(scores: Floats, temperature: float) -> Floats:
    """The log-probabilities of a softmax over scores."""
    with np.errstate(over="ignore"):
        return log_softmax((scores - scores.max(axis=1, keepdims=True)) / temperature)


def calibrate(log_truth: Floats, scores: Floats) -> float:
    """The softmax temperature with the least expected loss; infinite if the scores are no help.

    The loss is convex in 1 / temperature. Its slope is searched on a log scale, because scores may span any
    range, as when impossible candidates are masked with -1e38.
    """
    from scipy.optimize import brentq

    # Candidates down the first axis, where NumPy sums over a few of them much faster.
    gaps = np.ascontiguousarray((scores.max(axis=1, keepdims=True) - scores).clip(max=1e300).T)
    truth = np.exp(log_truth.T)

    def excess_gap(log_temperature: float) -> float:
        with np.errstate(over="ignore"):
            weights = np.exp(gaps * -math.exp(-log_temperature))
        return float(((weights / weights.sum(axis=0) - truth) * gaps).sum())

    if not gaps.any():
        return math.inf
    # Below the first the softmax is an argmax, and above the second it is flat.
    coldest, hottest = max(math.log(gaps[gaps > 0].min()) - 4, -700), math.log(gaps.max()) + 14
    if excess_gap(hottest) <= 0:
        return math.inf
    return math.exp(coldest if excess_gap(coldest) >= 0 else brentq(excess_gap, coldest, hottest, xtol=1e-9))


def mean_and_error(values: Floats) -> tuple[float, float]:
    """The mean and its standard error, which is NaN for one value or an infinite mean."""
    mean = float(values.mean())
    if len(values) < 2 or not math.isfinite(mean):
        return mean, math.nan
    return mean, float(values.std(ddof=1) / math.sqrt(len(values)))


def split_loss(log_truth: Floats, log_forecast: Floats, scores: Floats, positive: Ints) -> dict[str, float]:
    """MRR beside the oracle's, and expected log loss as entropy plus KL, with standard errors."""
    figures: dict[str, float] = {"queries": len(positive)}
    for name, values in (
        ("mrr", reciprocal_ranks(scores, positive)),
        ("oracle_mrr", reciprocal_ranks(log_truth, positive)),
        ("entropy", cross_entropy(log_truth, log_truth)),
        ("kl", divergence(log_truth, log_forecast)),
    ):
        figures[name], figures[f"{name}_se"] = mean_and_error(values)
    return figures
