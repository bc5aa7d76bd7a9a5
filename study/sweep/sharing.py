"""Taking turns with the other studies on a cluster.

Ray never takes a placement group back, so a long run would keep a later one waiting until it ends. Each run
names its groups, sees the others' by their names, and gives some up when another waits with fewer.
"""

import itertools
import math
import time
import uuid
from collections import Counter

from ray.util.placement_group import placement_group_table

_PREFIX = "study"
_LOOK_SECONDS = 2
_YIELD_SECONDS = 5
"""How long freed slots are left for the other run to take."""
_TURN_SECONDS = 20
"""The least time between two yields to a run that gained nothing, and before giving up one's last slot."""


class Sharing:
    def __init__(self, shared: bool) -> None:
        self._shared, self._run, self._numbers = shared, uuid.uuid4().hex, itertools.count()
        self._looked = self._holding_since = time.monotonic()
        self._ceiling, self._ceiling_until = math.inf, 0.0
        self._offers: dict[str, tuple[int, float]] = {}

    def new_name(self) -> str:
        return f"{_PREFIX}:{self._run}:{next(self._numbers)}"

    def ceiling(self, held: int) -> float:
        """The most slots that this run, which has `held`, should have or ask for now."""
        now = time.monotonic()
        if not held:
            self._holding_since = now
        if now < self._ceiling_until:
            # The time to take them starts when the slots' batches have ended.
            if held > self._ceiling:
                self._ceiling_until = now + _YIELD_SECONDS
            return self._ceiling
        if self._shared and held and now - self._looked > _LOOK_SECONDS:
            self._looked = now
            if owed := self._owed(held, now):
                self._ceiling, self._ceiling_until = held - owed, now + _YIELD_SECONDS
                return self._ceiling
        return math.inf

    def _owed(self, held: int, now: float) -> int:
        holding: Counter[str] = Counter()
        waiting: Counter[str] = Counter()
        for group in placement_group_table().values():
            prefix, _, run = group["name"].rpartition(":")[0].partition(":")
            if prefix == _PREFIX and run != self._run:
                holding[run] += group["state"] == "CREATED"
                waiting[run] += (
                    group["state"] == "PENDING" and group["stats"]["scheduling_state"] != "INFEASIBLE"
                )
        for run in sorted(+waiting, key=holding.__getitem__):
            had, offered = self._offers.get(run, (-1, -math.inf))
            owed = min((held - holding[run]) // 2, waiting[run])
            if not holding[run] and now - self._holding_since > _TURN_SECONDS:
                owed = max(owed, 1)
            if owed > 0 and (holding[run] != had or now - offered > _TURN_SECONDS):
                self._offers[run] = holding[run], now
                return owed
        return 0
