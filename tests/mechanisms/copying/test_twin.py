"""Twins: their fit, their folder, and their use as a mechanism."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import study
from study.cli.app import app
from study.errors import StudyError
from study.mechanisms.copying.evaluation import evaluate_with_oracle
from study.mechanisms.copying.fitting import distinct_times
from study.mechanisms.copying.saved import read_generated, write_twin
from study.mechanisms.copying.shape import measure_shape
from study.mechanisms.protocol import Cell
from study.prediction.registry import PREDICTOR, make_predictor
from study.results.folder import read_table
from study.scoring.optimum import RankingTask, fit_and_score
from study.streams.events import Events
from study.streams.negatives import Sampler
from study.streams.queries import Queries
from study.streams.splits import split_events
from study.sweep.design import load_design


def measures(events):
    return dict(measure_shape(events, distinct_times(events))[0].select("measure", "value").rows())


@pytest.fixture(scope="module")
def original():
    return study.copying_stream(nodes=300, events=6000, repeat=0.45, reply=0.3, popular=0.15)[0]


@pytest.fixture(scope="module")
def saved(original, tmp_path_factory):
    """Made from a file with secret ids and tied times."""
    home = tmp_path_factory.mktemp("twin")
    secret = pl.format("secret{}", "src").alias("src"), pl.format("secret{}", "dst").alias("dst")
    original.to_frame().with_columns(*secret, pl.col("time").floor()).write_csv(home / "real.csv")
    words = ["twin", str(home / "real.csv"), "--out", str(home / "twin"), "--predictor", "edgebank"]
    assert "ceiling is not the real stream's" in CliRunner().invoke(app, words, catch_exceptions=False).stdout
    return home / "twin"


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "twin")


def test_measures_of_a_stream_that_can_be_checked_by_hand():
    found = measures(Events.from_codes([0, 1, 1, 0, 0, 2], [1, 0, 0, 2, 1, 2], [1, 2, 4, 8, 16, 32], 4))
    assert found["nodes with an event"] == 3 and found["distinct pairs"] == 4
    assert found["median gap between a source's events"] == 7
    names = (
        "repeats of a pair",
        "repeats of the source's last event",
        "replies",
        "first replies",
        "self-loops",
    )
    assert [6 * found[name] for name in names] == pytest.approx([2, 1, 3, 2, 1])


def test_a_twin_finds_the_weights_that_made_the_stream(original):
    made = study.twin(original)
    weights = dict(made.weights.filter(role="destination").select("rule", "weight").rows())
    assert [weights[name] for name in ("repeat", "reply")] == pytest.approx([0.45, 0.3], abs=0.06)
    assert measures(made.events)["repeats of a pair"] == pytest.approx(
        measures(original)["repeats of a pair"], abs=0.03
    )
    assert (made.events.time == original.time).all()
    assert "one of the source's own destinations" in str(made)


def test_a_twins_oracle_is_the_law_of_its_draws(original):
    model = study.twin(original.head(1500)).model
    nodes, excess = model.setting.nodes, []
    asked = np.arange(0, 1500, 3)
    for seed in range(4):
        events, every = model.simulate(seed), np.tile(np.arange(nodes, dtype=np.int32), len(asked))
        queries = Queries(
            events.src[asked], events.elapsed[asked], asked, np.arange(len(asked) + 1) * nodes, every
        )
        log = model.oracle().replay(events, queries).reshape(-1, nodes)
        np.testing.assert_allclose(np.exp(log).sum(axis=1), 1)
        excess += list((np.exp(log) * log.clip(-700)).sum(axis=1) - log[range(len(asked)), events.dst[asked]])
    assert abs(np.mean(excess)) < 3 * np.std(excess) / len(excess) ** 0.5


def test_where_pairs_never_repeat_nor_do_the_twins():
    """Some users rate every item, so the twin's busiest sources run out of destinations."""
    rng = np.random.default_rng(0)
    pairs = [(user, 40 + item) for user in range(40) for item in rng.permutation(25)[: rng.choice([10, 25])]]
    real = Events.from_codes(*np.transpose(pairs), np.arange(len(pairs)), 65)
    model = study.twin(real).model
    for events in map(model.simulate, range(5)):
        assert measures(events)["distinct pairs"] == len(pairs)
        assert events.src.max() < 40 <= events.dst.min()


@pytest.mark.parametrize(
    "pairs", [[(0, 1)] * 12, [(0, 0), (1, 1)] * 6, [(node, 12) for node in range(12)], [(0, 1), (1, 0)] * 6]
)
def test_degenerate_streams_have_twins(pairs):
    made = study.twin(Events.from_codes(*np.transpose(pairs), np.arange(12), 13))
    assert len(made.events) == 12 and made.weights["weight"].sum() == pytest.approx(2)


@pytest.mark.parametrize(
    "times", [[5, 5, 5, 7, 7, 9], [-3.0, -3, 0, 0, 1, 1], 2**60 + np.array([0, 0, 1, 1, 2, 3])]
)
def test_ties_are_spread_within_their_gap(times):
    events = Events.from_codes([0] * 6, [1] * 6, times, 2)
    spread = distinct_times(events)
    assert (np.diff(spread) > 0).all()
    assert np.abs(spread - spread[0] - events.elapsed).max() < 1


def test_the_folder_holds_no_id_and_draws_its_own_stream_again(saved):
    assert not any(b"secret" in path.read_bytes() for path in saved.rglob("*") if path.is_file())
    assert "ceiling is not the real stream" in (saved / "report.html").read_text()
    events, _ = read_generated(saved)
    mechanism = load_design({"mechanism": saved}).generation.mechanism
    assert (mechanism.realise(Cell(0, {}, 0, 0)).model.simulate(0).dst == events.dst).all()
    assert (np.diff(study.read_events(saved / "events.csv").time) > 0).all()


def test_evaluating_a_twin_gives_its_optimum(saved):
    words = ["evaluate", str(saved), "--predictor", "edgebank", "--json"]
    (row,) = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    page = pl.read_csv(saved / "tables" / "scores.csv")["twin"]
    assert [row["mrr"], row["best_mrr"]] == pytest.approx(page.to_list())
    assert row["negatives"] == "uniform:100" and row["avoidable"] > 0


class CountsItsFits:
    fits = 0

    def fit(self, train):
        CountsItsFits.fits += 1
        self.received = np.bincount(train.dst, minlength=train.nodes)

    def score(self, src, time, candidates):
        return np.log1p(self.received[candidates])

    def update(self, src, dst, time):
        np.add.at(self.received, dst, 1)


@pytest.mark.parametrize("protocol", [None, "dyglib"])
def test_a_model_is_trained_once_and_has_the_losses_that_a_study_gives_it(saved, protocol):
    (events, oracle), fits = read_generated(saved), CountsItsFits.fits
    part = PREDICTOR.resolve(CountsItsFits)
    options = {"protocol": protocol, "negatives": "uniform:20", "runs": 1, "seed": 0}
    _, figures = evaluate_with_oracle(events, oracle, part, **options)
    assert CountsItsFits.fits == fits + 1
    task = RankingTask(Sampler(events, split_events(events), "uniform:20", 0), oracle, oracle)
    (row,) = fit_and_score(task, {"": make_predictor(part)}, 0).values()
    assert figures.pop("best_mrr") == pytest.approx(row["best_mrr"], abs=0.01)
    del figures["best_mrr_se"]
    assert figures == pytest.approx({name: row[name] for name in figures})


def test_a_twins_export_keeps_its_oracle(saved, tmp_path):
    words = ["generate", "--mechanism", str(saved), "--out", str(tmp_path), "--negatives", "uniform:5"]
    CliRunner().invoke(app, words, catch_exceptions=False)
    words = ["evaluate", str(tmp_path), "--predictor", "edgebank", "--json"]
    (row,) = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    ladder = json.loads((tmp_path / "truth" / "graph.json").read_text())["ladder"]
    assert row["entropy"] == pytest.approx(ladder["entropy"])


def test_a_study_of_a_twin_notices_another_in_its_place(folder, original, tmp_path, harness):
    methods = {"predictors": ["edgebank"], "negatives": "uniform:10"}
    design, out = {"mechanism": str(folder), "models": 3, "methods": methods}, tmp_path / "study"
    harness.store_rows(design, out)
    rows = read_table(out, "prediction")
    assert rows["best_mrr"].n_unique() == 3
    assert len(study.replay(out, rows.row(0, named=True))) == len(original)
    other = study.twin(original.head(100))
    write_twin(other.model, other.events, "", 0, folder)
    with pytest.raises(StudyError, match="was made with mechanism = twin"):
        harness.store_rows(design, out)
    with pytest.raises(StudyError, match="holds another twin"):
        harness.store_rows(None, out)


def test_files_of_others_are_never_replaced(folder, original, tmp_path):
    with pytest.raises(StudyError, match="would replace its input"):
        study.twin(folder / "events.csv", folder)
    for place in (folder, tmp_path):
        (place / "events.csv").write_text("mine")
        with pytest.raises(StudyError, match="is not as `study twin` wrote it"):
            study.twin(original, place)
        assert (place / "events.csv").read_text() == "mine"
    with pytest.raises(StudyError, match="has changed since"):
        read_generated(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(twin_format=2), "later format 2"),
        (lambda manifest: manifest.pop("files"), "damaged"),
        (lambda manifest: manifest["copying_law"]["destination"].pop(), "damaged"),
        (lambda manifest: manifest["copying_law"].update(idles=[1.0]), "damaged"),
        (lambda manifest: manifest["copying_law"].update(nodes=5), "nodes that its law does not"),
    ],
)
def test_a_damaged_or_later_twin_is_refused(folder, change, message):
    manifest = json.loads((folder / "twin.json").read_text())
    change(manifest)
    (folder / "twin.json").write_text(json.dumps(manifest))
    with pytest.raises(StudyError, match=message):
        read_generated(folder)
