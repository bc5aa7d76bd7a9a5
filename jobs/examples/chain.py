"""A mechanism of one's own with a hand-made theta: each edge drives the next.

In a design: mechanism = "jobs.examples.chain:chain"
"""

import numpy as np

import study


def chain(rng, nodes=4, strength=2.0):
    edges = nodes * (nodes - 1) // 2
    signs = rng.choice([-1, 1], edges - 1)
    return study.Model(nodes, np.diag(strength * signs, k=1), rate=0.5)
