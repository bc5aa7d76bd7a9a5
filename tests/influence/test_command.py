import csv
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import study
from study.cli.app import app
from study.influence.files import FILES, check_folder
from study.report.influence_links import draw_links
from study.report.style import styled

MODEL = study.sample_model(4, p=0.25, sigma=1.5, seed=1)
IDS = [r"$\no{$", "007", "=1+1", "Zoë"]
"""In order, and such as mathtext or a spreadsheet would like to interpret."""
FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format-{version}") for version in (1, 2))


def run(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)], catch_exceptions=False)


def drawn(links):
    with styled():
        draw_links((figure := Figure()).subfigures(), links)
    return figure.axes


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The folder and the output of the default command, run over a folder that the first release wrote."""
    folder = tmp_path_factory.mktemp("influence")
    shutil.copytree(FORMAT_1, folder / "fit")
    intervals = study.simulate(MODEL, 10_000).intervals
    intervals.with_columns(pl.col("u", "v").replace_strict(range(4), IDS)).write_csv(folder / "graph.csv")
    return folder / "fit", run(folder / "graph.csv", "--out", folder / "fit").output


def test_the_command_recovers_theta_and_the_rates_from_exported_intervals(fitted):
    folder, output = fitted
    assert (
        output.index("shared_partner") < output.index("Fitted 6 of 6 edges") < output.index("conditional dep")
    )
    links = pl.read_csv(folder / "influence.csv").sort("parent_u", "parent_v", "child_u", "child_v")
    truth = MODEL.theta[~np.eye(6, dtype=bool)]
    assert ((links["theta"] - truth).abs() < 3.5 * links["standard_error"]).all()
    assert links["standard_error"].mean() < 0.15
    assert links.filter(abs(truth) > 0.5)["selected"].all()
    assert links.filter(truth == 0)["selected"].sum() <= 2
    edges = pl.read_csv(folder / "influence-edges.csv")
    assert ((edges["rate"] - 0.5).abs() < 3.5 * edges["rate_se"]).all()
    assert all((edges[f"memory_{k}"].abs() < 3.5 * edges[f"memory_{k}_se"]).all() for k in range(1, 6))
    held_out = json.loads((folder / "influence.json").read_text())["held_out"]
    assert held_out["gain"] > 5 * held_out["gain_se"] > 0
    check = pl.read_csv(folder / "influence-check.csv").filter(model="links")
    assert ((check["observed"] - check["expected"]).abs() < 3.5 * check["expected"].sqrt()).all()


@pytest.mark.parametrize(("version", "earlier"), [(1, FORMAT_1), (2, FORMAT_2)])
def test_a_released_folder_can_be_replaced_and_every_column_and_key_stays(fitted, version, earlier):
    folder, _ = fitted
    check_folder(earlier, folder.parent / "graph.csv")
    assert {path.name for path in folder.iterdir()} == set(FILES)
    assert (folder / "influence.png").read_bytes().startswith(b"\x89PNG")
    for pattern, read in (("*.csv", pl.read_csv), ("*.parquet", pl.read_parquet)):
        for path in earlier.glob(pattern):
            old, new = read(path), read(folder / path.name)
            assert new.columns[: old.width] == old.columns
            assert old.drop("^(.*_)?[uv]$").schema.items() <= new.schema.items()
    old, new = (json.loads((place / "influence.json").read_text()) for place in (earlier, folder))
    assert (old["influence_format"], new["influence_format"]) == (version, 2)
    assert old.keys() <= new.keys()
    assert old["held_out"].keys() == new["held_out"].keys()


def test_too_few_changes_for_links_replace_a_released_folder_with_the_pooled_effects(tmp_path):
    folder = shutil.copytree(FORMAT_2, tmp_path / "fit")
    study.simulate(MODEL, 60).intervals.write_csv(tmp_path / "graph.csv")
    output = run(tmp_path / "graph.csv", "--out", folder, "--min-changes", 1000).output
    second = pl.read_csv(folder / "influence-edges.csv")["changes"].sort()[-2]
    assert "shared_partner" in output and f"pass --min-changes {second}." in output
    assert {path.name for path in folder.iterdir()} == set(FILES)
    assert pl.read_csv(folder / "influence.csv").is_empty()


def test_nothing_but_an_earlier_fit_is_overwritten(tmp_path):
    mine = tmp_path / "influence.csv"
    mine.write_text("mine")
    for name in ("first", "later"):
        shutil.copytree(FORMAT_1, tmp_path / name)
    (tmp_path / "first/effects.csv").write_text("mine")
    (tmp_path / "later/influence.json").write_text('{"influence_format": 3}')
    for source, out, cause in (
        (mine, tmp_path, "input"),
        ("other.csv", tmp_path, "not from an earlier fit"),
        (mine, mine, "is a file"),
        (mine, tmp_path / "first", "effects.csv is not from an earlier fit"),
        (mine, tmp_path / "later", "later format 3"),
    ):
        with pytest.raises(study.StudyError, match=cause):
            run(tmp_path / source, "--out", out)
    assert mine.read_text() == (tmp_path / "first/effects.csv").read_text() == "mine"


def test_the_picture_holds_the_selected_links_and_no_others(fitted):
    links = pl.read_parquet(fitted[0] / "influence.parquet")
    graph, estimates = drawn(links)
    assert 0 < len(graph.patches) == len(estimates.get_yticks()) == links["selected"].sum() < len(links)
    (detectable,) = drawn(links.with_columns(selected=False))
    assert not detectable.patches
    assert "None of 30 links" in detectable.get_title() + detectable.get_title("left")


def test_ids_stay_text_in_a_spreadsheet_and_in_the_picture(fitted):
    folder, _ = fitted
    for name, columns in (("influence.csv", 4), ("influence-edges.csv", 2)):
        _, *rows = csv.reader((folder / name).read_text(encoding="utf-8").splitlines())
        assert {cell for row in rows for cell in row[:columns]} == {"'=1+1", r"'$\no{$", "'007", "Zoë"}
    links = pl.read_parquet(folder / "influence.parquet").with_columns(selected=True)
    assert {*links["parent_u"], *links["parent_v"]} == set(IDS)
    long_ids = links.with_columns(pl.col(pl.String) + "@example.org")
    for table, panel in ((links, 0), (long_ids, 2)):
        labels = drawn(table)[panel].texts
        assert any(IDS[0] in label.get_text() for label in labels)
        assert not any(label.get_parse_math() for label in labels)


@pytest.mark.parametrize("option", [{"min_changes": 0}, {"max_edges": 1000}, {"prior_scale": float("nan")}])
def test_bad_options_are_named(option):
    with pytest.raises(study.StudyError, match=next(iter(option)).replace("_", "-")):
        study.fit_influence("unread.csv", **option)
