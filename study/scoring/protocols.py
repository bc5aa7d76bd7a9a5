"""The leaderboards' settings, for every command that takes `--protocol`."""

from dataclasses import dataclass, replace

from study.errors import StudyError
from study.streams.events import Events
from study.streams.negatives import check_negatives, default_negatives
from study.streams.schedules import check_schedule


@dataclass(frozen=True)
class EvaluationProtocol:
    """How a stream is scored.

    Attributes:
        name: the leaderboard that it follows, if any.
        negatives: None for the stream's own default.
        batch_metrics: whether AP and AUC are measured too, as DyGLib does.
    """

    name: str | None = None
    schedule: str = "strict"
    negatives: str | None = None
    batch_metrics: bool = False

    def negatives_for(self, events: Events) -> str:
        return self.negatives or default_negatives(events)


_PROTOCOLS = {
    None: EvaluationProtocol(),
    "tgb": EvaluationProtocol("tgb", schedule="batch:200"),
    "dyglib": EvaluationProtocol("dyglib", negatives="unfiltered", batch_metrics=True),
}


def choose_protocol(
    name: str | None = None, schedule: str | None = None, negatives: str | None = None
) -> EvaluationProtocol:
    """A leaderboard's settings, or our own, overridden by those that are given. All are checked."""
    if name not in _PROTOCOLS:
        raise StudyError(f"unknown protocol {name!r}: use tgb or dyglib")
    protocol = _PROTOCOLS[name]
    return replace(
        protocol,
        schedule=protocol.schedule if schedule is None else check_schedule(schedule),
        negatives=check_negatives(negatives) if negatives else protocol.negatives,
    )
