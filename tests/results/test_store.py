import json
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import study
from study.results.schema import TABLES, read_manifest, read_table
from study.results.store import check_compatible, locked, stored_keys
from study.sweep import work
from study.sweep.design import load_design
from study.sweep.plan import Plan

SMALL = {
    "models": 3,
    "grid": {"nodes": 3, "p": 0.5, "sigma": 1, "horizon": 200},
    "methods": {"predictors": []},
}


def plan_for(design, folder):
    return Plan(load_design(design), [], lambda table: stored_keys(folder, table))


@pytest.fixture
def folder(tmp_path):
    with locked(tmp_path) as store:
        plan = plan_for(SMALL, tmp_path)
        store.begin(load_design(SMALL), {"calls": "abc"}, plan.planned)
        store.add(work.compute_batch(plan.take(1)))
        store.merge()
    return tmp_path


@pytest.mark.parametrize("seed", range(3))
def test_a_plan_holds_exactly_the_missing_units(tmp_path, seed, harness):
    design = {**SMALL, "replicates": 2, "methods": {"estimators": ["mle", "ridge"], "predictors": []}}
    units = plan_for(design, tmp_path).take(1).split()
    done = np.random.default_rng(seed).random(len(units)) < 0.5
    with locked(tmp_path) as store:
        for unit in np.array(units)[done]:
            store.add(work.compute_batch(unit))
        plan = plan_for(design, tmp_path)
        assert plan.units == (~done).sum()
        while plan.units_left:
            store.add(work.compute_batch(plan.take(1)))
        store.merge()
    assert_frame_equal(
        read_table(tmp_path, "estimation"), harness.without_ray(design, "estimation"), check_exact=True
    )


def test_a_merge_that_was_cut_short_adds_no_row_twice(folder, tmp_path_factory):
    before = read_table(folder, "estimation")
    with locked(folder) as store:
        store.add(work.compute_batch(plan_for(SMALL, tmp_path_factory.mktemp("empty")).take(1)))
        store.merge()
    assert_frame_equal(read_table(folder, "estimation"), before)


def test_changes_that_would_alter_stored_rows_are_named(folder):
    with pytest.raises(study.StudyError, match="seed = 0, not 1"):
        check_compatible(folder, load_design({**SMALL, "seed": 1}), {})
    with pytest.raises(study.StudyError, match="calls has other events"):
        check_compatible(folder, load_design(SMALL), {"calls": "xyz"})
    manifest = json.loads((folder / "study.json").read_text())
    (folder / "study.json").write_text(json.dumps({**manifest, "format": 99}))
    with pytest.raises(study.StudyError, match="format 99"):
        check_compatible(folder, load_design(SMALL), {})


def test_somebody_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "design.toml").write_text("models = 1 # my notes")
    with pytest.raises(study.StudyError, match=r"design\.toml would be overwritten"):
        study.run_study(tmp_path / "design.toml", out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["design.toml"]


def test_a_write_that_finds_no_room_damages_nothing(folder):
    before = read_table(folder, "estimation")
    with locked(folder) as store:
        store.add(work.compute_batch(plan_for({**SMALL, "models": 5}, folder).take(1)))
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


def test_a_folder_in_format_1_opens_whole_and_has_nothing_missing(tmp_path):
    """The folder was written by the first release. Later ones must read it, or migrate it."""
    folder = shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "study")
    design = read_manifest(folder)["design"]
    check_compatible(folder, load_design(design), {})
    assert plan_for(design, folder).units == 0
    for name in ("estimation", "coefficients", "prediction", "mechanism", "timeline"):
        assert dict(read_table(folder, name).schema) == TABLES[name]
    for row in read_table(folder, "estimation").iter_rows(named=True):
        history = study.replay(folder, row)
        assert study.cramer_rao(history.model, history) == pytest.approx(row["cr_bound"])
