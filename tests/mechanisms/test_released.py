"""Exports, a twin and a diagnosis as earlier releases wrote them, each named with its format's version.

`figures.json` holds what 0.2.0 printed for them. The twin's law was cut down to keep it small.
"""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from study.cli.app import app
from study.mechanisms.copying.saved import read_generated, read_twin

RELEASED = Path(__file__).with_name("released")
FIGURES = json.loads((RELEASED / "figures.json").read_text())


@pytest.mark.parametrize("command", FIGURES)
def test_a_released_folder_gives_the_figures_that_it_gave(command, monkeypatch):
    monkeypatch.chdir(RELEASED)
    printed = json.loads(CliRunner().invoke(app, f"{command} --json", catch_exceptions=False).stdout)
    for row, expected in zip(
        printed if isinstance(printed, list) else [printed], FIGURES[command], strict=True
    ):
        assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_a_released_twin_draws_the_stream_that_it_drew():
    events, _ = read_generated(RELEASED / "twin-1")
    assert read_twin(RELEASED / "twin-1").simulate(0).to_frame().equals(events.to_frame())
