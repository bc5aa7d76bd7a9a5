"""`study evaluate` on a stream whose oracle is at hand. What only such a stream needs is imported for it."""

from pathlib import Path
from typing import Any

import numpy as np

from study.errors import StudyError
from study.mechanisms.copying.twin_folder import is_twin
from study.mechanisms.exports import is_export
from study.prediction.protocol import Predictor
from study.prediction.registry import make_predictor
from study.resolver import Part
from study.scoring.evaluation import evaluate, evaluate_once
from study.scoring.protocols import choose_protocol
from study.scoring.records import Evaluation
from study.streams.events import Events
from study.streams.negatives import Sampler
from study.streams.reading.benchmarks import load_stream
from study.streams.splits import split_events
from study.threads import thread_count

TWIN_NEGATIVES = "uniform:100"
FIGURES = (
    "best_mrr",
    "best_mrr_se",
    "entropy",
    "entropy_se",
    "avoidable",
    "avoidable_se",
    "chance_avoidable",
)


def load_with_oracle(data: str, **reading: Any) -> tuple[Events, Predictor | None]:
    """As `load_stream`, but the folder of a twin or of a copying export also gives its oracle."""
    if not (is_twin(Path(data)) or is_export(Path(data))):
        return load_stream(data, **reading), None
    from study.mechanisms.copying.saved import read_generated

    if (generated := read_generated(Path(data))) is None:
        return load_stream(data, **reading), None
    if reading.get("columns") is not None or reading.get("bipartite") is not None:
        raise StudyError(f"{data} fixes its own columns and ids: drop --columns and --bipartite")
    return generated


def evaluate_with_oracle(
    events: Events, oracle: Predictor | None, part: Part, *, runs: int, seed: int, **options: Any
) -> tuple[Evaluation, dict[str, Any]]:
    """As `evaluate`, and with an oracle also the means over runs of `FIGURES`, on the same lists.

    Those are None where the true probabilities are not the best forecast: among lists that depend on the
    source's past, and under a schedule that hides part of that past.
    """
    if oracle is None:
        return evaluate(events, part, runs=runs, seed=seed, **options), {}
    from study.mechanisms.copying.beside import BesideOracle

    protocol, schedule, negatives = (options.get(name) for name in ("protocol", "schedule", "negatives"))
    rules = choose_protocol(protocol, schedule, negatives)
    negatives = rules.negatives or ("official" if events.official_negatives else TWIN_NEGATIVES)
    rules = choose_protocol(protocol, schedule, negatives)
    optimal = negatives.partition(":")[0] in ("all", "uniform", "official")
    optimal &= rules.schedule in ("strict", "event", "batch:1")
    options |= {"negatives": negatives}
    if not optimal:
        return evaluate(events, part, runs=runs, seed=seed, **options), dict.fromkeys(FIGURES)
    records, rows = [], []
    for own in range(seed, seed + runs):
        beside = BesideOracle(oracle, Sampler(events, split_events(events), negatives, own))
        run = evaluate_once(
            events, make_predictor(part), **options, seed=own, threads=thread_count(None), watch=beside.watch
        )
        records.append(beside.without_own_time(run))
        rows.append(beside.figures())
    means = {name: float(np.mean([row[name] for row in rows])) for name in FIGURES}
    figures = {name: mean if np.isfinite(mean) else None for name, mean in means.items()}
    return Evaluation.from_runs(part.label, records, events, rules, None), figures
