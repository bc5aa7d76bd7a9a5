"""The tables of docs/diagnose.md.

python jobs/diagnosis.py copying            # the bound beside the truth, where that is known
python jobs/diagnosis.py null               # how often anything is found where there is nothing to learn
python jobs/diagnosis.py real FILE...       # counts on real streams
python jobs/diagnosis.py cost FILE...       # CPU time against that of `study evaluate`
"""

import argparse
import tempfile
import time
from pathlib import Path

import study
from study.prediction.registry import make_predictor
from study.scoring.diagnosis.signals import SIGNALS
from study.scoring.diagnosis.task import StreamTask
from study.scoring.optimum import RankingTask, fit_and_score

NEGATIVES = "uniform:100"
WEIGHTS = {"repeat": 0.3, "reply": 0.2, "popular": 0.2, "sequence": 0.1, "closure": 0.1}


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    row(*titles)
    row("---", *["--:"] * (len(titles) - 1))


def bound(model) -> str:
    return f"{model.avoidable_at_least:.3f} ± {model.avoidable_at_least_se:.3f}"


def gains(model) -> list[str]:
    return [f"{own.gain:.2f}" if own.found else f"({own.gain:.2f})" for own in model.signals.values()]


def copying(options: argparse.Namespace) -> None:
    size = {"nodes": 2000, "events": 50_000}
    events, oracle = study.copying_stream(options.seed, **size, **WEIGHTS)
    models = {"counts": "counts", "edgebank": "edgebank", "the oracle": oracle}
    for rule in WEIGHTS:
        models[f"blind to {rule}"] = study.copying_stream(options.seed, **size, **WEIGHTS | {rule: 0.0})[1]
    listed = [{"name": model, "label": label} for label, model in models.items()]
    found = study.diagnose(events, listed, negatives=options.negatives, seed=options.seed).models
    task = RankingTask(StreamTask(events, "event", options.negatives, options.seed).sampler, oracle, oracle)
    truth = fit_and_score(task, {label: make_predictor(own) for label, own in models.items()}, options.seed)
    header("Model", "Avoidable", "At least", "Share", *SIGNALS)
    for label, model in found.items():
        true = truth[label]["avoidable"]
        share = f"{model.avoidable_at_least / true:.0%}" if true > 0.01 else ""
        row(label, f"{true:.3f}", bound(model), share, *gains(model))


def null(options: argparse.Namespace) -> None:
    header("Negatives", "Diagnoses", "With any finding", "Largest gain")
    for negatives in ("uniform:20", "historical:20"):
        models = []
        for seed in range(options.seed, options.seed + 20):
            events, _ = study.copying_stream(seed, nodes=100, events=4000)
            found = study.diagnose(events, ["counts", "edgebank", "poptrack"], negatives=negatives, seed=seed)
            models += found.models.values()
        blamed = sum(own.found or any(gain.found for gain in own.signals.values()) for own in models)
        largest = max(
            max(own.avoidable_at_least, *(gain.gain for gain in own.signals.values())) for own in models
        )
        row(negatives, len(models), blamed, f"{largest:.3f}")


def real(options: argparse.Namespace) -> None:
    header("Stream", "Loss", "Avoidable, at least", "MRR", "Improved MRR", *SIGNALS)
    for file in options.files:
        (model,) = study.diagnose(file, negatives=options.negatives, seed=options.seed).models.values()
        scores = (f"{100 * mrr:.1f}" for mrr in (model.mrr, model.improved_mrr))
        row(file.name, f"{model.log_loss:.2f}", bound(model), *scores, *gains(model))


def cost(options: argparse.Namespace) -> None:
    def seconds(work, *arguments, **more) -> float:
        start = time.process_time()
        work(*arguments, threads=1, **more)
        return time.process_time() - start

    header(
        "Stream", "Evaluate counts", "Evaluate counts-plus", "Diagnose counts, with the page", "Of the budget"
    )
    # Loading the kernels is not charged to whichever comes first.
    study.diagnose(study.copying_stream(nodes=50, events=1000)[0])
    for file in options.files:
        events = study.read_events(file)
        own, plus = (seconds(study.evaluate, events, name) for name in ("counts", "counts-plus"))
        with tempfile.TemporaryDirectory() as out:
            spent = seconds(study.diagnose, events, "counts", out=out)
        row(file.name, f"{own:.1f}", f"{plus:.1f}", f"{spent:.1f}", f"{spent / (own + 2 * plus):.2f}")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (copying, null, real, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=tables)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--negatives", default=NEGATIVES, help="for copying and real")
    chosen = parser.parse_args()
    tables[chosen.table](chosen)
