"""Each feature through its function, its command and a Ray job, on a small input and a large one.

python -m jobs.benchmarks.interfaces                          # the whole table, in about seven minutes
python -m jobs.benchmarks.interfaces twin fit --through function

A function is timed once its imports and kernels are loaded, and a study's with `ray=False`. A job is
`ray job submit` to a head that is already up. The memory is that of the command with all that it starts.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np
import tomli_w

import study
from jobs.benchmarks.processes import ray_head, run
from jobs.benchmarks.timing import best_seconds, duration

WEIGHTS = {"repeat": 0.4, "reply": 0.2, "popular": 0.2, "sequence": 0.1, "closure": 0.05}
IDLE = "jobs.benchmarks.interfaces:Idle"
SAMPLED = "uniform:100"


class Idle:
    """A plug-in that does nothing, so that all of the time is ours."""

    def fit(self, train):
        pass

    def score(self, src, time, candidates):
        return np.zeros(len(candidates))

    def update(self, src, dst, time):
        pass


class Work(NamedTuple):
    """One job in three forms. The function gets a new path to write to, which the commands call $OUT."""

    function: Callable[[Path], object]
    commands: list[str]
    design: dict | None = None


def as_study(design: dict) -> Work:
    return Work(lambda out: study.run_study(design, out=out, ray=False), ["run $DESIGN --out $OUT"], design)


def causal(inputs: Path, models: int) -> Work:
    return as_study({"models": models, "grid": {"nodes": 5, "p": 0.5, "sigma": 2.0}})


def own_parts(inputs: Path, models: int) -> Work:
    methods = {"estimators": ["jobs.examples.least_squares:least_squares"], "predictors": []}
    return as_study({"mechanism": "jobs.examples.chain:chain", "models": models, "methods": methods})


def copying(inputs: Path, events: int) -> Work:
    return as_study(
        {"mechanism": "copying", "models": 2, "grid": {"nodes": 5000, "events": events, **WEIGHTS}}
    )


@cache
def stream(inputs: Path, events: int) -> str:
    drawn, _ = study.copying_stream(nodes=max(events // 100, 200), events=events, **WEIGHTS)
    drawn.to_frame().write_csv(file := inputs / f"stream-{events}.csv")
    return str(file)


def plug_in(inputs: Path, events: int) -> Work:
    file = stream(inputs, events)
    return Work(
        lambda out: study.evaluate(file, IDLE, negatives=SAMPLED),
        [f"evaluate {file} --predictor {IDLE} --negatives {SAMPLED}"],
        {"streams": {"data": file, "predictors": [IDLE], "negatives": SAMPLED, "runs": 1}},
    )


def dyglib(inputs: Path, events: int) -> Work:
    file = stream(inputs, events)
    return Work(lambda out: study.evaluate(file, protocol="dyglib"), [f"evaluate {file} --protocol dyglib"])


def twin(inputs: Path, events: int) -> Work:
    file = stream(inputs, events)
    return Work(lambda out: study.twin(file, out), [f"twin {file} --out $OUT"])


def on_twin(inputs: Path, events: int) -> Work:
    from study.mechanisms.copying.evaluation import evaluate_with_oracle, load_with_oracle
    from study.prediction.registry import PREDICTOR

    study.twin(stream(inputs, events), folder := inputs / f"twin-{events}", predictors=[])
    counts = PREDICTOR.resolve("counts")
    return Work(
        lambda out: evaluate_with_oracle(*load_with_oracle(str(folder)), counts, runs=1, seed=0),
        [f"evaluate {folder}"],
        {"mechanism": str(folder), "models": 1, "methods": {"negatives": SAMPLED}},
    )


def diagnose(inputs: Path, events: int) -> Work:
    file = stream(inputs, events)
    return Work(
        lambda out: study.diagnose(file, out=out, negatives=SAMPLED),
        [f"diagnose {file} --negatives {SAMPLED} --out $OUT"],
        {
            "streams": {
                "data": file,
                "predictors": ["counts"],
                "negatives": SAMPLED,
                "runs": 1,
                "diagnose": True,
            }
        },
    )


def export(inputs: Path, events: int) -> Work:
    file = stream(inputs, events)
    return Work(
        lambda out: study.export_candidates(file, out, negatives=SAMPLED),
        [f"export {file} --negatives {SAMPLED} --out $OUT"],
    )


def score(inputs: Path, nodes: int) -> Work:
    def function(out: Path) -> None:
        study.export_graph(study.simulate(study.sample_model(nodes, parents=3)), out, format="parquet")
        study.score_predictions(out, out / "truth/oracle.parquet")

    generate = f"generate --nodes {nodes} --parents 3 --format parquet --out $OUT"
    return Work(function, [generate, "score $OUT $OUT/truth/oracle.parquet"])


def top(inputs: Path, events: int) -> Work:
    file = stream(inputs, events)

    def function(out: Path) -> None:
        study.fit_predictor(file, negatives=SAMPLED).save(out)
        study.load_predictor(out).top_all(10)

    return Work(
        function, [f"train {file} --negatives {SAMPLED} --save $OUT", "top $OUT --all --out $OUT.csv"]
    )


def fit(inputs: Path, nodes: int) -> Work:
    history = study.simulate(study.sample_model(nodes, parents=3), horizon=1000)
    history.intervals.write_csv(file := inputs / f"intervals-{nodes}.csv")
    return Work(lambda out: study.fit_influence(file), [f"fit {file} --out $OUT"])


FEATURES = {
    causal: ("A causal study with the best forecast", "histories", 4, 150),
    own_parts: ("A study of an own estimator and mechanism", "histories", 4, 1000),
    copying: ("A study of two 5,000-node copying streams", "events each", 2000, 20_000),
    plug_in: ("`evaluate`, an idle plug-in", "events", 5000, 1_000_000),
    dyglib: ("`evaluate`, protocol `dyglib`", "events", 5000, 100_000),
    twin: ("`twin`", "events", 5000, 100_000),
    on_twin: ("`evaluate` on a twin", "events", 5000, 100_000),
    diagnose: ("`diagnose`", "events", 5000, 50_000),
    export: ("`export`", "events", 5000, 500_000),
    score: ("`generate`, then `score`", "nodes", 5, 20),
    top: ("`train`, then `top --all`", "events", 5000, 300_000),
    fit: ("`fit`", "nodes", 5, 14),
}
"""The title, the unit of size, and the two sizes."""


def measure(features: list[Callable[..., Work]], through: list[str], scratch: Path) -> list[dict[str, str]]:
    rows, jobs = [], []
    for feature in features:
        title, unit, small, large = FEATURES[feature]
        for size in (small, large):
            print(f"{feature.__name__}, {size:,} {unit}", file=sys.stderr)
            work, folder = feature(scratch, size), Path(tempfile.mkdtemp(dir=scratch))
            rows.append(row := {"Feature": title, "Size": f"{size:,} {unit}"})
            (design := folder / "design.toml").write_text(tomli_w.dumps(work.design or {}))
            if size == small:
                work.function(folder / "warm-up")
            if "function" in through:
                row["Function"] = duration(best_seconds(partial(work.function, folder / "function"), 1))
            if "command" in through:
                paths = {"DESIGN": design, "OUT": folder / "command"}
                seconds, peaks = zip(*(run(command_line(own, paths)) for own in work.commands), strict=True)
                row |= {"Command": duration(sum(seconds)), "Peak memory": f"{max(peaks) / 1e9:.2f} GB"}
            # A small job is all start-up, which one of them shows.
            if "job" in through and work.design and (size == large or not jobs):
                jobs.append((row, design, folder / "job"))
    if jobs:
        # Last, since an idle head would slow the others.
        with ray_head() as submit:
            for row, design, out in jobs:
                row["Ray job"] = duration(submit("jobs/run.py", design, "--out", out))
            rows.append({"Feature": "Python doing nothing", "Ray job": duration(submit("-c", "pass"))})
    return rows


def command_line(arguments: str, paths: dict[str, Path]) -> list[str]:
    return [sys.executable, "-m", "study", *Template(arguments).substitute(paths).split()]


def main() -> None:
    named, ways = {feature.__name__: feature for feature in FEATURES}, ["function", "command", "job"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("features", nargs="*", default=list(named), help=", ".join(named))
    parser.add_argument("--through", nargs="+", choices=ways, default=ways)
    options = parser.parse_args()
    if unknown := set(options.features) - set(named):
        parser.error(f"unknown feature {unknown.pop()}: choose from {', '.join(named)}")
    with tempfile.TemporaryDirectory() as scratch:
        rows = measure([named[name] for name in options.features], options.through, Path(scratch))
    columns = ["Feature", "Size", "Function", "Command", "Ray job", "Peak memory"]
    print(f"| {' | '.join(columns)} |\n|---|---|--:|--:|--:|--:|")
    for row in rows:
        print(f"| {' | '.join(row.get(column, '') for column in columns)} |")


if __name__ == "__main__":
    main()
