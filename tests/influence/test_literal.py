"""The sweeps and running totals against tables with a row for every instant and edge."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalPoisson

from study.influence import pooled
from study.influence.design import LinkDesign
from study.influence.effects import spans_of
from study.influence.held_out import log_chances
from study.influence.links import LinkFit
from study.influence.overlaps import overlaps
from study.influence.record import END, START

EDGES = 10


@pytest.fixture(scope="module", params=["exact", "ticks"])
def record(request, calibration):
    frame = calibration.simulate_contacts(
        "flat", 1, calibration.Truth(), edges=EDGES, days=1, starts_a_day=300
    )
    frame = frame.filter(pl.col("end") < 200)
    return calibration.record_of(calibration.on_ticks(frame) if request.param == "ticks" else frame)


def moments(record, kind):
    """At each start or each end: the time, and each edge's state, its age and whether it changes."""
    for time in np.unique([t for own in record.times for t in own[kind::2] if 0 < t < record.end]):
        before = [own[own < time] for own in record.times]
        ages = np.array([time - own[-1] if len(own) else np.inf for own in before])
        yield (
            time,
            np.array([len(own) % 2 for own in before]),
            ages,
            np.array([time in own for own in record.times]),
        )


def surroundings(pairs, edge, on, ages, spans):
    u, v = pairs[edge]
    others = [[k for k, pair in enumerate(pairs) if node in pair and k != edge] for node in (u, v)]
    partners = [{node for k in own if on[k] for node in pairs[k]} - {u, v} for own in others]
    counts = [
        sum(any(on[k] or ages[k] <= span for k in own) for own in others) for span in (0, *spans.activity)
    ]
    ends = [count >= least for count in counts for least in (1, 2)]
    return [bool(partners[0] & partners[1]), *ends, *(ages[edge] <= spans.memory)]


@pytest.mark.filterwarnings("ignore:Dropped .* groups")
@pytest.mark.parametrize("kind", [START, END])
def test_the_pooled_fit_is_the_conditional_logit_of_statsmodels(record, kind, monkeypatch):
    """With one change in each group, its conditional Poisson model is that logit, and much faster."""
    monkeypatch.setattr(pooled, "EFFECT_SCALE", 100.0)
    monkeypatch.setattr(pooled, "EDGE_SCALES", (100.0, 100.0))
    spans, pairs = spans_of(record, kind, memory=True), record.edges.rows()
    spans = type(spans)(spans.activity[0] * np.array([0.2, 0.5]), spans.memory[:2])
    rows, choices = [], itertools.count()
    for _, on, ages, changed in moments(record, kind):
        risky = np.flatnonzero(on == kind)
        table = [[*surroundings(pairs, edge, on, ages, spans), *np.eye(EDGES)[edge, 1:]] for edge in risky]
        for chosen, choice in zip(risky[changed[risky]], choices, strict=False):
            rows += [[edge == chosen, choice, *row] for edge, row in zip(risky, table, strict=True)]
    rows = np.array(rows)
    fit, count = pooled.PooledFit.of(record, np.arange(EDGES), kind, spans), len(spans.effects())
    model = ConditionalPoisson(rows[:, 0], rows[:, 2:], groups=rows[:, 1])
    theirs = model.fit(method="bfgs", gtol=1e-7, maxiter=300, disp=False)
    assert fit.mode.parameters[:count] == pytest.approx(theirs.params[:count], abs=0.01)
    assert fit.mode.likelihood.value == pytest.approx(theirs.llf, abs=1e-3)
    _, errors = fit.estimates(count, np.zeros(count, bool))
    ratios = errors / theirs.bse[:count]
    assert 0.99 < ratios.min() < 1.01
    assert ratios.max() < 1.7


def literal_rates(fit, on, ages, kind):
    own, theta = fit.coefficients
    z = own[1] + (own[2:] * (ages <= fit.design.memory[:, None] + 1e-9)).sum(axis=0) + on @ theta
    sign = 1 - 2 * kind
    return np.exp(own[0]) * expit(sign * z) * (on == kind), sign * expit(-sign * z)


def test_scores_informations_and_held_out_chances_of_every_link(record):
    links = (np.random.default_rng(0).random((EDGES, EDGES)) < 0.4) & ~np.eye(EDGES, dtype=bool)
    fit = LinkFit.of(LinkDesign.of(record, record.memory_spans(), links), False, 2.5)
    score, information, chances = np.zeros((EDGES + 1, EDGES)), np.zeros((EDGES + 1, EDGES)), []
    for kind in (START, END):
        for time, on, ages, changed in moments(record, kind):
            rates, slopes = literal_rates(fit, on, ages, kind)
            shares, changed = rates / rates.sum(), changed & (on == kind)
            score += np.outer([*on, 1], slopes * (changed - changed.sum() * shares))
            information += np.outer([*on, 1], slopes**2 * changed.sum() * shares * (1 - shares))
            chances += [(time, edge, np.log(shares[edge])) for edge in np.flatnonzero(changed) if time > 100]
    scores, informations = overlaps(fit)
    assert scores[-1] == pytest.approx(score, abs=1e-8)
    assert informations[-1] == pytest.approx(information, abs=1e-8)
    (found,) = log_chances(record, 100, fit.design.memory, [fit.coefficients])
    assert found == pytest.approx([chance for *_, chance in sorted(chances)])


def test_independent_steady_edges_are_two_state_chains(record):
    fit = LinkFit.of(LinkDesign.of(record, np.empty(0), np.zeros((EDGES, EDGES), bool)), True, 2.5)
    for own, (log_rate, intercept) in zip(record.times, fit.coefficients.own.T, strict=True):
        kinds = np.arange(len(own) + 1) % 2
        dwell = np.bincount(kinds, np.diff(own, prepend=0, append=record.end))
        exact = np.bincount(kinds[:-1], (own > 0) & (own < record.end)) / dwell
        assert np.exp(log_rate) * expit([intercept, -intercept]) == pytest.approx(exact, rel=0.002)
