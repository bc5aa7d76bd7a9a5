import csv
import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

import study
from study.cli.app import app
from study.influence.observed import fit_mechanism
from study.influence.timeline import Timeline
from study.report.influence import draw_influence

MODEL = study.sample_model(4, p=0.25, sigma=1.5, seed=1)


def run(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)], catch_exceptions=False)


def contacts(times):
    """Intervals of edges (0, 1), (0, 2), ... from each one's alternating starts and ends."""
    frames = (pl.DataFrame({"u": 0, "v": v, "start": t[::2], "end": t[1::2]}) for v, t in enumerate(times, 1))
    return pl.concat(frames)


def bursts(rng):
    """Short contacts, mostly close together, with a long silence now and then."""
    spells = rng.exponential(1, (400, 2))
    spells[:, 0] *= np.where(rng.random(400) < 0.006, 3000, 4)
    return spells.cumsum()


def test_the_command_recovers_theta_and_the_rates_from_exported_intervals(tmp_path):
    study.simulate(MODEL, 10_000).intervals.write_csv(tmp_path / "graph.csv")
    output = run(tmp_path / "graph.csv", "--out", tmp_path / "fit").output
    assert "Fitted 6 of 6 edges" in output
    assert "conditional dependences" in output
    links = pl.read_csv(tmp_path / "fit/influence.csv").sort("parent_u", "parent_v", "child_u", "child_v")
    truth = MODEL.theta[~np.eye(6, dtype=bool)]
    assert ((links["theta"] - truth).abs() < 3.5 * links["standard_error"]).all()
    assert links["standard_error"].mean() < 0.15
    assert links.filter(abs(truth) > 0.5)["selected"].all()
    assert links.filter(truth == 0)["selected"].sum() <= 2
    edges = pl.read_csv(tmp_path / "fit/influence-edges.csv")
    assert ((edges["rate"] - 0.5).abs() < 3.5 * edges["rate_se"]).all()
    held_out = json.loads((tmp_path / "fit/influence.json").read_text())["held_out"]
    assert held_out["gain"] > 5 * held_out["gain_se"] > 0
    assert (tmp_path / "fit/influence.png").read_bytes().startswith(b"\x89PNG")


def test_simultaneous_changes_see_the_state_before_them_and_memory_splits_the_time():
    times = [np.array([2.0, 5.0]), np.array([2.0, 3.0])]
    rows, _ = Timeline.of(times, 0, 9, 1, np.array([2.0])).rows(0, np.array([1]))
    found = {
        (*state, sign): (flips, dwell)
        for state, flips, dwell, sign in zip(rows.states.T, *rows[1:], strict=True)
    }
    # (parent, intercept, changed in the last 2, +1 if off): (flips, time)
    assert found == {
        (0, 1, 0, 1): (1, 4),
        (1, 1, 1, -1): (0, 1),
        (0, 1, 1, -1): (0, 1),
        (0, 1, 0, -1): (1, 1),
        (0, 1, 1, 1): (0, 2),
    }


def test_independent_edges_score_as_two_state_chains():
    times = [np.random.default_rng(seed).exponential([9, 1], (500, 2)).cumsum() for seed in (0, 1)]
    early, late = (Timeline.of(times, *period, 10, np.empty(0)) for period in ((0, 3000), (3000, 4000)))
    score = fit_mechanism(early, np.zeros((2, 2), bool), 1).log_likelihood(late).sum()

    def flips_and_dwell(own, start, end):
        state = np.arange(len(own)) % 2
        spells = np.diff(own.clip(start, end), prepend=start)
        return np.bincount(state, (own > start) & (own < end)), np.bincount(state, spells)

    exact = 0
    for own in times:
        rates, (flips, dwell) = np.divide(*flips_and_dwell(own, 0, 3000)), flips_and_dwell(own, 3000, 4000)
        exact += flips @ np.log(rates) - dwell @ rates
    assert score == pytest.approx(exact, abs=0.01)


def test_neither_row_order_nor_the_clock_matters_with_ties():
    intervals = study.simulate(MODEL, 1500).intervals.with_columns(pl.col("start", "end").floor().cast(int))
    shuffled = intervals.sample(fraction=1, shuffle=True, seed=0).rename({"u": "v", "v": "u"})
    moved = shuffled.with_columns(pl.col("start", "end") * 1000 + 10**17)
    first = study.fit_influence(intervals)
    assert first.links.equals(study.fit_influence(shuffled).links)
    assert_frame_equal(first.links, study.fit_influence(moved).links, rel_tol=1e-4)


def test_bursts_do_not_pass_for_influence_but_a_real_follower_is_found():
    rng = np.random.default_rng(0)
    times = [bursts(rng) for _ in range(16)]
    start, end = times[0].reshape(-1, 2)[::2].T
    onset = rng.uniform(start, end)
    follower = np.column_stack([onset, onset + rng.exponential(0.5, len(onset))]).ravel()
    intervals = contacts([*times, follower])

    def links(**options):
        found = study.fit_influence(intervals, **options).links.filter("selected")
        return found.select("parent_v", "child_v").rows()

    assert links()[0] == (1, 17)
    assert len(links()) <= 2 < len(links(memory=False))


def test_edges_left_out_are_listed_with_the_reason():
    times = [np.arange(count) * 3.0 + shift for count, shift in ((80, 0), (60, 1), (40, 2), (4, 0.5))]
    edges = study.fit_influence(contacts(times), max_edges=2).edges
    assert edges["status"].to_list() == ["ok", "ok", "not among the busiest", "too few changes"]
    assert edges["changes"].to_list() == [78, 60, 40, 4]
    with pytest.raises(study.StudyError, match="--min-changes 60"):
        study.fit_influence(contacts(times), min_changes=70)
    assert study.fit_influence(contacts([t[:10] for t in times]), min_changes=4).held_out is None


@pytest.mark.parametrize("option", [{"min_changes": 0}, {"max_edges": 1000}, {"prior_scale": float("nan")}])
def test_bad_options_are_named(option):
    with pytest.raises(study.StudyError, match=next(iter(option)).replace("_", "-")):
        study.fit_influence("unread.csv", **option)


def test_ids_stay_text_in_a_spreadsheet_and_in_the_picture(tmp_path):
    ids = ["=1+1", r"$\no{$", "007", "Zoë"]
    intervals = study.simulate(MODEL, 500).intervals
    intervals.with_columns(pl.col("u", "v").replace_strict(range(4), ids)).write_csv(tmp_path / "graph.csv")
    run(tmp_path / "graph.csv", "--out", tmp_path)
    for name, columns in (("influence.csv", 4), ("influence-edges.csv", 2)):
        _, *rows = csv.reader((tmp_path / name).read_text(encoding="utf-8").splitlines())
        assert {cell for row in rows for cell in row[:columns]} == {"'=1+1", r"'$\no{$", "'007", "Zoë"}
    links = pl.read_parquet(tmp_path / "influence.parquet")
    assert {*links["parent_u"], *links["parent_v"]} == set(ids)
    long_ids = links.with_columns(pl.col(pl.String) + "@example.org")
    for table, panel in ((links, 0), (long_ids, 2)):
        labels = draw_influence(table).axes[panel].texts
        assert any(ids[1] in label.get_text() for label in labels)
        assert not any(label.get_parse_math() for label in labels)


def test_nothing_but_an_earlier_fit_is_overwritten(tmp_path):
    mine = tmp_path / "influence.csv"
    study.simulate(MODEL, 200).intervals.write_csv(mine)
    before = mine.read_bytes()
    (tmp_path / "copy.csv").write_bytes(before)
    for source, out, cause in (
        (mine, tmp_path, "input"),
        ("copy.csv", tmp_path, "earlier"),
        (mine, mine, "file"),
    ):
        with pytest.raises(study.StudyError, match=cause):
            run(tmp_path / source, "--out", out)
    assert mine.read_bytes() == before
    assert all(run(mine, "--out", tmp_path / "fit").exit_code == 0 for _ in range(2))


@pytest.mark.parametrize(("name", "intervals"), [("Contacts_Hospital.csv", "14,037"), ("calls.csv", "2,625")])
def test_real_data_give_finite_results_and_no_flood_of_links(data, name, intervals):
    result = study.fit_influence(data / name, max_edges=50)
    assert f"{intervals} intervals" in result.reading
    assert result.edges["status"].to_list().count("ok") == 50
    assert result.links["theta"].abs().max() < 8
    assert result.links["standard_error"].is_between(0.05, 6).all(ignore_nulls=False)
    assert result.links["selected"].sum() < 5
    assert 0 < result.held_out.dense_gain_se < 0.1
