"""A history's identity, and the random streams that follow from it.

No seed depends on the order of work or on the worker, so results are the same on any number of CPUs.
"""

import hashlib
from typing import Any, NamedTuple

from study.mechanisms.causal.model import Model, edge_count, sample_model


def derive_seed(*identity: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest()) >> 1


class Point(NamedTuple):
    """One combination of the grid's values."""

    nodes: int
    objects: int
    p: float
    parents: float | None
    sigma: float
    horizon: float
    rate: float
    noise: float

    @property
    def edges(self) -> int:
        return edge_count(self.nodes)

    @property
    def triggers(self) -> float:
        """How many a history has in expectation."""
        return self.edges * self.rate * self.horizon


class Cell(NamedTuple):
    """One history of a study with the given seed."""

    study_seed: int
    point: Point
    model: int
    replicate: int

    @classmethod
    def from_keys(cls, study_seed: int, keys: dict[str, Any]) -> "Cell":
        """The history that a row of a result table describes."""
        nodes, objects, *rest = (keys[name] for name in Point._fields)
        numbers: list[Any] = [None if value is None else float(value) for value in rest]
        return cls(study_seed, Point(nodes, objects, *numbers), keys["model"], keys["replicate"])

    @property
    def keys(self) -> dict[str, Any]:
        return {**self.point._asdict(), "model": self.model, "replicate": self.replicate}

    @property
    def is_example(self) -> bool:
        """The first history of each grid point is stored in more detail, for the report to draw."""
        return self.model == self.replicate == 0

    def seed(self, purpose: str) -> int:
        return derive_seed(*self._mechanism(), self.point.rate, self.point.horizon, self.replicate, purpose)

    def draw_model(self) -> Model:
        """Theta depends on neither horizon, rate nor replicate, so sweeps over those share it."""
        point, seed = self.point, derive_seed(*self._mechanism())
        return sample_model(point.nodes, point.objects, point.p, point.sigma, point.rate, point.noise, seed)

    def _mechanism(self) -> tuple:
        point = self.point
        # The last digits of a `p` worked out from `parents` could differ between platforms.
        density = point.p if point.parents is None else ("parents", point.parents)
        return self.study_seed, point.nodes, point.objects, density, point.sigma, point.noise, self.model
