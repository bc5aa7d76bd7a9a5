import shutil

import numpy as np
import polars as pl
import pytest

from study.report.contents import conclusions
from study.report.page import write_report
from study.results.tables import Results


@pytest.fixture(scope="session")
def make_study(harness, tmp_path_factory):
    return lambda design, folder=None: harness.store_rows(design, folder or tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def hostile():
    """A name that HTML, mathtext, Markdown, LaTeX and spreadsheets would each like to interpret."""
    return r'=1+1 <img src=x onerror="document.title=7"> $\bad{$ |*a*| 50%_&'


@pytest.fixture(scope="session")
def generated(make_study, hostile):
    """Small, but with every figure of generated graphs, and with estimates that do not exist."""
    grid = {"nodes": 4, "p": [0.2, 0.6], "sigma": [1.0, 5.0], "horizon": [150.0, 400.0], "noise": [0.0, 0.5]}
    methods = {"estimators": ["mle", "firth"], "predictors": ["edgebank", "poptrack"], "counterfactual": 1.0}
    folder = make_study({"name": hostile, "models": 2, "grid": grid, "methods": methods})
    replicated = {"models": 2, "replicates": 6, "grid": grid, "methods": methods | {"predictors": []}}
    return make_study({"name": hostile, **replicated}, folder)


@pytest.fixture(scope="session")
def reported(generated):
    write_report(results := Results.read(generated))
    return conclusions(results)


@pytest.fixture(scope="session")
def real(make_study, hostile, tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("data") / "events.csv"
    src = random.integers(20, size=600)
    pl.DataFrame({"src": src, "dst": (src + random.geometric(0.4, 600)) % 20, "time": range(600)}).write_csv(
        path
    )
    streams = {
        "data": [{"path": str(path), "name": hostile}],
        "predictors": ["counts", "edgebank"],
        "schedules": ["event", "strict"],
        "negatives": "uniform:10",
        "runs": 2,
        "analyses": ["backoff", "features", "depth", "alpha", "timing"],
        "depths": [1, 3],
        "alphas": [0.1, 1.0],
    }
    folder = make_study({"streams": streams})
    write_report(Results.read(folder))
    return folder


@pytest.fixture(scope="session")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    # The browser can resolve no name, so even its own services stay on this machine.
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=[*offline, "--disable-gpu"])


@pytest.fixture
def page(browser):
    """A tab that fails the test if it asks for anything beyond loopback, or if a script throws."""
    tab, urls, errors = (
        browser.new_page(viewport={"width": 1300, "height": 900}, reduced_motion="reduce"),
        [],
        [],
    )
    tab.on("request", lambda request: urls.append(request.url))
    tab.on("websocket", lambda socket: urls.append(socket.url))
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    tab.close()
    local = ("file:", "data:", "blob:", "http://127.0.0.1:", "ws://127.0.0.1:")
    assert urls and [url for url in urls if not url.startswith(local)] == []
    assert errors == []
