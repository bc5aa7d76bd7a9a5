import importlib
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def calibration():
    """The script behind the docs' tables, with the generator of contacts that it imports."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "jobs")
        return importlib.import_module("fit_calibration")
