"""What an evaluation gives back."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from study.scoring.protocols import EvaluationProtocol
from study.streams.events import Events

_AVERAGED = "mrr mrr_se hits10 hits10_se validation_mrr ap ap_se auc auc_se validation_ap"
_VARYING = "mrr hits10 ap auc"


class Record:
    def to_dict(self: Any) -> dict[str, Any]:
        """As JSON has it, where an undefined standard error is null."""
        return asdict(self, dict_factory=lambda fields: {name: _defined(value) for name, value in fields})


@dataclass(frozen=True)
class Run:
    """One fit and one pass over the test split. Standard errors are over blocks of time.

    Attributes:
        block_mrr, block_queries: the MRR and the size of each block, for paired comparisons.
        ap, auc: means over batches of 200 queries, under DyGLib's protocol only.
        block_ap, block_batches: the AP of each block of those batches, and how many it has.
    """

    seed: int
    queries: int
    mrr: float
    mrr_se: float
    hits10: float
    hits10_se: float
    block_mrr: list[float]
    block_queries: list[int]
    ties: str
    validation_mrr: float
    validation_queries: int
    fit_seconds: float
    test_seconds: float
    parameters: dict[str, Any]
    ap: float | None = None
    ap_se: float | None = None
    auc: float | None = None
    auc_se: float | None = None
    validation_ap: float | None = None
    block_ap: list[float] | None = None
    block_batches: list[int] | None = None


@dataclass(frozen=True)
class Evaluation(Record):
    """A predictor's test scores, from 0 to 1, as means over runs.

    Attributes:
        mrr_se, hits10_se, ap_se, auc_se: standard errors over up to 20 blocks of time, NaN if there is only
            one. All runs share the test queries, so more runs do not shrink these.
        mrr_deviation, hits10_deviation, ap_deviation, auc_deviation: standard deviations over runs; None for
            a single run.
        ap, auc, validation_ap: None unless the protocol is "dyglib".
        events: how many events the stream has.
        queries: how many of them were ranked in the test split.
        pool: the rule for what may be a candidate, as in `Events.pool_rule`.
        ties: the rule for the rank among equal scores.
    """

    predictor: str
    mrr: float
    mrr_se: float
    mrr_deviation: float | None
    hits10: float
    hits10_se: float
    hits10_deviation: float | None
    validation_mrr: float
    ap: float | None
    ap_se: float | None
    ap_deviation: float | None
    auc: float | None
    auc_se: float | None
    auc_deviation: float | None
    validation_ap: float | None
    events: int
    queries: int
    protocol: str | None
    schedule: str
    fit_schedule: str
    negatives: str
    pool: str
    ties: str
    runs: tuple[Run, ...]

    @classmethod
    def from_runs(
        cls,
        predictor: str,
        runs: Sequence[Run],
        events: Events,
        protocol: EvaluationProtocol,
        fit_schedule: str | None,
    ) -> "Evaluation":
        figures: dict[str, Any] = {}
        for name in _AVERAGED.split():
            values = [value for run in runs if (value := getattr(run, name)) is not None]
            figures[name] = statistics.fmean(values) if values else None
            if name in _VARYING.split():
                figures[f"{name}_deviation"] = statistics.stdev(values) if len(values) > 1 else None
        return cls(
            predictor=predictor,
            **figures,
            events=len(events),
            queries=runs[0].queries,
            protocol=protocol.name,
            schedule=protocol.schedule,
            fit_schedule=fit_schedule or protocol.schedule,
            negatives=protocol.negatives_for(events),
            pool=events.pool_rule,
            ties=runs[0].ties,
            runs=tuple(runs),
        )


@dataclass(frozen=True)
class Comparison(Record):
    """One predictor against the one with the highest test score, on the same queries.

    Attributes:
        best: the label of that one, and `is_best` whether this is it.
        metric: "ap" under DyGLib's protocol, and otherwise "mrr".
        difference: this one's score less the best one's, so 0 or below.
        difference_se: its standard error, over blocks of time and over runs. NaN if there is only one block.
        tie: whether the 95% interval of the difference holds 0, or there is none. False for the best itself.
    """

    predictor: str
    best: str
    is_best: bool
    metric: str
    difference: float
    difference_se: float
    tie: bool


def _defined(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
