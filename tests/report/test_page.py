import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from study.report import page as report_page
from study.report.figures import FIGURES
from study.report.findings import find
from study.report.findings.caveats import caveats
from study.report.formats import as_latex, as_markdown
from study.report.marks import MOST_POINTS
from study.report.page import write_report
from study.report.scales import Scale
from study.report.style import styled
from study.report.tables import make_tables
from study.report.text import number, with_error
from study.results.tables import Results

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def figure_names(folder):
    return {path.stem for path in (folder / "figures").glob("*.png")}


def plots(results):
    return {make.__name__: plot for makers in FIGURES.values() for make in makers if (plot := make(results))}


def test_every_figure_comes_in_three_forms_where_the_rows_support_it(generated, reported, real):
    write_report(real)
    everything = {make.__name__.replace("_", "-") for makers in FIGURES.values() for make in makers}
    assert figure_names(real) == {make.__name__.replace("_", "-") for make in FIGURES["Real streams"]}
    assert figure_names(generated) == everything - figure_names(real) - {"size-curves"}
    for name in figure_names(generated):
        pdf = (generated / "figures" / f"{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf
        assert len(pl.read_csv(generated / "figures" / f"{name}.csv", infer_schema=False))


def test_missing_estimates_are_drawn_and_counted(generated, reported):
    rows = Results.read(generated).estimation.filter(estimator="mle")
    missing = rows["squared_error"].is_infinite().sum()
    drawn = pl.read_csv(generated / "figures/error-against-bound.csv").filter(estimator="mle")
    assert drawn["squared_error"].is_infinite().sum() == missing > 0
    assert any(
        f"mle has no estimate in {missing} of {len(rows)} histories" in line for line in reported.findings
    )
    assert reported.headline["no_estimate_share"] == missing / len(rows)


def test_a_thinned_cloud_still_counts_every_row(generated):
    results = Results.read(generated)
    many = pl.concat(results.estimation.with_columns(pl.col("model") + 2 * copy) for copy in range(10))
    plot = plots(replace(results, estimation=many))["entropy_against_bound"]
    missing = many.filter(estimator="mle")["squared_error"].is_infinite().sum()
    assert len(plot.numbers) == MOST_POINTS
    assert "1,920 histories" in plot.caption and f"the {missing:,} with no estimate" in plot.caption


def test_zero_and_infinity_have_their_own_places_on_a_logarithmic_axis():
    values = [0, 1e-3, 10, np.inf]
    placed = Scale.of("", values, log=True).place(values)
    assert np.isfinite(placed).all() and (np.diff(placed) > 0).all()


@pytest.mark.parametrize(
    ("grid", "methods", "expected"),
    [
        ({"nodes": 3, "p": 0.5}, {"predictors": []}, "error_against_bound"),
        ({"nodes": 2, "p": 0.0, "sigma": 0.0}, {"estimators": ["mle:known"]}, "ladder"),
        ({"nodes": 3, "p": 0.5, "horizon": 0.001}, {}, "error_against_bound"),
        ({"nodes": [3, 7], "parents": 1.0}, {"estimators": []}, "size_curves"),
    ],
    ids=["one history", "nothing to estimate", "no triggers", "two sizes"],
)
def test_odd_designs_get_findings_figures_and_tables(make_study, grid, methods, expected):
    grid, methods = {"sigma": 1.0, "horizon": 200.0} | grid, {"predictors": ["edgebank"]} | methods
    results = Results.read(make_study({"models": 1, "grid": grid, "methods": methods}))
    made = plots(results)
    with styled():
        assert all(plot.draw().axes for plot in made.values())
    text = [*map(str, find(results)), *(plot.caption for plot in made.values())]
    text += [cell for table in make_tables(results) for row in table.cells() for cell in row]
    assert expected in made
    assert not {"nan", "None", "inf"} & set(" ".join(text).replace(",", " ").replace(".", " ").split())
    assert not any("holds" in finding.claim for finding in find(results))


def test_rows_of_an_earlier_design_do_not_hide_missing_ones(generated):
    results = Results.read(generated)
    assert not any("incomplete" in caveat.claim for caveat in caveats(results))
    moved = results.estimation.with_columns(pl.col("sigma").replace(5.0, 7.0))
    assert "192 of 384 planned rows" in str(next(caveats(replace(results, estimation=moved))))


def test_only_changed_figures_are_redrawn_and_only_our_stale_files_go(
    generated, reported, tmp_path, monkeypatch
):
    folder = shutil.copytree(generated, tmp_path / "copy [1]")
    (folder / "figures/mine.png").write_text("mine")
    (folder / "figures/ladder.svg").write_text("mine")
    (folder / "figures/timeline.pdf").write_text("damaged")
    drawn, render = [], report_page.render
    monkeypatch.setattr(
        report_page, "render", lambda figure, kind: drawn.append(kind) or render(figure, kind)
    )
    write_report(folder)
    assert drawn == ["png", "pdf"]
    for name in ("report.html", "figures/timeline.pdf"):
        assert (folder / name).read_bytes() == (generated / name).read_bytes()

    for table in folder.glob("*.parquet"):
        table.unlink()
    report = write_report(folder)
    assert report.findings[0].startswith("No results yet.")
    assert {path.name for path in folder.glob("*/[!.]*")} == {"mine.png", "ladder.svg"}


def test_names_stay_text_in_every_table_format(real, hostile):
    write_report(real)
    with (real / "tables/scores.csv").open(encoding="utf-8") as file:
        assert {row["data"] for row in csv.DictReader(file)} == {f"'{hostile}"}
    cells = [["Name", "MRR"], ["[a_b] 5% $\\x$ |\n<i>", "1 ± 2"]]
    assert r"| \[a\_b\] 5% \$\\x\$ \| \<i\> | 1 ± 2 |" in as_markdown("T", "c", cells, 1).decode()
    latex = r"{[}a\_b{]} 5\% \$\textbackslash{}x\$ \textbar{} \textless{}i\textgreater{} & 1 $\pm$ 2 \\"
    assert latex in as_latex("T", "c", cells, 1).decode()


def test_latex_tables_need_no_unicode(generated, reported):
    tables = list(generated.glob("tables/*.tex"))
    assert tables and all(table.read_bytes().isascii() for table in tables)


def test_numbers_are_rounded_to_what_is_known():
    assert with_error(0.62635, 0.00191) == "0.6263 ± 0.0019"
    assert with_error(1234.5, 250.0) == "1,234 ± 250"
    assert [with_error(np.inf, None), with_error(0.5, None), number(0.99996)] == ["∞", "0.500", "1.00"]
    assert with_error(0.52, 3e-18) == "0.520"


def test_the_page_stands_alone_in_a_browser(generated, reported, hostile, page, tmp_path):
    folder = shutil.copytree(generated, tmp_path / "failed")
    failure = {"unit": "{}", "error": hostile, "replay": "study replay x"}
    pl.DataFrame([failure]).write_parquet(folder / "failures.parquet")
    manifest = json.loads((folder / "study.json").read_text())
    manifest["planned"]["estimation"] += 1
    (folder / "study.json").write_text(json.dumps(manifest))
    findings = write_report(folder).findings

    page.goto(shutil.copy(folder / "report.html", tmp_path / "alone.html").as_uri())
    assert page.locator("h1").inner_text() == hostile and page.title().startswith("=1+1")
    shown = " ".join(page.locator("#findings").inner_text().split())
    assert all(finding in shown for finding in findings)
    assert "384 of 385 planned rows" in shown and "1 unit failed" in shown
    assert hostile in page.locator("#failures").inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 600)") == [True] * len(
        figure_names(folder)
    )
    for link in page.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
        assert page.locator(link).count() if link.startswith("#") else (folder / link).is_file()
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
