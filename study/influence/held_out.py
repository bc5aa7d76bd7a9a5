"""How the links found in the early changes predict which edge changes in the late ones."""

from dataclasses import dataclass

import numpy as np

from study.arrays import Floats, Ints
from study.compiled import vectorised
from study.influence.design import LinkDesign
from study.influence.links import Coefficients, LinkFit
from study.influence.record import Record, block_ends
from study.influence.selection import Selection
from study.paired import block_error

TRAINING_SHARE = 0.8
HELD_OUT_BLOCKS = 20


@dataclass(frozen=True)
class HeldOut:
    """How the whole procedure, run on the first 80% of the changes, predicts the rest.

    What is scored is which edge changed, given that one started or one ended, so a rhythm earns nothing.

    Attributes:
        edges, links: the edges fitted and the links selected on the early changes.
        changes, blocks: the late changes scored, and the blocks of time that the errors come from.
        independent_log_likelihood: in nats per change, for edges with their own rates and memory alone.
        gain, gain_se: what the selected links add to that, refitted alone, and its standard error.
        dense_gain, dense_gain_se: the same for every link's estimate at once.
    """

    edges: int
    links: int
    changes: int
    blocks: int
    independent_log_likelihood: float
    gain: float
    gain_se: float
    dense_gain: float
    dense_gain_se: float


def training_end(record: Record) -> float:
    """Between two instants, so that no change falls on the border."""
    times = record.changes.time
    last = times[int(TRAINING_SHARE * len(times))]
    return float(last + times[min(times.searchsorted(last, "right"), len(times) - 1)]) / 2


def compare(early: Selection, record: Record) -> HeldOut | None:
    """Score the changes that follow an early fit of the same edges. None if they are few or a fit fails."""
    fit, design = early.fit, early.fit.design
    late = record.changes.counted & (record.changes.time > design.record.end)
    times = record.changes.time[late]
    if len(np.unique(times)) < HELD_OUT_BLOCKS:
        return None
    independent, sparse = (
        fit
        if (links == design.links).all()
        else LinkFit.of(
            LinkDesign.of(design.record, design.memory, links), fit.steady, fit.prior_scale, fit.coefficients
        )
        for links in (np.zeros_like(early.selected), early.selected)
    )
    if not (fit.converged and independent.converged and sparse.converged):
        return None
    own = fit.coefficients.own.copy()
    # A link outside the model was estimated around its parent's mean state.
    own[1] -= ((early.evidence.theta - fit.coefficients.theta) * early.evidence.share).sum(axis=0)
    models = [independent.coefficients, sparse.coefficients, Coefficients(own, early.evidence.theta)]
    block = block_ends(times, HELD_OUT_BLOCKS).searchsorted(times)
    base, *others = (
        np.bincount(block, scores).astype(np.float64)
        for scores in log_chances(record, design.record.end, design.memory, models)
    )
    counts = np.bincount(block)
    gains: list[float] = []
    for other in others:
        gains += [float((other - base).sum() / len(times)), block_error(other - base, counts)]
    sizes = len(record.times), int(early.selected.sum()), len(times), len(counts)
    return HeldOut(*sizes, float(base.sum() / len(times)), *gains)


def log_chances(record: Record, after: float, memory: Floats, models: list[Coefficients]) -> list[Floats]:
    """For each model and each change after a time, the log of its edge's share of the rates at risk."""
    alone, changes = LinkDesign.of(record, memory, np.zeros_like(models[0].theta, np.bool_)), record.changes
    first = changes.time.searchsorted(after, "right")
    time, edge, kind, counted = (column[first:] for column in changes)
    states = np.bincount(changes.edge[:first], minlength=len(record.times)) & 1
    cells = alone.risk.cell[alone.by_time]
    begun = alone.begin[alone.by_time].searchsorted(time)
    chances = []
    for own, theta in models:
        spells = alone.child[cells], alone.kind[cells], np.exp(alone.blocks.logits(own.T.ravel()))[cells]
        parents = np.exp([theta, -theta]), np.exp(states @ theta)
        scratch = np.zeros((3, len(states))), np.empty(len(time))
        chances.append(
            np.log(_shares(time, edge, kind, begun, *spells, np.exp(own[0]), *parents, *scratch)[counted])
        )
    return chances


@vectorised
def _shares(
    time: Floats,
    edge: Ints,
    kind: Ints,
    begun: Ints,
    spell_child: Ints,
    spell_kind: Ints,
    spell_odds: Floats,
    rates: Floats,
    factors: Floats,
    parent_odds: Floats,
    scratch: Floats,
    shares: Floats,
) -> Floats:
    """A child's odds are its own spell's, times a factor for each parent that is on."""
    own_odds, on, current = scratch[0], scratch[1], scratch[2]
    spell, starts, ends = 0, 0.0, 0.0
    for change in range(len(time)):
        if change == 0 or time[change] > time[change - 1]:
            while spell < begun[change]:
                own_odds[spell_child[spell]], on[spell_child[spell]] = spell_odds[spell], spell_kind[spell]
                spell += 1
            starts = ends = 0.0
            for child in range(len(rates)):
                odds = own_odds[child] * parent_odds[child]
                current[child] = rates[child] * (on[child] + (1 - on[child]) * odds) / (1 + odds)
                starts += current[child] * (1 - on[child])
                ends += current[child] * on[child]
        shares[change] = current[edge[change]] / (ends if kind[change] else starts)
        factor = factors[kind[change], edge[change]]
        for child in range(len(rates)):
            parent_odds[child] *= factor[child]
    return shares
