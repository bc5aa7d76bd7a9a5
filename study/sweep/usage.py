"""Where a run's time went."""

from dataclasses import dataclass


@dataclass
class Usage:
    """Seconds, but for the last two. `slots` is the time that CPUs were held; `driver` is its CPU time."""

    wall: float = 0
    slots: float = 0
    tasks: float = 0
    actors: float = 0
    driver: float = 0
    units: int = 0
    most_cpus: int = 0

    @property
    def transfer(self) -> float:
        """Serialising, scheduling and starting workers."""
        return self.slots - self.tasks - self.actors
