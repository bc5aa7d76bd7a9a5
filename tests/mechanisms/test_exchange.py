import json
import runpy
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

import study
from study.cli.app import app
from study.mechanisms.exchange.generation import generate_export
from study.streams.splits import split_events

EXAMPLES = Path(__file__).parents[2] / "jobs" / "examples"
MODEL = {"nodes": 5, "p": 0.3, "sigma": 2.0, "noise": 0.2, "seed": 1}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exchange") / "graph"
    study.export_graph(study.simulate(study.sample_model(**MODEL), 3000, seed=2), folder)
    return folder


@pytest.fixture
def oracle(graph):
    return pl.read_csv(graph / "truth" / "oracle.csv")


def test_the_oracles_own_probabilities_score_zero_kl(graph, oracle):
    logits = oracle.select("query", "candidate", score=3 * pl.col("probability").clip(1e-300).log() + 7)
    masked = logits.with_columns(pl.col("score").replace(logits["score"].min(), np.finfo(np.float32).min))
    for given in (graph / "truth" / "oracle.csv", oracle.rename({"probability": "score"}), logits, masked):
        figures = study.score_predictions(graph, given)
        assert figures["kl"] == pytest.approx(0, abs=1e-12)
        assert figures["mrr"] == figures["oracle_mrr"]
    assert figures["temperature"] == pytest.approx(3)


def test_a_separate_scripts_file_gets_its_split(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(app, "generate --out g --horizon 3000 --sigma 3").exit_code == 0
    monkeypatch.setattr(sys, "argv", ["", "g", "p.csv"])
    runpy.run_path(str(EXAMPLES / "predict_from_files.py"))
    figures = json.loads(CliRunner().invoke(app, "score g p.csv --json").stdout)
    assert figures["chance_mrr"] < figures["mrr"] < figures["oracle_mrr"]
    assert 0 < figures["kl_se"] < figures["kl"] < figures["chance_kl"]


def test_row_order_and_spelling_do_not_matter(graph, oracle, tmp_path):
    given = oracle.with_columns(probability=pl.col("probability") / 2 + 0.1)
    saved = (
        given.sample(fraction=1, shuffle=True, seed=0)
        .rename(str.upper)
        .write_csv(separator=";", decimal_comma=True)
    )
    (tmp_path / "p.csv").write_text(f"My predictions\n\n{saved}\n", encoding="utf-16")
    assert study.score_predictions(graph, tmp_path / "p.csv") == study.score_predictions(graph, given)


def test_missing_repeated_and_non_finite_predictions_are_named(graph, oracle):
    query, candidate, _ = oracle.row(-1)
    named = f"query {query}, candidate {candidate}"
    for given, problem in (
        (oracle[:-1], f"missing: {named}"),
        (pl.concat([oracle, oracle[-1]]), f"repeated: {named}"),
        (
            pl.concat([oracle[:-1], oracle[-1].with_columns(probability=np.inf)]),
            f"not a finite number.*{named}",
        ),
        (
            pl.concat([oracle, oracle[-1].with_columns(pl.col("candidate") + 9)]),
            "not among the graph's candidates",
        ),
        (oracle.with_columns(-pl.col("probability")), "outside 0 to 1"),
        (oracle.drop("query"), "needs the columns"),
    ):
        with pytest.raises(study.StudyError, match=problem):
            study.score_predictions(graph, given)


def test_exported_splits_are_those_that_loaders_compute(graph):
    events = pl.read_csv(graph / "events.csv")
    assert events["ts"].diff().min() > 0
    assert events["ts"].max() < 2**31
    assert events["u"].min() == events["idx"].min() == 1
    first, second = np.quantile(events["ts"], [0.70, 0.85])
    assert events["split"].to_list() == [
        "train" if t <= first else "validation" if t <= second else "test" for t in events["ts"]
    ]
    assert (
        split_events(study.read_events(graph / "events.csv")).validation == (events["split"] == "train").sum()
    )
    assert pl.read_csv(graph / "intervals.csv")["start"].equals(events["ts"])


class Arrivals:
    """Node 0 sends to the nodes from 9 down to 1, in turn."""

    def simulate(self, rng):
        return {"src": [0] * 45, "dst": [*range(9, 0, -1)] * 5, "time": range(45)}

    def oracle(self):
        return Arrivals()

    def score(self, src, time, candidates):
        return np.where(candidates == 9 - time % 9, 0.0, -1.0)

    def fit(self, *_):
        """There is nothing to learn, or to remember."""

    update = fit


def test_an_exports_numbers_do_not_tell_the_order_in_which_nodes_arrive(tmp_path):
    generate_export(Arrivals(), {}, tmp_path, format="csv", negatives="all", seed=0)
    assert pl.read_csv(tmp_path / "events.csv")["i"].to_list() == [*range(10, 1, -1)] * 5
    rows = pl.read_csv(tmp_path / "candidates.csv")
    assert rows.equals(rows.sort("query", "candidate"))
    assert study.score_predictions(tmp_path, tmp_path / "truth/oracle.csv")["mrr"] == 1


def test_an_influence_matrix_is_scored_as_scikit_learn_would(graph, tmp_path):
    theta = study.sample_model(**MODEL).theta
    guess = theta + np.random.default_rng(0).normal(size=theta.shape)
    np.save(tmp_path / "guess.npy", guess)
    pairs = ~np.eye(10, dtype=bool)
    auroc = roc_auc_score(theta[pairs] != 0, np.abs(guess[pairs]))
    assert study.score_influence(graph, tmp_path / "guess.npy")["auroc"] == pytest.approx(auroc)
    exact = study.score_influence(graph, graph / "truth" / "theta.csv")
    assert (exact["hamming_distance"], exact["squared_error"], exact["auroc"]) == (0, 0, 1)


def test_a_table_of_no_links_claims_none(graph, tmp_path):
    (tmp_path / "none.csv").write_text("parent,child,theta\n")
    links = int(study.sample_model(**MODEL).support.sum())
    assert study.score_influence(graph, tmp_path / "none.csv")["hamming_distance"] == links


def test_a_folder_with_files_is_not_written_to(graph):
    with pytest.raises(study.StudyError, match="not empty"):
        study.export_graph(study.simulate(study.sample_model(), 100), graph)
