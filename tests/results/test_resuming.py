"""A folder that is stopped, damaged, edited or given other designs keeps its rows and says what it lacks."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import study
from study.files import parquet_bytes, zip_bytes
from study.results.folder import read_layout, read_manifest, read_table
from study.results.store import locked
from study.sweep import work
from study.sweep.launch import Launch

RELEASED = Path(__file__).parent / "format-1-streams"
GRID = {"nodes": 3, "p": 0.5, "sigma": 1, "horizon": 200}
SMALL = {"models": 3, "grid": GRID, "methods": {"predictors": []}}
STREAMS = {"data": str(RELEASED / "a.csv"), "predictors": "edgebank", "runs": 2}


def tables_of(folder):
    return {name: read_table(folder, name).to_dicts() for name in read_layout(folder).tables}


def missing(folder):
    return read_manifest(folder)["missing"]


def killed_after(design, folder, units):
    """Leave the folder as a run does that is killed with some units in parts."""
    launch = Launch.checked(design, folder)
    with locked(folder) as store:
        for unit in launch.begin(store).lanes[0].take(1).batch.split()[:units]:
            store.add(work.compute(unit, launch.streams.get("a.csv")))


def merge(folder):
    with locked(folder) as store:
        store.merge()


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def test_missing_units_are_those_of_the_latest_design_and_the_old_report_is_marked(harness, tmp_path):
    harness.store_rows({**SMALL, "models": 6}, tmp_path)
    (tmp_path / "report.html").write_text("<html><body><h1>Whole</h1>")
    assert missing(tmp_path) == 0
    killed_after({**SMALL, "grid": GRID | {"sigma": 2}}, tmp_path, 1)
    assert missing(tmp_path) == 3
    assert "out of date" in (tmp_path / "report.html").read_text()
    merge(tmp_path)
    assert missing(tmp_path) == 2

    harness.store_rows({"streams": STREAMS}, tmp_path)
    killed_after({"streams": STREAMS | {"negatives": "uniform:5"}}, tmp_path, 0)
    merge(tmp_path)
    assert missing(tmp_path) == 2

    killed_after({"streams": STREAMS | {"diagnose": True}}, tmp_path, 1)
    merge(tmp_path)
    assert missing(tmp_path) == 1


@pytest.mark.parametrize(
    "name", ["study.json", "estimation.parquet", "coefficients.parquet", "timeline.parquet"]
)
def test_a_truncated_file_is_named_set_aside_and_made_again(harness, tmp_path, caplog, name):
    before = tables_of(harness.store_rows(SMALL, tmp_path))
    truncate(tmp_path / name)
    if name != "study.json":
        with pytest.raises(study.StudyError, match=f"{name} is damaged"):
            tables_of(tmp_path)
    merge(tmp_path)
    assert missing(tmp_path) == (3 if name == "estimation.parquet" else 0)
    assert f"{name} was damaged" in caplog.text
    assert len(list(tmp_path.glob(f"set-aside/*-{name}"))) == 1
    assert tables_of(harness.store_rows(None, tmp_path)) == before
    assert Launch.checked(None, tmp_path).plan.units == 0


def test_one_bad_part_costs_only_its_units_and_users_files_stay(harness, tmp_path, caplog):
    killed_after(SMALL, tmp_path, 3)
    truncate(bad := next(tmp_path.glob("parts/*.zip")))
    mine = [tmp_path / name for name in ("parts/mine.zip", ".thesis.draft", ".study.json.old.draft")]
    for path in (*mine, draft := tmp_path / ".estimation.parquet.123.draft"):
        path.write_text("text")
    assert Launch.checked(None, tmp_path).plan.units == 1
    harness.store_rows(None, tmp_path)
    assert bad.name in caplog.text
    assert_frame_equal(read_table(tmp_path, "estimation"), harness.without_ray(SMALL, "estimation"))
    assert [path.exists() for path in (*mine, draft)] == [True, True, True, False]


def test_an_edit_to_the_folders_design_is_used_and_never_erased(harness, tmp_path):
    file = harness.store_rows({**SMALL, "name": "mine"}, tmp_path) / "design.toml"
    file.write_text(edited := file.read_text().replace("models = 3", "models = 4  # More."))
    for _ in range(2):
        assert len(read_table(harness.store_rows(None, tmp_path), "estimation")) == 4
        assert file.read_text() == edited
    harness.store_rows({**SMALL, "models": 5}, tmp_path)
    harness.store_rows({**SMALL, "models": 6}, tmp_path)
    assert [path.read_text() for path in tmp_path.glob("set-aside/*")] == [edited]


def test_keys_may_widen_and_designs_may_drop_or_gain_a_grid(harness, tmp_path):
    def mechanism(rng, scale=1, nodes=3):
        return study.sample_model(nodes=nodes, p=0.5, sigma=float(scale), seed=int(rng.integers(99)))

    def design(scale):
        return {**SMALL, "models": 1, "mechanism": mechanism, "grid": {"scale": scale, "horizon": 100}}

    for step in ({"streams": STREAMS}, design(1), design(1.5), {"streams": STREAMS}, design([1, 2])):
        assert missing(harness.store_rows(step, tmp_path)) == 0
    assert_frame_equal(
        read_table(tmp_path, "estimation"), harness.without_ray(design([1, 1.5, 2]), "estimation")
    )
    assert pl.read_parquet(tmp_path / "timeline.parquet")["scale"].unique().sort().to_list() == [1, 1.5, 2]
    assert len(read_table(tmp_path, "evaluation")) == 2
    with pytest.raises(study.StudyError, match=r"grid\.scale was of type float .* now bool"):
        harness.store_rows(design(True), tmp_path)

    def mechanism(rng, size=3):  # noqa: F811
        return study.sample_model(nodes=size, p=0.5, sigma=1, seed=0)

    rewritten = {**SMALL, "mechanism": mechanism, "grid": {"horizon": 100}}
    harness.store_rows(rewritten, tmp_path, changed_code="recompute")
    assert_frame_equal(read_table(tmp_path, "estimation"), harness.without_ray(rewritten, "estimation"))
    assert len(read_table(tmp_path, "evaluation")) == 2


def test_a_stream_must_keep_the_columns_that_a_model_asks_for(harness, tmp_path):
    class Weighted:
        extra_columns = True

        def fit(self, train): ...

        def update(self, src, dst, time, extra): ...

        def score(self, src, time, candidates):
            return 1.0 * candidates

    def store(predictors, weight):
        frame = pl.read_csv(RELEASED / "a.csv").with_columns(weight=weight)
        streams = {"data": {"path": frame}, "predictors": predictors, "negatives": "uniform:5", "runs": 1}
        harness.store_rows({"streams": streams}, tmp_path)

    store(["edgebank"], 1)
    store(["edgebank", Weighted], 2)
    store(["edgebank"], 2)
    assert len(read_table(tmp_path, "evaluation")) == 2
    with pytest.raises(study.StudyError, match="has other values in 'weight'"):
        store(["edgebank", Weighted], 3)


def test_a_stream_must_keep_its_events_and_its_reading(harness, tmp_path):
    frame = pl.read_csv(RELEASED / "a.csv").with_columns(pl.col("dst") + 100)

    def design(frame, bipartite):
        return {"streams": STREAMS | {"data": {"path": frame, "bipartite": bipartite}, "runs": 1}}

    harness.store_rows(design(frame, False), tmp_path)
    with pytest.raises(study.StudyError, match="is read another way"):
        harness.store_rows(design(frame, True), tmp_path)
    with pytest.raises(study.StudyError, match="has other events"):
        harness.store_rows(design(frame.head(299), False), tmp_path)


def test_a_killed_run_of_format_1_on_streams_goes_on(harness, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(RELEASED, tmp_path / "study"))
    old = pl.read_parquet(folder / "evaluation.parquet")
    (folder / "evaluation.parquet").unlink()
    (folder / "parts").mkdir()
    (folder / "parts" / f"{'0' * 32}.zip").write_bytes(zip_bytes({"evaluation": parquet_bytes(old)}))
    assert missing(folder) == 2
    merge(folder)
    assert missing(folder) == 0

    rows = read_table(harness.store_rows(None, folder), "evaluation")
    assert_frame_equal(rows.filter(pool="destinations").select(old.columns), old)
    # Only the stream whose ids are shared now has other candidates.
    assert rows.filter(pool="nodes")["data"].to_list() == ["a.csv"]
    history = json.loads((folder / "study.json").read_text())["history"]
    assert [run["versions"]["temporal-tradeoff"] for run in history] == ["0.1.0", study.__version__]
    assert not (folder / "set-aside").exists()
