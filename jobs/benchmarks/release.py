"""Where a user waits: this checkout beside an earlier commit, through the commands that a user types.

python -m jobs.benchmarks.release                  # every row but the largest
python -m jobs.benchmarks.release counts paper     # some rows
python -m jobs.benchmarks.release counts_large     # 50 million events, about a quarter of an hour

The rows on tied times need ml_enron.csv in the folder STUDY_DATA, and the script needs scikit-learn.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from jobs.benchmarks import whole_study
from jobs.benchmarks.timing import duration

ROOT = Path(__file__).resolve().parents[2]
SMOKE = ROOT / "jobs" / "smoke.toml"
INTERVALS = """
import time, study
history = study.simulate(study.sample_model(12, parents=2, sigma=1.5, seed=11), seed=12)
study.estimate(history.until(300), "intervals")
started = time.perf_counter()
theta = study.estimate(history, "intervals").theta
print(time.perf_counter() - started, (theta**2).sum())
"""
ESTIMATES = (
    "import study; [study.estimate(study.simulate(study.sample_model()), m) for m in ('mle', 'firth')]"
)
FIRST_USES = {
    "the estimators": ("-c", ESTIMATES),
    "`counts`": ("-m", "study", "evaluate", "tiny.parquet"),
    "`counts-plus`": ("-m", "study", "evaluate", "tiny.parquet", "--predictor", "counts-plus"),
}
ROUNDS, LONG_SECONDS = 3, 60


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


class Comparison(NamedTuple):
    work: str
    earlier: float
    now: float
    note: str = ""


def python(code: Path, *arguments: object, cache: str | None = None) -> Run:
    """One process that imports `study` from the folder `code`, with bytecode as an installation has it."""
    variables = os.environ | {"PYTHONPATH": str(code), "PYTHONDONTWRITEBYTECODE": ""}
    variables |= {"NUMBA_CACHE_DIR": cache} if cache else {}
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command[1:])} failed in {code}")
    return Run(time.perf_counter() - started, usage.ru_maxrss / 1e6, output)


def best(sides: list[Path], run: Callable[[Path], Run]) -> list[Run]:
    """Each side's quickest of a few runs, which take turns. Long ones run once."""
    runs = [run(code) for code in sides]
    for _ in range(1, ROUNDS if runs[0].seconds < LONG_SECONDS else 1):
        runs = [min(earlier, run(code)) for earlier, code in zip(runs, sides, strict=True)]
    return runs


def stream(events: int, nodes: int, name: str) -> str:
    """Heavy-tailed ends, with a third of the events repeating a recent pair. Every node is a destination.

    The two sides then have the same pool, whichever rule they follow.
    """
    rng = np.random.default_rng(events)
    src, dst = ((nodes * rng.random(events) ** 2.5).astype(np.int32) for _ in range(2))
    again = np.flatnonzero(rng.random(events) < 1 / 3)
    earlier = np.maximum(again - rng.geometric(1 / 2000, len(again)), 0)
    src[again], dst[again] = src[earlier], dst[earlier]
    dst[:nodes] = rng.permutation(nodes)
    pl.DataFrame({"src": src, "dst": dst, "time": np.cumsum(rng.integers(3, size=events))}).write_parquet(
        name
    )
    return name


def evaluated(sides: list[Path], work: str, data: str, predictor: str, *options: str) -> Comparison:
    arguments = ("--predictor", predictor, "--json", *options)
    for code in sides:
        python(code, "-m", "study", "evaluate", "tiny.parquet", *arguments)
    runs = best(sides, lambda code: python(code, "-m", "study", "evaluate", data, *arguments))
    mrr = " and ".join(f"{100 * json.loads(run.output)[0]['mrr']:.2f}" for run in runs)
    memory = " and ".join(f"{run.gigabytes:.1f}" for run in runs)
    return Comparison(work, runs[0].seconds, runs[1].seconds, f"MRR {mrr}; {memory} GB")


def on_generated(sides: list[Path], predictor: str, events: int, nodes: int) -> Comparison:
    data = stream(events, nodes, "events.parquet")
    return evaluated(
        sides, f"`{predictor}`, {events:,} events", data, predictor, "--negatives", "uniform:100"
    )


def counts(sides: list[Path]) -> Iterator[Comparison]:
    yield on_generated(sides, "counts", 1_000_000, 30_000)


def counts_large(sides: list[Path]) -> Iterator[Comparison]:
    yield on_generated(sides, "counts", 50_000_000, 1_000_000)


def counts_plus(sides: list[Path]) -> Iterator[Comparison]:
    for events in (30_000, 500_000):
        yield on_generated(sides, "counts-plus", events, events // 30)


def ties(sides: list[Path]) -> Iterator[Comparison]:
    enron = str(Path(os.environ["STUDY_DATA"], "ml_enron.csv"))
    for predictor in ("counts", "counts-plus", "jobs.examples.recency:Recency"):
        name = predictor.rpartition(":")[2]
        yield evaluated(sides, f"`{name}` on enron under `strict`", enron, predictor, "--bipartite")
    # Half of enron's command is Python's start, so here is a longer stream of messages to a dozen at once.
    events = pl.read_parquet(stream(1_000_000, 1000, "events.parquet"))
    message = np.cumsum(np.random.default_rng(0).random(len(events)) < 1 / 12)
    events.with_columns(src=events["src"].gather(message), time=message).write_parquet("events.parquet")
    yield evaluated(sides, "`counts`, 1,000,000 events in ties of about 12", "events.parquet", "counts")


def intervals(sides: list[Path]) -> Iterator[Comparison]:
    (earlier, old), (now, new) = (map(float, python(code, "-c", INTERVALS).output.split()) for code in sides)
    yield Comparison(
        "`estimate`, `intervals`, 12 nodes", earlier, now, f"squared lengths {old:.4f} and {new:.4f}"
    )


def top(sides: list[Path]) -> Iterator[Comparison]:
    """Both sides fit on a short start of the stream, and are then given the rest."""
    events = pl.read_parquet(stream(10_000_000, 300_000, "events.parquet"))
    cut = events["time"][500_000]
    events.filter(pl.col("time") <= cut).write_parquet("start.parquet")
    events.filter(pl.col("time") > cut).write_parquet("rest.parquet")
    pl.DataFrame({"src": [1], "dst": [10**6], "time": [events["time"][-1] + 1]}).write_parquet("new.parquet")
    loaded, extended = [], []
    for number, code in enumerate(sides):
        saved = f"{number}.predictor"
        python(code, "-m", "study", "train", "start.parquet", "--negatives", "uniform:20", "--save", saved)
        python(code, "-m", "study", "top", saved, 1)
        python(code, "-m", "study", "update", saved, "rest.parquet")
        loaded.append(python(code, "-m", "study", "top", saved, 1).seconds)
        update = python(code, "-m", "study", "update", saved, "new.parquet")
        extended.append(update.seconds + python(code, "-m", "study", "top", saved, 1).seconds)
    yield Comparison("`study top` on 10 million events", *loaded)
    yield Comparison("`study update` with a new id, then `study top`", *extended)


def study_run(code: Path, design: Path, *options: str, cache: str | None = None) -> Run:
    return python(
        code, "-m", "study", "run", design, "--out", tempfile.mkdtemp(dir="."), *options, cache=cache
    )


def paper(sides: list[Path]) -> Iterator[Comparison]:
    Path("warm.toml").write_text("models = 1\n[grid]\nsigma = 5\n[methods]\nestimators = ['mle', 'firth']")
    for code in sides:
        study_run(code, Path("warm.toml").resolve())
        study_run(code, SMOKE)
    runs = best(sides, lambda code: study_run(code, ROOT / "jobs" / "paper.toml"))
    yield Comparison("The paper's study", *(run.seconds for run in runs))


def script(sides: list[Path]) -> Iterator[Comparison]:
    for row in whole_study.rows():
        yield Comparison(
            row.work, row.peer_seconds, row.our_seconds, "against the joblib script, not the commit"
        )


def compiling(sides: list[Path]) -> Iterator[Comparison]:
    """A first use less a second one."""

    def wait(use: Callable[..., Run]) -> Run:
        cache = str(Path(tempfile.mkdtemp(dir=".")).resolve())
        return (cold := use(cache=cache))._replace(seconds=cold.seconds - use(cache=cache).seconds)

    for name, arguments in FIRST_USES.items():
        runs = best(sides, lambda code, arguments=arguments: wait(partial(python, code, *arguments)))
        yield Comparison(f"Compiling {name}", *(run.seconds for run in runs))
    yield Comparison(
        "Compiling in a first study", *(wait(partial(study_run, code, SMOKE)).seconds for code in sides)
    )


ROWS = {
    row.__name__: row
    for row in (counts, counts_plus, ties, intervals, top, paper, script, compiling, counts_large)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=list(ROWS)[:-1], help=", ".join(ROWS))
    parser.add_argument("--commit", default="ab4abe3", help="the earlier commit")
    options = parser.parse_args()
    archive = subprocess.check_output(["git", "archive", options.commit], cwd=ROOT)
    print(f"| Work | At {options.commit} | Now | Ratio | Agreement |\n|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("earlier").mkdir()
        subprocess.run(["tar", "-x", "-C", "earlier"], input=archive, check=True)
        stream(3000, 1200, "tiny.parquet")
        for name in options.rows:
            for row in ROWS[name]([Path("earlier").resolve(), ROOT]):
                times = f"{duration(row.earlier)} | {duration(row.now)} | {row.earlier / row.now:.2f}x"
                print(f"| {row.work} | {times} | {row.note} |", flush=True)


if __name__ == "__main__":
    main()
