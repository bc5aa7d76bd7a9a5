"""A fingerprint changes with all that a part reaches, and with nothing else."""

import importlib
import os
import subprocess
import sys

import polars as pl
import pytest

import study
from study.prediction.registry import PREDICTOR
from study.results.folder import read_manifest, read_table
from study.sweep.compatibility import check_loaded_code
from study.sweep.fingerprints import code_fingerprint

NOTEBOOK = '''
import dataclasses, enum, functools, logging, threading
import numba, numpy as np, polars as pl, pydantic

DECAY = 0.5
NAMES = {"a", "b", "c"}
TABLE = np.arange(5000)
FRAME = pl.DataFrame({"x": [1, 2]})
LOCK, LOG = threading.Lock(), logging.getLogger("mine")

class Mode(enum.Enum):
    FAST = 7

@dataclasses.dataclass
class Options:
    depth: int = 11

class Checked(pydantic.BaseModel):
    width: int = 12

@functools.lru_cache
def cached():
    return 13

@numba.njit
def compiled(x):
    return x + 14

def scaled(by):
    return lambda x: x * by

double = scaled(15)

def helper(x, shift=16, *, power=17):
    """Doc."""
    try:
        return np.clip(x, a_min=0, a_max=1) + helper(x - 1) * DECAY
    except KeyError:
        return [double(y) for y in NAMES]

class Base:
    def update(self):
        return 18

class Mine(Base):
    """About."""
    limit = 19

    def __init__(self, memory):
        super().__init__()
        self.memory = memory

    @property
    def size(self):
        return 21

    @staticmethod
    def tool():
        return 22

    def score(self):
        # A comment.
        return helper(TABLE), FRAME, LOCK, LOG, Mode.FAST, Options(), Checked(), cached(), compiled(1)

class Unrelated:
    value = 23

part = Mine(memory=24)
'''
MATTERS = [
    *((f" {number}\n", " 99\n") for number in (7, 11, 12, 13, 14, 18, 19, 21, 22)),
    *((str(number), "99") for number in (0.5, 15, 16, 17, 24)),
    ('"c"', '"d"'),
    ("[1, 2]", "[1, 3]"),
    ("arange(5000)", "arange(5000) % 4999"),
    ("a_min=0, a_max=1", "a_max=0, a_min=1"),
    ("np.clip", "np.where"),
    ("KeyError", "ValueError"),
    ("* DECAY", "/ DECAY"),
]
HARMLESS = [
    ("# A comment.", "# Another,\n\n        # longer."),
    ('"""Doc."""', ""),
    ("About.", "More."),
    ("value = 23", "value = 99"),
    ("DECAY = 0.5", "OTHER = 1\n\nDECAY = 0.5"),
    ("x, a_min=0,", "\n x,\n a_min=0,\n"),
    ("memory=24)", "memory=24)\ncached()"),
]
ESTIMATOR = """
import numpy as np
import tools

CALLS = []

def fit(states, trials, successes):
    from extras.more import nudge

    CALLS.append(1)
    return np.zeros(states.shape[1]) + tools.level() + nudge()
"""
TOOLS = """
from pathlib import Path
HERE = Path(__file__).parent

def level():
    return 0.25 + HERE.is_file()

def unused():
    return 1
"""


def in_notebook(source):
    exec(source, scope := {"__name__": "__main__"})
    return code_fingerprint(PREDICTOR.resolve(scope["part"]))


def test_each_edit_that_a_part_reaches_counts_and_no_other():
    original = in_notebook(NOTEBOOK)
    for edit in (*MATTERS, *HARMLESS):
        assert edit[0] in NOTEBOOK
        assert (in_notebook(NOTEBOOK.replace(*edit)) != original) == (edit in MATTERS), edit


def test_another_process_finds_the_same_fingerprint():
    imports = "from study.sweep.fingerprints import *\nfrom study.resolver import Role\n"
    script = f"{NOTEBOOK}\n{imports}print(code_fingerprint(Role('', {{}}).resolve(part)))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "5"}
    )
    assert printed.decode().strip() == in_notebook(NOTEBOOK)


@pytest.fixture
def write_code(tmp_path, monkeypatch):
    """Write the user's modules to a new folder, as each upload of a job does, and forget the loaded ones."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("own_fit", "tools", "extras", "extras.more"):
            sys.modules.pop(name, None)

    def write(tools=TOOLS, nudge=0.0):
        (folder := tmp_path / f"upload-{len(list(tmp_path.iterdir()))}" / "extras").mkdir(parents=True)
        (folder / "more.py").write_text(f"def nudge():\n    return {nudge}")
        (folder.parent / "own_fit.py").write_text(ESTIMATOR)
        (folder.parent / "tools.py").write_text(tools)
        forget()
        monkeypatch.syspath_prepend(folder.parent)
        return folder.parent

    yield write
    forget()


def design(models, method="own_fit:fit"):
    grid = {"nodes": 3, "p": 0.5, "sigma": 1, "horizon": 100}
    return {"models": models, "grid": grid, "methods": {"estimators": ["mle", method], "predictors": []}}


def test_changed_code_is_refused_kept_or_recomputed(harness, write_code, tmp_path):
    out = tmp_path / "out"
    write_code()
    harness.store_rows(design(1), out)
    harness.store_rows(design(2), out)
    write_code(TOOLS.replace("return 1", "return 2  # Unused."))
    harness.store_rows(design(3), out)
    before = read_table(out, "estimation")

    for change in ({"tools": TOOLS.replace("0.25", "0.5")}, {"nudge": 1.0}):
        write_code(**change)
        with pytest.raises(study.StudyError, match="of own_fit:fit changed"):
            harness.store_rows(design(4), out)
    assert read_table(out, "estimation").equals(before)

    harness.store_rows(design(2), out, changed_code="recompute")
    own = pl.col("estimator") != "mle"
    assert read_table(out, "estimation").filter(~own).equals(before.filter(~own))
    fresh = harness.store_rows(design(2), tmp_path / "fresh")
    for table in ("estimation", "coefficients"):
        assert read_table(out, table).filter(own).equals(read_table(fresh, table).filter(own))
    (aside,) = out.glob("set-aside/*-estimation.parquet")
    assert pl.read_parquet(aside).equals(before.filter(own))
    assert read_manifest(out)["missing"] == 0

    write_code(nudge=2.0)
    harness.store_rows(design(3), out, changed_code="keep")
    write_code(nudge=2.0)
    harness.store_rows(design(3), out)
    assert (
        read_table(out, "estimation").filter(own).head(2).equals(read_table(fresh, "estimation").filter(own))
    )


def test_a_label_does_not_hide_a_change_of_settings(harness, tmp_path):
    def labelled(depth):
        predictor = {"name": "counts", "depth": depth, "label": "mine"}
        return design(1) | {"methods": {"estimators": [], "predictors": [predictor]}}

    harness.store_rows(labelled(1), tmp_path)
    harness.store_rows(None, tmp_path)
    with pytest.raises(study.StudyError, match="of mine changed"):
        harness.store_rows(labelled(2), tmp_path)


def test_workers_get_no_file_that_differs_from_the_loaded_module(write_code):
    folder, parts = write_code(), [PREDICTOR.resolve("own_fit:fit")]
    check_loaded_code(parts)
    (folder / "tools.py").write_text(TOOLS + "# A comment.")
    check_loaded_code(parts)
    (folder / "tools.py").write_text(TOOLS.replace("0.25", "0.125"))
    with pytest.raises(study.StudyError, match=r"tools\.py was edited after it was imported"):
        check_loaded_code(parts)
    importlib.reload(sys.modules["tools"])
    check_loaded_code(parts)
