"""The entry for `ray job submit`. It takes the arguments of `study run`."""

import sys
from pathlib import Path

# The uploaded copy of the package, not one that the cluster may have installed.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from study.cli.app import main

if __name__ == "__main__":
    sys.argv.insert(1, "run")
    main()
