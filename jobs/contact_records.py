"""Made-up contacts with a known rhythm and known effects, for checking `study fit`. Times are in minutes."""

import heapq
import math
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
import polars as pl

DAY = 1440
RHYTHMS = ("flat", "daily", "school", "shocks")


def levels(rhythm: str, days: int, rng: np.random.Generator) -> np.ndarray:
    """The factor on every edge's rate of starting in each minute, with a mean of 1."""
    minute = np.arange(days * DAY) % DAY
    level = np.ones(len(minute))
    if rhythm == "daily":
        level += np.sin(2 * np.pi * minute / DAY)
    elif rhythm == "school":
        # Nine hours and then an unobserved night, with 100 minutes of breaks at ten times the rate.
        breaks = sum(
            (minute >= first) & (minute < last) for first, last in ((120, 140), (240, 300), (420, 440))
        )
        level = (minute < 540) + 9.0 * breaks
    elif rhythm == "shocks":
        # About six a day, each twenty times the rate for some ten minutes.
        for first in rng.integers(len(minute), size=6 * days):
            level[first : first + math.ceil(rng.exponential(10))] = 20
    return level / level.mean()


@dataclass(frozen=True)
class Truth:
    """Logs of factors on the rates: `links[parent, child]` on starts, and `effects[name, change]`."""

    links: dict[tuple[int, int], float] = field(default_factory=dict)
    effects: dict[tuple[str, str], float] = field(default_factory=dict)


def pairs_of(edges: int) -> list[tuple[int, int]]:
    """The first edges of a complete graph, which so has many triangles."""
    return sorted(sorted(combinations(range(edges + 1), 2), key=max)[:edges])


def simulate_contacts(
    rhythm: str, seed: int, truth: Truth, *, edges: int = 20, days: int = 30, starts_a_day: float = 40
) -> pl.DataFrame:
    """Contacts of about a minute, by thinning. A node's group is whether it is odd."""
    rng, pairs = np.random.default_rng(seed), pairs_of(edges)
    clock = np.append(0, levels(rhythm, days, rng).cumsum())
    partners: list[set[int]] = [set() for _ in range(max(map(max, pairs)) + 1)]
    parents = [
        [(pairs[j], theta) for (j, i), theta in truth.links.items() if i == child] for child in range(edges)
    ]
    start_ceiling, end_ceiling = (
        sum(max(size, 0) for (_, kind), size in truth.effects.items() if kind == change)
        for change in ("start", "end")
    )
    ceilings = [start_ceiling + sum(max(theta, 0) for _, theta in own) for own in parents]

    def log_factor(u: int, v: int, change: str) -> float:
        at_u, at_v = partners[u] - {v}, partners[v] - {u}
        holds = {"shared_partner": at_u & at_v, "busy_end": at_u or at_v, "same_group": u % 2 == v % 2}
        return sum(size for (name, kind), size in truth.effects.items() if kind == change and holds[name])

    counts = rng.poisson(starts_a_day * days * np.exp(ceilings))
    times = np.interp(np.sort(rng.uniform(0, clock[-1], counts.sum())), clock, np.arange(len(clock)))
    candidates = rng.permutation(np.repeat(np.arange(edges), counts))
    endings: list[tuple[float, int, int, float]] = []
    rows = []
    for now, edge in [*zip(times.tolist(), candidates.tolist(), strict=True), (math.inf, -1)]:
        while endings and endings[0][0] < now:
            end, u, v, start = heapq.heappop(endings)
            if rng.random() < math.exp(log_factor(u, v, "end") - end_ceiling):
                partners[u].remove(v)
                partners[v].remove(u)
                rows.append((u, v, start, end))
            else:
                heapq.heappush(endings, (end + rng.exponential(math.exp(-end_ceiling)), u, v, start))
        u, v = pairs[edge]
        if edge >= 0 and v not in partners[u]:
            linked = sum(theta for (x, y), theta in parents[edge] if y in partners[x])
            if rng.random() < math.exp(log_factor(u, v, "start") + linked - ceilings[edge]):
                partners[u].add(v)
                partners[v].add(u)
                heapq.heappush(endings, (now + rng.exponential(math.exp(-end_ceiling)), u, v, now))
    frame = pl.DataFrame(rows, ["u", "v", "start", "end"], orient="row")
    group = {
        f"{end}_group": pl.when(pl.col(end) % 2 == 1).then(pl.lit("odd")).otherwise(pl.lit("even"))
        for end in "uv"
    }
    return frame.with_columns(**group)
