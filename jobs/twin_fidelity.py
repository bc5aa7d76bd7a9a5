"""Test MRR of the built-in predictors on real streams and on their twins: the table of docs/twin.md.

python -m jobs.twin_fidelity              # every stream, from the folder STUDY_DATA
python -m jobs.twin_fidelity uci --seed 1 --without-plus
"""

import argparse
import os
from pathlib import Path

import study
from study.report.copying.twin import score_agreement
from study.twinning import BASELINES, scores_beside

FILES = {
    "uci": "CollegeMsg.txt.gz",
    "wiki": "wikipedia.csv",
    "bitcoin-otc": "soc-sign-bitcoinotc.csv.gz",
    "enron": "ml_enron.csv",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "streams", nargs="*", default=list(FILES), help=f"{', '.join(FILES)} or a file's name"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--without-plus", action="store_true", help="leave out counts-plus, the slowest")
    options = parser.parse_args()
    names = BASELINES if options.without_plus else (*BASELINES, "counts-plus")
    print(f"| Real / twin | {' | '.join(names)} | Twin's oracle | Mean distance | Rank correlation |")
    print("|---" * (len(names) + 4) + "|")
    for stream in options.streams:
        real = study.read_events(Path(os.environ["STUDY_DATA"], FILES.get(stream, stream)))
        scores = scores_beside(real, study.twin(real, seed=options.seed), names, options.seed)
        *pairs, (_, oracle) = (100 * scores.select("real", "twin")).rows()
        distance, correlation = score_agreement(scores)
        cells = " | ".join(f"{first:.1f} / {second:.1f}" for first, second in pairs)
        print(f"| {stream} | {cells} | {oracle:.1f} | {100 * distance:.1f} | {correlation:.2f} |", flush=True)


if __name__ == "__main__":
    main()
