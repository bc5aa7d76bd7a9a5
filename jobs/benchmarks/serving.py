"""The `study top` and `study update` commands on a saved `counts` of many events.

Run `python -m jobs.benchmarks.serving [EVENTS] [CHECKOUT ...]`. Each other checkout is timed beside this one,
on a file that it wrote itself.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import polars as pl

from jobs.benchmarks.reading import write_stream

# The time of an answer does not depend on how many of the events were fitted on.
FITTED_EVENTS = 20_000


def run(checkout: Path, folder: str, *arguments: str) -> str:
    """The command's seconds on the clock and on the CPU."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), perf_counter()
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-m", "study", *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{perf_counter() - start:.1f} s ({cpu:.1f} CPU)"


def main(events: int, checkouts: list[Path]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_stream(Path(folder, "all.csv"), events, "")
        stream = pl.read_csv(Path(folder, "all.csv"))
        stream[:FITTED_EVENTS].write_csv(Path(folder, "first.csv"))
        stream[FITTED_EVENTS:].write_csv(Path(folder, "rest.csv"))
        stream[-1:].with_columns(dst=-1, time=pl.col("time") + 1).write_csv(Path(folder, "new.csv"))
        top = ("top", "saved", str(stream["src"][0]))
        for checkout in checkouts:
            run(
                checkout,
                folder,
                "train",
                "first.csv",
                "--save",
                "saved",
                "--replace",
                "--negatives",
                "uniform:20",
            )
            run(checkout, folder, *top)  # Compiles the kernels.
            run(checkout, folder, "update", "saved", "rest.csv")
            print(f"{checkout}: {events:,} events in {Path(folder, 'saved').stat().st_size / 1e6:,.0f} MB")
            print("  top:", run(checkout, folder, *top))
            print("  update with a new id:", run(checkout, folder, "update", "saved", "new.csv"))
            print("  top after it:", run(checkout, folder, *top), flush=True)


if __name__ == "__main__":
    count, *others = sys.argv[1:] or ["10000000"]
    main(int(count), [Path(__file__).parents[2], *(Path(other).resolve() for other in others)])
