"""Score an exported graph without importing `study`: pairs that are off and often active rank first.

python predict_from_files.py GRAPH predictions.csv
"""

import csv
import math
import sys
from collections import Counter, deque
from pathlib import Path

graph, output = map(Path, sys.argv[1:])
with (graph / "intervals.csv").open() as file:
    changes = [
        (int(row[end]), frozenset((row["u"], row["v"])), end == "start")
        for row in csv.DictReader(file)
        for end in ("start", "end")
    ]
upcoming = deque(sorted(changes, key=lambda change: change[0]))
activations, is_on = Counter(), Counter()

with (graph / "candidates.csv").open() as source, output.open("w", newline="") as target:
    writer = csv.writer(target)
    writer.writerow(["query", "candidate", "score"])
    for row in csv.DictReader(source):
        # Only changes strictly before the query may be used.
        while upcoming[0][0] < int(row["ts"]):
            _, pair, turned_on = upcoming.popleft()
            activations[pair] += turned_on
            is_on[pair] = turned_on
        pair = frozenset((row["u"], row["candidate"]))
        writer.writerow([row["query"], row["candidate"], math.log1p(activations[pair]) - 10 * is_on[pair]])
