"""What every benchmark shares: a side-by-side timing and its row in the table."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One piece of work, timed on both sides after checking that they agree."""

    work: str
    peer: str
    our_seconds: float
    peer_seconds: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.our_seconds


def best_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The fastest of `repeats` calls, which is the one least disturbed by other processes."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def duration(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{2 if seconds < 10 else 0}f} s"


def require_agreement(agree: bool, work: str) -> None:
    if not agree:
        raise SystemExit(f"{work}: the two sides give different answers, so no timing is reported")
