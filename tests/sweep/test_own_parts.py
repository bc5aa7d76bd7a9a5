"""Users' own estimators, mechanisms and predictors, by name and as a notebook's objects."""

import importlib
import json
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

import study
from jobs.examples.chain import chain
from jobs.examples.recency import Recency
from jobs.examples.sticky import Oracle, Sticky, sticky
from study.cli.app import app
from study.prediction.registry import PREDICTOR
from study.sweep.cluster import check_sendable, users_modules
from study.sweep.design import load_design

ROOT = Path(__file__).parents[2]
SMALL = {"nodes": 4, "p": 0.5, "sigma": 1, "horizon": 1000}


def scikit_learn(states, trials, successes):
    weights, outcome = np.concatenate([successes, trials - successes]), np.repeat([1, 0], len(trials))
    solver = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    return solver.fit(np.vstack([states, states]), outcome, weights).coef_[0]


def gives_up(states, trials, successes):
    return np.full(states.shape[1], np.nan)


@pytest.mark.parametrize(
    "source",
    [
        "counts(depth=3, backoff=marginal)",
        " counts (backoff = 'marginal',depth=3) ",
        {"name": "counts", "depth": np.int64(3), "backoff": "marginal"},
    ],
)
def test_settings_are_the_same_however_they_are_written(source):
    part = PREDICTOR.resolve(source)
    assert part.label == "counts(backoff='marginal', depth=3)"
    assert PREDICTOR.resolve(part.as_design()) == part


@pytest.mark.parametrize(
    "text", ["counts(3)", "counts(depth=print(1))", "counts(depth=1", "counts(a=1)(b=2)"]
)
def test_nothing_in_a_setting_is_run(text):
    with pytest.raises(study.StudyError, match="cannot read the settings"):
        PREDICTOR.resolve(text)


def test_an_own_estimator_gets_the_columns_of_a_built_in_one(harness):
    methods = {"estimators": ["mle", scikit_learn, gives_up, "ridge(scale=0.01)"], "predictors": []}
    rows = harness.without_ray({"models": 2, "grid": SMALL, "methods": methods}, "estimation")
    mle, own, failed, ridge = (
        rows.filter(pl.col("estimator").str.contains(name)).drop("estimator")
        for name in ("^mle", "scikit_learn", "gives_up", "ridge")
    )
    assert_frame_equal(own, mle, rel_tol=1e-4)
    assert failed["squared_error"].is_infinite().all()
    assert failed["cr_bound"].equals(mle["cr_bound"])
    assert (ridge["squared_error"] > 5 * mle["squared_error"]).all()


def test_a_theta_of_ones_own_is_the_same_as_a_setting_and_as_a_model(harness):
    theta = [[0, 2, 0], [0, 0, -1], [0, 0, 0]]
    for mechanism in ({"name": "causal", "theta": theta}, study.Model(3, theta)):
        design = {"models": 1, "replicates": 40, "mechanism": mechanism, "methods": {"predictors": []}}
        rows = harness.without_ray({**design, "grid": {"horizon": 2000}}, "estimation")
        information = 2000 * study.stationary(study.Model(3, theta)).information
        assert rows["cr_bound"].mean() == pytest.approx(
            np.linalg.inv(information).trace(0, 1, 2).sum(), rel=0.05
        )


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_an_event_mechanisms_oracle_sees_its_own_ids_and_nothing_is_hidden(harness):
    def shifted(rng, stay=0.5):
        """Node 0 never occurs, so the ids are not the codes."""
        return Sticky(np.array([0, 0.1, 0.2, 0.7]), 3000, stay)

    design = {"models": 1, "mechanism": shifted, "grid": {"stay": 0}, "methods": {"predictors": "poptrack"}}
    (row,) = harness.without_ray(design, "prediction").rows(named=True)
    assert row["entropy"] == pytest.approx(-sum(p * np.log(p) for p in (0.1, 0.2, 0.7)))
    assert (row["hidden"], row["best_mrr"], row["avoidable"]) == (0, row["oracle_mrr"], row["kl"])
    assert row["mrr"] == pytest.approx(row["oracle_mrr"], abs=0.01)


def test_uniform_negatives_restrict_the_lists(harness):
    methods = {"predictors": "edgebank", "negatives": "uniform:4"}
    design = {"models": 1, "mechanism": sticky, "grid": {"events": 500}, "methods": methods}
    (row,) = harness.without_ray(design, "prediction").rows(named=True)
    assert row["chance_kl"] + row["entropy"] == pytest.approx(np.log(5))


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (
            {"mechanism": sticky, "grid": {"sty": 1}},
            "unknown key grid.sty: the keys here are nodes, events, stay",
        ),
        ({"mechanism": sticky, "methods": {"estimators": "mle"}}, "none applies here"),
        ({"mechanism": sticky, "methods": {"counterfactual": 1}}, "redraws theta"),
        ({"mechanism": lambda rng: 3}, "gave int"),
        ({"mechanism": lambda rng, size: 3}, "grid.size is missing"),
        ({"mechanism": lambda rng, entropy=1: sticky(rng)}, "also a column"),
        ({"methods": {"predictors": [Recency(0.1), Recency(0.2)]}}, "its own `label`"),
        (
            {
                "methods": {
                    "estimators": [partial(gives_up, link=lambda: 1), partial(gives_up, link=lambda: 2)]
                }
            },
            "its own `label`",
        ),
        ({"methods": {"estimators": lambda states, counts: 0}}, "must take the arguments states, trials"),
        ({"methods": {"estimators": Recency()}}, "is no function"),
        ({"mechanism": lambda rng, nodes="few": sticky(rng)}, "grid.nodes must be whole"),
        ({"mechanism": sticky, "grid": {"events": 2**70}}, "64-bit"),
        ({"mechanism": partial(sticky, stay=0.1), "grid": {"stay": 0.2}}, "also a setting"),
        (
            {"mechanism": lambda rng, k=1: sticky(rng) if k > 1 else chain(rng), "grid": {"k": [1, 2]}},
            "gave both",
        ),
        ({"grid": {1: 2}}, "unknown key grid.1"),
        (3, "a TOML file or a dictionary"),
    ],
)
def test_a_wrong_part_is_named_before_anything_runs(design, message, tmp_path):
    with pytest.raises(study.StudyError, match=message):
        study.run_study(design, out=tmp_path / "out", ray=False)
    assert not (tmp_path / "out").exists()


def test_a_design_may_hold_arrays_ranges_paths_and_frames(tmp_path):
    frame = pl.DataFrame({"src": [1, 2], "dst": [2, 1], "time": [0, 1]})
    design = load_design(
        {
            "models": np.int64(2),
            "grid": {
                "nodes": range(3, 5),
                "p": np.linspace(0.5, 1, 2),
                "sigma": (1, 2),
                "rate": pl.Series([1]),
            },
            "methods": {
                "predictors": [partial(Recency, popularity_weight=0.5), {"name": Recency(), "label": "x"}]
            },
            "streams": {"data": [tmp_path / "a.csv", frame], "root": tmp_path},
        }
    )
    assert len(design.points) == 8
    assert [source.label for source in design.streams.data] == ["a.csv", "frame-2"]
    stored = load_design(json.loads(json.dumps(design.resolved())))
    assert [part.label for part in stored.predictors] == [
        "jobs.examples.recency:Recency(popularity_weight=0.5)",
        "x",
    ]
    with pytest.raises(study.StudyError, match="from Python again"):
        stored.predictors[1].load()


def test_the_check_tells_the_three_roles_apart():
    for name, phrase in (
        ("recency:Recency(popularity_weight=0.1)", "one score per candidate"),
        ("least_squares:least_squares", "one finite coefficient per edge"),
        ("chain:chain", "a study.Model"),
        ("sticky:sticky", "equals its entropy"),
    ):
        assert phrase in CliRunner().invoke(app, ["check", f"jobs.examples.{name}"]).output


def test_the_checks_find_faults():
    class Mistaken(Sticky):
        def oracle(self):
            return Oracle(self.popularity, 0.1)

    with pytest.raises(study.StudyError, match="logarithms of the probabilities"):
        study.check_mechanism(lambda rng: Mistaken(np.full(20, 0.05), 2000, 0.7))
    with pytest.raises(study.StudyError, match="all randomness from rng"):
        study.check_mechanism(lambda rng: sticky(np.random.default_rng()))
    with pytest.raises(study.StudyError, match="further from the truth"):
        study.check_estimator(lambda *data: -scikit_learn(*data))
    with pytest.raises(study.StudyError, match=r"returned shape \(\)"):
        study.check_estimator(lambda *data: 1.0)


@pytest.mark.parametrize(
    ("mechanism", "grid", "expected"),
    [
        (lambda rng, **more: chain(rng, **more), {"strength": 1.5}, {"strength": 1.5, "horizon": 10_000.0}),
        (lambda rng, decay=np.inf, horizon=None: chain(rng), {}, {"horizon": 10_000.0}),
        (partial(lambda rng, horizon: chain(rng), horizon=50), {}, {"horizon": 50}),
        (sticky, {"nodes": np.linspace(5, 9, 1), "events": 1e2}, {"nodes": 5, "events": 100, "stay": 0.5}),
    ],
)
def test_a_mechanisms_keywords_become_the_grid(mechanism, grid, expected):
    assert repr(load_design({"mechanism": mechanism, "grid": grid}).points) == repr([expected])


def test_numpy_values_among_the_settings_survive_the_record():
    part = PREDICTOR.resolve(Recency, weights=list(np.linspace(0, 1, 2)))
    assert PREDICTOR.resolve(part.as_design()).settings == {"weights": [0.0, 1.0]}
    assert PREDICTOR.resolve(Recency, dtype=np.dtype("f4")).settings == {"dtype": np.float32}


def test_no_unit_sees_what_another_did_to_an_instance_or_a_setting(harness):
    def doubled(rng, theta):
        theta *= 2
        return study.Model(3, theta)

    class WarmStart:
        def __init__(self):
            self.calls = 0

        def __call__(self, states, trials, successes):
            self.calls += 1
            return np.full(3, float(self.calls))

    class Once(Recency):
        def __init__(self, memory):
            super().__init__()
            assert not memory
            memory.append(self)

    theta = np.diag([1.0, 1.0], k=1)
    design = {"models": 2, "mechanism": partial(doubled, theta=theta), "grid": {"horizon": 300}}
    rows = harness.without_ray(
        {**design, "methods": {"estimators": WarmStart(), "predictors": []}}, "estimation"
    )
    assert rows["squared_error"].to_list() == [((np.arange(1, 4) - np.diag([2, 2], k=1)) ** 2).sum()] * 2
    methods = {"estimators": [], "predictors": partial(Once, memory=[])}
    assert len(harness.without_ray({**design, "methods": methods}, "prediction")) == 2


class Ring:
    """Each source picks one of the next two nodes. Its oracle gives those the two `scores`."""

    # For each of these but the first, subtracting the first and adding it back changes the last digit.
    times = np.concatenate([[2.0**-47], 65 + np.arange(60) + 2.0**-46])

    def __init__(self, *scores):
        self.scores = scores

    def simulate(self, rng):
        src = rng.integers(4, size=len(self.times))
        return pl.DataFrame({"src": src, "dst": (src + rng.integers(1, 3, len(src))) % 4, "time": self.times})

    def oracle(self):
        return self

    def fit(self, train):
        assert np.isin(train.time, self.times).all()

    def score(self, src, time, candidates):
        assert time in self.times
        return np.array([-np.inf, *self.scores, -np.inf])[(candidates - src) % 4]

    def update(self, src, dst, time):
        pass


def test_an_oracle_gets_its_exact_times_and_may_rule_out_only_what_did_not_happen(harness):
    def rows(table, *scores):
        design = {"models": 1, "mechanism": Ring(*scores), "methods": {"predictors": "edgebank"}}
        return harness.without_ray(design, table)

    assert rows("prediction", 0, 0)["entropy"].item() == pytest.approx(np.log(2))
    assert "ruled out what happened" in rows("failures", 0, -np.inf)["error"].item()
    assert "gave NaN" in rows("failures", 0, np.nan)["error"].item()


def test_workers_get_the_modules_that_a_scripts_function_uses(tmp_path, monkeypatch):
    (tmp_path / "own_helper.py").write_text("import own_unused\n\nSIZE = 3")
    (tmp_path / "own_unused.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    script = {"__name__": "__main__", "helper": importlib.import_module("own_helper")}
    try:
        part = PREDICTOR.resolve(eval("lambda: helper.SIZE", script))
        assert users_modules([part]) == {tmp_path / "own_helper.py", tmp_path / "own_unused.py"}
    finally:
        del sys.modules["own_helper"], sys.modules["own_unused"]


def test_a_part_that_cannot_travel_is_named():
    with pytest.raises(study.StudyError, match=r"Recency.* cannot be sent to Ray's workers"):
        check_sendable([PREDICTOR.resolve(Recency, lock=threading.Lock())])


def test_a_model_that_states_its_nodes_is_ranked_among_all_of_them(harness):
    design = {"models": 1, "mechanism": sticky, "grid": {"nodes": 400, "events": 300}}
    (row,) = harness.without_ray({**design, "methods": {"predictors": "edgebank"}}, "prediction").rows(
        named=True
    )
    assert round(np.exp(row["chance_kl"] + row["entropy"])) in (399, 400)
