import json
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import study
from study.results.folder import read_layout, read_manifest, read_table
from study.results.store import locked
from study.sweep import work
from study.sweep.design import load_design
from study.sweep.launch import Launch

SMALL = {
    "models": 3,
    "grid": {"nodes": 3, "p": 0.5, "sigma": 1, "horizon": 200},
    "methods": {"predictors": []},
}


def plan_for(design, folder):
    return Launch.checked(design, folder).plan


def first_batch(design, folder):
    return plan_for(design, folder).lanes[0].take(1).batch


@pytest.fixture
def folder(harness, tmp_path):
    return harness.store_rows(SMALL, tmp_path)


@pytest.mark.parametrize("seed", range(3))
def test_a_plan_holds_exactly_the_missing_units(folder, seed, harness):
    design = {**SMALL, "replicates": 2, "methods": {"estimators": ["mle", "ridge"], "predictors": []}}
    units = first_batch(design, folder).split()
    done = np.random.default_rng(seed).random(len(units)) < 0.5
    with locked(folder) as store:
        for unit in np.array(units)[done]:
            store.add(work.compute(unit))
    assert plan_for(design, folder).units == (~done).sum()
    harness.store_rows(design, folder)
    assert_frame_equal(
        read_table(folder, "estimation"), harness.without_ray(design, "estimation"), check_exact=True
    )


def test_a_merge_that_was_cut_short_adds_no_row_twice(folder, tmp_path_factory):
    before = read_table(folder, "estimation")
    with locked(folder) as store:
        store.add(work.compute(first_batch(SMALL, tmp_path_factory.mktemp("empty"))))
        store.merge()
    assert_frame_equal(read_table(folder, "estimation"), before)


def test_changes_that_would_alter_stored_rows_are_named(folder):
    with pytest.raises(study.StudyError, match="seed = 0, not 1"):
        plan_for({**SMALL, "seed": 1}, folder)
    with pytest.raises(study.StudyError, match=r"mechanism = causal, not causal\(theta"):
        plan_for({"mechanism": "causal(theta=[[0]])"}, folder)
    manifest = json.loads((folder / "study.json").read_text())
    (folder / "study.json").write_text(json.dumps({**manifest, "format": 99}))
    with pytest.raises(study.StudyError, match="format 99"):
        plan_for(SMALL, folder)


def test_somebody_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "design.toml").write_text("models = 1 # my notes")
    with pytest.raises(study.StudyError, match=r"design\.toml would be overwritten"):
        study.run_study(tmp_path / "design.toml", out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["design.toml"]


def test_a_write_that_finds_no_room_damages_nothing(folder):
    before = read_table(folder, "estimation")
    with locked(folder) as store:
        store.add(work.compute(first_batch({**SMALL, "models": 5}, folder)))
        limits, handler = (
            resource.getrlimit(resource.RLIMIT_FSIZE),
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
        )
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(study.StudyError, match="no room"):
                store.merge()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            signal.signal(signal.SIGXFSZ, handler)
        assert_frame_equal(read_table(folder, "estimation"), before)
        store.merge()
    assert read_table(folder, "estimation")["model"].to_list() == [0, 1, 2, 3, 4]


def test_a_row_replays_to_the_history_that_made_it(folder):
    row = read_table(folder, "estimation").row(2, named=True)
    history = study.replay(folder, row)
    assert len(history) == row["triggers"]
    assert study.cramer_rao(history.model, history) == row["cr_bound"]


def test_a_folder_in_format_1_opens_whole_and_can_be_extended(harness, tmp_path):
    """The folder was written by the first release. Later ones must read it, or migrate it."""
    released = Path(__file__).parent / "format-1"
    folder = shutil.copytree(released, tmp_path / "study")
    assert plan_for(None, folder).units == 0
    for row in read_table(folder, "estimation").iter_rows(named=True):
        history = study.replay(folder, row)
        assert study.cramer_rao(history.model, history) == pytest.approx(row["cr_bound"])

    design = json.loads((folder / "study.json").read_text())["design"]
    assert read_layout(folder) == load_design(design).layout
    harness.store_rows({**design, "models": design["models"] + 1}, folder)
    assert json.loads((folder / "study.json").read_text())["format"] == 2
    for path in released.glob("*.parquet"):
        old, now = pl.read_parquet(path), read_table(folder, path.stem)
        assert_frame_equal(now.filter(pl.col("model") < design["models"]).select(old.columns), old)
    rows = read_table(folder, "prediction")
    assert rows["avoidable"].is_null().equals(rows["model"] < design["models"])
    assert set(rows["ties"]) == {"expected"}


def test_todays_code_gives_the_first_releases_rows(harness, tmp_path):
    released = Path(__file__).parent / "format-1"
    harness.store_rows(json.loads((released / "study.json").read_text())["design"], tmp_path)
    for path in released.glob("*.parquet"):
        # Standard errors are now over blocks of time.
        old = pl.read_parquet(path).select(pl.exclude("^.*_se$"))
        assert_frame_equal(read_table(tmp_path, path.stem).select(old.columns), old, rel_tol=1e-5)


def test_a_folder_in_format_2_opens_whole_resumes_and_can_be_extended(harness, tmp_path, monkeypatch):
    """The second release wrote it. No later change to our own code may pass for a change to its methods."""
    released = Path(__file__).parent / "format-2"
    monkeypatch.chdir(folder := shutil.copytree(released, tmp_path / "study"))
    monkeypatch.syspath_prepend(folder)
    old = {path.stem: pl.read_parquet(path) for path in released.glob("*.parquet")}
    tables = study.read_study(folder).tables
    for name, rows in old.items():
        assert_frame_equal(tables[name].select(rows.columns), rows, check_exact=True)
    # The fingerprint of a user's code holds Python's version.
    options = {"changed_code": "refuse" if sys.version_info[:2] == (3, 11) else "keep"}
    assert Launch.checked(None, folder, **options).plan.units == 0

    for name in ("estimation", "coefficients", "prediction"):
        old[name].filter(model=0).write_parquet(folder / f"{name}.parquet")
    harness.store_rows(None, folder, **options)
    design = read_manifest(folder)["design"]
    manifest = read_manifest(harness.store_rows({**design, "models": 3}, folder, **options))
    assert [run["units"] for run in manifest["history"]] == [9, 4, 4]
    assert manifest["missing"] == 0
    assert not (folder / "set-aside").exists()
    for name, rows in old.items():
        now = read_table(folder, name).select(rows.columns)
        assert_frame_equal(now.filter(pl.col("model") < 2) if "model" in now else now, rows, rel_tol=1e-5)
