"""Print the rows of the tables in docs/benchmarks.md, without the published figures.

python jobs/published_scores.py mrr FOLDER [wiki|uci|enron ...]
python jobs/published_scores.py ap FOLDER [wiki|uci|enron ...]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import study

FILES = {"wiki": "wikipedia.csv", "uci": "ml_uci.csv", "enron": "ml_enron.csv"}
SCHEDULES = ("event", "batch:200", "strict")
RANKED = ("counts", "heuristic", "base3", "edgebank-window", "edgebank", "poptrack")
CLASSIFIED = {
    "counts": "strict",
    "heuristic": "strict",
    "edgebank": "batch:200",
    "edgebank-window": "batch:200",
}
RUNS = 3


def percent(value: float, error: float) -> str:
    return f"{100 * value:.2f} ± {100 * error:.2f}"


def mrr_rows(path: Path) -> Iterator[list[str]]:
    events, results = study.read_events(path, bipartite=True), {}
    for name in RANKED:
        results[name] = [study.evaluate(events, name, schedule=own, runs=RUNS) for own in SCHEDULES]
        yield [f"`{name}`", *(percent(result.mrr, result.mrr_se) for result in results[name])]
    kept = [study.evaluate(events, schedule=own, fit_schedule="event", runs=RUNS) for own in SCHEDULES[1:]]
    yield ["`counts`, fitted event-wise", "", *(percent(result.mrr, result.mrr_se) for result in kept)]
    leads = []
    for counts, heuristic in zip(results["counts"], results["heuristic"], strict=True):
        (behind,) = (row for row in study.compare([counts, heuristic]) if not row.is_best)
        leads.append(
            percent(counts.mrr - heuristic.mrr, behind.difference_se) + (", a tie" if behind.tie else "")
        )
    yield ["`counts` less `heuristic`, paired", *leads]


def ap_rows(path: Path) -> Iterator[list[str]]:
    events = study.read_events(path)
    for name, schedule in CLASSIFIED.items():
        result = study.evaluate(events, name, protocol="dyglib", schedule=schedule)
        yield [
            f"`{name}`",
            f"`{schedule}`",
            percent(result.ap, result.ap_se),
            percent(result.auc, result.auc_se),
        ]


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("mrr", "ap") or set(sys.argv[3:]) - set(FILES):
        raise SystemExit(__doc__)
    rows = mrr_rows if sys.argv[1] == "mrr" else ap_rows
    for data in sys.argv[3:] or FILES:
        for cells in rows(Path(sys.argv[2], FILES[data])):
            print("|", " | ".join([data, *cells]), "|", flush=True)
