import json
import math
import os
import runpy
import shutil
import socket
import subprocess
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from study.cli.app import app
from study.errors import StudyError
from study.explorer.chart import Axis, Chart, choices
from study.explorer.comparing import Measure, compare, measures
from study.explorer.replays import replay_row, stream_plot
from study.explorer.studies import KINDS, filter_options, filtered, read_studies, stacked_rows, stored_row
from study.report.causal.figures.example import timeline
from study.report.contents import make_tables
from study.report.style import styled
from study.report.text import plain
from study.streams.events import Events

NEEDS_MARIMO = pytest.mark.skipif(not find_spec("marimo"), reason="marimo is not installed")

ESTIMATION, PREDICTION = KINDS["estimation"], KINDS["prediction"]
MECHANISM = """
from jobs.examples.sticky import sticky

def worded(rng, sigma="low", eager=False):
    return sticky(rng, nodes=8, events=200, stay=0.7 if eager else 0.2)
"""


@pytest.fixture(scope="module")
def folders(generated, real, make_study, hostile, tmp_path_factory):
    """Every family. `own` has a boolean key, and a text key whose name the causal studies give a number."""
    home = tmp_path_factory.mktemp("explored")
    (home / "explored_mechanism.py").write_text(MECHANISM)
    shutil.copytree(generated, home / "causal")
    shutil.copytree(real, home / "streams")
    shared = {"models": 2, "methods": {"predictors": ["edgebank", "poptrack"]}}
    grids = {
        "own": ("explored_mechanism:worded", {"sigma": ["low", hostile], "eager": [False, True]}),
        "copying": ("copying", {"nodes": 30, "events": 400, "repeat": [0.1, 0.4], "reply": 0.2}),
        "longer": ("copying", {"nodes": 30, "events": 800, "repeat": [0.1, 0.4], "reply": 0.2}),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(home)
        for name, (mechanism, grid) in grids.items():
            make_study({"mechanism": mechanism, "grid": grid, **shared}, home / name)
        yield [home / name for name in ("copying", "longer", "own", "causal", "streams")]


@pytest.fixture(scope="module")
def studies(folders):
    return read_studies(folders)[0]


def chart_of(studies, kind, x, y, colour, log=False):
    return Chart(studies, kind, stacked_rows(studies, kind), Axis(x, log), Axis(y, log), colour)


def drawn(chart):
    with styled():
        return chart.plot.draw().axes[0]


def test_a_filter_narrows_each_study_that_has_its_key(studies, hostile):
    options = filter_options(studies)
    assert options["sigma"] == [hostile, "low", "1", "5"]
    assert options["eager"] == ["false", "true"] and "model" not in options
    kept = {"sigma": ["low", "5"], "eager": ["true"], "p": []}
    narrowed = {name: filtered(results, kept) for name, results in studies.items()}
    assert narrowed["own"].prediction.equals(studies["own"].prediction.filter(sigma="low", eager=True))
    assert narrowed["causal"].estimation.equals(studies["causal"].estimation.filter(sigma=5.0))
    assert narrowed["copying"].prediction.equals(studies["copying"].prediction)


def test_every_column_on_offer_can_be_charted(studies):
    for kind in KINDS.values():
        rows = stacked_rows(studies, kind)
        x, y, colour = choices(studies, kind, rows)
        keys = [name for name in x.columns if name in colour.columns]
        for along, shade in zip([x.first, *keys], [*colour.columns, colour.first], strict=False):
            chart = Chart(studies, kind, rows, Axis(along, log=True), Axis(y.first), shade)
            assert len(chart.within(lambda x, y: x == x)) == len(rows.drop_nulls([along, y.first]))


def test_the_chart_opens_on_the_avoidable_loss_where_that_is_known(studies):
    def opening(studies):
        return [offer.first for offer in choices(studies, PREDICTION, stacked_rows(studies, PREDICTION))[:2]]

    blank = studies["causal"].prediction.with_columns(pl.col("best_mrr", "hidden", "avoidable") * None)
    unknown = {"old": replace(studies["causal"], prediction=blank)}
    assert opening(studies) == ["best_mrr", "avoidable"] and opening(unknown) == ["entropy", "mrr"]
    caption = chart_of(studies | unknown, PREDICTION, "best_mrr", "avoidable", "study").plot.caption
    assert f"{len(blank)} rows of old with no best_mrr or avoidable, as the best forecast is not" in caption


def test_methods_along_a_grid_key_are_drawn_apart_with_their_own_medians(studies):
    chart = chart_of({"causal": studies["causal"]}, ESTIMATION, "horizon", "entropy", "sigma")
    curves = [line for line in drawn(chart).lines if line.get_marker() != "None"]
    assert len({(line.get_color(), line.get_marker(), line.get_linestyle()) for line in curves}) == 4
    assert len({line.get_xdata()[0] for line in curves}) == 4
    assert {"mle", "firth"} <= set(chart.series.legend)
    point = {"horizon": 150.0, "sigma": 5.0, "estimator": "firth"}
    models = studies["causal"].estimation.filter(**point).group_by(studies["causal"].model_keys)
    median = np.median(models.agg(pl.col("entropy").mean())["entropy"].to_numpy())
    assert chart.plot.numbers.filter(**point)["entropy_median"].item() == pytest.approx(median)


@pytest.mark.parametrize("colour", ["study", "estimator"])
def test_a_large_study_does_not_hide_a_small_one_at_the_same_spots(studies, colour):
    large = filtered(studies["causal"], {"estimator": ["firth"]})
    pair = {"small": replace(large, estimation=large.estimation.head(5)), "large": large}
    lines = drawn(chart_of(pair, ESTIMATION, "entropy", "kl", colour)).lines
    (small,) = (line for line in lines if len(line.get_xdata()) == 5)
    others = [line for line in lines if line is not small and line.get_marker() != "None"]
    assert all(line.get_marker() != small.get_marker() for line in others)
    assert all(line.get_markerfacecolor() == "none" and line.zorder <= small.zorder for line in others)


def test_a_box_and_a_click_pick_the_rows_drawn_there(studies):
    rows = stacked_rows(one := {"causal": studies["causal"]}, ESTIMATION)
    chart = chart_of(one, ESTIMATION, "cr_bound", "squared_error", "sigma", log=True)
    axes = drawn(chart)
    assert chart.within(lambda x, y: y >= axes.get_yticks()[-1]).equals(rows.filter("no_estimate"))
    assert chart.within(lambda x, y: x < 0).equals(rows.filter(pl.col("cr_bound") < 1))
    best = rows.sort("squared_error").head(1)
    spot = np.log10(best.select("cr_bound", "squared_error").row(0))
    assert chart.nearest(axes, *spot + 1e-6).equals(best)

    medians = chart_of(one, ESTIMATION, "horizon", "entropy", "estimator")
    picked = medians.nearest(drawn(medians), 0, 0.5)
    assert picked.equals(rows.filter(horizon=150.0, estimator=picked["estimator"][0]))


def test_studies_are_compared_across_the_keys_that_each_holds_fixed(studies):
    def at(*horizons, **kept):
        return filtered(studies["causal"], {"horizon": list(horizons), **kept})

    entropy = Measure("estimation", "entropy", "mean")
    table = compare(at("150"), at("400"), entropy)
    point = {"p": 0.2, "sigma": 1.0, "noise": 0.0, "estimator": "mle"}
    short, long = (at(horizon).estimation.filter(**point)["entropy"].mean() for horizon in ("150", "400"))
    assert table.title == "A has horizon = 150; B has horizon = 400" and len(table.numbers) == 16
    assert table.numbers.filter(**point)["B minus A"].item() == pytest.approx(long - short)
    assert len(compare(at("150"), at("150", "400"), entropy).numbers) == 16


def test_studies_with_different_keys_are_compared_or_say_why_not(studies):
    avoidable = measures(studies)[0]
    assert avoidable == ("prediction", "avoidable", "mean")
    with pytest.raises(StudyError, match="Only A varies repeat, and only B sigma and eager"):
        compare(studies["copying"], studies["own"], avoidable)
    with pytest.raises(StudyError, match="B has no avoidable"):
        compare(studies["copying"], studies["streams"], avoidable)
    table = compare(filtered(studies["copying"], {"repeat": ["0.4"]}), studies["own"], avoidable)
    assert len(table.numbers) == 8 and "B has mechanism = explored_mechanism:worded" in table.title


def test_a_comparisons_note_speaks_only_of_what_its_cells_hold(studies):
    for measure in measures(pair := {"causal": studies["causal"], "streams": studies["streams"]}):
        results = pair["streams" if measure.table == "evaluation" else "causal"]
        table = compare(results, results, measure)
        cells = "".join(row[len(table.labels)] for row in table.cells)
        assert ("±" in table.note, "brackets" in table.note) == ("±" in cells, "(" in cells), measure


def test_a_replay_draws_the_graph_that_the_study_stored(studies):
    rows = stacked_rows(studies, PREDICTION).filter(study="causal", model=0)
    row = stored_row(studies, PREDICTION, rows.row(-1, named=True))
    keys = {key: [plain(row[key])] for key in studies["causal"].history_keys}
    stored = next(timeline(filtered(studies["causal"], keys)))
    replayed = replay_row(studies["causal"], row).plot(30)
    assert sorted(replayed.numbers.rows(), key=str) == sorted(stored.numbers.rows(), key=str)


def test_a_streams_picture_tells_new_pairs_repeats_and_replies():
    events = Events.from_codes([0, 1, 0, 1, 2], [1, 0, 1, 0, 0], [1, 2, 3, 4, 5], nodes=3)
    numbers = stream_plot({}, events, 4).numbers
    assert numbers["kind"].drop_nulls().to_list() == ["new pair", "reply", "repeat", "repeat"]
    assert numbers.filter(end="sources").select("events", "nodes").rows() == [(2, 2), (1, 3)]


@NEEDS_MARIMO
def test_the_page_of_a_single_study_asks_for_a_second(real, monkeypatch, request):
    monkeypatch.setattr("sys.argv", ["explorer.py", str(real)])
    outputs, _ = runpy.run_path(request.config.rootpath / "dashboards/explorer.py")["app"].run()
    shown = " ".join(output.text for output in outputs if output is not None)
    assert "One point for each of 8 rows" in shown and "a second folder to compare" in shown


@NEEDS_MARIMO
def test_the_command_refuses_a_folder_with_no_study_and_a_taken_port(generated, tmp_path):
    assert "holds no study" in str(CliRunner().invoke(app, ["explore", str(tmp_path)]).exception)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = CliRunner().invoke(app, ["explore", str(generated), "--port", str(taken.getsockname()[1])])
    assert "choose another --port" in str(outcome.exception)


@pytest.fixture(scope="module")
def address(folders, browser, harness, request):
    port, log = harness.free_port(), folders[0].parent / "server.log"
    moving = shutil.copytree(folders[0], log.with_name("moving"))
    path = os.pathsep.join([str(request.config.rootpath), str(log.parent)])
    with (
        log.open("w") as output,
        harness.started(
            *("-m", "study", "explore", *folders, moving, "--port", port),
            env=os.environ | {"PYTHONPATH": path},
            stdout=output,
            stderr=subprocess.STDOUT,
        ) as server,
    ):
        harness.wait_for(lambda: server.poll() is not None or harness.listens(port))
        moving.rename(log.with_name("moved"))
        yield f"http://127.0.0.1:{port}"
    assert len(log.read_text().splitlines()) == 1, log.read_text()


class Explorer:
    """The page, as a user works it."""

    def __init__(self, page, address):
        self.page = page
        page.set_default_timeout(120_000)
        page.goto(address)

    def shows(self, text):
        self.page.get_by_text(text).filter(visible=True).first.wait_for()

    def choose(self, menu, option):
        self.page.get_by_label(menu, exact=True).select_option(option)

    def keep(self, key, value):
        widget = self.page.locator("marimo-multiselect").filter(has=self.page.get_by_text(key, exact=True))
        widget.locator("[aria-haspopup]").first.click()
        self.page.get_by_role("listbox").get_by_role("option", name=value, exact=True).click()
        self.page.keyboard.press("Escape")

    def download(self, what, kind, name=""):
        buttons = self.page.locator(f"marimo-download[data-filename*='{name}.']")
        line = self.page.locator("div", has=self.page.locator(f"xpath=./p[text()='Download {what}:']"))
        with self.page.expect_download() as download:
            line.locator(buttons).get_by_text(kind, exact=True).last.click()
        return download.value.path().read_bytes()

    def on_chart(self, chart, x, y):
        """The place in the window of a place on the chart's axes."""
        canvas = self.page.locator("marimo-matplotlib canvas")
        canvas.scroll_into_view_if_needed()
        box, axes = canvas.bounding_box(), drawn(chart)
        across, up = axes.transData.transform((x, y)) / axes.figure.bbox.size
        return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]

    def cells(self, name):
        rows = self.page.get_by_role("table", name=name, exact=True).last.locator("tr")
        return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")


@NEEDS_MARIMO
def test_a_user_explores_studies_of_every_family(address, studies, hostile, page):
    """One visit, since loading the page costs more than all that follows."""
    explorer = Explorer(page, address)
    explorer.shows("do not support this figure")
    explorer.shows("moving is no longer there")
    for step in (_compare, _replay_a_stream, _export_and_pick, _read_real_streams):
        step(explorer, studies)
    explorer.shows(f"on {hostile}")
    assert page.title() == "temporal-tradeoff explorer"


def _compare(explorer, studies):
    explorer.shows("A has events = 400; B has events = 800")
    explorer.choose("measure", "prediction: median kl")
    explorer.shows("Medians of kl across models")
    assert len(pl.read_csv(explorer.download("the table", "CSV", "compared"))) == 4
    explorer.choose("B", "streams")
    explorer.shows("B has no kl among the prediction rows")
    explorer.choose("B", "copying")
    explorer.shows("A and B agree in all that each holds fixed")
    explorer.shows("Medians of kl across models")


def _replay_a_stream(explorer, studies):
    rows = stacked_rows(studies, PREDICTION)
    chart = Chart(studies, PREDICTION, rows, Axis("best_mrr"), Axis("avoidable", True), "study")
    row = studies["own"].prediction.filter(sigma="low", eager=True).row(0, named=True)
    explorer.page.mouse.click(*explorer.on_chart(chart, row["best_mrr"], math.log10(row["avoidable"])))
    explorer.shows("One stream (\u03c3 = low, eager = true, model = 0")
    assert pl.read_csv(explorer.download("the 1 picked row", "CSV"))["avoidable"].item() == row["avoidable"]
    assert pl.read_csv(explorer.download("the figure", "CSV", "stream"))["src"].count() == 200


def _export_and_pick(explorer, studies):
    explorer.keep("studies", "causal")
    explorer.keep("p", "0.6")
    explorer.choose("rows", "estimation")
    stored = studies["causal"].estimation.filter(p=0.6)
    explorer.shows(f"One point for each of {len(stored)} rows")
    every = f"all {len(stored)} rows"
    assert pl.read_parquet(explorer.download(every, "Parquet")).select(stored.columns).equals(stored)
    measured = ["estimator", "model", "squared_error"]
    assert pl.read_csv(explorer.download(every, "CSV")).select(measured).equals(stored.select(measured))
    records = json.loads(explorer.download(every, "JSON"), parse_constant=pytest.fail)
    assert [float(record["squared_error"]) for record in records] == stored["squared_error"].to_list()
    assert explorer.download("the chart", "PNG").startswith(b"\x89PNG")
    assert explorer.download("the chart", "PDF").startswith(b"%PDF")
    assert len(pl.read_csv(explorer.download("the chart", "CSV"))) == len(stored)

    one = {"causal": filtered(studies["causal"], {"p": ["0.6"]})}
    chart = chart_of(one, ESTIMATION, "cr_bound", "squared_error", "study", log=True)
    axes = drawn(chart)
    (left, right), rail, top = axes.get_xlim(), axes.get_yticks()[-1], axes.get_ylim()[1]
    explorer.page.mouse.move(*explorer.on_chart(chart, left + 0.01 * (right - left), 2 * rail - top))
    explorer.page.mouse.down()
    explorer.page.mouse.move(*explorer.on_chart(chart, right, top), steps=2)
    explorer.page.mouse.up()
    missing = stored["squared_error"].is_infinite().sum()
    picked = pl.read_csv(explorer.download(f"the {missing} picked rows", "CSV"))
    assert picked["squared_error"].to_list() == [math.inf] * missing
    explorer.shows("The start of one history")

    explorer.choose("x", "horizon")
    explorer.shows(f"Medians and quartiles across the models of {len(stored)} rows")
    assert len(pl.read_csv(explorer.download("the chart", "CSV"))) == 4
    explorer.shows("or tick a row")
    explorer.page.locator("marimo-table").get_by_role("row").nth(3).get_by_role("checkbox").click()
    explorer.shows("model = 0, replicate = 1)")


def _read_real_streams(explorer, studies):
    explorer.choose("rows", "real streams")
    explorer.shows("No row passes these filters.")
    explorer.keep("studies", "streams")
    explorer.shows("One point for each of 8 rows")
    explorer.shows("A real stream was not generated")
    assert len(pl.read_csv(explorer.download("all 8 rows", "CSV"))) == 8

    scores = next(table for table in make_tables(studies["streams"]) if table.name == "scores")
    explorer.choose("table", scores.title)
    explorer.shows(scores.caption)
    assert explorer.cells("scores") == scores.cells
    assert len(pl.read_csv(explorer.download("the table", "CSV", "scores"))) == 4
    assert explorer.download("the table", "Markdown", "scores").count(b"\n|") == 2 + 4
    assert explorer.download("the table", "LaTeX", "scores").count(b"edgebank") >= 2
    explorer.choose("figure", "Scores by schedule")
    assert explorer.download("the figure", "PDF", "scores-by-schedule").startswith(b"%PDF")
    assert len(pl.read_csv(explorer.download("the figure", "CSV", "scores-by-schedule"))) == 4
