"""Measure `counts-plus` beside `counts`, or what each of its parts earns, and print a Markdown table.

python jobs/counts_plus.py FOLDER              # test MRR and cost in time
python jobs/counts_plus.py FOLDER --ablation   # validation MRR without each part
"""

import argparse
import statistics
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

    def evaluate(self, folder: Path, predictor: str, runs: int, **settings: object) -> Evaluation:
        events = study.read_events(folder / self.file, columns=self.columns, bipartite=self.bipartite)
        return study.evaluate(
            events, predictor, schedule=self.schedule, negatives=self.negatives, runs=runs, **settings
        )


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


def seconds(result: Evaluation) -> float:
    """The fastest run, which leaves compilation out."""
    return min(run.fit_seconds + run.test_seconds for run in result.runs)


def print_scores(folder: Path, runs: int) -> None:
    print_header("Stream", "Schedule", "Queries", "`counts`", "`counts-plus`", "Standard error", "Time ratio")
    for task in TASKS + HIDDEN_REPLIES:
        counts, plus = (task.evaluate(folder, predictor, runs) for predictor in ("counts", "counts-plus"))
        scores = (f"{100 * r.mrr:.2f} ± {100 * (r.mrr_deviation or 0):.2f}" for r in (counts, plus))
        error, ratio = f"{100 * plus.mrr_se:.2f}", f"{seconds(plus) / seconds(counts):.1f}"
        print_row(task.name, task.schedule, f"{plus.queries:,}", *scores, error, ratio)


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
    parser.add_argument("--ablation", action="store_true")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    try:
        (print_ablation if options.ablation else print_scores)(options.folder, options.runs)
    except study.StudyError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
