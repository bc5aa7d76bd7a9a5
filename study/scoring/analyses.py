"""The second paper's analyses of `counts`, as variants of it to run on a stream."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

from study.prediction.counts.coverage import coverage
from study.prediction.counts.features import ADDITIONS, BACKOFFS
from study.streams.events import Events
from study.streams.splits import split_events

Analysis = Literal["backoff", "features", "depth", "alpha", "timing"]
ANALYSED = "counts"
SCORES = "scores"
"""What stands in the `analysis` column for a predictor as the design gives it."""


def variants(
    analyses: Sequence[str], schedules: Sequence[str], depths: Sequence[int], alphas: Sequence[float]
) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each run's analysis, schedule and settings. `fit_schedule` is a setting of the evaluation."""
    reference = {"backoff": "marginal", "features": []}
    feature_sets = [[], *([name] for name in ADDITIONS), list(ADDITIONS)]
    settings: dict[str, list[dict[str, Any]]] = {
        "backoff": [{"backoff": backoff} for backoff in BACKOFFS],
        "features": [
            {"backoff": backoff, "features": names} for backoff in BACKOFFS for names in feature_sets
        ],
        "depth": [{**reference, "depth": depth} for depth in depths],
        "alpha": [{**reference, "alpha": alpha} for alpha in alphas],
    }
    for analysis in analyses:
        if analysis == "timing":
            yield from ((analysis, schedule, {"fit_schedule": "event"}) for schedule in schedules)
        else:
            yield from ((analysis, schedules[0], variant) for variant in settings[analysis])


def coverage_columns(analysis: str, predictor: str, events: Events, schedule: str) -> dict[str, float]:
    """How often the transitions of `counts` apply. Nothing for other runs."""
    if (analysis, predictor) != (SCORES, ANALYSED):
        return {}
    pooled, pair = coverage(events, split_events(events), schedule)
    return {"pooled_coverage": pooled, "pair_coverage": pair}
