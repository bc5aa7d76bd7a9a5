"""Separate what a temporal link predictor failed to learn from what nobody could have predicted.

Names load on first use, so `import study` costs nothing and starts neither Ray nor MLflow.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "StudyError": "errors",
    "Model": "causal.model",
    "sample_model": "causal.model",
    "History": "causal.simulation",
    "simulate": "causal.simulation",
    "stationary": "causal.stationary",
    "estimate": "estimation.estimators",
    "cramer_rao": "estimation.bounds",
    "fit_influence": "estimation.influence",
    "Events": "streams.events",
    "read_events": "streams.reading",
    "read_intervals": "streams.intervals",
    "load_benchmark": "streams.benchmarks",
    "evaluate": "prediction.evaluation",
    "check_predictor": "prediction.plugins",
    "fit_predictor": "prediction.serving",
    "load_predictor": "prediction.serving",
    "export_graph": "sweep.exchange.export",
    "score_predictions": "sweep.exchange.scoring",
    "score_influence": "sweep.exchange.scoring",
    "run_study": "pipeline",
    "report_study": "pipeline",
    "replay": "pipeline",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'study' has no attribute {name!r}")
    return getattr(import_module(f"study.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
