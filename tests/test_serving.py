import copy
import io
import json
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from filelock import FileLock
from polars.testing import assert_frame_equal

import study
from study.cli.app import app, main
from study.prediction.registry import PREDICTORS
from study.serving import choosing
from study.serving import saved as saving
from study.serving.saved import update_saved


def messages(src, dst, first_hour):
    hours = [datetime(2024, 1, 1) + timedelta(hours=first_hour + index) for index in range(len(src))]
    return pl.DataFrame({"src": src, "dst": dst, "time": hours})


@pytest.fixture(scope="module")
def frame():
    """Person i mostly writes to person i + 1."""
    rng = np.random.default_rng(0)
    src = rng.integers(0, 12, 600)
    dst = (src + rng.geometric(0.7, 600).clip(1, 5)) % 12
    return messages([f"p{code}" for code in src], [f"p{code}" for code in dst], 0)


@pytest.fixture(scope="module")
def fit(frame):
    """A fitted predictor of one's own, with each fit made once."""
    once = cache(lambda name: study.fit_predictor(frame, name))
    return lambda name: copy.deepcopy(once(name))


@pytest.fixture
def saved(fit, tmp_path):
    fit("edgebank").save(tmp_path / "saved")
    return tmp_path / "saved"


def rewrite(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name == member else content)


@pytest.mark.parametrize("name", PREDICTORS)
def test_a_loaded_predictor_answers_as_the_fitted_one_before_and_after_updates(
    frame, fit, name, tmp_path, monkeypatch
):
    monkeypatch.setattr(saving, "MIN_EVENTS_FOR_MEMORY", 0)
    fitted = fit(name)
    fitted.save(tmp_path / "saved")
    loaded = study.load_predictor(tmp_path / "saved")
    assert loaded.parameters() == json.loads(json.dumps(fitted.parameters()))
    assert_frame_equal(loaded.top("p3"), fitted.top("p3"))
    for batch in messages(["p3"] * 3, ["p9"] * 3, 600), messages(["p3", "new"], ["new", "p3"], 700):
        fitted.update(batch)
        update_saved(tmp_path / "saved", batch)
        top = study.load_predictor(tmp_path / "saved").top("p3", k=99, time="2024-02-01")
        assert_frame_equal(top, fitted.top("p3", k=99, time="2024-02-01"))
    assert set(top["destination"]) == {*frame["dst"], "new"} - {"p3"}
    assert top["score"].is_sorted(descending=True)


@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_predictor_saved_by_any_release_gives_its_scores(name, version, tmp_path):
    folder = Path(__file__).parent / f"format-{version}-predictors"
    expected = json.loads((folder / "scores.json").read_text())[name]
    path = shutil.copy(folder / f"{name}.predictor", tmp_path)

    def scores():
        return dict(study.load_predictor(path).top("p3", 99).select("destination", "score").rows())

    assert scores() == pytest.approx(expected["loaded"], rel=1e-4, abs=1e-5)
    update_saved(path, pl.DataFrame({"src": ["new", "p3"], "dst": ["p3", "p13"], "time": [400, 401]}))
    assert scores() == pytest.approx(expected["updated"], rel=1e-4, abs=1e-5)


def test_a_saved_memory_is_used_and_a_damaged_one_is_rebuilt(fit, tmp_path, monkeypatch):
    fitted, path = fit("counts-plus"), tmp_path / "saved"
    fitted.update(messages(["p3"], ["new"], 700))
    fitted.save(path)
    replayed = study.load_predictor(path).top("p3", 99)
    monkeypatch.setattr(saving, "MIN_EVENTS_FOR_MEMORY", 0)
    fitted.save(path)
    whole = path.read_bytes()
    loaded = study.load_predictor(path)
    assert loaded._predictor.memory()
    assert_frame_equal(loaded.top("p3", 99), replayed)

    def far_out(content):
        array = np.load(io.BytesIO(content))
        np.save(buffer := io.BytesIO(), np.full_like(array, 2**30))
        return buffer.getvalue()

    def pickled(content):
        np.save(buffer := io.BytesIO(), np.array([Path()]), allow_pickle=True)
        return buffer.getvalue()

    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.startswith("memory")]
        largest = archive.read(max(names, key=lambda name: archive.getinfo(name).file_size))
    keys = next(name for name in names if name.endswith("pairs.keys"))
    for name, change in [(keys, far_out), (names[0], pickled), (names[-1], lambda content: content[:-8])]:
        path.write_bytes(whole)
        rewrite(path, name, change)
        assert_frame_equal(study.load_predictor(path).top("p3", 99), replayed)
    path.write_bytes(whole.replace(largest, largest[:-9] + bytes([largest[-9] ^ 1]) + largest[-8:]))
    assert not study.load_predictor(path)._predictor.memory()
    monkeypatch.setattr(saving, "MIN_EVENTS_FOR_MEMORY", 3)
    held = []
    for hour in range(701, 705):
        update_saved(path, messages(["p3"], [f"new{hour}"], hour))
        fitted.update(messages(["p3"], [f"new{hour}"], hour))
        loaded = study.load_predictor(path)
        held += loaded._predictor.memory()["held"].tolist()
        assert_frame_equal(loaded.top("p3", 99), fitted.top("p3", 99))
    assert held == [602, 602, 602, 605]


def test_events_in_parts_come_back_whole_after_updates(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "PART_EVENTS", 10)
    step = np.arange(80)
    table = pl.DataFrame({"src": step % 7, "dst": step // 3, "time": np.where(step < 70, step, step + 0.5)})
    study.fit_predictor(table[:39], "edgebank").save(path := tmp_path / "saved")
    for start, stop in pairwise([39, 40, 41, 70, 80]):
        update_saved(path, table[start:stop])
        assert study.load_predictor(path).events.to_frame().rows() == table[:stop].rows()


def test_a_saved_predictor_remembers_how_its_events_were_read(frame, tmp_path):
    old, new, path = tmp_path / "old.csv", tmp_path / "new.csv", tmp_path / "saved"
    frame.write_csv(old, datetime_format="%d/%m/%Y %H:%M")
    run("train", old, "--columns", "dst,src,time", "--predictor", "edgebank", "--save", path)
    for day in (2, 3):
        new.write_text(f"src,dst,time\nana,bo,0{day}/04/2024 10:00\n")
        run("update", path, new)
        assert study.load_predictor(path).events.to_frame().row(-1) == (
            "bo",
            "ana",
            datetime(2024, 4, day, 10),
        )


def test_a_reply_to_a_newcomer_is_offered(saved):
    update_saved(saved, messages(["newcomer"], ["p3"], 700))
    assert "newcomer" in study.load_predictor(saved).top("p3", k=99)["destination"]


def test_contributions_add_up_to_the_score_of_the_evaluated_predictor(frame):
    fitted = study.fit_predictor(frame, "counts")
    top = fitted.top("p3", k=3)
    assert top["destination"][0] == "p4" and top.height == 3 and top.width > 5
    np.testing.assert_allclose(top.drop("destination", "score").sum_horizontal(), top["score"])
    assert fitted.parameters() == study.evaluate(study.read_events(frame), "counts").runs[0].parameters


def test_two_id_spaces_keep_a_source_apart_from_its_namesake():
    table = pl.DataFrame({"src": [1, 2] * 20, "dst": [2, 7] * 20, "time": range(40)})
    fitted = study.fit_predictor(study.read_events(table, bipartite=True), "edgebank")
    assert fitted.top(2).rows() == fitted.top("2").rows() == [(7, 1.0), (2, 0.0)]
    assert fitted.knows(2) and not fitted.knows(7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("p1", 0), "k must"), (("p1", 3, "2024-01-02"), "before")],
)
def test_bad_questions_are_refused(saved, arguments, message):
    with pytest.raises(study.StudyError, match=message):
        study.load_predictor(saved).top(*arguments)


def test_saving_replaces_no_other_file_and_a_refused_update_changes_nothing(frame, saved, tmp_path):
    frame.write_csv(tmp_path / "input.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(study.StudyError, match="not a saved predictor"):
        study.load_predictor(saved).save(tmp_path / "input.csv")
    with pytest.raises(study.StudyError, match="before the last"):
        update_saved(saved, frame)
    assert before == {path: path.read_bytes() for path in before}


def test_simultaneous_updates_are_all_kept(saved):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: update_saved(saved, messages([name], ["p1"], 700)), "abcd"))
    assert set(study.load_predictor(saved).events.to_frame()["src"][-4:]) == set("abcd")


def test_a_save_waits_for_an_update_that_is_under_way(saved):
    fresh, before = (
        study.fit_predictor(study.load_predictor(saved).events.head(100), "edgebank"),
        saved.read_bytes(),
    )
    with ThreadPoolExecutor(1) as pool, FileLock(saved.with_name(f".{saved.name}.lock")):
        assert not wait([pool.submit(fresh.save, saved)], timeout=0.3).done
        assert saved.read_bytes() == before
    assert study.load_predictor(saved).name == "edgebank"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format version 99"),
        ({"predictor": "this:Model"}, "only built-in"),
        ({"predictor": "base3"}, "damaged"),
    ],
)
def test_a_foreign_header_is_refused_and_imports_nothing(saved, change, message):
    rewrite(saved, "predictor.json", lambda text: json.dumps(json.loads(text) | change))
    with pytest.raises(study.StudyError, match=message):
        study.load_predictor(saved)
    assert "this" not in sys.modules


def test_damaged_files_are_refused(saved):
    def fewer_nodes(content):
        pl.read_parquet(content).head(3).write_parquet(buffer := io.BytesIO())
        return buffer.getvalue()

    rewrite(saved, "nodes.parquet", fewer_nodes)
    for content in saved.read_bytes(), saved.read_bytes()[:500], b"":
        saved.write_bytes(content)
        with pytest.raises(study.StudyError, match="damaged"):
            study.load_predictor(saved)


def test_train_update_and_top_commands(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame.write_csv("old.csv")
    messages(["new"], ["p5"], 700).write_csv("new.csv")

    def output(command):
        return run(*command.split()).stdout

    output("train old.csv --predictor edgebank --save saved")
    assert "601 events" in output("update saved new.csv")
    assert json.loads(output("top saved new -k 1 --json")) == [{"destination": "p5", "score": 1.0}]
    assert output("top saved new -k 1").split() == ["destination", "score", "p5", "1.000"]
    with pytest.raises(study.StudyError, match="--replace"):
        output("train old.csv --predictor edgebank --save saved")
    output("train old.csv --predictor edgebank --save saved --replace")
    assert len(study.load_predictor("saved").events) == 600


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("name", ["counts", "edgebank", "heuristic"])
@pytest.mark.parametrize("new_only", [False, True])
def test_all_sources_get_the_head_of_their_full_ranking(frame, fit, name, new_only, monkeypatch):
    monkeypatch.setattr(choosing, "_CHUNK_CANDIDATES", 70)
    fitted = fit(name)
    fitted.update(messages(["p3"], ["silent"], 700))
    had = set(fitted.events.to_frame().select("src", "dst").rows()) if new_only else set()
    found = fitted.top_all(3, new_only=new_only)
    assert set(found["source"]) == set(frame["src"])
    for (source,), table in found.group_by("source"):
        ranking = fitted.top(source, 99).select("destination", "score")
        expected = ranking.filter([(source, other) not in had for other in ranking["destination"]]).head(3)
        assert_frame_equal(table.drop("source"), expected)
        assert_frame_equal(fitted.top(source, 3, new_only=new_only).select("destination", "score"), expected)


def test_an_unknown_source_gets_popular_destinations(frame, saved):
    counts = frame["dst"].value_counts(sort=True)
    result = run("top", saved, "nobody", "-k", 1, "--json")
    assert "no known source" in result.stderr
    share = counts["count"][0] / len(frame)
    assert json.loads(result.stdout) == [
        {"destination": counts["dst"][0], "score": share, "popularity": share}
    ]


def test_a_table_replaces_only_an_earlier_table(frame, saved, tmp_path):
    expected = study.load_predictor(saved).top_all(2, new_only=True)
    for name, read in (("top.csv", pl.read_csv), ("top.parquet", pl.read_parquet)):
        run("top", saved, "p1", "-k", 1, "--out", tmp_path / name)
        assert read(tmp_path / name)["source"].to_list() == ["p1"]
        run("top", saved, "--all", "--new-only", "-k", 2, "--out", tmp_path / name)
        assert_frame_equal(read(tmp_path / name), expected)
    frame.write_csv(tmp_path / "input.csv")
    for target in (saved, tmp_path / "input.csv", tmp_path):
        with pytest.raises(study.StudyError, match="choose another name"):
            run("top", saved, "--all", "--out", target)
    for arguments in ([], ["p1", "--all"]):
        with pytest.raises(study.StudyError, match="either a SOURCE or --all"):
            run("top", saved, *arguments)


def test_control_characters_never_reach_the_terminal(saved, tmp_path, monkeypatch):
    evil = "\x1b]0;x\x07\x9b\u202e"
    path = tmp_path / f"{evil}.csv"
    messages([evil], [evil + "2"], 700).with_columns(pl.lit(1).alias(evil)).write_csv(path)
    results = [run("update", saved, path)]
    results += [run("top", saved, *asked) for asked in ([evil], ["--all"], [evil, "--json"], [evil + "?"])]
    monkeypatch.setattr(sys, "argv", ["study", "top", str(path), "--all"])
    with pytest.raises(SystemExit) as refusal:
        main()
    for text in [str(refusal.value), *(result.output for result in results)]:
        assert "]0;x" in text and text.replace("\n", "").isprintable()
    assert json.loads(results[3].stdout)[0]["destination"] == evil + "2"


def test_events_at_the_last_time_are_not_added_twice_by_accident(saved):
    def at_once(*pairs):
        return pl.concat([messages([src], [dst], 700) for src, dst in pairs])

    first, second = at_once("ab", "cd"), at_once("ab", "ef")
    for batch in (first, second):
        update_saved(saved, batch)
    overlapping = pl.concat([first, second, messages(["a"], ["c"], 800)])
    for batch in (first, second.reverse(), overlapping):
        with pytest.raises(study.StudyError, match=r"already known.*--allow-repeats"):
            update_saved(saved, batch)
    assert len(update_saved(saved, first, allow_repeats=True)) == 606
