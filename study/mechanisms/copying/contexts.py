"""The circumstances of an event, on which a twin's weights depend. All are known before the choice."""

from typing import NamedTuple

from study.arrays import Floats
from study.mechanisms.copying.lists import (
    RECEIVED_AT,
    REPEATED,
    SENT,
    SENT_AT,
    Past,
    field,
    inlined,
    length,
    list_of,
)
from study.mechanisms.copying.rules import NO_SOURCE

PERIODS, GAPS, IDLES = 4, 8, 6
SOURCE_CONTEXTS = (GAPS, PERIODS)
"""The gap since the last event, and the quarter of the stream."""
DESTINATION_CONTEXTS = (IDLES + 1, 3, 2, 3, PERIODS)
"""The source's idle time, whether it owes a reply, whether it just repeated, its activity, the quarter."""
_FEW_EVENTS, _MANY_EVENTS = 4, 32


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
    owing = 0
    if received > sent:
        owing = 1 if now - clock.times[received - 1] < clock.idles[len(clock.idles) // 2] else 2
    events = length(past, list_of(past, SENT, source))
    activity = (events >= _FEW_EVENTS) + (events >= _MANY_EVENTS)
    return (((idle * 3 + owing) * 2 + field(past, source, REPEATED)) * 3 + activity) * PERIODS + period


@inlined
def _class(edges: Floats, value: float) -> int:
    below = 0
    for index in range(len(edges)):
        below += edges[index] < value
    return below
