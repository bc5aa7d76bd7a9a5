"""When a scored event joins the history."""

import re

import numpy as np

from study.arrays import Ints
from study.errors import StudyError
from study.streams.events import Events


def check_schedule(schedule: str) -> str:
    if not re.fullmatch(r"strict|event|batch:[1-9]\d{0,11}", schedule):
        raise StudyError(f"unknown schedule {schedule!r}: use strict, event or batch:N")
    return schedule


def visible_history(events: Events, schedule: str, start: int, stop: int, part_start: int) -> Ints:
    """For each event from `start` to `stop`, how many of the stream's first events its query may see.

    Batches count from `part_start`, the first event of the split that holds these events.
    """
    positions = np.arange(start, stop)
    if check_schedule(schedule) == "event":
        return positions
    if schedule == "strict":
        return np.searchsorted(events.time, events.time[start:stop], side="left")
    return positions - (positions - part_start) % int(schedule.removeprefix("batch:"))
