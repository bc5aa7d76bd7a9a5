"""What the scorer asks of a predictor."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from study.arrays import Floats
from study.errors import StudyError
from study.progress import Progress, silent
from study.streams.events import Events
from study.streams.queries import Chunk, Queries


@dataclass(frozen=True)
class Training:
    """Everything that a predictor may fit and choose on. The test events are not here.

    Attributes:
        events: the training events, then the validation events.
        validation_start: the position of the first validation event.
        validation: gives the validation queries in order, with the same candidates at every call.
        threads: how many cores the predictor may use. Its scores must not depend on it.
    """

    events: Events
    validation_start: int
    validation: Callable[[], Iterator[Chunk]]
    schedule: str
    seed: int
    threads: int = 1
    progress: Progress = silent

    def refuse_past(self, limit: int, name: str, way_out: str) -> None:
        if len(self.events) > limit:
            raise StudyError(
                f"{name} takes up to {limit:,} training and validation events, "
                f"not {len(self.events):,}: {way_out}"
            )


class Predictor(ABC):
    """Fitted parameters, and a memory of the first events of one stream.

    A chunk of queries crosses into compiled code once, which is why history is revealed by position and
    not by a call per event. `study.prediction.plugins` adapts users' `fit`/`score`/`update` classes to this.
    """

    rules_out = False
    """Whether a score may be minus infinity, for a candidate that is known to be impossible."""
    softmax = False
    """Whether the scores are log-probabilities, up to a constant for each query."""
    ignores_lists = False
    """Whether queries of one source and time may be asked as one, about the union of their lists."""

    @abstractmethod
    def fit(self, training: Training) -> None:
        """Set the parameters. The memory may be left at any point of `training.events`."""

    @abstractmethod
    def replay(self, events: Events, queries: Queries) -> Floats:
        """Score every candidate, higher for likelier, taking in `events[:visible[j]]` before query j.

        `events` begins with the events that the memory holds. If the first query sees fewer than those,
        the memory goes back, at worst to the first event. `events` may have more nodes than before.
        """

    def parameters(self) -> dict[str, Any]:
        """The settings and all that `fit` chose, as plain JSON values."""
        return {}

    def restore(self, parameters: dict[str, Any]) -> None:  # noqa: B027
        """Take over `parameters()` of a fitted predictor, in place of `fit`."""

    def memory(self) -> dict[str, np.ndarray]:
        """A copy of the memory as numeric arrays, which spares a later `replay` the events that it holds.

        Empty if it holds none, or if the predictor keeps no such copy. The names and layout may change with
        any release, so store the events as well.
        """
        return {}

    def remember(self, arrays: Mapping[str, np.ndarray]) -> None:  # noqa: B027
        """After `restore`, take over the `memory()` of a predictor with those parameters.

        The arrays become the predictor's own, to change and resize, so keep no other use for them.
        Nothing checks that they came from the events of later calls.

        Raises:
            StudyError: if an array is missing, has another type or shape, or would take a kernel out of
                bounds. The memory then stays as it was.
        """

    def contributions(self, events: Events, queries: Queries) -> dict[str, Floats]:
        """Each feature's share of the scores that `replay` gives; the shares add up to them."""
        return {"score": self.replay(events, queries)}


class Reference(Predictor):
    """A forecast that is given rather than learned, such as an oracle. Its scores are log-probabilities."""

    rules_out = True

    def fit(self, training: Training) -> None:
        """There is nothing to learn."""
