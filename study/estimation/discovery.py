"""How well an influence matrix recovers the causal graph."""

import math
from statistics import NormalDist
from typing import Protocol

import numpy as np

from study.arrays import Bools, Floats
from study.compiled import lean
from study.errors import StudyError

FALSE_DISCOVERY_RATE = 0.05
Z_95 = NormalDist().inv_cdf(0.975)
_LEAST_Z = NormalDist().inv_cdf(1 - FALSE_DISCOVERY_RATE / 2)


def select_links(z: Floats) -> Bools:
    """The links that Benjamini-Hochberg selects at 5%, from normal statistics `z[parent, child]`.

    Every pair of different edges counts as a hypothesis, including untested ones, given as NaN or zero.
    That is what pays for having chosen the tested ones by looking at the data.
    """
    hopeful = np.abs(z) >= _LEAST_Z
    np.fill_diagonal(hopeful, False)
    sizes = np.abs(z[hopeful])
    hopeful[hopeful] = sizes >= _least_selected(np.sort(sizes).astype(np.float64), z.size - len(z))
    return hopeful


@lean
def _least_selected(ascending: Floats, hypotheses: int) -> float:
    for index, size in enumerate(ascending):
        if math.erfc(size / math.sqrt(2)) * hypotheses <= FALSE_DISCOVERY_RATE * (len(ascending) - index):
            return size
    return np.inf


def auroc(positives: Floats, negatives: Floats) -> float | None:
    """The chance that a positive outscores a negative, ties counting half. None if either is empty."""
    if not len(positives) or not len(negatives):
        return None
    ordered = np.sort(negatives)
    beaten = ordered.searchsorted(positives, "left") + ordered.searchsorted(positives, "right")
    return int(beaten.sum()) / (2 * len(positives) * len(negatives))


class CausalGraph(Protocol):
    """The truth, as a `study.Model` has it: the links, and the edges whose parents were removed."""

    @property
    def support(self) -> Bools: ...

    @property
    def noisy(self) -> Bools: ...


def discovery_scores(strength: Floats, selected: Bools, model: CausalGraph) -> dict[str, float | int | None]:
    """Score an influence matrix against the true causal graph, over all pairs of different edges.

    Args:
        strength: `strength[parent, child]`. A larger magnitude is more evidence, and NaN is none.
        selected: the links claimed, in the same shape.

    Returns `auroc`, `precision`, `recall`, `false_discovery` (the share of claims that are false, zero if
    there are none), `hamming_distance` (links to add, remove or reverse) and `noise_auroc` (how well an
    edge's strongest incoming link tells edges that have parents from noisy ones). None where undefined.
    """
    truth = model.support.copy()
    if np.shape(strength) != truth.shape or np.shape(selected) != truth.shape:
        raise StudyError(f"an influence matrix must have shape {truth.shape}, one row and column per edge")
    evidence = np.fmax(np.abs(strength), 0.0)
    claimed, absent = np.array(selected, dtype=np.bool_), ~truth
    for matrix in (evidence, claimed, truth, absent):
        np.fill_diagonal(matrix, 0)
    claims, links, hits = (int(np.count_nonzero(marks)) for marks in (claimed, truth, claimed & truth))
    wrong = claimed != truth
    strongest = evidence.max(axis=0)
    return {
        "auroc": auroc(evidence[truth], evidence[absent]),
        "precision": hits / claims if claims else None,
        "recall": hits / links if links else None,
        "false_discovery": (claims - hits) / max(claims, 1),
        "noise_auroc": auroc(strongest[truth.any(axis=0)], strongest[model.noisy]),
        "hamming_distance": int(np.count_nonzero(wrong | wrong.T)) // 2,
    }
