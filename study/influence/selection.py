"""Which links enter the joint model, and whether it needs a rhythm."""

import math
from typing import NamedTuple

import numpy as np

from study.arrays import Bools, Floats
from study.estimation.discovery import select_links
from study.influence.design import LinkDesign
from study.influence.evidence import Evidence
from study.influence.links import LinkFit
from study.influence.record import Record
from study.influence.rhythm import is_steady
from study.progress import Progress, silent

FEW_EDGES = 28
"""Up to here, comparing edges with each other loses so much that constant levels are tried first."""
MAX_ROUNDS = 12
SETTLED = 0.02
"""The share of the links that may still be entering or leaving, being at the threshold."""
MAX_SPELLS, MAX_STATES = 30_000_000, 1_000_000_000
"""Limits on the design's size, which hold down the parents that a child has in the joint model."""


class Selection(NamedTuple):
    fit: LinkFit
    evidence: Evidence
    selected: Bools


def select(
    record: Record, memory: bool, prior_scale: float, stage: str = "", progress: Progress = silent
) -> Selection:
    """Fit the links of a record's edges, and select them at 5% false discoveries.

    Under a rhythm, edges compete for each change, so a true link also depresses its parent's other children.
    The strongest links therefore enter first, and the rest are judged again beside them.
    """
    spans, edges = record.memory_spans() if memory else np.empty(0), len(record.times)
    changes = len(record.changes.time)
    most_parents = max(min(MAX_SPELLS // changes, math.isqrt(2 * MAX_STATES // changes)), 1)
    progress(stage, 0, MAX_ROUNDS)
    if edges <= min(FEW_EDGES, most_parents):
        fit = LinkFit.of(LinkDesign.of(record, spans, ~np.eye(edges, dtype=np.bool_)), True, prior_scale)
        if fit.converged and is_steady(fit):
            progress(stage, MAX_ROUNDS, MAX_ROUNDS)
            return _judged(fit)

    links, dropped = np.zeros((2, edges, edges), np.bool_)
    start = None
    for done in range(1, MAX_ROUNDS + 1):
        found = _judged(LinkFit.of(LinkDesign.of(record, spans, links), False, prior_scale, start))
        strength = np.abs(found.evidence.z)
        # A link leaves only once, which rules out a cycle.
        leaving = links & ~found.selected & ~dropped
        wanted = _strongest((links & ~leaving) | found.selected, strength, most_parents)
        if (wanted != links).sum() <= SETTLED * links.sum():
            break
        waiting = np.where(wanted & ~links, strength, 0)
        rival = np.maximum(waiting.max(axis=0), waiting.max(axis=1, keepdims=True))
        links, dropped = wanted & (links | (waiting >= rival / 2)), dropped | leaving
        start = found.fit.coefficients
        progress(stage, done, MAX_ROUNDS)
    progress(stage, MAX_ROUNDS, MAX_ROUNDS)
    return found


def _judged(fit: LinkFit) -> Selection:
    evidence = Evidence.of(fit)
    return Selection(fit, evidence, select_links(evidence.z) & fit.converged)


def _strongest(links: Bools, strength: Floats, count: int) -> Bools:
    """At most `count` of each child's links."""
    return links & (np.where(links, -strength, np.inf).argsort(axis=0).argsort(axis=0) < count)
