"""Whole studies, from start to exit: against a joblib script, and against our own bare kernels."""

import io
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w

from jobs.benchmarks.timing import Row, require_agreement
from study.mechanisms.protocol import Cell
from study.results.folder import read_table
from study.results.parts import unpack
from study.sweep.design import load_design
from study.sweep.environment import temporarily, thread_limits
from study.sweep.launch import Launch
from study.sweep.work import compute

CORES = os.cpu_count() or 1
METHODS = {"estimators": ["mle"], "predictors": []}
TEN_THOUSAND = {"models": 186, "methods": METHODS}
MODELS_A_MINUTE = 550 * CORES


def _run_command(design: dict, folder: Path) -> tuple[float, pl.DataFrame]:
    (folder / "design.toml").write_text(tomli_w.dumps(design))
    command = [sys.executable, "-m", "study", "run", folder / "design.toml", "--out", folder / "out"]
    started = time.perf_counter()
    subprocess.run([*command, "--cpus", str(CORES)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started, read_table(folder / "out", "estimation")


def _script_row(folder: Path) -> Row:
    work, design = "A study of 10,044 paper-sized histories", load_design(TEN_THOUSAND)
    ours, table = _run_command(TEN_THOUSAND, folder)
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
    started = time.perf_counter()
    subprocess.run(script, check=True)
    peer = time.perf_counter() - started

    # The script draws its own histories of the same models, so the two sides agree up to sampling noise.
    regular = table["sigma"] == 1
    theirs, table = pl.read_csv(folder / "peer.csv").filter(regular), table.filter(regular)
    ratios = [theirs[column].mean() / table[column].mean() for column in theirs.columns]
    require_agreement(np.allclose(ratios, 1, atol=0.03), work)
    return Row(work, "NumPy, scikit-learn and joblib script", ours, peer, 15)


def _overhead_row(minutes: int, folder: Path) -> Row:
    design = {"models": minutes * MODELS_A_MINUTE, "methods": METHODS}
    ours, table = _run_command(design, folder)
    work = f"Ray, store, report and MLflow around {len(table):,} histories"
    started = time.perf_counter()
    launch, batches = Launch.checked(design, folder / "none", ray=False, address=None, cpus=None), []
    (lane,), layout = launch.plan().lanes, launch.design.layout
    while lane.units_left:
        batches.append(lane.take(CORES).batch)
    with temporarily(thread_limits(1)), multiprocessing.get_context("spawn").Pool(CORES) as pool:
        parts = pool.map(compute, batches, chunksize=1)
    bare = time.perf_counter() - started
    rows = pl.concat(unpack(io.BytesIO(part), "estimation", layout) for part in parts).sort(
        layout.keys("estimation")
    )
    require_agreement(rows.equals(table), work)
    return Row(work, "our kernels in a bare loop", ours, bare, 1 / 1.2)


def rows() -> list[Row]:
    found = []
    for row in (partial(_overhead_row, 1), partial(_overhead_row, 2), _script_row):
        with tempfile.TemporaryDirectory() as folder:
            found.append(row(Path(folder)))
    return found
