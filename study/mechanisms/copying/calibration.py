"""Keeping a twin from drifting.

Likelihood fits each event given the real past, but a twin lives on its own past, where small errors grow:
it typically spreads over more nodes and pairs than the real stream does. So the twin is drawn a few times,
and in each period the rules that explain the kinds of event it makes too rarely gain weight.
"""

from dataclasses import replace

import numpy as np

from study.arrays import Codes, Floats, Ints
from study.mechanisms.copying.contexts import PERIODS
from study.mechanisms.copying.model import CopyingModel, Mixture
from study.mechanisms.copying.shape import pair_keys, previous

_ROUNDS, _FULL_ROUNDS, _STEP = 8, 4, 1.4
"""After the full rounds the steps shrink, so that the weights follow the drift and not one draw's luck."""
_FIRST_SEED = 2**63
"""Past any seed that a twin's own streams are drawn from."""
_SPARE_NODES = 1.1
"""A trial that ran out of new nodes would show too few arrivals, just where it had made too many."""
_AGE_EDGES = 4 ** np.arange(1, 8)
"""In events."""
_NEVER = len(_AGE_EDGES) + 1
_ARRIVAL = 2 * (_NEVER + 1)
EVENT_KINDS = _ARRIVAL + 1
_PRIOR_EVENTS = 5.0


def event_kinds(src: Codes, dst: Codes) -> tuple[Ints, Ints]:
    """Each event's period and kind as one number, as a choice of source and as one of destination.

    A source's kind is how long ago it last sent. A destination's is how long ago the pair last occurred, or
    for a new pair how long ago the destination last received. A node's first event is a kind of its own.
    """
    pair = _age_classes(pair_keys(src, dst))
    kinds = np.stack(
        [_age_classes(src), np.where(pair < _NEVER, pair, _NEVER + 1 + _age_classes(dst))], axis=1
    )
    ends = np.stack([src, dst], axis=1).ravel()
    first = np.full(ends.max() + 1, len(ends))
    np.minimum.at(first, ends, np.arange(len(ends)))
    kinds.ravel()[first[first < len(ends)]] = _ARRIVAL
    period = np.arange(len(src)) * PERIODS // len(src) * EVENT_KINDS
    return period + kinds[:, 0], period + kinds[:, 1]


def calibrated(model: CopyingModel, real: tuple[Ints, Ints], credits: tuple[Floats, Floats]) -> CopyingModel:
    """`real` is the real stream's `event_kinds`, and `credits` how many of each kind each rule explains."""
    setting, mixtures = model.setting, [model.source, model.destination]
    sources = int(_SPARE_NODES * setting.sources)
    nodes = sources + int(_SPARE_NODES * (setting.nodes - setting.sources))
    roomy, targets = replace(setting, nodes=nodes, sources=sources), [_tally(kinds) for kinds in real]
    for trial in range(_ROUNDS):
        drawn = CopyingModel(roomy, *mixtures).simulate(_FIRST_SEED + trial)
        step = _STEP * min(1, _FULL_ROUNDS / (trial + 1))
        for end, kinds in enumerate(event_kinds(drawn.src, drawn.dst)):
            mixtures[end] = _tilted(mixtures[end], credits[end], step * np.log(targets[end] / _tally(kinds)))
    return CopyingModel(setting, *mixtures)


def _tally(kinds: Ints) -> Floats:
    return np.bincount(kinds, minlength=PERIODS * EVENT_KINDS).astype(np.float64) + _PRIOR_EVENTS


def _tilted(mixture: Mixture, credit: Floats, log_shortfall: Floats) -> Mixture:
    """Each rule's weights in a period move by the mean shortfall of the events that it explains there."""
    pull, explained = (
        own.reshape(PERIODS, EVENT_KINDS, -1).sum(axis=1) for own in (credit * log_shortfall[:, None], credit)
    )
    tilt = np.exp(np.divide(pull, explained, out=np.zeros_like(pull), where=explained > 0))
    weights = (mixture.weights.reshape(-1, *tilt.shape) * tilt).reshape(mixture.weights.shape)
    return Mixture(mixture.rules, weights / weights.sum(axis=1, keepdims=True))


def _age_classes(keys: np.ndarray) -> Ints:
    earlier = previous(keys)
    return np.where(earlier < 0, _NEVER, np.searchsorted(_AGE_EDGES, np.arange(len(keys)) - earlier))
