"""Exports, scores made elsewhere, kept scores, the page, and a design that asks for a diagnosis."""

import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import study
from study import diagnosing
from study.cli.app import app
from study.prediction.plus import network
from study.results.folder import read_table
from study.scoring import stored
from study.scoring.diagnosis.task import StreamTask
from study.streams.events import Candidates, Split

OPTIONS = {"negatives": "uniform:8", "schedule": "batch:5", "seed": 3}


class Popular:
    """Scores a candidate by the events that it received."""

    fits = 0

    def fit(self, train):
        Popular.fits += 1
        self.received = np.bincount(train.dst, minlength=train.nodes)

    def score(self, src, time, candidates):
        return self.received[candidates]

    def update(self, src, dst, time):
        np.add.at(self.received, dst, 1)


MINE = {"name": Popular, "label": "mine"}


@pytest.fixture(scope="module")
def frame():
    events, _ = study.copying_stream(0, nodes=30, events=500, repeat=0.3, popular=0.3, reply=0.3)
    times = [datetime(2020, 1, 1) + timedelta(minutes=place // 2) for place in range(500)]
    names = np.array([f"user {7 * node % 30}" for node in range(30)])
    return pl.DataFrame({"src": names[events.src], "dst": names[events.dst], "time": times})


@pytest.fixture(autouse=True)
def brief_reranker(monkeypatch):
    """Its least training takes most of a short stream's diagnosis, and these tests do not judge its skill."""
    monkeypatch.setattr(network, "_MIN_STEPS", 10)


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(diagnosing, "_write_page", lambda *_: None)


@pytest.fixture(scope="module")
def export(frame, tmp_path_factory):
    """An export, and the scores that `Popular` would give, made from its files alone."""
    folder = tmp_path_factory.mktemp("export")
    assert sum(study.export_candidates(frame, folder, format="csv", **OPTIONS).values()) == 500
    destinations, rows = (
        pl.read_csv(folder / "events.csv")["i"].to_numpy(),
        pl.read_csv(folder / "candidates.csv"),
    )
    score = [(destinations[:visible] == node).sum() for node, visible in rows["candidate", "visible"].rows()]
    return folder, rows.with_columns(score=np.array(score))


def test_an_export_numbers_nodes_by_their_ids(frame, export):
    events, nodes = (pl.read_csv(export[0] / f"{name}.csv") for name in ("events", "nodes"))
    assert nodes["id"].is_sorted() and nodes["node"].to_list() == list(range(1, len(nodes) + 1))
    assert nodes["id"].gather(events["i"] - 1).to_list() == frame["dst"].to_list()
    assert events["ts"].to_list() == frame["time"].dt.epoch("s").to_list()
    assert export[1].equals(export[1].sort("query", "candidate"))


@pytest.mark.parametrize("negatives", ["all", "uniform:10", "historical:10"])
def test_an_exported_list_has_no_gaps_that_tell_other_answers(tmp_path, negatives):
    """Each source sends to three of 40 nodes at once, so a list as it is ranked lacks two."""
    rng = np.random.default_rng(0)
    sent = [(time % 40, node, time) for time in range(2000) for node in rng.choice(40, 3, replace=False)]
    study.export_candidates(study.Events.from_codes(*np.transpose(sent), 40), tmp_path, negatives=negatives)
    events, rows = (pl.read_parquet(tmp_path / f"{name}.parquet") for name in ("events", "candidates"))
    ranked = events.filter(pl.col("split") != "train")
    others = ranked.join(ranked.select("ts", candidate="i"), on="ts").filter(
        pl.col("i") != pl.col("candidate")
    )
    listed = others.join(rows, left_on=["idx", "candidate"], right_on=["query", "candidate"]).height
    usual = (len(rows) - listed - len(ranked)) / (37 * len(ranked))
    assert listed / len(others) == pytest.approx(usual, rel=0.15) and not rows.is_duplicated().any()


def test_the_length_of_an_exported_list_does_not_tell_a_repeat_from_a_new_partner(tmp_path):
    """Each source sends to its one old partner and to a new one at once. The old one is in every list."""
    new = np.random.default_rng(0).integers(100, 3000, 900)
    sent = [(time % 100, node, time) for time in range(900) for node in (time % 100, new[time])]
    events = study.Events.from_codes(*np.transpose(sent), 3000)
    study.export_candidates(events, tmp_path / "task", negatives="historical:40")
    rows = pl.read_parquet(tmp_path / "task" / "candidates.parquet")
    assert set(rows["query"].value_counts()["count"]) == {42} and not rows.is_duplicated().any()
    tied = study.diagnose(tmp_path / "task", scores={"flat": rows.with_columns(score=0.0)}).queries
    assert set(tied["rank"]) == {21}


def test_scores_from_a_file_are_diagnosed_like_the_model(frame, export, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_SPOOLED_ROWS", 200)
    files = {format: tmp_path / f"mine.{format}" for format in ("csv", "parquet")}
    for format, file in files.items():
        getattr(export[1].sample(fraction=1, shuffle=True, seed=0), f"write_{format}")(file)
    direct = study.diagnose(frame, MINE, **OPTIONS).queries.drop("predictor")
    queries = study.diagnose(export[0], scores=files).queries
    for format in files:
        assert_frame_equal(queries.filter(predictor=format).drop("predictor"), direct)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda rows: rows.filter(pl.col("query") > rows["query"][0]), "is missing"),
        (lambda rows: rows.filter(split="test"), "is missing"),
        (lambda rows: pl.concat([rows, rows[:20]]), "is repeated"),
        (lambda rows: pl.concat([rows, rows.with_columns(pl.col("candidate") % 9 + 1)]), "not among"),
        (lambda rows: rows.with_columns(pl.col("query") - 1), "not among the candidates"),
        (lambda rows: rows.with_columns(pl.col("candidate") - 1), "not among the candidates"),
        (lambda rows: rows.with_columns(score=np.inf), "not a finite number"),
        (lambda rows: rows.drop("score"), "needs the columns"),
    ],
)
def test_bad_scores_are_refused_and_leave_nothing(export, tmp_path, damage, message):
    with pytest.raises(study.StudyError, match=message):
        study.diagnose(export[0], scores=damage(export[1]), out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_folder_fixes_its_options_and_carries_a_version(frame, export, tmp_path):
    with pytest.raises(study.StudyError, match="fixes the schedule at batch:5, not strict"):
        study.diagnose(export[0], schedule="strict")
    study.export_candidates(frame, tmp_path)
    manifest = json.loads((tmp_path / "task.json").read_text())
    (tmp_path / "task.json").write_text(json.dumps(manifest | {"split": [10, 900]}))
    with pytest.raises(study.StudyError, match="is damaged"):
        study.diagnose(tmp_path)
    (tmp_path / "task.json").write_text(json.dumps(manifest | {"format": 2}))
    with pytest.raises(study.StudyError, match="format 2: upgrade"):
        study.diagnose(tmp_path)


def test_a_benchmarks_split_and_negatives_survive_a_folder(frame, tmp_path):
    rng, events = np.random.default_rng(0), study.read_events(frame, bipartite=True)
    lists = {"test": Candidates(np.arange(0, 301, 3), rng.choice(events.pool, 300))}
    task = StreamTask(
        replace(events, official_split=Split(300, 400), official_negatives=lists), "event", "official", 1
    )
    loaded = StreamTask.load(tmp_path / "stream", json.loads(json.dumps(task.save(tmp_path / "stream"))))
    for part in ("validation", "test"):
        (before,), (after,) = (own.sampler.chunks(part, "event") for own in (task, loaded))
        assert after.queries.candidates.tolist() == before.queries.candidates.tolist()
    assert task.numbers[events.src].max() < task.numbers[events.dst].min()


@pytest.mark.parametrize("negatives", ["official", "unfiltered"])
def test_given_lists_are_exported_and_come_back(frame, tmp_path, negatives):
    """These name some candidates twice, and may hold the answers of simultaneous events."""
    events = study.read_events(frame.with_columns(pl.col("time").dt.truncate("20m")))
    lists = {"test": Candidates(np.arange(0, 801, 8), np.random.default_rng(0).choice(events.pool, 800))}
    events = replace(events, official_split=Split(320, 400), official_negatives=lists)
    study.export_candidates(events, tmp_path, negatives=negatives)
    scores = pl.read_parquet(tmp_path / "candidates.parquet").with_columns(score=0)
    queries = study.diagnose(tmp_path, scores=scores).queries
    assert set(queries["candidates"]) == {9 if negatives == "official" else 2}


def test_a_generated_export_takes_the_files_that_score_takes(tmp_path):
    point = ["--set", "nodes=20", "--set", "events=400", "--set", "repeat=0.5"]
    CliRunner().invoke(app, ["generate", "--mechanism", "copying", *point, "--out", str(tmp_path)])
    queries = study.diagnose(tmp_path, scores=tmp_path / "truth/oracle.csv").queries
    test = pl.read_csv(tmp_path / "events.csv").filter(split="test")
    assert queries["query", "source", "destination"].rows() == test["idx", "u", "i"].rows()
    truth = pl.read_csv(tmp_path / "truth/oracle.csv")
    true = truth.join(test, left_on=["query", "candidate"], right_on=["idx", "i"])["probability"]
    assert queries["log_loss"].mean() == pytest.approx(-true.log().mean(), abs=0.15)


def test_kept_scores_spare_a_second_training(frame, tmp_path, no_page):
    first, fits = study.diagnose(frame, [MINE, "edgebank"], out=tmp_path, **OPTIONS), Popular.fits
    with pytest.raises(study.StudyError, match="keeps the scores of mine"):
        study.diagnose(frame, "edgebank", out=tmp_path)
    second = study.diagnose(tmp_path, "poptrack", out=tmp_path)
    assert Popular.fits == fits and list(second.models) == ["mine", "edgebank", "poptrack"]
    assert_frame_equal(second.queries.head(len(first.queries)), first.queries)
    assert_frame_equal(pl.read_parquet(tmp_path / "queries.parquet"), second.queries)


@pytest.mark.parametrize(
    "name", ["report.html", "queries.parquet", "task.json", "scores/1.parquet", "stream/a"]
)
def test_nobody_elses_file_is_overwritten(frame, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    fits = Popular.fits
    with pytest.raises(study.StudyError, match="would be overwritten"):
        study.diagnose(frame, MINE, out=tmp_path)
    assert (tmp_path / name).read_text() == "mine" and Popular.fits == fits


def test_an_export_is_not_written_over(frame, export, tmp_path):
    with pytest.raises(study.StudyError, match="holds an export"):
        study.diagnose(export[0], out=export[0])
    (tmp_path / "events.csv").write_text("mine")
    with pytest.raises(study.StudyError, match="would be overwritten"):
        study.export_candidates(frame, tmp_path, format="csv")


def test_the_command_writes_json_and_a_page_on_which_labels_stay_text(export, tmp_path):
    export[1].write_csv(file := tmp_path / "scores.csv")
    (tmp_path / "notes.txt").write_text("mine")
    arguments = [
        export[0],
        "--predictor",
        "edgebank",
        "--scores",
        f"<i>$x_1$={file}",
        "--out",
        tmp_path,
        "--json",
    ]
    result = CliRunner().invoke(app, ["diagnose", *map(str, arguments)], catch_exceptions=False)
    models = json.loads(result.stdout, parse_constant=pytest.fail)
    assert [model["predictor"] for model in models] == ["edgebank", "<i>$x_1$"]
    assert {"mrr", "log_loss", "avoidable_at_least", "avoidable_at_least_se"} <= models[0].keys()
    assert list(models[0]["signals"]) == ["repeats", "replies", "activity", "neighbours", "sequences"]
    assert {"gain", "se"} <= models[0]["signals"]["replies"].keys()
    page = (tmp_path / "report.html").read_text()
    assert "<i>" not in page and "Chosen by the answer" in page and page.count("<img") == 6
    assert (tmp_path / "tables/scores.tex").exists() and (tmp_path / "notes.txt").read_text() == "mine"


def test_a_design_adds_the_same_diagnosis_to_a_study(frame, tmp_path, harness, monkeypatch):
    (file := tmp_path / "messages.csv").write_text(frame.write_csv() + "a,b,never\n")
    streams = {"data": {"path": str(file), "skip_bad_rows": True}, "predictors": ["poptrack"], "runs": 2}
    folder = harness.store_rows({"streams": streams}, tmp_path / "study")
    assert read_table(folder, "diagnosis").is_empty()
    design = {"streams": streams | {"diagnose": True}}
    fresh = harness.store_rows(design, tmp_path / "fresh")
    assert_frame_equal(read_table(fresh, "evaluation"), read_table(folder, "evaluation"))
    harness.store_rows(design, folder)
    assert_frame_equal(read_table(fresh, "diagnosis"), read_table(folder, "diagnosis"))

    direct = study.diagnose(frame, "poptrack")
    row = read_table(folder, "diagnosis").row(0, named=True)
    assert row["avoidable_at_least"] == direct.models["poptrack"].avoidable_at_least
    assert row["replies_gain"] == direct.models["poptrack"].signals["replies"].gain
    pages = {}
    monkeypatch.setattr(diagnosing, "_write_page", lambda place, tables, *_: pages.update({place: tables}))
    diagnosing.write_study_diagnoses(folder)
    ((place, tables),) = pages.items()
    assert_frame_equal(tables["slices"], direct.tables["slices"])
    assert any(place.name in finding for finding in study.read_study(folder).findings)


def test_the_terminal_warns_of_a_short_stream_and_escapes_the_folder(export, tmp_path, no_page):
    options = ["--predictor", "edgebank", "--out", str(tmp_path / "a\ab")]
    printed = CliRunner().invoke(app, ["diagnose", str(export[0]), *options]).stdout
    assert "The test split has only" in printed and "Report: " in printed and "\a" not in printed
