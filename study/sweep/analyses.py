"""The runs that a design asks for on real streams, including the second paper's analyses of `counts`."""

import hashlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.streams.events import Events
from study.streams.negatives import default_negatives
from study.streams.reading.benchmarks import load_stream
from study.streams.splits import split_events
from study.sweep.batches import StreamRun
from study.sweep.costs import stream_seconds
from study.sweep.design import Design, Streams

_BACKOFFS = ("marginal", "continuation")
_ADDITIONS = ("cooccurrence", "global_recency", "multiscale")


def read_streams(design: Design) -> dict[str, Events]:
    """Every stream of the design by its label, read and checked before any work starts."""
    if design.streams is None:
        return {}
    root, streams = design.streams.root, {}
    for source in design.streams.data:
        file = Path(root or "", source.path).expanduser()
        data = file if file.is_file() else source.path
        streams[source.label] = load_stream(
            data, columns=source.columns, bipartite=source.bipartite, root=root
        )
        split_events(streams[source.label])
        if design.streams.negatives == "official" and streams[source.label].official_negatives is None:
            raise StudyError(f"streams.negatives: {source.label} is no benchmark, so it has no official ones")
    return streams


def fingerprint(events: Events) -> str:
    digest = hashlib.blake2b(digest_size=16)
    for column in (events.src, events.dst, events.time):
        digest.update(column.tobytes())
    return digest.hexdigest()


def stream_runs(design: Design, streams: dict[str, Events]) -> Iterator[StreamRun]:
    """Run r has the seed of `study evaluate`'s run r, so both give the same scores."""
    if design.streams is None:
        return
    for (label, events), run in itertools.product(streams.items(), range(design.streams.runs)):
        negatives = design.streams.negatives or default_negatives(events)
        for analysis, predictor, schedule, settings in _variants(design.streams):
            variant, seconds = json.dumps(settings, sort_keys=True), stream_seconds(predictor, len(events))
            yield StreamRun(
                label, analysis, predictor, variant, schedule, negatives, run, design.seed + run, seconds
            )


def _variants(streams: Streams) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    for predictor, schedule in itertools.product(streams.predictors, streams.schedules):
        yield "scores", predictor, schedule, {}
    if "timing" in streams.analyses:
        for schedule in streams.schedules:
            yield "timing", "counts", schedule, {"fit_schedule": "event"}

    reference = {"backoff": "marginal", "features": []}
    feature_sets = [[], *([name] for name in _ADDITIONS), list(_ADDITIONS)]
    settings: dict[str, list[dict[str, Any]]] = {
        "backoff": [{"backoff": backoff} for backoff in _BACKOFFS],
        "features": [
            {"backoff": backoff, "features": names} for backoff in _BACKOFFS for names in feature_sets
        ],
        "depth": [{**reference, "depth": depth} for depth in streams.depths],
        "alpha": [{**reference, "alpha": alpha} for alpha in streams.alphas],
    }
    for analysis in streams.analyses:
        for variant in settings.get(analysis, []):
            yield analysis, "counts", streams.schedules[0], variant
