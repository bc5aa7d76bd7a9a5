"""Where a user waits: this checkout beside an earlier commit, through the commands that a user types.

python -m jobs.benchmarks.release                  # every row but the largest
python -m jobs.benchmarks.release counts paper     # some rows
python -m jobs.benchmarks.release counts_large     # 50 million events, about a quarter of an hour

The row on tied times needs ml_enron.csv in the folder STUDY_DATA.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from jobs.benchmarks.timing import duration

ROOT = Path(__file__).resolve().parents[2]
INTERVALS = """
import time, study
history = study.simulate(study.sample_model(12, parents=2, sigma=1.5, seed=11), seed=12)
study.estimate(history.until(300), "intervals")
started = time.perf_counter()
theta = study.estimate(history, "intervals").theta
print(time.perf_counter() - started, (theta**2).sum())
"""
FIRST_USES = {
    "the estimators": "[study.estimate(study.simulate(study.sample_model()), m) for m in ('mle', 'firth')]",
    "`counts`": "study.evaluate('tiny.parquet', 'counts')",
    "`counts-plus`": "study.evaluate('tiny.parquet', 'counts-plus')",
}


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
    """One process that imports `study` from the folder `code`."""
    variables = os.environ | {"PYTHONPATH": str(code)} | ({"NUMBA_CACHE_DIR": cache} if cache else {})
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
    runs = []
    for code in sides:
        arguments = ("--predictor", predictor, "--json", *options)
        python(code, "-m", "study", "evaluate", "tiny.parquet", *arguments)
        run = python(code, "-m", "study", "evaluate", data, *arguments)
        # A short run may have compiled what the tiny stream did not need, so the better of two counts.
        runs.append(
            min(run, python(code, "-m", "study", "evaluate", data, *arguments)) if run.seconds < 20 else run
        )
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


def paper(sides: list[Path]) -> Iterator[Comparison]:
    def seconds(code: Path, design: str, *options: str) -> float:
        out = tempfile.mkdtemp(dir=".")
        return python(code, "-m", "study", "run", ROOT / "jobs" / design, "--out", out, *options).seconds

    Path("warm.toml").write_text("models = 1\n[grid]\nsigma = 5\n[methods]\nestimators = ['mle', 'firth']")
    for code in sides:
        seconds(code, str(Path("warm.toml").resolve()))
        seconds(code, "smoke.toml")
    yield Comparison("The paper's study", *(seconds(code, "paper.toml") for code in sides))
    without_ray = seconds(sides[1], "smoke.toml", "--no-ray")
    yield Comparison("The smoke design, now with `--no-ray`", seconds(sides[0], "smoke.toml"), without_ray)


def compiling(sides: list[Path]) -> Iterator[Comparison]:
    """A first use less a second one."""
    for name, use in FIRST_USES.items():
        waits = []
        for code in sides:
            cache = str(Path(tempfile.mkdtemp(dir=".")).resolve())
            cold, warm = (python(code, "-c", f"import study; {use}", cache=cache).seconds for _ in range(2))
            waits.append(cold - warm)
        yield Comparison(f"Compiling {name}", *waits)


ROWS = {
    row.__name__: row for row in (counts, counts_plus, ties, intervals, top, paper, compiling, counts_large)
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
