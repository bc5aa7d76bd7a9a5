"""Time each piece of work beside its best peer, and print the table of docs/speed.md.

python jobs/benchmark.py                       # everything
python jobs/benchmark.py estimation reading    # some areas

It needs the `peers` extra, and the ranking area needs wikipedia.csv in the folder STUDY_DATA.
"""

import importlib
import multiprocessing
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from jobs.benchmarks.timing import Row, duration

AREAS = ("estimation", "ranking", "reading", "whole_study")


def measure(area: str) -> list[Row]:
    return importlib.import_module(f"jobs.benchmarks.{area}").rows()


def main(areas: list[str]) -> None:
    if unknown := set(areas) - set(AREAS):
        raise SystemExit(f"unknown area {unknown.pop()!r}: use {', '.join(AREAS)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Peer | Ours | Peer's | Ratio |\n|---|---|--:|--:|--:|")
    for area in areas or AREAS:
        # A fresh process each, so that no area inherits another's threads or memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            for row in process.submit(measure, area).result():
                times = f"{duration(row.our_seconds)} | {duration(row.peer_seconds)}"
                print(f"| {row.work} | {row.peer} | {times} | {row.ratio:.3g}x |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
