"""Measure `counts-plus` beside `counts`, or what each of its parts earns, and print a Markdown table.

python jobs/counts_plus.py FOLDER              # test MRR and cost in time
python jobs/counts_plus.py FOLDER --dyglib     # test AP under DyGLib's protocol
python jobs/counts_plus.py FOLDER --ablation   # validation MRR without each part
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import study
from study.prediction.plus.predictor import GROUPS
from study.scoring.evaluation import Evaluation


class Task(NamedTuple):
    name: str
    file: str
    schedule: str
    bipartite: bool = False
    negatives: str = "historical:1000"
    columns: str | None = None

    def read(self, folder: Path) -> study.Events:
        return study.read_events(folder / self.file, columns=self.columns, bipartite=self.bipartite)

    def evaluate(self, folder: Path, predictor: str, runs: int, **settings: object) -> Evaluation:
        return study.evaluate(
            self.read(folder),
            predictor,
            schedule=self.schedule,
            negatives=self.negatives,
            runs=runs,
            **settings,
        )


PREDICTORS = ("counts", "counts-plus")
TASKS = [
    Task("uci", "ml_uci.csv", "event"),
    Task("wiki", "wikipedia.csv", "event", bipartite=True),
    Task("enron", "ml_enron.csv", "event"),
    Task("enron", "ml_enron.csv", "strict"),
    Task("bitcoin-otc", "soc-sign-bitcoinotc.csv.gz", "strict", negatives="uniform:100", columns="1,2,4"),
]
HIDDEN_REPLIES = [
    Task("uci, bipartite", "ml_uci.csv", "event", bipartite=True),
    Task("enron, bipartite", "ml_enron.csv", "event", bipartite=True),
    Task("enron, bipartite", "ml_enron.csv", "strict", bipartite=True),
]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))


def timed(task: Task, folder: Path, predictor: str, runs: int) -> tuple[Evaluation, float]:
    """The evaluation, and the CPU seconds that it took."""
    started = time.process_time()
    return task.evaluate(folder, predictor, runs), time.process_time() - started


def print_scores(folder: Path, runs: int) -> None:
    print_header(
        "Stream", "Schedule", "Queries", "`counts`", "`counts-plus`", "Standard error", "CPU time ratio"
    )
    for predictor in PREDICTORS:
        # Leaves compiling out of the times.
        study.evaluate(TASKS[0].read(folder).head(2000), predictor)
    for task in TASKS + HIDDEN_REPLIES:
        (counts, seconds), (plus, plus_seconds) = (timed(task, folder, name, runs) for name in PREDICTORS)
        scores = (f"{100 * r.mrr:.2f} ± {100 * (r.mrr_deviation or 0):.2f}" for r in (counts, plus))
        error, ratio = f"{100 * plus.mrr_se:.2f}", f"{plus_seconds / seconds:.1f}"
        print_row(task.name, task.schedule, f"{plus.queries:,}", *scores, error, ratio)


def print_precision(folder: Path, runs: int) -> None:
    print_header("Stream", "Queries", "`counts-plus`", "Standard error")
    for task in TASKS[:3]:
        result = study.evaluate(task.read(folder), "counts-plus", protocol="dyglib", runs=runs)
        score = f"{100 * result.ap:.2f} ± {100 * (result.ap_deviation or 0):.2f}"
        print_row(task.name, f"{result.queries:,}", score, f"{100 * result.ap_se:.2f}")


def print_ablation(folder: Path, runs: int) -> None:
    """The whole model's validation MRR, then the change without each part, with standard errors over runs."""

    def validation(task: Task, *without: str) -> list[float]:
        return [
            100 * run.validation_mrr
            for run in task.evaluate(folder, "counts-plus", runs, without=without).runs
        ]

    def cell(values: list[float], sign: str = "") -> str:
        error = f" ± {statistics.stdev(values) / runs**0.5:.2f}" if runs > 1 else ""
        return f"{statistics.fmean(values):{sign}.2f}{error}"

    print_header("Without", *(f"{task.name}, {task.schedule}" for task in TASKS))
    whole = [validation(task) for task in TASKS]
    print_row("nothing", *map(cell, whole))
    for group in GROUPS:
        changes = (
            [part - full for part, full in zip(validation(task, group), fulls, strict=True)]
            for task, fulls in zip(TASKS, whole, strict=True)
        )
        print_row(f"`{group}`", *(cell(change, "+") for change in changes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help=f"holds {', '.join(sorted({task.file for task in TASKS}))}")
    tables = parser.add_mutually_exclusive_group()
    tables.add_argument("--ablation", dest="table", action="store_const", const=print_ablation)
    tables.add_argument("--dyglib", dest="table", action="store_const", const=print_precision)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    try:
        (options.table or print_scores)(options.folder, options.runs)
    except study.StudyError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
