"""The time that a study's report takes from a cold start, with every figure drawn.

python -m jobs.benchmarks.report results/smoke results/paper
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

_REPEATS = 3
# A run has loaded Polars, SciPy and Pydantic by the time it reports. Matplotlib is part of the report's time.
_TIMED = """
import os, sys, time, pathlib, pydantic, scipy.special
from study.results.tables import Results
wall, cpu = time.perf_counter(), sum(os.times()[:4])
from study.report.page import write_report
write_report(Results.read(pathlib.Path(sys.argv[1])))
print(time.perf_counter() - wall, sum(os.times()[:4]) - cpu)
"""


def report_seconds(folder: Path) -> tuple[float, float]:
    """Wall and CPU time, on a copy that has the rows and no report."""
    with tempfile.TemporaryDirectory() as copy:
        for path in (folder / "study.json", *folder.glob("*.parquet")):
            shutil.copy(path, copy)
        wall, cpu = map(float, subprocess.check_output([sys.executable, "-c", _TIMED, copy]).split())
    return wall, cpu


if __name__ == "__main__":
    for name in sys.argv[1:]:
        walls, cpus = zip(*(report_seconds(Path(name)) for _ in range(_REPEATS)), strict=True)
        print(f"{name}: {statistics.median(walls):.2f} s, {statistics.median(cpus):.2f} CPU-seconds")
