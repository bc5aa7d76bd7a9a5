import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which the project does not ship."""
    if "STUDY_DATA" not in os.environ:
        pytest.skip("set STUDY_DATA to the folder of public data sets")
    return Path(os.environ["STUDY_DATA"]).resolve()


@pytest.fixture(scope="session")
def study_command():
    """Run the real command line in a new process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "study", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)

    return run
