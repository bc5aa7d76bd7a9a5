"""Times and counts on the scales that the features use."""

from typing import NamedTuple

import numpy as np

from study.compiled import lean_subroutine

DECAY_SHARES = (1e-4, 1e-3, 1e-2, 1e-1)
"""Decay times as shares of the training duration."""
NEVER_STEPS = 1e6


class Clock(NamedTuple):
    """A stream's time scales.

    Attributes:
        ticks: how many of the shortest time that is told from zero make one unit.
        horizon: the age given to what never happened.
        rates: one over each decay time.
    """

    ticks: float
    horizon: float
    rates: tuple[float, ...]


def new_clock(duration: float, tick: float) -> Clock:
    return Clock(1 / tick, 4.0 * duration, tuple(1 / (duration * share) for share in DECAY_SHARES))


@lean_subroutine
def squash(value: float) -> float:
    """`log2(1 + value)`, straight between powers of two: read off the float's bits, ten times as fast."""
    return np.float32(1 + value).view(np.int32) * 2.0**-23 - 127


@lean_subroutine
def age(clock: Clock, time: float, then: float) -> float:
    """The squashed distance between two times, which is the horizon if either is never."""
    distance = abs(time - then)
    return squash((distance if distance < clock.horizon else clock.horizon) * clock.ticks)


@lean_subroutine
def steps(now: float, then: float) -> float:
    """The squashed distance between two counts of events."""
    return squash(now - then if now - then < NEVER_STEPS else NEVER_STEPS)


@lean_subroutine
def decayed(level: float, now: float) -> float:
    """The logarithm of a decayed count, with a floor at zero that stands for none."""
    return level - now + 4 if level - now > -4 else 0.0
