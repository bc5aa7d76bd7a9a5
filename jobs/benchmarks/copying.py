"""The copying mechanism at scale beside a plain Python loop, and wiki's twin beside evaluating `counts`.

python -m jobs.benchmarks.copying                 # the Python loop on one million events
python -m jobs.benchmarks.copying --whole-loop    # on all ten million, which takes minutes

The last row needs wikipedia.csv in the folder STUDY_DATA. Times are CPU seconds, without compiling.
"""

import math
import os
import random
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import study
from jobs.benchmarks.interfaces import WEIGHTS
from jobs.benchmarks.timing import require_agreement
from study.mechanisms.copying.plain import MEMORIES

NODES, EVENTS = 1_000_000, 10_000_000


def python_loop(count: int) -> tuple[list[int], list[int]]:
    """The same law with lists, dictionaries and the standard library's random numbers."""
    rng = random.Random(0)
    src, dst, times, now = [], [], [], 0.0
    sent, received, followers, partners = (defaultdict(list) for _ in range(4))
    arrivals, seen = rng.sample(range(NODES), NODES), set()

    def copy(entries: list[int], memory: float) -> int:
        if not entries:
            return rng.randrange(NODES)
        if memory == 1:
            return rng.choice(entries)
        return entries[-1 - int(math.log(1 - rng.random(), memory)) % len(entries)]

    def source() -> int:
        share = rng.random()
        if share < 0.7:
            return copy(src, 0.9 if share < 0.3 else 1)
        if share < 0.9:
            return copy(dst, 0.9)
        while share < 0.95 and arrivals:
            if (node := arrivals.pop()) not in seen:
                return node
        return rng.randrange(NODES)

    def proposal(rule: str, u: int) -> int:
        if rule == "closure" and partners[u]:
            return rng.choice(partners[rng.choice(partners[u][-8:])])
        if rule == "sequence" and sent[u]:
            return copy(followers[sent[u][-1]], MEMORIES[rule])
        if rule in ("repeat", "reply"):
            return copy((sent if rule == "repeat" else received)[u], MEMORIES[rule])
        return copy(dst, MEMORIES[rule]) if rule == "popular" else rng.randrange(NODES)

    rules, cumulative = [*WEIGHTS, "uniform"], [*np.cumsum(list(WEIGHTS.values())).tolist(), 1.0]
    for _ in range(count):
        now += max(rng.lognormvariate(0, 1.5), 1e-3)
        u, (rule,) = source(), rng.choices(rules, cum_weights=cumulative)
        v, tries = proposal(rule, u), 1
        while v == u:
            v, tries = proposal(rule if tries < 32 else "uniform", u), tries + 1
        if sent[u]:
            followers[sent[u][-1]].append(v)
        sent[u].append(v)
        received[v].append(u)
        partners[u].append(v)
        partners[v].append(u)
        seen.update((u, v))
        src.append(u)
        dst.append(v)
        times.append(now)
    return src, dst


def ours(count: int, nodes: int = NODES) -> tuple[np.ndarray, np.ndarray]:
    events, _ = study.copying_stream(nodes=nodes, events=count, **WEIGHTS)
    return events.src, events.dst


def cpu_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def measure(generator: Callable[[int], tuple], count: int) -> tuple[float, float, np.ndarray]:
    """Seconds, the process's peak gigabytes, and the stream's distinct sources, destinations and pairs."""
    ours(100, nodes=10)
    kept = {}
    seconds = cpu_seconds(lambda: kept.update(ends=generator(count)), 3 if generator is ours else 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    src, dst = (np.array(own, np.int64) for own in kept["ends"])
    distinct = [1 + np.count_nonzero(np.diff(np.sort(own))) for own in (src, dst, src * NODES + dst)]
    return seconds, peak / 1e9, np.array(distinct)


def alone(generator: Callable[[int], tuple], count: int) -> tuple[float, float, np.ndarray]:
    """In a process of its own, so that the peak is this work's."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(measure, generator, count).result()


def main() -> None:
    print("| Work | Measured | Target |\n|---|---|---|")
    (tenth, _, tenth_shape), (seconds, peak, shape) = alone(ours, EVENTS // 10), alone(ours, EVENTS)
    print(f"| 10 million events on a million nodes | {seconds:.2f} s, {peak:.2f} GB | 4 GB |")
    print(
        f"| Over one million events ({tenth:.3f} s) | {seconds / tenth:.1f} times | at most 13 |", flush=True
    )
    whole = "--whole-loop" in sys.argv
    count, quick, shape = (EVENTS, seconds, shape) if whole else (EVENTS // 10, tenth, tenth_shape)
    slow, _, slow_shape = alone(python_loop, count)
    require_agreement(np.allclose(shape, slow_shape, rtol=0.01), "generating")
    loop = f"a Python loop ({slow:.0f} s for {count:,} events)"
    print(f"| Faster than {loop} | {slow / quick:.0f} times | at least 30 |", flush=True)

    wiki = study.read_events(Path(os.environ["STUDY_DATA"], "wikipedia.csv"))
    twin, counts = (cpu_seconds(lambda own=own: own(wiki), 2) for own in (study.twin, study.evaluate))
    print(f"| Wiki's twin, fitted and drawn | {twin:.2f} s | `counts` on wiki: {counts:.2f} s |")


if __name__ == "__main__":
    main()
