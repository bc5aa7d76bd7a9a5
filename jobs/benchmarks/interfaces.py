"""Seconds and peak memory of every command, and seconds of every public function, on small and large inputs.

python -m jobs.benchmarks.interfaces
"""

import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

import psutil
import tomli_w

import study
from jobs.benchmarks.stream_scale import heavy_tailed
from jobs.benchmarks.timing import best_seconds, duration

ESTIMATION = {"methods": {"predictors": []}}
DESIGNS = {
    "many": {"models": 1852, "grid": {"nodes": 3, "horizon": 200}, **ESTIMATION},
    "large": {
        "models": 1,
        "grid": {"nodes": 100, "parents": 3, "sigma": 2, "horizon": 4000},
        "methods": {"estimators": ["sparse"], "predictors": []},
    },
}
JOBS = Path(__file__).resolve().parents[1]
COMMANDS = {
    "--help": "",
    "run --out paper --dry-run": "",
    f"run {JOBS / 'smoke.toml'} --out smoke": "the smoke design",
    "run --out paper": "the paper's design",
    "run many.toml --out many": "100,008 histories of 3 nodes",
    "run large.toml --out large": "100 nodes, 10 million triggers, `sparse`",
    "report smoke": "the smoke study, unchanged",
    "report many": "100,008 histories, unchanged",
    "generate --out small": "5 nodes",
    "generate --out big --nodes 20 --parents 3 --format parquet": "20 nodes, 950,000 triggers",
    "score small small/truth/oracle.csv": "5 nodes",
    "score big big/truth/oracle.parquet": "20 nodes",
    "fit small/intervals.csv": "10 edges",
    "fit big/intervals.parquet --out influence": "100 of 190 edges",
    "evaluate few.csv": "10,000 events",
    "evaluate lots.csv --negatives uniform:100": "a million events",
    "train few.csv --save few.model": "10,000 events",
    "train lots.csv --negatives uniform:100 --save lots.model": "a million events",
    "top few.model 1": "10,000 events",
    "top lots.model 1": "a million events",
}


def run(arguments: str) -> tuple[float, float, float]:
    """Seconds, and peak gigabytes of the command's own process and of all its processes together."""
    started, own, together = time.perf_counter(), 0, 0
    process = psutil.Popen(
        [sys.executable, "-m", "study", *shlex.split(arguments)], stdout=subprocess.DEVNULL
    )
    while True:
        with suppress(psutil.TimeoutExpired):
            # Reading proportional sizes is slow, so it is done less often as the command goes on.
            if process.wait(min(0.2 + (time.perf_counter() - started) / 10, 1)):
                raise SystemExit(f"study {arguments} failed")
            return time.perf_counter() - started, own / 1e9, together / 1e9
        with suppress(psutil.Error):
            sizes = [member.memory_full_info().pss for member in [process, *process.children(recursive=True)]]
            own, together = max(own, sizes[0]), max(together, sum(sizes))


def time_commands() -> None:
    for name, design in DESIGNS.items():
        Path(f"{name}.toml").write_text(tomli_w.dumps(design))
    heavy_tailed(10_000, 300).to_frame().write_csv("few.csv")
    heavy_tailed(1_000_000, 30_000).to_frame().write_csv("lots.csv")
    print("| Command | Input | Time | Own process (GB) | All processes (GB) |\n|---|---|--:|--:|--:|")
    for arguments, size in COMMANDS.items():
        seconds, own, together = run(arguments)
        name = arguments.split()[0] + " --dry-run" * ("--dry-run" in arguments)
        print(f"| `study {name}` | {size} | {duration(seconds)} | {own:.2f} | {together:.2f} |", flush=True)


def time_functions(nodes: int, events: int) -> dict[str, float]:
    model = study.sample_model(nodes, parents=3)
    history, stream = study.simulate(model), heavy_tailed(events, events // 30)
    frame = stream.to_frame()
    calls = {
        "sample_model": lambda: study.sample_model(nodes, parents=3),
        "simulate": lambda: study.simulate(model),
        "History.intervals": lambda: history.intervals,
        "cramer_rao": lambda: study.cramer_rao(model, history),
        **{
            f"estimate, {name}": lambda name=name: study.estimate(history, name)
            for name in ("mle", "firth", "ridge", "intervals", "sparse")
        },
        "read_events, a frame": lambda: study.read_events(frame),
        **{
            f"evaluate, {name}": lambda name=name: study.evaluate(stream, name, negatives="uniform:100")
            for name in ("edgebank", "poptrack", "base3", "heuristic", "counts", "counts-plus")
        },
    }
    return {name: best_seconds(call, 2 if nodes == 5 else 1) for name, call in calls.items()}


if __name__ == "__main__":
    small, large = time_functions(5, 10_000), time_functions(12, 300_000)
    print("| Function | 5 nodes, or 10,000 events | 12 nodes, or 300,000 events |\n|---|--:|--:|")
    for name in small:
        print(f"| {name} | {duration(small[name])} | {duration(large[name])} |")
    print()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        time_commands()
