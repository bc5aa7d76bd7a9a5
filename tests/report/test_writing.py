"""A page from plain frames, and the files beside it."""

import json
import os
from dataclasses import replace

import polars as pl
import pytest

from study import StudyError
from study.report import rendering
from study.report.finding import Finding
from study.report.plot import Plot
from study.report.style import canvas, render, styled
from study.report.table import ReportTable, number_cell
from study.report.writing import Page, write_page


@pytest.fixture
def drawn():
    return []


@pytest.fixture
def page_of(drawn):
    def make(value):
        numbers = pl.DataFrame({"name": ["a"], "mean_score": [value]})

        def draw():
            drawn.append(value)
            figure, (axes,) = canvas(1, height=0.3)
            axes.set_axis_off()
            axes.set_title(str(value))
            return figure

        figures = {"Figures": [Plot("score", "Score", "One value.", numbers, draw)]}
        table = ReportTable(
            "scores", "Scores", "", numbers, ["name"], {"Mean score": number_cell("mean_score")}
        )
        return Page("Title", "", [], [Finding("A <b>claim.", "Why.")], "", figures, [table])

    return make


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/[!.]*")}


def test_a_page_is_written_from_plain_frames_and_redrawn_only_when_they_change(page_of, drawn, tmp_path):
    html = write_page(page_of(0.12345), tmp_path / "new").read_text(encoding="utf-8")
    assert "A &lt;b&gt;claim." in html and "<th>Mean score</th>" in html and "<td>0.123</td>" in html
    assert len(files(tmp_path / "new")) == 6
    assert write_page(page_of(0.12345), tmp_path / "new").read_text(encoding="utf-8") == html
    write_page(page_of(0.5), tmp_path / "new")
    assert drawn == [0.12345, 0.5]
    assert pl.read_csv(tmp_path / "new/figures/score.csv")["mean_score"].to_list() == [0.5]


def test_a_file_that_the_user_made_or_edited_is_never_changed(page_of, tmp_path):
    (tmp_path / "figures").mkdir()
    theirs = {"figures/score.pdf": b"mine", "figures/other.png": b"mine too"}
    for name, content in theirs.items():
        (tmp_path / name).write_bytes(content)
    write_page(page_of(1.0), tmp_path)
    (tmp_path / "tables/scores.tex").write_bytes(b"edited")
    theirs["tables/scores.tex"] = b"edited"

    html = write_page(page_of(2.0), tmp_path).read_text(encoding="utf-8")
    assert theirs.items() <= files(tmp_path).items()
    assert "figures/score.new.pdf" in html and b"2.00" in files(tmp_path)["tables/scores.new.tex"]
    write_page(replace(page_of(2.0), figures={}, tables=[]), tmp_path)
    assert files(tmp_path) == theirs


def test_somebody_elses_page_is_not_overwritten(page_of, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(StudyError, match="would be overwritten"):
        write_page(page_of(1.0), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


@pytest.mark.parametrize("damage", [b"", b'[2, {"score.png": ["a', b'{"score', b"\xff\x00", b"null"])
def test_a_damaged_record_is_set_aside(page_of, tmp_path, damage):
    write_page(page_of(1.0), tmp_path)
    before = files(tmp_path)
    (tmp_path / "figures/.made.json").write_bytes(damage)
    write_page(page_of(1.0), tmp_path)
    assert (tmp_path / "figures/.made.json.damaged").read_bytes() == damage
    assert files(tmp_path) == before


def test_a_record_in_format_1_still_says_which_files_are_ours(page_of, tmp_path):
    (tmp_path / "figures").mkdir()
    for name in ("figures/score.png", "figures/stale.png", "outside.png"):
        (tmp_path / name).write_text("earlier")
    record = dict.fromkeys(["score.png", "stale.png", "../outside.png"], "stamp")
    (tmp_path / "figures/.made.json").write_text(json.dumps(record))
    write_page(page_of(1.0), tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*.png")) == ["outside.png", "score.png"]
    assert files(tmp_path)["figures/score.png"].startswith(b"\x89PNG")


@pytest.mark.parametrize("fork_dies", [False, True])
def test_figures_rendered_together_are_those_rendered_alone(page_of, monkeypatch, fork_dies):
    plots, parent = [page_of(value).figures["Figures"][0] for value in (1.0, 2.0)], os.getpid()
    if fork_dies:
        monkeypatch.setattr(
            rendering, "render", lambda *both: render(*both) if os.getpid() == parent else os._exit(1)
        )
    with styled():
        alone = [{kind: render(plot.draw(), kind) for kind in ("png", "pdf")} for plot in plots]
        assert rendering.render_all([plot.draw() for plot in plots]) == alone
