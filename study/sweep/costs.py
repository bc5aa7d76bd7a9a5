"""Rough time and memory of a study's units, to size batches and to refuse what cannot fit."""

import psutil

from study.errors import StudyError
from study.mechanisms.causal.methods import check_size, memory_bytes, parse_method
from study.mechanisms.causal.model import edge_count
from study.mechanisms.causal.simulation import MAX_TRIGGERS
from study.sweep.design import Design
from study.sweep.points import Point

MAX_POINTS = 100_000
ERROR_EDGES = 45
"""Up to this many edges, every coefficient's error is stored for every history."""

PROCESS_BYTES = 5e8
"""What a CPU's worker and actor take before they hold any data."""
START_SECONDS = 12
"""Starting and stopping Ray, the report and MLflow."""

_ROW_BYTES = 1500
_SECONDS_PER_ACTIVATION = {"counts": 3e-6, "counts-plus": 5e-5}


def rung_estimator(edges: int) -> str:
    """What fits the ladder's causal model: Firth's estimator, until it becomes too slow."""
    return "firth" if edges <= 45 else "sparse"


def unit_seconds(table: str, method: str, point: Point, counterfactual: float) -> float:
    """One method on one history, on one core. Good to a factor of about three."""
    simulation = 5e-4 + 4e-8 * point.triggers + 2e-8 * point.edges**2
    if table == "prediction":
        ranking = _SECONDS_PER_ACTIVATION.get(method, 1e-6) * point.triggers / 5 * (1 + point.nodes / 20)
        reference = _fit_seconds(rung_estimator(point.edges), point)
        return (simulation + reference + ranking) * (3 if counterfactual else 1)
    return simulation + _fit_seconds(method, point)


def stream_seconds(predictor: str, events: int) -> float:
    return 10 * _SECONDS_PER_ACTIVATION.get(predictor, 3e-7) * events


def _fit_seconds(method: str, point: Point) -> float:
    rows = min(point.triggers, point.edges * 2.0 ** min(point.edges, 64))
    if parse_method(method).few_columns:
        return 1e-4 * point.edges + 2e-9 * rows * point.edges + 5e-7 * rows
    return rows * (1e-7 + 1e-9 * point.edges**2)


def worker_bytes(design: Design, point: Point) -> float:
    """The most that one history of `point` takes on one CPU."""
    needs: list[float] = [
        memory_bytes(parse_method(name), point.edges, point.triggers) for name in design.methods.estimators
    ]
    if design.methods.predictors:
        # Five arrays of scores over the last 30% of activations, which are at most a quarter of triggers.
        needs.append(point.triggers * (60 + 3 * point.nodes) + 40 * point.edges**2)
    return max(needs)


def driver_bytes(design: Design) -> float:
    """The memory that writing the finished tables takes."""
    if design.grid is None:
        return 0
    estimators, predictors = len(design.methods.estimators), len(design.methods.predictors)
    errors = [edges for edges in map(edge_count, design.grid.nodes) if edges <= ERROR_EDGES]
    error_bytes = 12 * sum(edges**2 for edges in errors) / len(design.grid.nodes)
    return design.histories * ((estimators + predictors) * _ROW_BYTES + estimators * error_bytes)


def largest_point(design: Design) -> Point | None:
    if design.grid is None:
        return None
    grid = design.grid
    return Point(max(grid.nodes), 1, 0, None, 0, max(grid.horizon), max(grid.rate), 0)


def affordable_cpus(design: Design, cpus: int | None) -> int | None:
    """`cpus` (None for all), or fewer if this machine's memory cannot keep so many at work."""
    if (point := largest_point(design)) is None:
        return cpus
    fitting = max(1, int(psutil.virtual_memory().total / (worker_bytes(design, point) + PROCESS_BYTES)))
    return fitting if fitting < (cpus or psutil.cpu_count() or 1) else cpus


def check_feasible(design: Design, local: bool) -> None:
    """Refuse a design that is past a limit or, if it is to run here, past this machine's memory."""
    point, memory = largest_point(design), psutil.virtual_memory().total
    if design.grid is None or point is None:
        return
    if design.grid.size > MAX_POINTS:
        raise StudyError(f"grid has {design.grid.size:,} points; the limit is {MAX_POINTS:,}")
    if driver_bytes(design) > memory:
        raise StudyError(
            f"models x replicates x grid points make {design.histories:,} "
            f"histories, whose tables need more than this machine's {memory / 1e9:.0f} GB of memory"
        )
    sizes = f"grid.nodes = {point.nodes}, grid.horizon = {point.horizon:g} and grid.rate = {point.rate:g}"
    if point.triggers > MAX_TRIGGERS:
        raise StudyError(
            f"{sizes} give {point.triggers:.3g} triggers a history; the limit is {MAX_TRIGGERS:,}"
        )
    for name in design.methods.estimators:
        try:
            check_size(parse_method(name), point.edges, point.triggers)
        except StudyError as error:
            raise StudyError(f"{sizes} are too large for methods.estimators: {error}") from None
    if local and (need := worker_bytes(design, point)) > memory:
        raise StudyError(
            f"{sizes} need {need / 1e9:.0f} GB a history; this machine has {memory / 1e9:.0f} GB"
        )
