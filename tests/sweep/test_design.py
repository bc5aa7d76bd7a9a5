import tomllib
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import study
from study.cli.app import app
from study.mechanisms.protocol import Cell
from study.sweep import capacity
from study.sweep.design import load_design
from study.sweep.homes import results_folder

JOBS = Path(__file__).parents[2] / "jobs"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("modles = 3", "unknown key modles"),
        ("[grid]\nsigmas = 1", "unknown key grid.sigmas"),
        ("[grid]\np = [0.5, 1.5]", "grid.p"),
        ("[grid]\np = nan", "grid.p"),
        ("[grid]\np = []", "grid.p"),
        ("[grid]\nsigma = -1", "grid.sigma"),
        ("[grid]\nnodes = 1", "grid.nodes"),
        ("[grid]\nnodes = true", "grid.nodes"),
        ("[grid]\nnodes = 100000", "grid.nodes"),
        ("[grid]\nnodes = 150", "grid.nodes"),
        ("[grid]\nhorizon = 1e12", "grid.horizon"),
        ("[grid]\np = 0.1\nparents = 2", "p or parents"),
        ("[grid]\nparents = 9", "parents"),
        ("models = 10_000_000_000", "models"),
        ("[methods]\nestimators = ['ols']", "methods.estimators"),
        ("[methods]\npredictors = ['count']", "methods.predictors"),
        ("[methods]\npredictors = ['absent_module:Model']", "absent_module"),
        ("[streams]\ndata = 'absent.csv'", "absent.csv"),
        ("[streams]\ndata = 'x.csv'\n[methods]\npredictors = 'edgebank'", "methods run on generated graphs"),
        ("[methods]\npredictors = 'study:Events'", "wrong settings"),
        ("# nothing", "is empty"),
        ("[methods]\npredictors = 'counts(depth=0)'", "depth must be"),
        ("[methods]\npredictors = [{name = 'counts', dept = 2}]", "wrong settings for counts"),
        ("[methods]\nestimators = 'ridge(sale=2)'", "wrong settings for ridge"),
        ("[methods]\nestimators = 'ridge(scale=-1)'", "scale must be a number from"),
        ("[methods]\nestimators = 'ridge:known(scale=wide)'", "scale must be a number"),
        ("[methods]\nestimators = 'intervals(penalty=1)'", "it takes none"),
        ("[methods]\npredictors = 'poptrack(decay=fast)'", "decay must be a number, not 'fast'"),
        ("[methods]\npredictors = [{name = 'base3', top = inf}]", "top must be a number"),
        ("[streams]\ndata = 'x.csv'\nanalyses = 'alpha'\nalphas = 1e12", "alpha must be"),
        ("[methods]\nnegatives = 'historical:10'", "methods.negatives"),
        ("mechanism = 'casual'", "unknown mechanism"),
        ("mechanism = {name = 'causal', theta = [[0, 1], [1, 0]]}", "a row per pair"),
        ("[resources]\nmemory_gb = 1e6\n[methods]\npredictors = 'jobs.examples.recency:Recency'", "GB"),
        ("[resources]\ngpus = 1.5", "resources.gpus: give a whole number"),
        ("mechanism = '__main__:absent'", "run the script or notebook"),
        ("[grid", "not a TOML file"),
    ],
)
def test_a_wrong_design_gets_one_line_and_writes_nothing(tmp_path, text, named):
    (tmp_path / "design.toml").write_text(text)
    with pytest.raises(study.StudyError, match=named) as error:
        study.run_study(tmp_path / "design.toml", out=tmp_path / "out")
    assert "\n" not in str(error.value)
    assert not (tmp_path / "out").exists()


def test_no_design_means_the_papers():
    design = load_design()
    assert design.resolved() == load_design(JOBS / "paper.toml").resolved()
    assert (len(design.points), design.models) == (54, 20)


@pytest.mark.parametrize(
    "path", [*sorted(JOBS.glob("*.toml")), files("study.cli") / "template.toml"], ids=lambda path: path.name
)
def test_ready_designs_survive_being_resolved(path):
    design = load_design(tomllib.loads(path.read_text()))
    assert load_design(design.resolved()).resolved() == design.resolved()


def test_whole_numbers_and_repeats_do_not_make_other_points():
    (point,) = load_design({"grid": {"p": 0.5, "sigma": [1, 1.0], "horizon": 100}}).points
    assert repr(list(point.values())) == repr([5, 20, 0.5, None, 1.0, 100.0, 0.5, 0.0])


def test_horizons_and_replicates_share_theta_but_not_their_draws():
    design = load_design({"grid": {"p": 0.5, "sigma": 1, "horizon": [100, 200]}})
    short, long = design.points

    def history(*identity):
        return design.generation.mechanism.realise(Cell(*identity)).replayed()

    first = history(0, short, 0, 0)
    for other in (history(0, long, 0, 0), history(0, short, 0, 1)):
        assert np.array_equal(first.model.theta, other.model.theta)
        assert not np.array_equal(first.edge[:100], other.edge[:100])
    for other in (history(1, short, 0, 0), history(0, short, 1, 0)):
        assert not np.array_equal(first.model.theta, other.model.theta)


def test_a_job_that_would_lose_its_results_is_refused(monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    for out, uri in (
        ("results", None),
        (tmp_path, "sqlite:///mlflow.db"),
        (tmp_path / "runtime_resources/x", None),
    ):
        with pytest.raises(study.StudyError, match="would be lost"):
            results_folder(out, uri)
    assert results_folder(tmp_path, None) == tmp_path
    assert results_folder("results", "http://127.0.0.1:5000").is_absolute()


def test_init_writes_a_design_that_a_dry_run_sizes(tmp_path, monkeypatch):
    def dry_run(*options):
        return CliRunner().invoke(app, ["run", "design.toml", "--out", "out", "--dry-run", *options]).output

    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(app, ["init"]).exit_code == 0
    assert "exists" in str(CliRunner().invoke(app, ["init"]).exception)
    printed = dry_run("--cpus", "2")
    assert "360 to compute" in printed
    assert "4,500,000" in printed
    assert "on 2 CPUs" in printed
    monkeypatch.setattr(capacity, "machine_memory", lambda: 10**9)
    assert "on 1 CPU" in dry_run("--cpus", "2")
    assert not (tmp_path / "out").exists()
