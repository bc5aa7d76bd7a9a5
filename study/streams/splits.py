"""TGB's chronological split."""

import numpy as np

from study.errors import StudyError
from study.streams.events import Events, Split

# Spelled as TGB spells them: 1 - 0.15 - 0.15 is not the float 0.7.
_QUANTILES = np.array([1 - 0.15 - 0.15, 1 - 0.15])
MIN_EVENTS = 10


def split_events(events: Events) -> Split:
    """Split at the 70% and 85% quantiles of time. A tied group stays whole and goes to the earlier part."""
    if events.official_split is not None:
        return events.official_split
    if len(events) < MIN_EVENTS:
        raise StudyError(f"too few events to split: {len(events)}, and at least {MIN_EVENTS} are needed")
    if np.abs(events.time[[0, -1]]).max() < 2**53:
        last_times = np.quantile(events.time, _QUANTILES)
    else:
        # A float would round such times. The event just below each quantile marks the same cut.
        last_times = events.time[(_QUANTILES * (len(events) - 1)).astype(np.int64)]
    split = Split(*np.searchsorted(events.time, last_times, side="right").tolist())
    for part, times in zip(("training", "validation", "test"), np.split(events.time, split), strict=True):
        if len(times) == 0:
            raise StudyError(f"the {part} split is empty because too many events share one time")
        # The predictors' time scales are the durations of the first two parts.
        if part != "test" and times[0] == times[-1]:
            raise StudyError(f"the {part} split has no duration: its {len(times)} events share one time")
    return split
