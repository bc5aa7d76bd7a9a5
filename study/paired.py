"""Errors over blocks of time, and the rule for a tie. Scoring and the report must agree on both."""

import math

import numpy as np

from study.arrays import Floats, Ints


def block_error(totals: np.ndarray, sizes: Ints) -> float:
    """The standard error of a mean, from each independent block's total and size. NaN for a single block."""
    blocks, count = len(sizes), int(sizes.sum())
    if blocks < 2:
        return math.nan
    residuals = totals - sizes * (totals.sum() / count)
    return math.sqrt(residuals @ residuals * blocks / (blocks - 1)) / count


def paired_error(gaps: Floats, sizes: Ints) -> float:
    """The standard error of a mean difference, from its mean in each run and block, shape (runs, blocks).

    A fit's luck moves all its blocks together, so the variance between runs is added to that between blocks.
    """
    between_runs = np.average(gaps, 1, sizes).var(ddof=1) / len(gaps) if len(gaps) > 1 else 0.0
    return math.sqrt(block_error(gaps.mean(axis=0) * sizes, sizes) ** 2 + between_runs)


def within_error(difference: float, error: float, units: int) -> bool:
    """Whether Student's 95% interval over the independent units holds zero, or there is no interval."""
    from scipy.special import stdtrit

    # The same ranks summed in another order differ by rounding alone.
    return not abs(difference) > stdtrit(units - 1, 0.975) * error + 1e-12
