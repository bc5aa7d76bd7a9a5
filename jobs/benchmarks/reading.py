"""Reading a large CSV file, with ids mapped to codes.

`python -m jobs.benchmarks.reading` gives the memory and time of opening TGB's negatives.
"""

import multiprocessing
import pickle
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import polars as pl

import study
from jobs.benchmarks.timing import Row, best_seconds, require_agreement
from study.streams.reading.pickles import load_negatives, peak_bytes

EVENTS = 10_000_000
NODES = 1_000_000


def write_stream(path: Path, events: int, prefix: str) -> None:
    """Events with heavy-tailed degrees and Unix times. Each id is `prefix` and a number."""
    rng = np.random.default_rng(0)
    numbers = rng.permutation(NODES)
    src, dst = (numbers[(NODES * rng.random(events) ** 3).astype(np.int64)] for _ in range(2))
    time = 1_600_000_000 + np.cumsum(rng.integers(0, 4, events))
    frame = pl.DataFrame({"src": src, "dst": dst, "time": time})
    frame.with_columns((prefix + pl.col("src", "dst").cast(pl.String)).name.keep()).write_csv(path)


def read_with_pandas(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Both id columns as codes in one id space, shape (2, events), and the times."""
    frame = pd.read_csv(path)
    codes, _ = pd.factorize(pd.concat([frame["src"], frame["dst"]], ignore_index=True))
    return codes.reshape(2, -1), frame["time"].to_numpy()


def compare(path: Path, work: str) -> Row:
    events, (codes, time) = study.read_events(path), read_with_pandas(path)
    theirs = np.empty(events.nodes, np.int64)
    theirs[events.src], theirs[events.dst] = codes
    same_nodes = events.nodes == codes.max() + 1 and np.array_equal(theirs[[events.src, events.dst]], codes)
    require_agreement(same_nodes and np.array_equal(events.time, time), work)
    ours = best_seconds(lambda: study.read_events(path), repeats=3)
    peer = best_seconds(lambda: read_with_pandas(path), repeats=2)
    return Row(work, "pandas read_csv and factorize", ours, peer)


def rows() -> list[Row]:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.csv")
        for kind, prefix in (("integer", ""), ("text", "user")):
            write_stream(path, EVENTS, prefix)
            found.append(compare(path, f"Reading 10 million events from CSV, {kind} ids"))
    return found


def write_negatives(path: Path, lists: int, length: int) -> None:
    """A pickle as TGB writes them, with NumPy's integers as keys."""
    numbers = np.random.default_rng(0).integers(NODES, size=(lists, length))
    keys = zip(*[np.arange(lists)] * 3, strict=True)
    path.write_bytes(
        pickle.dumps(dict(zip(keys, map(np.array, numbers), strict=True)), pickle.HIGHEST_PROTOCOL)
    )


def open_negatives(path: Path, lists: int) -> tuple[float, float]:
    """How many bytes the process's peak grows by (on Linux), and the CPU seconds."""
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, process_time()
    load_negatives(path, *[np.arange(lists)] * 3)
    return 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before), process_time() - start


def print_negatives() -> None:
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        for lists, length in ((300_000, 20), (200_000, 100), (20_000, 1000)):
            path = Path(folder, f"{length}.pkl")
            fresh.submit(write_negatives, path, lists, length).result()
            expected = peak_bytes(path, lists) / lists / 1000
            print(f"{lists:,} lists of {length}, expected peak {expected:.2f} kB a list")
            for load in ("first", "later"):
                peak, seconds = fresh.submit(open_negatives, path, lists).result()
                print(f"  {load} load: {peak / lists / 1000:.2f} kB a list, {seconds:.2f} CPU seconds")


if __name__ == "__main__":
    print_negatives()
