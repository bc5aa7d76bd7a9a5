"""The copying mechanism's estimator, oracle, report and exports."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import study
from study.cli.app import app
from study.errors import StudyError
from study.mechanisms.copying.mechanism import Copying
from study.mechanisms.copying.weights import covariance, most_likely
from study.mechanisms.protocol import Cell
from study.prediction.registry import make_predictor
from study.report.contents import find, make_plots
from study.report.copying.measures import correlations, key_effects, profile
from study.report.style import render, styled
from study.results.tables import Results
from study.scoring.losses import Distribution
from study.scoring.optimum import fit_and_score
from study.scoring.scorer import walk
from study.sweep.design import load_design

WEIGHTS = {"repeat": 0.3, "reply": 0.2, "popular": 0.15, "sequence": 0.1, "closure": 0.1}


def realised(seed=0, **values):
    mechanism = Copying()
    (point,) = mechanism.points(mechanism.grid(values))
    return mechanism.realise(Cell(seed, point, 0, 0))


def assessed(realisation, name="mle"):
    estimator = Copying.estimators.resolve(name)
    problem = realisation.problem(estimator)
    return realisation.assess(estimator, problem, [problem.fit()])["estimation"][0]


@pytest.fixture
def stored(harness):
    return lambda design, folder: Results.read(harness.store_rows(design, folder))


def printed(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in words else result.stdout


def test_weights_and_bound_are_the_multinomials_where_rules_exclude_each_other():
    chances = np.repeat(np.eye(3), [500, 300, 200], axis=0) * 0.01
    weights = np.array([0.5, 0.3, 0.2])
    np.testing.assert_allclose(most_likely(chances), weights, atol=1e-7)
    np.testing.assert_allclose(
        covariance(chances, weights), (np.diag(weights) - np.outer(weights, weights)) / 1000
    )
    assert np.isinf(covariance(chances[:, [0, 1, 2, 2]], np.full(4, 0.25))).all()


def test_the_maximum_is_that_of_a_long_run_of_em():
    chances = (
        realised(nodes=40, events=1500, **WEIGHTS).problem(Copying.estimators.resolve("mle:all")).chances()
    )
    weights = np.full(8, 1 / 8)
    for _ in range(5000):
        weights *= (chances / (chances @ weights)[:, None]).mean(axis=0)
    np.testing.assert_allclose(most_likely(chances), weights, atol=1e-4)


def test_error_over_bound_is_one():
    rows = pl.DataFrame([assessed(realised(seed, nodes=100, events=2000, **WEIGHTS)) for seed in range(150)])
    for ratio in (rows["squared_error"] / rows["cr_bound"], rows["kl"] * 2000 / 2.5):
        assert abs(ratio.mean() - 1) < 3 * ratio.std() / 150**0.5 < 0.25
    assert rows["covered"].sum() / rows["coefficients"].sum() == pytest.approx(0.95, abs=0.03)
    assert not rows["on_boundary"].any()
    assert assessed(realised(nodes=100, events=2000, **WEIGHTS), "mle:all")["on_boundary"]


def test_rules_that_cannot_be_told_apart_have_no_estimate():
    row = assessed(realised(nodes=2, events=50, repeat=0.5))
    assert row["squared_error"] == row["cr_bound"] == np.inf


def test_an_estimator_of_edges_is_refused(stored, tmp_path):
    design = {"mechanism": "copying", "methods": {"estimators": [lambda states, trials, successes: 0]}}
    with pytest.raises(StudyError, match="fits one edge of a causal graph"):
        stored(design, tmp_path)


@pytest.mark.parametrize("negatives", ["all", "uniform:10"])
def test_the_oracles_entropy_is_its_loss_and_nothing_beats_it(negatives):
    task, excess = realised(nodes=60, events=20_000, **WEIGHTS).task(negatives), []
    for chunk, scores in walk({"": task.oracle}, task.sampler.events, task.sampler.chunks("test", "event")):
        law = Distribution(scores[""], chunk.queries.offsets)
        excess += (-law.log[chunk.positive] - law.entropy).tolist()
    assert abs(np.mean(excess)) < 3 * np.std(excess) / len(excess) ** 0.5
    predictors = {name: make_predictor(name) for name in ("edgebank", "heuristic", "counts")}
    for row in fit_and_score(task, predictors, 0).values():
        assert row["mrr"] < row["best_mrr"] == row["oracle_mrr"]
        assert row["hidden"] == 0 < row["avoidable"] == row["kl"]


def drawn_plots(results):
    with styled():
        return {plot.name: render(plot.draw(), "png") for plot in make_plots(results)["Copying rules"]}


def test_the_profile_shows_what_each_baseline_is_made_for(stored, tmp_path):
    grid = {"nodes": 300, "events": 2000, "rule": ["repeat", "popular"], "weight": [0.0, 0.8]}
    methods = {"estimators": [], "predictors": ["edgebank", "poptrack"], "negatives": "uniform:20"}
    results = stored({"mechanism": "copying", "models": 2, "grid": grid, "methods": methods}, tmp_path)
    shares = {
        row[:3]: row[3] for row in profile(results).select("rule", "weight", "predictor", "share").rows()
    }
    assert shares["repeat", 0.8, "edgebank"] > 0.7 > shares["repeat", 0.8, "poptrack"]
    assert shares["popular", 0.8, "poptrack"] > shares["popular", 0.8, "edgebank"]
    assert shares["repeat", 0.0, "edgebank"] is None
    rows = results.prediction.filter(repeat=0.8, predictor="edgebank")
    learned = 1 - rows["avoidable"].sum() / rows["chance_avoidable"].sum()
    assert shares["repeat", 0.8, "edgebank"] == pytest.approx(learned)
    assert list(drawn_plots(results)) == ["rules-by-predictors"]
    assert any("edgebank learns" in finding.claim for finding in find(results))


def test_the_tradeoffs_direction_is_the_multinomials(stored, tmp_path):
    """With one rule and the uniform draw, the bound is near 2 w (1 - w) / n, while entropy falls with w."""
    for low, sign, word in ((0.05, -1, "holds"), (0.55, 1, "is reversed")):
        grid = {"nodes": 200, "events": 4000, "repeat": low + np.arange(6) * 0.07}
        design = {"mechanism": "copying", "models": 2, "grid": grid, "methods": {"predictors": []}}
        results = stored(design, tmp_path / word)
        assert sign * correlations(results)["correlation"].item() > 0.9
        assert key_effects(results)["tradeoffs"].item() == (sign < 0)
        assert any(finding.claim.startswith(f"The tradeoff {word}") for finding in find(results))
    assert list(drawn_plots(results)) == ["entropy-against-bound"]


@pytest.mark.parametrize("name", ["copying-profile", "copying-tradeoff"])
def test_the_ready_designs_load(name, request):
    assert load_design(request.config.rootpath / "jobs" / f"{name}.toml").layout.family == "copying"


@pytest.mark.parametrize("sources", [0, 10])
def test_an_export_is_scored_and_evaluated_against_one_optimum(tmp_path, sources):
    out, values = tmp_path / "export", {"nodes": 30, "events": 1500, "repeat": 0.5, "sources": sources}
    printed(
        "generate", "--mechanism", "copying", "--out", out, *(f"--set={k}={v}" for k, v in values.items())
    )
    events, _ = study.copying_stream(**values)
    assert pl.read_csv(out / "events.csv")["i"].to_list() == (events.dst + 1).tolist()
    perfect = printed("score", out, out / "truth" / "oracle.csv", "--json")
    assert perfect["avoidable"] == pytest.approx(0, abs=1e-9) and perfect["hidden"] == 0
    (row,) = printed("evaluate", out, "--predictor", "edgebank", "--json")
    assert row["entropy"] == pytest.approx(perfect["entropy"])
    assert row["best_mrr"] == pytest.approx(perfect["best_mrr"], abs=0.02)
    assert row["mrr"] < row["best_mrr"] and 0 < row["avoidable"] < row["chance_avoidable"]
    (short,) = printed("evaluate", out, "--predictor", "edgebank", "--negatives", "uniform:3", "--json")
    assert short["best_mrr"] > row["best_mrr"] + 0.1
    for options in (["--negatives", "historical:10"], ["--schedule", "batch:200"], ["--protocol", "dyglib"]):
        (row,) = printed("evaluate", out, "--predictor", "edgebank", *options, "--json")
        assert row["best_mrr"] is None and row["avoidable"] is None


def test_ties_do_not_put_the_ceiling_below_guessing(tmp_path):
    printed("generate", "--mechanism", "copying", "--out", tmp_path, "--nodes", 11, "--set", "events=20000")
    (row,) = printed("evaluate", tmp_path, "--predictor", "edgebank", "--json")
    assert row["best_mrr"] == pytest.approx(np.mean(1 / np.arange(1, 11)), abs=0.015)
