"""The levels that all edges share: whether they vary at all, and their course over the record."""

import numpy as np
import polars as pl
from scipy.special import chdtrc

from study.arrays import Floats
from study.influence.links import LinkFit
from study.influence.record import CHANGES
from study.influence.risk import running

BIN_SIZES = (0.25, 1, 4, 16, 64, 256)
"""In expected changes: a shock shows in the small bins and a daily rhythm in the large."""
FEWEST_BINS = 10
TEST_LEVEL = 0.01
MOST_PERIODS, CHANGES_A_PERIOD = 200, 40
LEAST_EXPECTED = 3
"""A period that expects fewer changes has no level."""
RHYTHM_COLUMNS = pl.Schema(
    {"start": float, "end": float, "starts": int, "start_level": float, "ends": int, "end_level": float}
)


def is_steady(fit: LinkFit) -> bool:
    """Whether a fit at constant levels leaves no sign of a rhythm, in the starts or in the ends.

    On the clock of the expected changes, a right model's changes are a Poisson process. A rhythm crowds them.
    """
    record, p_values = fit.design.record, []
    for kind in range(len(CHANGES)):
        clock = _expected_until(fit, kind, np.append(record.times_of(kind), record.end))
        for size in BIN_SIZES:
            if (bins := int(clock[-1] / size)) >= FEWEST_BINS:
                counts = np.bincount((clock[:-1] / size).astype(np.int64), minlength=bins)[:bins]
                # Less the counts, the squares have a chi-square's variance however few a bin expects.
                p_values.append(chdtrc(bins, max(bins + ((counts - size) ** 2 - counts).sum() / size, 0)))
    return bool(p_values) and min(p_values) * len(p_values) > TEST_LEVEL


def rhythm_table(fit: LinkFit) -> pl.DataFrame:
    """`Influence.rhythm`: in equal periods, the changes and their ratio to what a level of 1 would give."""
    record = fit.design.record
    periods = min(len(record.changes.time) // CHANGES_A_PERIOD + 1, MOST_PERIODS)
    borders = np.linspace(0, record.end, periods + 1)
    columns = {"start": record.origin + borders[:-1], "end": record.origin + borders[1:]}
    for kind, change in enumerate(CHANGES):
        observed = np.diff(record.times_of(kind).searchsorted(borders, "right"))
        expected = np.diff(_expected_until(fit, kind, borders))
        columns[f"{change}s"] = observed
        columns[f"{change}_level"] = observed / np.where(expected >= LEAST_EXPECTED, expected, np.nan)
    return pl.DataFrame(columns, RHYTHM_COLUMNS, nan_to_null=True)


def _expected_until(fit: LinkFit, kind: int, times: Floats) -> Floats:
    """The changes of one kind that levels of 1 give up to each time."""
    design = fit.design
    rates = np.where(design.kind == kind, fit.rates, 0)[design.risk.cell]
    steps = np.where(design.begin > 0, np.diff(rates, prepend=0), rates)
    borders = np.append(design.begin[design.by_time], design.record.end)
    return np.interp(times, borders, running(steps[design.by_time].cumsum().clip(0) * np.diff(borders)))
