"""Standard errors over blocks of time. Queries come in bursts, so they are not independent."""

import math

import numpy as np

from study.arrays import Floats, Ints
from study.paired import block_error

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
    mean, sizes = float(values.mean()), np.bincount(blocks)
    if not math.isfinite(mean):
        return mean, math.nan
    return mean, block_error(np.bincount(blocks, values - mean)[sizes > 0], sizes[sizes > 0])


def block_means(values: np.ndarray, blocks: Ints) -> Floats:
    return np.bincount(blocks, values) / np.bincount(blocks)
