import json
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from click.testing import CliRunner

import study
from study.cli.app import app
from study.prediction.registry import make_predictor
from study.scoring.blocks import time_blocks
from study.scoring.scorer import score_queries
from study.streams.events import Events, Split
from study.streams.negatives import chunks
from study.streams.splits import split_events

HEURISTICS = {rule: f"heuristic(rule='{rule}')" for rule in ("LP", "LP,GP", "GR")}


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    src = rng.integers(0, 30, 2000)
    dst = (src + rng.geometric(0.4, 2000)) % 30
    return Events.from_codes(src, dst, np.sort(rng.integers(0, 700, 2000)), 30)


def test_a_paired_error_is_statsmodels_clustered_one(events):
    names = [HEURISTICS["GR"], HEURISTICS["LP"]]
    behind, best = study.compare(study.evaluate(events, name) for name in names)
    test = chunks(
        events, split_events(events), "test", schedule="strict", negatives="historical:1000", seed=0
    )
    rows = score_queries({name: make_predictor(name) for name in names}, events, test, ties="midrank")
    gaps = rows[names[0]]["reciprocal_rank"] - rows[names[1]]["reciprocal_rank"]
    groups = time_blocks(events.time[rows[names[0]]["query"]])
    fit = sm.OLS(gaps, np.ones(len(gaps))).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert (behind.difference, behind.difference_se) == pytest.approx((fit.params[0], fit.bse[0]))
    assert (behind.best, behind.tie, behind.is_best) == (names[1], False, False)
    assert (best.is_best, best.tie, best.difference) == (True, False, 0)


def test_the_luck_of_a_fit_counts_towards_a_tie(events):
    steady = study.evaluate(events, "edgebank", runs=3)

    def moved(*shifts):
        runs = [
            replace(run, block_mrr=[mrr + shift for mrr in run.block_mrr])
            for run, shift in zip(steady.runs, shifts, strict=True)
        ]
        return study.compare([steady, replace(steady, mrr=steady.mrr + np.mean(shifts), runs=runs)])[1]

    assert not moved(-0.01, -0.01, -0.01).tie
    lucky = moved(-0.04, -0.01, 0.02)
    assert lucky.tie and lucky.difference_se == pytest.approx(0.03 / np.sqrt(3))


@pytest.mark.parametrize("options", [{"seed": 1}, {"runs": 2}, {"schedule": "event"}, {"negatives": "all"}])
def test_results_on_other_queries_are_not_compared(events, options):
    with pytest.raises(study.StudyError, match="differ in"):
        study.compare([study.evaluate(events, "edgebank"), study.evaluate(events, "edgebank", **options)])


def test_one_block_gives_no_error_and_no_winner(events):
    events = replace(events, time=events.time.clip(max=events.time[1700]))
    events = replace(events, official_split=Split(1400, 1700))
    results = [study.evaluate(events, name) for name in HEURISTICS.values()]
    assert results[0].to_dict()["mrr_se"] is results[0].to_dict()["runs"][0]["mrr_se"] is None
    assert all(row.tie != row.is_best for row in study.compare(results))


def test_the_command_names_ties_and_records_its_rules(events, tmp_path):
    events.to_frame().write_csv(tmp_path / "events.csv")
    options = [word for name in HEURISTICS.values() for word in ("--predictor", name)]
    arguments = ["evaluate", str(tmp_path / "events.csv"), *options]
    rows = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    best = max(rows, key=lambda row: row["mrr"])
    assert [row["difference"] for row in rows] == [row["mrr"] - best["mrr"] for row in rows]
    assert [row["tie"] or row["is_best"] for row in rows] == [True, True, False]
    assert {(row["best"], row["pool"], row["ties"]) for row in rows} == {
        (best["predictor"], "nodes", "midrank")
    }
    text = CliRunner().invoke(app, arguments).stdout
    assert "standard error over 20 blocks of time" in text and "a tie" in text.splitlines()[-2]
    difference, error = (f"{100 * rows[2][key]:.2f}" for key in ("difference", "difference_se"))
    assert text.splitlines()[-1].split() == [HEURISTICS["GR"], difference, "±", error, "behind"]
