import os
import re
import subprocess
import sys
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

import study
from study.cli.app import app

EVENTS = "src,dst,time\n" + "".join(f"{time % 7},{time % 5},{time}\n" for time in range(100))


@pytest.mark.parametrize("command", sorted(app.commands))
def test_every_commands_help_has_an_example(command):
    assert f"study {command} " in CliRunner().invoke(app, [command, "--help"]).output.partition("Example")[2]


def test_help_and_import_load_nothing_heavy():
    code = (
        "import sys, study.cli.app; print({'numpy', 'polars', 'numba', 'ray', 'mlflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_evaluate_does_not_import_pydantic(study_command, tmp_path):
    (tmp_path / "events.csv").write_text(EVENTS)
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = study_command("evaluate", "events.csv", cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    assert "polars" in result.stderr and "pydantic" not in result.stderr


def test_ctrl_c_exits_quietly_with_130(monkeypatch):
    monkeypatch.setattr(app.commands["init"], "callback", Mock(side_effect=KeyboardInterrupt))
    result = CliRunner().invoke(app, ["init"])
    assert (result.exit_code, result.output) == (130, "")


@pytest.mark.parametrize(
    "words", ["{}", "init a {}", "init --{}", "top {}", "check a --role {}", "ui --port {}"]
)
def test_a_usage_error_escapes_control_characters(words):
    result = CliRunner().invoke(app, words.format("\x1b]0;x\x07").split())
    assert result.exit_code == 2 and r"\x1b]0;x\x07" in result.stderr


def test_an_error_is_one_plain_line(study_command, tmp_path):
    (tmp_path / "design.toml").write_text("[grid]\nsigma = -1")
    result = study_command("run", "design.toml", "--out", "out", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr == "error: grid.sigma should be greater than or equal to 0, not -1\n"


NOTER = """
from jobs.examples.recency import Recency

class Noter(Recency):
    notes = open("notes.txt", "w")
    notes.write("never closed")
"""


@pytest.mark.parametrize(
    "command", ["run design.toml --out out --no-ray --dry-run", "evaluate events.csv --predictor noter:Noter"]
)
def test_a_file_that_a_users_code_leaves_open_is_flushed(study_command, tmp_path, command):
    (tmp_path / "noter.py").write_text(NOTER)
    (tmp_path / "design.toml").write_text("[methods]\npredictors = 'noter:Noter'")
    (tmp_path / "events.csv").write_text(EVENTS)
    result = study_command(*command.split(), cwd=tmp_path)
    assert (result.returncode, (tmp_path / "notes.txt").read_text()) == (0, "never closed"), result.stderr


def test_every_public_name_exists():
    assert [getattr(study, name).__name__ for name in study.__all__] == study.__all__


def test_the_help_lists_every_command_once_under_a_heading():
    printed = CliRunner().invoke(app, ["--help"]).output.partition("Run a study:")[2]
    assert sorted(re.findall(r"^  ([a-z]+)  ", printed, re.MULTILINE)) == sorted(app.commands)


@pytest.mark.parametrize("name", study.__all__)
def test_every_public_name_shows_a_use(name):
    assert ">>>" in getattr(study, name).__doc__
