"""An event mechanism of one's own: a source goes back to its last destination, or picks one by popularity.

In a design: mechanism = "jobs.examples.sticky:sticky"
"""

import numpy as np
import polars as pl


def sticky(rng, nodes=30, events=3000, stay=0.5):
    return Sticky(rng.dirichlet(np.ones(nodes)), events, stay)


class Sticky:
    def __init__(self, popularity, events, stay):
        self.popularity, self.events, self.stay = popularity, events, stay
        self.nodes = len(popularity)

    def simulate(self, rng):
        nodes, last = self.nodes, {}
        src, dst = rng.integers(nodes, size=self.events), rng.choice(nodes, self.events, p=self.popularity)
        for event, source in enumerate(src):
            if source in last and rng.random() < self.stay:
                dst[event] = last[source]
            last[source] = dst[event]
        return pl.DataFrame({"src": src, "dst": dst, "time": np.arange(self.events)})

    def oracle(self):
        return Oracle(self.popularity, self.stay)


class Oracle:
    def __init__(self, popularity, stay):
        self.popularity, self.stay, self.last = popularity, stay, {}

    def fit(self, train):
        self.update(train.src, train.dst, train.time)

    def score(self, src, time, candidates):
        stay = self.stay if src in self.last else 0
        return np.log((1 - stay) * self.popularity[candidates] + stay * (candidates == self.last.get(src)))

    def update(self, src, dst, time):
        self.last.update(zip(src.tolist(), dst.tolist(), strict=True))
