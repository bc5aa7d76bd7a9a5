"""Separate what a temporal link predictor failed to learn from what nobody could have predicted.

Names load on first use, so `import study` costs nothing and starts neither Ray nor MLflow.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.1"

_HOMES = {
    "StudyError": "errors",
    "Model": "mechanisms.causal.model",
    "sample_model": "mechanisms.causal.model",
    "History": "mechanisms.causal.simulation",
    "simulate": "mechanisms.causal.simulation",
    "stationary": "mechanisms.causal.stationary",
    "estimate": "mechanisms.causal.estimators",
    "cramer_rao": "mechanisms.causal.bounds",
    "copying_stream": "mechanisms.copying.mechanism",
    "twin": "twinning",
    "fit_influence": "influence.fitting",
    "Events": "streams.events",
    "read_events": "streams.reading.events",
    "read_intervals": "streams.reading.intervals",
    "load_benchmark": "streams.reading.benchmarks",
    "evaluate": "scoring.evaluation",
    "compare": "scoring.comparison",
    "diagnose": "diagnosing",
    "export_candidates": "diagnosing",
    "fit_predictor": "serving.fitted",
    "load_predictor": "serving.fitted",
    "check_predictor": "scoring.check",
    "check_estimator": "mechanisms.checks",
    "check_mechanism": "mechanisms.checks",
    "export_graph": "mechanisms.causal.export",
    "score_predictions": "mechanisms.exchange.scoring",
    "score_influence": "mechanisms.causal.export",
    "run_study": "pipeline",
    "report_study": "pipeline",
    "replay": "sweep.replaying",
    "read_study": "report.reading",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'study' has no attribute {name!r}")
    return getattr(import_module(f"study.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
