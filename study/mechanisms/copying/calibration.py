"""Keeping a twin from drifting.

Likelihood fits each event given the real past, but a twin lives on its own past, where small errors grow:
it typically spreads over more nodes and pairs than the real stream does. So the twin is drawn a few times,
and in each period the rules that made the kinds of event it has too many of lose weight to the others.
"""

from dataclasses import replace

import numpy as np

from study.arrays import Codes, Ints
from study.mechanisms.copying.contexts import PERIODS
from study.mechanisms.copying.model import CopyingModel, Mixture
from study.mechanisms.copying.shape import pair_keys, previous

_TRIALS, _FULL_TRIALS, _STEP = 8, 4, 1.4
"""After the full trials the steps shrink, so that the weights follow the drift and not one draw's luck."""
_FIRST_SEED = 2**63
"""Past any seed that a twin's own streams are drawn from."""
_SPARE_NODES = 1.1
"""A trial that ran out of new nodes would show too few arrivals, just where it had made too many."""
_AGE_EDGES = 4 ** np.arange(1, 8)
"""In events."""
_NEVER = len(_AGE_EDGES) + 1
_ARRIVAL = 2 * (_NEVER + 1)
_KINDS = _ARRIVAL + 1
_PRIOR_EVENTS = 1.0


def _event_kinds(src: Codes, dst: Codes) -> tuple[Ints, Ints]:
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
    period = np.arange(len(src)) * PERIODS // len(src) * _KINDS
    return period + kinds[:, 0], period + kinds[:, 1]


def calibrated(model: CopyingModel, real_src: Codes, real_dst: Codes) -> CopyingModel:
    setting, mixtures = model.setting, [model.source, model.destination]
    sources = int(_SPARE_NODES * setting.sources)
    nodes = sources + int(_SPARE_NODES * (setting.nodes - setting.sources))
    roomy, real = replace(setting, nodes=nodes, sources=sources), _event_kinds(real_src, real_dst)
    for trial in range(_TRIALS):
        src, dst, made_by = CopyingModel(roomy, *mixtures).draw(_FIRST_SEED + trial)
        step = _STEP * min(1, _FULL_TRIALS / (trial + 1))
        for end, kinds in enumerate(_event_kinds(src, dst)):
            mixtures[end] = _tilted(mixtures[end], real[end], kinds, made_by[end], step)
    return CopyingModel(setting, *mixtures)


def _tilted(mixture: Mixture, real: Ints, drawn: Ints, made_by: np.ndarray, step: float) -> Mixture:
    """In each period, a rule's weights move by the mean log shortfall of the kinds of event that it made."""
    rules, cells = len(mixture.rules), PERIODS * _KINDS
    wanted, got = (np.bincount(kinds, minlength=cells) + _PRIOR_EVENTS for kinds in (real, drawn))
    made = np.bincount(drawn * rules + made_by, minlength=cells * rules).reshape(PERIODS, _KINDS, rules)
    pull = (made * np.log(wanted / got).reshape(PERIODS, _KINDS, 1)).sum(axis=1)
    tilt = np.exp(step * pull / (made.sum(axis=1) + _PRIOR_EVENTS / 2))
    weights = (mixture.weights.reshape(-1, PERIODS, rules) * tilt).reshape(-1, rules)
    return Mixture(mixture.rules, weights / weights.sum(axis=1, keepdims=True))


def _age_classes(keys: np.ndarray) -> Ints:
    earlier = previous(keys)
    return np.where(earlier < 0, _NEVER, np.searchsorted(_AGE_EDGES, np.arange(len(keys)) - earlier))
