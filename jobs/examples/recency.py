"""A small predictor of one's own: `study evaluate DATA --predictor jobs.examples.recency:Recency`."""

from collections import defaultdict

import numpy as np


class Recency:
    """Prefers whom the source met last, and otherwise popular destinations."""

    def __init__(self, popularity_weight=0.01):
        self.popularity_weight = popularity_weight

    def fit(self, train):
        self.mean_gap = train.time[-1] / len(train.time)
        self.last_met = defaultdict(dict)
        self.visits = np.zeros(train.nodes)
        self.update(train.src, train.dst, train.time)

    def score(self, src, time, candidates):
        met = self.last_met[src]
        ages = time - np.array([met.get(node, -np.inf) for node in candidates.tolist()])
        popularity = self.visits[candidates] / (1 + self.visits[candidates].sum())
        return 1 / np.log(np.e + ages / self.mean_gap) + self.popularity_weight * popularity

    def update(self, src, dst, time):
        np.add.at(self.visits, dst, 1)
        for source, node, when in zip(src.tolist(), dst.tolist(), time.tolist(), strict=True):
            self.last_met[source][node] = when
