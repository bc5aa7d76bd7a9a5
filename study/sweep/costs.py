"""Rough time and memory of a study's units, to size batches and to refuse what cannot fit."""

from collections.abc import Sequence

from study.errors import StudyError
from study.mechanisms.protocol import Cost, Point
from study.prediction.registry import PREDICTOR, predictor_cost
from study.resolver import Part
from study.streams.events import Events
from study.streams.negatives import MAX_CANDIDATES, list_length
from study.sweep.design import Design, Generation
from study.sweep.streams import StreamRun

PROCESS_BYTES = 5e8
"""What a CPU's worker and actor take before they hold any data."""
START_SECONDS = 8
"""Starting and stopping Ray, the report and MLflow."""

_RANKED_SHARE = 0.3
"""Validation and test."""
_ROW_BYTES = 2700
_STREAM_BYTES_PER_EVENT = 60


def history_cost(generation: Generation, table: str, methods: Sequence[Part], point: Point) -> Cost:
    """Of all of `methods` on one history. Raises `StudyError` for a point that is past a limit."""
    mechanism = generation.mechanism
    if table == "estimation":
        seconds, memory, shareable = zip(
            *(mechanism.estimation_cost(part, point) for part in methods), strict=True
        )
        return Cost(sum(seconds), max(memory), min(shareable))
    nodes, events, own, _ = mechanism.stream_size(point)
    candidates = _RANKED_SHARE * events * list_length(generation.negatives, nodes)
    if candidates > 2 * MAX_CANDIDATES:
        raise StudyError(
            f"{events:,.0f} events among {nodes:,} nodes have too many candidates to rank: "
            'set methods.negatives = "uniform:100"'
        )
    seconds, memory = zip(*(predictor_cost(part, events, candidates) for part in methods), strict=True)
    passes = 3 if generation.counterfactual else 1
    return Cost(passes * (own.seconds + sum(seconds)), own.bytes + sum(memory))


def run_cost(run: StreamRun, events: Events) -> Cost:
    candidates = _RANKED_SHARE * len(events) * list_length(run.negatives, len(events.pool))
    seconds, memory = predictor_cost(run.method, len(events), candidates)
    if run.diagnosed:
        more_seconds, more_memory = predictor_cost(PREDICTOR.resolve("counts-plus"), len(events), candidates)
        seconds, memory = seconds + 1.5 * more_seconds, memory + more_memory
    return Cost(seconds, memory + _STREAM_BYTES_PER_EVENT * len(events))


def driver_bytes(design: Design) -> float:
    """The memory that writing the finished tables takes."""
    return design.histories * (len(design.estimators) + len(design.predictors)) * _ROW_BYTES
