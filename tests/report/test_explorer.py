import importlib.util
import socket
import subprocess
import sys
import time

import polars as pl
import pytest
from typer.testing import CliRunner

import study
from study.cli.servers import commands
from study.mechanisms.causal.realisation import describe_history
from study.report import exploring
from study.report.causal.figures.example import history_plot, timeline
from study.report.style import styled
from study.results.tables import Results

needs_marimo = pytest.mark.skipif(not importlib.util.find_spec("marimo"), reason="marimo is not installed")


def test_a_box_on_the_chart_selects_the_rows_drawn_inside_it(generated):
    rows = exploring.stacked_rows(exploring.read_studies([generated]), "estimation")
    with styled():
        chart = exploring.Chart(
            Results.read(generated), rows, "cr_bound", "squared_error", "sigma", log_x=True, log_y=True
        )
    rail = chart.axes.get_yticks()[-1]
    assert chart.rows_within(lambda x, y: y >= rail).equals(rows.filter("no_estimate"))
    assert chart.rows_within(lambda x, y: x < 0).equals(rows.filter(pl.col("cr_bound") < 1))


def test_studies_are_compared_across_the_keys_that_each_holds_fixed(generated):
    results = Results.read(generated)
    short, long = (results.where({"horizon": [horizon]}) for horizon in (150.0, 400.0))
    both = exploring.compare(short, long, "estimation", "entropy_mean")
    point = {"p": 0.2, "sigma": 1.0, "noise": 0.0, "estimator": "mle"}
    means = [side.estimation.filter(**point)["entropy"].mean() for side in (short, long)]
    assert len(both) == 16 and both.select("A horizon", "B horizon").unique().rows() == [(150, 400)]
    assert both.filter(**point)["difference"].item() == pytest.approx(means[1] - means[0])


def test_a_replay_draws_the_graph_that_the_study_stored(generated):
    results = Results.read(generated)
    keys = results.estimation.filter(model=0, replicate=0).select(*results.history_keys).row(-1, named=True)
    stored = next(timeline(results.where({key: [value] for key, value in keys.items() if value is not None})))
    parts = describe_history(study.replay(generated, keys), 30 / keys["rate"])
    replayed = history_plot(keys, parts["timeline"], parts["mechanism"])
    assert sorted(replayed.numbers.rows(), key=str) == sorted(stored.numbers.rows(), key=str)


@needs_marimo
def test_the_command_refuses_a_folder_with_no_study_and_a_taken_port(generated, tmp_path):
    assert "holds no study" in str(CliRunner().invoke(commands, ["explore", str(tmp_path)]).exception)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = CliRunner().invoke(
            commands, ["explore", str(generated), "--port", str(taken.getsockname()[1])]
        )
    assert "choose another --port" in str(outcome.exception)


@pytest.fixture
def address(generated, real, browser, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "study", "explore", generated, real, "--port", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
        assert "Traceback" not in server.communicate()[1]


@needs_marimo
def test_the_explorer_filters_charts_replays_and_compares(address, generated, real, hostile, page):
    def shows(text):
        page.get_by_text(text).first.wait_for(timeout=60_000)

    page.goto(address)
    shows("One point for each of 384 rows")
    shows(f"On {hostile}")
    shows("p = 0.2, \u03c3 = 1, horizon = 150, model = 0)")

    page.get_by_role("row").nth(3).get_by_role("checkbox").click()
    shows("model = 0, replicate = 1)")

    page.get_by_text("Select...").first.click()
    page.get_by_role("option", name="0.6").click()
    page.keyboard.press("Escape")
    shows("One point for each of 192 rows")
    shows("p = 0.6, \u03c3 = 1")

    chart = page.locator("marimo-matplotlib canvas").first
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    # A strip along the top of the panel, where the fits with no estimate are.
    page.mouse.move(box["x"] + 0.095 * box["width"], box["y"] + 0.135 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.975 * box["width"], box["y"] + 0.19 * box["height"], steps=3)
    page.mouse.up()
    missing = Results.read(generated).estimation.filter(p=0.6)["squared_error"].is_infinite().sum()
    shows(f"Pick one of {missing} rows")

    page.get_by_label("x", exact=True).select_option("horizon")
    shows("Medians and quartiles across the models of 192 rows")
    page.get_by_label("B", exact=True).select_option(generated.name)
    shows("Settings in common: 16.")
    page.get_by_label("figure", exact=True).select_option("Scores by schedule")
    shows("simultaneous events can give each other away")
    assert page.title() == "temporal-tradeoff explorer"
