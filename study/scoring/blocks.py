"""Standard errors over blocks of time. Queries come in bursts, so they are not independent."""

import math

import numpy as np

from study.arrays import Floats, Ints

BLOCKS = 20


def time_blocks(time: np.ndarray) -> Ints:
    """Number queries, given in time order, by up to 20 consecutive blocks of about equal size.

    Queries that share a time share a block.
    """
    block = np.searchsorted(time, time) * BLOCKS // max(len(time), 1)
    return np.cumsum(np.diff(block, prepend=block[:1]) > 0)


def mean_and_error(values: np.ndarray, blocks: Ints) -> tuple[float, float]:
    """The mean over queries, and its standard error with the blocks as the independent units.

    The error is NaN for a single block or an infinite mean.
    """
    mean, count = float(values.mean()), int(np.count_nonzero(np.bincount(blocks)))
    if count < 2 or not math.isfinite(mean):
        return mean, math.nan
    residuals = np.bincount(blocks, values - mean)
    return mean, _error(residuals, count, len(values))


def error_of_blocks(means: Floats, sizes: Ints) -> float:
    """The error of `mean_and_error`, from each block's mean and size."""
    if len(sizes) < 2:
        return math.nan
    return _error(sizes * (means - np.average(means, weights=sizes)), len(sizes), int(sizes.sum()))


def within_error(difference: float, error: float, blocks: int) -> bool:
    """Whether the 95% interval of a difference holds 0, by Student's t, or there is no interval."""
    from scipy.special import stdtrit

    return not abs(difference) > stdtrit(blocks - 1, 0.975) * error


def block_means(values: np.ndarray, blocks: Ints) -> Floats:
    return np.bincount(blocks, values) / np.bincount(blocks)


def _error(residuals: np.ndarray, blocks: int, queries: int) -> float:
    return math.sqrt(residuals @ residuals * blocks / (blocks - 1)) / queries
