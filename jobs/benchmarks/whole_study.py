"""Whole studies, from start to exit, against a joblib script."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w

from jobs.benchmarks.timing import Row, require_agreement
from study.mechanisms.protocol import Cell
from study.results.folder import read_table
from study.sweep.design import load_design

CORES = os.cpu_count() or 1
METHODS = {"estimators": ["mle"], "predictors": []}
TEN_THOUSAND = {"models": 186, "methods": METHODS}
SCRIPT_MODELS = 12
"""The script takes many minutes, so it is timed on so many models of each grid point, and scaled."""


def _run_command(design: dict, folder: Path) -> tuple[float, pl.DataFrame]:
    (folder / "design.toml").write_text(tomli_w.dumps(design))
    command = [sys.executable, "-m", "study", "run", folder / "design.toml", "--out", folder / "out"]
    started = time.perf_counter()
    subprocess.run([*command, "--cpus", str(CORES)], check=True, capture_output=True)
    return time.perf_counter() - started, read_table(folder / "out", "estimation")


def _script_row(folder: Path) -> Row:
    work, design = "A study of 10,044 paper-sized histories", load_design(TEN_THOUSAND)
    # Kernels are compiled before the clock starts, as the script's libraries are.
    _run_command(TEN_THOUSAND | {"models": 1}, Path(tempfile.mkdtemp(dir=folder)))
    ours, table = _run_command(TEN_THOUSAND, folder)
    table = table.filter(pl.col("model") < SCRIPT_MODELS)
    cells = (Cell.of_row(design.seed, design.layout, row) for row in table.iter_rows(named=True))
    np.save(
        folder / "thetas.npy",
        [design.generation.mechanism.realise(cell).replayed().model.theta for cell in cells],
    )
    script = [
        sys.executable,
        Path(__file__).with_name("joblib_study.py"),
        folder / "thetas.npy",
        folder / "peer.csv",
    ]
    peer = float(subprocess.check_output(script)) * design.models / SCRIPT_MODELS

    # The script draws its own histories of the same models, so the two sides agree up to sampling noise.
    regular = table["sigma"] == 1
    theirs, table = pl.read_csv(folder / "peer.csv").filter(regular), table.filter(regular)
    gaps = (theirs - table.select(theirs.columns)).to_numpy()
    errors = gaps.std(axis=0, ddof=1) / np.sqrt(len(gaps))
    require_agreement(bool((np.abs(gaps.mean(axis=0)) < 4 * errors).all()), work)
    return Row(work, "NumPy, scikit-learn and joblib script", ours, peer)


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        return [_script_row(Path(folder))]
