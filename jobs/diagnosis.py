"""The tables of docs/diagnose.md.

python jobs/diagnosis.py blame              # models that are blind to one rule of a copying stream
python jobs/diagnosis.py share              # how much of the truth the bound reaches for counts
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
from study.report.diagnosis.page import write_diagnosis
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
    return [f"{own.gain:.2f}" if own.found else f"({own.gain:z.2f})" for own in model.signals.values()]


def read(file: Path) -> study.Events:
    return study.read_events(file, bipartite=True if "wikipedia" in file.name else None)


def against_truth(events, oracle, models: dict, negatives: str, seed: int):
    """Each model's diagnosis, with cells for its true avoidable loss, its bound, and their ratio."""
    listed = [{"name": model, "label": label} for label, model in models.items()]
    found = study.diagnose(events, listed, negatives=negatives, seed=seed).models
    task = RankingTask(StreamTask(events, "event", negatives, seed).sampler, oracle, oracle)
    truth = fit_and_score(task, {label: make_predictor(own) for label, own in models.items()}, seed)
    for label, model in found.items():
        true = truth[label]["avoidable"]
        yield (
            model,
            [f"{true:.3f}", bound(model), f"{model.avoidable_at_least / true:.0%}" if true > 0.01 else ""],
        )


def blame(options: argparse.Namespace) -> None:
    size = {"nodes": 2000, "events": 50_000}
    events, oracle = study.copying_stream(options.seed, **size, **WEIGHTS)
    models = {"counts": "counts", "edgebank": "edgebank", "the oracle": oracle}
    for rule in WEIGHTS:
        models[f"blind to {rule}"] = study.copying_stream(options.seed, **size, **WEIGHTS | {rule: 0.0})[1]
    header("Model", "Avoidable", "At least", "Share", *SIGNALS)
    for model, cells in against_truth(events, oracle, models, NEGATIVES, options.seed):
        row(model.predictor, *cells, *gains(model))


def share(options: argparse.Namespace) -> None:
    header("Nodes", "Events", "Negatives", "Avoidable", "At least", "Share")
    for nodes, count, negatives in [
        (500, 10_000, NEGATIVES),
        (500, 20_000, NEGATIVES),
        (500, 20_000, "all"),
        (500, 50_000, "all"),
        (2000, 100_000, NEGATIVES),
    ]:
        events, oracle = study.copying_stream(options.seed, nodes=nodes, events=count, **WEIGHTS)
        ((_, cells),) = against_truth(events, oracle, {"counts": "counts"}, negatives, options.seed)
        row(f"{nodes:,}", f"{count:,}", negatives, *cells)


def null(options: argparse.Namespace) -> None:
    header("Negatives", "Diagnoses", "With any finding", "Largest gain")
    for negatives in ("uniform:20", "historical:10"):
        models = []
        for seed in range(options.seed, options.seed + 20):
            events, _ = study.copying_stream(seed, nodes=200, events=3000)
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
        (model,) = study.diagnose(read(file), negatives=NEGATIVES, seed=options.seed).models.values()
        scores = (f"{100 * mrr:.1f}" for mrr in (model.mrr, model.improved_mrr))
        row(file.name, f"{model.log_loss:.2f}", bound(model), *scores, *gains(model))


def cost(options: argparse.Namespace) -> None:
    def timed(work, *arguments, **more) -> tuple[float, object]:
        start = time.process_time()
        result = work(*arguments, **more)
        return time.process_time() - start, result

    header(
        "Stream",
        "Evaluate counts",
        "Evaluate counts-plus",
        "Diagnose counts",
        "Page",
        "Ratio",
        "With the page",
    )
    # Loading the kernels is not charged to whichever comes first.
    study.diagnose(study.copying_stream(nodes=50, events=1000)[0])
    for file in options.files:
        events = read(file)
        own, plus = (timed(study.evaluate, events, name, threads=1)[0] for name in ("counts", "counts-plus"))
        spent, diagnosis = timed(study.diagnose, events, "counts", threads=1)
        with tempfile.TemporaryDirectory() as out:
            page, _ = timed(write_diagnosis, Path(out), diagnosis.tables, file.name, "strict", "")
        ratios = (f"{seconds / (own + 2 * plus):.2f}" for seconds in (spent, spent + page))
        row(file.name, *(f"{seconds:.1f}" for seconds in (own, plus, spent, page)), *ratios)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (blame, share, null, real, cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=tables)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    chosen = parser.parse_args()
    tables[chosen.table](chosen)
