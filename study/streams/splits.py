"""TGB's chronological split."""

import numpy as np

from study.arrays import Floats, Ints
from study.errors import StudyError
from study.streams.events import Events, Split

# Spelled as TGB spells them: 1 - 0.15 - 0.15 is not the float 0.7.
_QUANTILES = np.array([1 - 0.15 - 0.15, 1 - 0.15])
MIN_EVENTS = 10
# Two for training, two for validation and one for test.
_MIN_TIMES = 5


def split_events(events: Events) -> Split:
    """Split at the 70% and 85% quantiles of time. A tied group stays whole and goes to the earlier part.

    Where ties leave too little in a part, the cuts move to the nearest changes of time that leave enough.
    """
    if events.official_split is not None:
        return events.official_split
    if len(events) < MIN_EVENTS:
        raise StudyError(f"too few events to split: {len(events)}, and at least {MIN_EVENTS} are needed")
    if (split := _at_quantiles(events.time) or _at_nearest_changes(events.time)) is None:
        raise StudyError(
            f"too few different times to split: {len(np.unique(events.time))}, and the three parts need"
            f" {_MIN_TIMES}: give finer times, or if the rows are in order, their numbers as the time"
        )
    return split


def describe_split(events: Events) -> str:
    """The part of a reading line that tells of cuts which are not TGB's."""
    if (
        len(events) < MIN_EVENTS
        or _at_quantiles(events.time)
        or not (split := _at_nearest_changes(events.time))
    ):
        return ""
    first, second = (f"{cut / len(events):.0%}" for cut in split)
    return f"; tied times move the split to {first} and {second} of the events"


def _at_quantiles(time: Ints | Floats) -> Split | None:
    positions = _QUANTILES * (len(time) - 1)
    if np.abs(time[[0, -1]]).max() < 2**53:
        # The times are sorted, so a quantile needs only its two neighbours.
        last_times = np.array([np.quantile(time[int(at) : int(at) + 2], at % 1) for at in positions])
    else:
        # A float would round such times. The event just below each quantile marks the same cut.
        last_times = time[positions.astype(np.int64)]
    split = Split(*np.searchsorted(time, last_times, side="right").tolist())
    training, validation, test = np.split(time, split)
    # The predictors' time scales are the durations of the first two parts.
    usable = len(test) and all(len(part) and part[0] < part[-1] for part in (training, validation))
    return split if usable else None


def _at_nearest_changes(time: Ints | Floats) -> Split | None:
    changes = np.flatnonzero(time[1:] != time[:-1]) + 1
    if len(changes) + 1 < _MIN_TIMES:
        return None
    misses = np.abs(changes - _QUANTILES[:, None] * len(time))
    test = 3 + np.argmin(misses[1, 3:])
    validation = 1 + np.argmin(misses[0, 1 : test - 1])
    return Split(int(changes[validation]), int(changes[test]))
