"""What a design asks for and the store lacks: handed out in batches, and tried again where it fails."""

import json
import logging
import math
import shlex
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from study.results.parts import pack
from study.results.schema import Layout
from study.streams.events import Events
from study.sweep.batches import Batch
from study.sweep.design import Design
from study.sweep.queues import SHORTEST_BATCH, Queue, StoredKeys, history_queues, run_queues

LONGEST_BATCH = 3.0
"""Seconds. Longer batches lose more to a fault."""
CPUS_PER_STRETCH, MOST_STRETCH = 64, 4
"""The driver's work is mostly per batch, so on a large cluster batches are up to this many times longer."""
ATTEMPTS = 3
HOPELESS_AFTER = 5
"""A user's method that fails on this many units before it succeeds on any is not tried further."""
_MEMORY_WORTH_ASKING = 1e9
"""Any CPU is taken to come with this much."""

log = logging.getLogger("study")


class Needs(NamedTuple):
    """What Ray sets aside for one batch at a time. `memory` is in bytes."""

    cpus: int = 1
    gpus: float = 0
    memory: int = 0

    def __str__(self) -> str:
        amounts = {"CPU": self.cpus, "GPU": self.gpus, "GB of memory": round(self.memory / 1e9, 1)}
        return ", ".join(f"{amount:g} {unit}" for unit, amount in amounts.items() if amount)


@dataclass(frozen=True)
class Attempt:
    """A batch, and how often its work has failed before."""

    batch: Batch
    queue: Queue
    failures: int = 0


class Lane:
    """The queues that have the same needs, with the attempts that wait for another turn."""

    def __init__(self, needs: Needs, queues: list[Queue]) -> None:
        self.needs, self.queues = needs, queues
        self.suspects: deque[Attempt] = deque()
        """Batches that failed as a whole. They go first, to find the unit at fault."""
        self.retries: deque[Attempt] = deque()
        """Units that failed. They go last, so that a method that always fails is known as such soon."""

    @property
    def units_left(self) -> int:
        waiting = sum(attempt.batch.units for attempt in (*self.suspects, *self.retries))
        return waiting + sum(queue.units_left for queue in self.queues)

    @property
    def seconds_left(self) -> float:
        return sum(queue.seconds_left for queue in self.queues)

    @property
    def batches_left(self) -> int:
        """How many slots the work could keep busy. A user's method may turn out slow on every unit."""
        return (
            len(self.suspects)
            + len(self.retries)
            + sum(
                queue.units_left
                if queue.own_method
                else min(queue.units_left, math.ceil(queue.seconds_left / SHORTEST_BATCH) + 2)
                for queue in self.queues
            )
        )

    def take(self, slots: int) -> Attempt:
        """Queues advance together, and batches shrink so that all slots finish together."""
        waiting = [queue for queue in self.queues if queue.units_left]
        if self.suspects or not waiting:
            return (self.suspects or self.retries).popleft()
        queue = max(waiting, key=lambda own: own.units_left / own.units)
        stretch = min(max(slots / CPUS_PER_STRETCH, 1), MOST_STRETCH)
        seconds = min(max(self.seconds_left / (4 * slots), stretch * SHORTEST_BATCH), stretch * LONGEST_BATCH)
        return Attempt(queue.take(seconds), queue)


class Plan:
    """The missing units of a design that runs into `folder`, in lanes, the scarcest needs first."""

    def __init__(
        self, design: Design, streams: Mapping[str, Events], stored: StoredKeys, folder: Path
    ) -> None:
        queues, runs = run_queues(design, streams, stored)
        self.queues = [*queues, *history_queues(design, stored)]
        self.planned = {
            "evaluation": runs,
            "estimation": design.histories * len(design.estimators),
            "prediction": design.histories * len(design.predictors),
        }
        self.timeout = 60 * design.resources.timeout_minutes
        by_needs: dict[Needs, list[Queue]] = {}
        for queue in self.queues:
            by_needs.setdefault(_needs(design, queue), []).append(queue)
        order = sorted(by_needs, key=lambda needs: (needs.gpus, needs.cpus, needs.memory), reverse=True)
        self.lanes = [Lane(needs, by_needs[needs]) for needs in order]
        self.units, self.settled = sum(queue.units for queue in self.queues), 0
        self._folder = folder
        self._working: set[tuple[str, str]] = set()
        self._failed_units: Counter[tuple[str, str]] = Counter()
        self._last_error: dict[tuple[str, str], str] = {}

    @property
    def seconds_left(self) -> float:
        """On one core."""
        return sum(lane.seconds_left for lane in self.lanes)

    def succeeded(self, attempt: Attempt, seconds: float) -> None:
        self._working.update(_methods(attempt.batch))
        self.settled += attempt.batch.units
        if not attempt.failures:
            attempt.queue.observe(attempt.batch, seconds)

    def failed(self, lane: Lane, attempt: Attempt, error: str, *, certain: bool, final: bool) -> bytes | None:
        """Queue the work again, or give the part that records its failure.

        `certain` says that the code is at fault, and not a lost worker; `final`, that repeating cannot help.
        """
        batch, again = attempt.batch, replace(attempt, failures=attempt.failures + 1)
        if batch.units > 1:
            if certain or attempt.failures:
                lane.suspects.extend(Attempt(unit, attempt.queue) for unit in batch.split())
            else:
                lane.suspects.append(again)
            return None
        (method,) = _methods(batch)
        if method not in self._last_error:
            log.warning("%s failed on a unit: %s", method[1], error.partition("\n")[0])
        self._last_error[method] = error
        self._failed_units[method] += not attempt.failures
        if final or again.failures >= ATTEMPTS:
            return self._record(batch, error)
        lane.retries.append(again)
        return None

    def given_up(self, attempt: Attempt) -> bytes | None:
        """The part that records the attempt as failed without running it, if its method never works."""
        method, *others = _methods(attempt.batch)
        hopeless = method not in self._working and self._failed_units[method] >= HOPELESS_AFTER
        if others or not hopeless or not attempt.batch.runs_own_code:
            return None
        untried = f" (not tried here, after {HOPELESS_AFTER} failures and no success)"
        return self._record(attempt.batch, self._last_error[method] + ("" if attempt.failures else untried))

    def _record(self, batch: Batch, error: str) -> bytes:
        self.settled += batch.units
        units = (json.dumps({"table": batch.table, **keys}) for keys in batch.unit_keys())
        rows = [
            {"unit": unit, "error": error, "replay": shlex.join(["study", "replay", str(self._folder), unit])}
            for unit in units
        ]
        return pack({"failures": rows}, Layout())


def _methods(batch: Batch) -> list[tuple[str, str]]:
    return [(batch.table, label) for label in batch.methods]


def _needs(design: Design, queue: Queue) -> Needs:
    memory = math.ceil(queue.memory / 1e9) * 10**9 if queue.memory > _MEMORY_WORTH_ASKING else 0
    if not queue.own_method:
        return Needs(memory=memory)
    own = design.resources
    return Needs(own.cpus, own.gpus, int(own.memory_gb * 1e9) if own.memory_gb else memory)
