"""Runs in real MLflow databases. The steps of the logging process are called here, which saves its start."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import study
from study.results.artifacts import fetch_study
from study.results.folder import read_table
from study.results.local_mlflow import local_uri, make_empty
from study.results.store import locked
from study.results.tracking import experiment_for, open_client, study_experiments

RELEASED = Path(__file__).parent / "format-1-streams"
GRID = {"nodes": 3, "p": 0.5, "sigma": 1, "horizon": 200}
SMALL = {"name": "small", "models": 2, "grid": GRID, "methods": {"predictors": []}}
NOTE = {"mlflow.note.content": "Mind the bound.", "stage": "draft"}


def by_name(harness, folder, uri=None):
    runs = harness.runs(folder, uri)
    assert len({run.info.run_name for run in runs}) == len(runs)
    return {run.info.run_name: run for run in runs}


def test_any_keys_and_labels_get_one_run_each_and_users_additions_stay(harness, tmp_path):
    def mechanism(rng, scale=1, kind="a (b)", flag=True):
        return study.sample_model(nodes=3, p=0.5, sigma=float(scale), seed=0)

    def design(scale):
        methods = {
            "estimators": [],
            "predictors": ["counts(depth=3)", {"name": "edgebank", "label": "e" * 300}],
        }
        return {**SMALL, "mechanism": mechanism, "grid": {"scale": scale, "horizon": 200}, "methods": methods}

    harness.log(harness.store_rows(design(1), tmp_path), headline={"gap/counts(depth=3)": 0.25, "old": 1})
    client, before = open_client(local_uri(tmp_path)), by_name(harness, tmp_path)
    assert before["small"].data.metrics["gap/counts_depth_3_"] == 0.25
    first = before["counts(depth=3)"]
    assert first.data.params.items() >= {"scale": "1", "kind": "a (b)", "flag": "True"}.items()
    for key, value in NOTE.items():
        client.set_tag(first.info.run_id, key, value)
    client.log_metric(before["small"].info.run_id, "mine", 7)
    client.update_run(before["small"].info.run_id, name="renamed")

    harness.log(harness.store_rows(design(1.5), tmp_path))
    after = by_name(harness, tmp_path)
    assert len(after) == 5
    assert after["counts(depth=3) scale=1.0"].info.run_id == first.info.run_id
    assert after["counts(depth=3) scale=1.0"].data.tags.items() >= NOTE.items()
    own = read_table(tmp_path, "prediction").filter(scale=1.5, predictor="counts(depth=3)")
    assert after["counts(depth=3) scale=1.5"].data.metrics["mrr_mean"] == pytest.approx(own["mrr"].mean())
    assert after["renamed"].data.metrics["mine"] == 7
    assert str(after["renamed"].data.metrics["old"]) == "nan"


def test_a_copied_folder_shows_its_own_files_and_other_runs_keep_theirs(harness, tmp_path):
    from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

    harness.log(original := harness.store_rows(SMALL, tmp_path / "original"))
    client = open_client(local_uri(original))
    mine = client.create_run(experiment_for(client, "mine", tmp_path / "elsewhere"), run_name="mine")
    client.log_text(mine.info.run_id, "text", "mine.txt")

    copy = shutil.copytree(original, tmp_path / "copy 100% [a]")
    # A process remembers where each run's artifacts are, and a study logs from a new one.
    _artifact_repos_cache.clear()
    harness.log(harness.store_rows({**SMALL, "models": 3}, copy))
    client = open_client(local_uri(copy))
    assert [file.path for file in client.list_artifacts(mine.info.run_id)] == ["mine.txt"]
    assert "elsewhere" in client.get_experiment_by_name("mine").artifact_location
    for folder, rows in ((original, 2), (copy, 3)):
        _artifact_repos_cache.clear()
        fetch_study("small", local_uri(folder), fetched := tmp_path / f"fetched-{rows}")
        assert len(read_table(fetched, "estimation")) == rows


def test_a_run_goes_with_its_rows_and_returns_with_its_notes(harness, tmp_path):
    harness.log(harness.store_rows(SMALL, tmp_path))
    client, runs = open_client(local_uri(tmp_path)), by_name(harness, tmp_path)
    client.set_tag(runs["mle"].info.run_id, "stage", "draft")
    client.log_text(runs["small"].info.run_id, "text", "figures/mine.txt")
    (tmp_path / "estimation.parquet").write_bytes(b"PAR1")
    with locked(tmp_path) as store:
        store.merge()
    harness.log(tmp_path)
    assert [(run.info.run_name, run.info.status) for run in harness.runs(tmp_path)] == [("small", "KILLED")]
    harness.log(harness.store_rows(SMALL, tmp_path))
    assert by_name(harness, tmp_path)["mle"].data.tags["stage"] == "draft"
    assert client.list_artifacts(runs["small"].info.run_id, "figures")


def test_a_users_own_database_is_left_alone(harness, tmp_path):
    make_empty(tmp_path)
    open_client(local_uri(tmp_path)).create_run("0")
    before = (tmp_path / "mlflow.db").read_bytes()
    with pytest.raises(study.StudyError, match=r"mlflow\.db would be overwritten"):
        study.run_study(SMALL, out=tmp_path, ray=False)
    with pytest.raises(study.StudyError, match="is not this study's"):
        harness.log(harness.store_rows(SMALL, tmp_path))
    assert (tmp_path / "mlflow.db").read_bytes() == before


@pytest.mark.parametrize("fault", ["earlier schema", "unknown schema", "truncated", "deleted experiment"])
def test_a_database_that_no_longer_serves_is_brought_up_to_date(harness, tmp_path, fault):
    from alembic import command
    from mlflow.store.db.utils import _get_alembic_config

    harness.log(first := harness.store_rows(SMALL, tmp_path / "first"))
    client, parent = open_client(local_uri(first)), by_name(harness, first)["small"]
    for key, value in NOTE.items():
        client.set_tag(parent.info.run_id, key, value)
    if fault == "deleted experiment":
        client.delete_experiment(parent.info.experiment_id)
    # MLflow checks the schema once for each address.
    folder = shutil.copytree(first, tmp_path / "study")
    if fault == "earlier schema":
        command.downgrade(_get_alembic_config(local_uri(folder)), "-1")
    elif fault == "unknown schema":
        with closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
            database.execute("UPDATE alembic_version SET version_num = 'future'")
    elif fault == "truncated":
        (folder / "mlflow.db").write_bytes((first / "mlflow.db").read_bytes()[:50_000])

    run_id, experiment = harness.log(folder)
    shown = shutil.copytree(folder, tmp_path / "shown")
    runs = by_name(harness, shown)
    assert sorted(runs) == ["mle", "small"]
    assert study_experiments(local_uri(shown)) == [experiment]
    assert (run_id == parent.info.run_id) == (fault == "earlier schema")
    assert (runs["small"].data.tags.items() >= NOTE.items()) == ("schema" in fault)


def test_a_copy_never_replaces_rows_that_it_lacks(harness, tmp_path):
    def design(models, level):
        def constant(states, trials, successes):
            return 0.0 * states[0] + level

        return {**SMALL, "models": models, "methods": {"estimators": ["mle", constant], "predictors": []}}

    def fetched():
        fetch_study("small", uri, folder := Path(tempfile.mkdtemp(dir=tmp_path)))
        return folder

    make_empty(tmp_path)
    uri, folder = local_uri(tmp_path), tmp_path / "study"
    harness.log(harness.store_rows(design(1, 0), folder), uri)
    small = fetched()
    harness.log(harness.store_rows(design(2, 0), folder), uri)
    with pytest.raises(study.StudyError, match="holds 2 rows of this study"):
        harness.log(small, uri)
    whole = fetched()
    assert len(read_table(whole, "estimation")) == 4

    harness.log(harness.store_rows(design(1, 1), folder, changed_code="recompute"), uri)
    with pytest.raises(study.StudyError, match="computed again"):
        harness.log(whole, uri)
    assert read_table(fetched(), "estimation").equals(read_table(folder, "estimation"))

    harness.log(harness.store_rows(SMALL, tmp_path / "other"), uri)
    assert {"small", "mle", "small [other]", "mle [other]"} < by_name(harness, None, uri).keys()


def test_format_1s_runs_are_updated_and_its_artifacts_fetched(harness, tmp_path, monkeypatch):
    """mlflow-runs.json has the parameters and tags that the first release logged for the folder."""
    monkeypatch.chdir(folder := shutil.copytree(RELEASED, tmp_path / "study"))
    make_empty(folder)
    client, ids = open_client(local_uri(folder)), []
    for run in json.loads((folder / "mlflow-runs.json").read_text()):
        ids.append(client.create_run(experiment_for(client, "old", folder), tags=run["tags"]).info.run_id)
        for key, value in run["params"].items():
            client.log_param(ids[-1], key, value)
    client.log_artifacts(ids[0], str(RELEASED))
    fetch_study("old", local_uri(folder), tmp_path / "fetched")
    assert read_table(tmp_path / "fetched", "evaluation").equals(read_table(folder, "evaluation"))

    harness.log(folder)
    assert {run.info.run_id for run in harness.runs(folder)} == set(ids)
    harness.log(harness.store_rows(None, folder))
    runs = by_name(harness, folder)
    assert runs.pop("edgebank data=a.csv pool=nodes")
    assert {run.info.run_id for run in runs.values()} == set(ids)
    assert runs["edgebank data=b.csv pool=destinations"].data.params["pool"] == "destinations"
