"""What is there is found, and nothing else."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import study
from study.influence import effects, newton, selection

MODEL = study.sample_model(4, p=0.25, sigma=1.5, seed=1)


def contacts(times):
    """Intervals of edges (0, 1), (0, 2), ... from each one's alternating starts and ends."""
    frames = (pl.DataFrame({"u": 0, "v": v, "start": t[::2], "end": t[1::2]}) for v, t in enumerate(times, 1))
    return pl.concat(frames)


def bursts(rng):
    """Short contacts, mostly close together, with a long silence now and then."""
    spells = rng.exponential(1, (400, 2))
    spells[:, 0] *= np.where(rng.random(400) < 0.006, 3000, 4)
    return spells.cumsum()


def effect(result, name, change="start"):
    return result.effects.filter(effect=name, change=change).row(0, named=True)


@pytest.mark.parametrize("rhythm", ["flat", "daily", "school", "shocks"])
def test_a_rhythm_passes_for_nothing(calibration, rhythm):
    result = study.fit_influence(calibration.simulate_contacts(rhythm, 0, calibration.Truth(), days=4))
    assert result.steady == (rhythm == "flat")
    assert not result.links["selected"].any()
    assert calibration.covers_zero(result.links) > 0.92
    assert (result.effects["estimate"].abs() < 3.5 * result.effects["standard_error"]).all()
    assert result.held_out.gain == 0 > result.held_out.dense_gain


def test_planted_links_are_found_under_breaks_and_displace_no_others(calibration):
    links = {(0, 5): 3.0, (7, 5): 1.1, (3, 1): -2.0}
    frame = calibration.simulate_contacts(
        "school", 0, calibration.Truth(links), edges=8, days=15, starts_a_day=60
    )
    result = study.fit_influence(frame)
    pairs = result.edges.select("u", "v").rows()
    found = {
        (pairs.index(row[:2]), pairs.index(row[2:4])): row[4:6]
        for row in result.links.filter("selected").rows()
    }
    assert found.keys() == links.keys()
    assert all(abs(theta - links[link]) < 3 * error for link, (theta, error) in found.items())
    assert result.held_out.gain > 3 * result.held_out.gain_se
    night = result.rhythm.filter(pl.col("start") % 1440 > 560, pl.col("end") % 1440 > pl.col("start") % 1440)
    assert night["start_level"].max() == 0 < result.rhythm["start_level"].max() - 5


def test_planted_pooled_effects_are_found_and_the_control_is_not(calibration):
    truth = calibration.Truth(effects=calibration.PLANTED_EFFECTS)
    result = study.fit_influence(calibration.simulate_contacts("shocks", 0, truth, days=8), max_edges=2)
    for key, size in truth.effects.items():
        row = effect(result, *key)
        assert abs(row["estimate"] - size) < 3 * row["standard_error"] < abs(size) * 1.2
    shared = effect(result, "shared_partner")
    assert abs(shared["control"]) < 3 * shared["control_se"]


def test_few_contacts_an_edge_do_not_pass_for_memory(calibration):
    frames = (
        calibration.simulate_contacts("flat", seed, calibration.Truth(), edges=190, days=1, starts_a_day=6)
        for seed in range(6)
    )
    rows = pl.concat(
        effects.pooled_effects(calibration.record_of(frame), None, True).table for frame in frames
    )
    memory = rows.filter(pl.col("effect").str.starts_with("memory"))
    assert abs((memory["estimate"] / memory["standard_error"]).mean()) < 0.45


def test_the_calibration_script_makes_its_tables(calibration, capsys):
    calibration.show("Links", calibration.causal_graphs(2, horizon=300))
    assert capsys.readouterr().out.count(" | 2 | ") >= 2


def test_theta_is_recovered_under_free_levels_too(monkeypatch):
    monkeypatch.setattr(selection, "FEW_EDGES", 0)
    model = study.sample_model(6, p=0.15, sigma=1.5, seed=1)
    result = study.fit_influence(study.simulate(model, 3000).intervals)
    links = result.links.sort("parent_u", "parent_v", "child_u", "child_v")
    truth = model.theta[~np.eye(15, dtype=bool)]
    assert not result.steady
    assert ((links["low"] < truth) & (links["high"] > truth)).mean() > 0.9
    assert np.corrcoef(links["theta"], truth)[0, 1] > 0.9


def test_neither_row_order_nor_the_clock_matters_with_ties():
    intervals = study.simulate(MODEL, 1500).intervals.with_columns(pl.col("start", "end").floor().cast(int))
    shuffled = intervals.sample(fraction=1, shuffle=True, seed=0).rename({"u": "v", "v": "u"})
    first = study.fit_influence(intervals)
    for other in (
        shuffled,
        shuffled.with_columns(pl.col("start", "end") * 1000 + 10**17),
        shuffled.with_columns(pl.col("start", "end") / 10 + 1e6),
    ):
        second = study.fit_influence(other)
        assert_frame_equal(first.links, second.links, rel_tol=1e-3, abs_tol=1e-4)
        assert second.effects["estimate"].to_numpy() == pytest.approx(first.effects["estimate"], abs=1e-4)


def test_bursts_do_not_pass_for_influence_but_a_real_follower_is_found(calibration):
    rng = np.random.default_rng(0)
    times = [bursts(rng) for _ in range(16)]
    start, end = times[0].reshape(-1, 2)[::2].T
    onset = rng.uniform(start, end)
    follower = np.column_stack([onset, onset + rng.exponential(0.5, len(onset))]).ravel()
    record = calibration.record_of(contacts([*times, follower]))
    remembering, forgetting = (selection.select(record, memory, 2.5) for memory in (True, False))
    assert remembering.selected[0, 16] and remembering.evidence.z[0, 16] == abs(remembering.evidence.z).max()
    assert remembering.selected.sum() <= 2 < forgetting.selected.sum()


def test_edges_left_out_are_listed_with_the_reason():
    times = [np.arange(count) * 3.0 + shift for count, shift in ((80, 0), (60, 1), (40, 2), (4, 0.5))]
    edges = study.fit_influence(contacts(times), max_edges=2).edges
    assert edges["status"].to_list() == ["ok", "ok", "not among the busiest", "too few changes"]
    assert edges["changes"].to_list() == [78, 60, 40, 4]
    assert edges["pooled_start"].count() == 4
    assert study.fit_influence(contacts([t[:10] for t in times]), min_changes=4).held_out is None


def test_too_few_changes_for_links_leave_the_pooled_effects_and_every_column():
    intervals = study.simulate(MODEL, 200).intervals
    whole = study.fit_influence(intervals, memory=False)
    pooled = study.fit_influence(intervals, memory=False, min_changes=whole.edges["changes"].max())
    assert_frame_equal(pooled.effects, whole.effects)
    assert_frame_equal(pooled.check, whole.check.filter(model="pooled"))
    assert_frame_equal(pooled.links, whole.links.clear())
    assert_frame_equal(pooled.rhythm, whole.rhythm.clear())
    assert pooled.edges.schema == whole.edges.schema and pooled.held_out is None
    assert pooled.edges["status"].to_list() == ["alone with enough changes"] + ["too few changes"] * 5
    with pytest.raises(study.StudyError, match="a single edge"):
        study.fit_influence(intervals.filter(u=0, v=1))


def test_past_the_limit_some_edges_are_pooled_among_all(monkeypatch):
    intervals = study.simulate(MODEL, 500).intervals
    monkeypatch.setattr(effects, "MAX_STEPS", 7 * len(intervals))
    result = study.fit_influence(intervals)
    assert 2 <= result.edges["pooled_start"].count() < 6
    assert effect(result, "shared_partner")["informed"]


def test_a_fit_that_fails_is_recorded_and_selects_nothing(monkeypatch):
    monkeypatch.setattr(newton, "MAX_STEPS", 0)
    result = study.fit_influence(study.simulate(MODEL, 500).intervals)
    assert set(result.edges["status"]) == {"unconverged"}
    assert (
        result.links["theta"].count()
        == result.effects["estimate"].count()
        == result.links["selected"].sum()
        == 0
    )
    assert result.held_out is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(6))
def test_tiny_and_lockstep_records_give_finite_results(seed):
    rng = np.random.default_rng(seed)
    times = [np.sort(rng.choice(rng.integers(14, 40), 12, replace=False)) for _ in range(rng.integers(2, 5))]
    result = study.fit_influence(
        contacts(times[:1] * 3 if seed < 2 else times), min_changes=4, memory=seed % 2 == 0
    )
    assert result.links["standard_error"].is_finite().all(ignore_nulls=False)
    assert result.effects["estimate"].is_finite().all(ignore_nulls=False)
    assert not result.links["selected"].any()


def test_the_hospital_has_a_shared_partner_effect_and_no_flood_of_links(data):
    result = study.fit_influence(data / "Contacts_Hospital.csv", max_edges=50)
    shared = effect(result, "shared_partner")
    assert shared["low"] > 1 > 0.4 > shared["control"]
    assert effect(result, "same_group")["low"] > 0
    assert result.edges["pooled_start"].count() == 1139
    assert result.links["selected"].sum() < 5
    assert result.rhythm["start_level"].mean() == pytest.approx(1, abs=0.3)
