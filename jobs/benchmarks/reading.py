"""Reading a large CSV file, with ids mapped to codes."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import study
from jobs.benchmarks.timing import Row, best_seconds, require_agreement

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
    return Row(work, "pandas read_csv and factorize", ours, peer, target=2)


def rows() -> list[Row]:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.csv")
        for kind, prefix in (("integer", ""), ("text", "user")):
            write_stream(path, EVENTS, prefix)
            found.append(compare(path, f"Reading 10 million events from CSV, {kind} ids"))
    return found
