"""`study.fit_influence` beside an earlier release, in CPU seconds, and its growth with the edges.

    python jobs/benchmarks/influence.py RELEASE Contacts_Hospital.csv

RELEASE is a folder that holds the earlier `study` package. Each fit runs in its own process, after a small
one that loads the kernels.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

JOBS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(JOBS))

from contact_records import Truth, simulate_contacts  # noqa: E402

TIMED = """
import sys, time, study
file, edges, fewest, repeats = sys.argv[1], *map(int, sys.argv[2:])
study.fit_influence(file, max_edges=2)
times = []
for _ in range(repeats):
    started = time.process_time()
    fit = study.fit_influence(file, max_edges=edges, min_changes=fewest)
    times.append(time.process_time() - started)
assert len(fit.links) == edges * (edges - 1)
print(min(times))
"""


def seconds(package: Path, file: Path, edges: int, min_changes: int = 20, repeats: int = 2) -> float:
    command = [sys.executable, "-P", "-c", TIMED, *map(str, (file, edges, min_changes, repeats))]
    environment = os.environ | {"PYTHONPATH": str(package)}
    return float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def report(work: str, first: float, second: float, target: float) -> None:
    print(f"| {work} | {first:.2f} s | {second:.2f} s | {first / second:.2f} | {target:g} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("release", type=Path)
    parser.add_argument("hospital", type=Path)
    options = parser.parse_args()
    if not (options.release / "study").is_dir():
        parser.error(f"{options.release} holds no study package")
    here, hospital = JOBS.parent, options.hospital
    print("| Comparison | First | Second | Ratio | At most |\n|---|--:|--:|--:|--:|")
    default = seconds(here, hospital, 100)
    report(
        "Hospital: the whole fit, against the release's 100 edges",
        default,
        seconds(options.release, hospital, 100),
        1,
    )
    report(
        "Hospital: links of 435 edges, against 100", seconds(here, hospital, 435, min_changes=4), default, 8
    )
    with tempfile.TemporaryDirectory() as folder:
        times = []
        for edges in (435, 100):
            file = Path(folder, f"{edges}.parquet")
            simulate_contacts("daily", 0, Truth(), edges=edges, days=5).write_parquet(file)
            times.append(seconds(here, file, edges))
        report("Made-up records of 435 and 100 edges, 200 contacts each", times[0], times[1], 8)


if __name__ == "__main__":
    main()
