"""The circumstances of an event, on which a twin's weights depend. All are known before the choice."""

from typing import NamedTuple

import numpy as np

from study.arrays import Floats
from study.mechanisms.copying.lists import (
    NO_SOURCE,
    RECEIVED,
    RECEIVED_AT,
    REPEATED,
    SENT,
    SENT_AT,
    Past,
    entry,
    field,
    inlined,
    knows,
    length,
    list_of,
)

PERIODS, GAPS, IDLES = 20, 8, 6
_DEBTS, _SENDERS, _ACTIVITIES = 4, 3, 3
_FEW_EVENTS, _MANY_EVENTS = 4, 32
_SHORT_WAIT, _LONG_WAIT = 1, 3
"""Among the edges between the classes of idle time."""

SOURCE_CONTEXTS = (GAPS, PERIODS)
"""The gap since the last event, and the twentieth of the stream."""
DESTINATION_CONTEXTS = (2 * (IDLES + 1), _DEBTS * _SENDERS, _ACTIVITIES, PERIODS)
"""The source's idle time with whether it just repeated a pair; how long it has owed a reply with whether it
has ever sent to its latest sender; how many events it has sent; and the twentieth of the stream."""


class Clock(NamedTuple):
    """The events' times, and where the classes of gaps and of idle times part.

    Without `gaps` all events are in one context.
    """

    times: Floats
    gaps: Floats
    idles: Floats


@inlined
def context(past: Past, clock: Clock, event: int, source: int) -> int:
    """A flat index into `DESTINATION_CONTEXTS`, or with `NO_SOURCE` into `SOURCE_CONTEXTS`."""
    if len(clock.gaps) == 0:
        return 0
    now, period = clock.times[event], PERIODS * event // len(clock.times)
    if source == NO_SOURCE:
        return _class(clock.gaps, now - clock.times[max(event - 1, 0)]) * PERIODS + period
    sent, received = field(past, source, SENT_AT), field(past, source, RECEIVED_AT)
    idle = _class(clock.idles, now - clock.times[sent - 1]) if sent else IDLES
    debt = sender = 0
    if received:
        sender = 1 + knows(past, source, entry(past, list_of(past, RECEIVED, source), np.int64(0)))
    if received > sent:
        waited = now - clock.times[received - 1]
        debt = 1 + (waited > clock.idles[_SHORT_WAIT]) + (waited > clock.idles[_LONG_WAIT])
    events = length(past, list_of(past, SENT, source))
    habit, activity = (
        2 * idle + field(past, source, REPEATED),
        (events >= _FEW_EVENTS) + (events >= _MANY_EVENTS),
    )
    return (((habit * _DEBTS + debt) * _SENDERS + sender) * _ACTIVITIES + activity) * PERIODS + period


@inlined
def _class(edges: Floats, value: float) -> int:
    below = 0
    for index in range(len(edges)):
        below += edges[index] < value
    return below
