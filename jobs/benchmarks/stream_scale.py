"""Seconds and peak memory of one whole evaluation on generated streams of growing length.

python -m jobs.benchmarks.stream_scale                    # 5 and 50 million events
python -m jobs.benchmarks.stream_scale --events 1000000 --predictor counts-plus
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import study
from study.cli.progress import progress_bar


def heavy_tailed(count: int, nodes: int) -> study.Events:
    """Both ends drawn independently, the node of rank r in proportion to r^(-2/3).

    Pairs then hardly ever repeat, which is the worst case for the tables' size.
    """
    rng = np.random.default_rng(0)
    src, dst = (
        rng.permutation(nodes).astype(np.int32)[(nodes * rng.random(count) ** 3).astype(np.int32)]
        for _ in range(2)
    )
    return study.Events.from_codes(src, dst, np.cumsum(rng.integers(3, size=count)), nodes)


def measure(count: int, nodes: int, predictor: str) -> tuple[float, float, float]:
    """Seconds, the process's peak gigabytes, and test MRR. Compiling and generating are not timed."""
    study.evaluate(heavy_tailed(5000, 2000), predictor, negatives="uniform:100")
    events = heavy_tailed(count, nodes)
    started = time.perf_counter()
    with progress_bar() as progress:
        mrr = study.evaluate(events, predictor, negatives="uniform:100", progress=progress).mrr
    seconds = time.perf_counter() - started
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return seconds, peak_bytes / 1e9, mrr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, nargs="+", default=[5_000_000, 50_000_000])
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--predictor", default="counts")
    options = parser.parse_args()
    print("| Events | Seconds | Times the first | Peak memory (GB) | Test MRR (%) |\n|---|---|---|---|---|")
    first = None
    for count in options.events:
        # A process of its own, so that the peak is this size's alone.
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
            seconds, peak, mrr = pool.submit(measure, count, options.nodes, options.predictor).result()
        first = first or seconds
        print(
            f"| {count:,} | {seconds:.1f} | {seconds / first:.1f} | {peak:.2f} | {100 * mrr:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
