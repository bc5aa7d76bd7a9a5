import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import study
from jobs.examples.sticky import sticky
from study.report.contents import find, list_plots, make_tables
from study.report.formats import as_latex, as_markdown
from study.report.marks import MOST_POINTS
from study.report.page import write_report
from study.report.scales import Scale
from study.report.style import styled
from study.report.text import number, with_error
from study.results.store import locked
from study.results.tables import Results
from study.sweep.launch import Launch

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

GENERAL = {"loss-split", "ladder", "comparison", "mrr-against-entropy", "entropy-or-model"}


def figure_names(folder):
    return {path.stem for path in (folder / "figures").glob("*.png")}


def plots(results):
    return {plot.name: plot for plot in list_plots(results)}


def test_every_figure_comes_in_three_forms_where_the_rows_support_it(generated, reported, real):
    assert figure_names(real) == {
        *("scores-by-schedule", "paired-differences", "backoff", "feature-additions", "depth", "alpha"),
        *("update-timing", "fitted-weights", "coverage"),
    }
    assert figure_names(generated) == GENERAL | {
        *("error-against-bound", "bound-check", "along-p", "along-sigma", "along-noise", "learning-curves"),
        *("counterfactuals", "fitted-loss-against-error", "entropy-against-bound", "loss-against-error"),
        *("heat-maps", "bernoulli-tradeoff", "recall", "discovery-against-noise", "timeline"),
        "true-against-estimated",
    }
    for name in figure_names(generated):
        pdf = (generated / "figures" / f"{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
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
    plot = plots(replace(results, estimation=many))["entropy-against-bound"]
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
        ({"nodes": 3, "p": 0.5}, {"predictors": []}, "error-against-bound"),
        ({"nodes": 2, "p": 0.0, "sigma": 0.0}, {"estimators": ["mle:known"]}, "ladder"),
        ({"nodes": 3, "p": 0.5, "horizon": 0.001}, {}, "error-against-bound"),
        ({"nodes": [3, 7], "parents": 1.0}, {"estimators": []}, "size-curves"),
    ],
    ids=["one history", "nothing to estimate", "no triggers", "two sizes"],
)
def test_odd_designs_get_findings_figures_and_tables(make_study, grid, methods, expected):
    grid, methods = {"sigma": 1.0, "horizon": 200.0} | grid, {"predictors": ["edgebank"]} | methods
    results = Results.read(make_study({"models": 1, "grid": grid, "methods": methods}))
    assert expected in drawn_and_worded(results)
    assert not any("tradeoff holds" in finding.claim for finding in find(results))


def drawn_and_worded(results):
    """The figures' names, once each was drawn and no text holds a stray value."""
    made = plots(results)
    with styled():
        assert all(plot.draw().axes for plot in made.values())
    text = [*map(str, find(results)), *(plot.caption for plot in made.values())]
    text += [cell for table in make_tables(results) for row in table.cells for cell in row]
    assert not {"nan", "None", "inf"} & set(" ".join(text).replace(",", " ").replace(".", " ").split())
    return set(made)


def worded_model(rng, method="weak", flipped=False):
    weight = {"weak": 0.5, "strong": 2.0}[method] * (-1 if flipped else 1)
    return study.Model(3, np.diag(weight * rng.uniform(0.5, 1, 2), k=1), rate=0.5)


def test_a_model_of_ones_own_needs_none_of_the_papers_keys(make_study):
    """Its keys are a text and a boolean, and one is named like a column of the report."""
    grid = {"method": ["weak", "strong"], "flipped": [False, True], "horizon": 200.0}
    design = {"mechanism": worded_model, "models": 2, "grid": grid, "methods": {"predictors": ["edgebank"]}}
    results = Results.read(make_study(design))
    assert {"along-method_", "along-flipped", "timeline", "error-against-bound"} <= drawn_and_worded(results)
    table = next(table for table in make_tables(results) if table.name == "estimation")
    assert [row[:2] for row in table.cells[:3]] == [
        ["Method", "Flipped"],
        ["strong", "false"],
        ["strong", "true"],
    ]


def unsized_stream(rng, stay=0.5):
    """So short that it shows only some of its nodes, whose number it does not state."""
    model = sticky(rng, nodes=60, events=60, stay=stay)
    return SimpleNamespace(simulate=model.simulate, oracle=model.oracle)


def test_an_event_mechanism_gets_the_general_part_in_its_own_words(make_study):
    design = {"mechanism": unsized_stream, "models": 3, "grid": {"stay": [0.2, 0.8]}}
    results = Results.read(make_study(design | {"methods": {"predictors": ["edgebank", "poptrack"]}}))
    assert results.ranked["nodes"].n_unique() > 2
    assert drawn_and_worded(results) == GENERAL | {"along-stay"}
    words = " ".join(map(str, find(results)))
    assert "none is hidden" in words and "over 6 histories" in words
    assert "trigger" not in words and "nodes" not in words


def test_a_grid_with_no_keys_is_one_point(make_study):
    design = {"mechanism": worded_model(np.random.default_rng(0)), "models": 2, "grid": {"horizon": 200.0}}
    results = Results.read(make_study(design | {"methods": {"estimators": [], "predictors": ["edgebank"]}}))
    assert "ladder" in drawn_and_worded(results)
    layout = results.manifest["layout"] | {"family": "events", "grid": {}, "size_keys": [], "columns": {}}
    bare = replace(results, manifest=results.manifest | {"layout": layout})
    assert drawn_and_worded(bare) == {"loss-split", "ladder", "mrr-against-entropy"}


def test_a_study_whose_negatives_changed_is_incomplete_until_they_are_stored(real, tmp_path):
    folder = shutil.copytree(real, tmp_path / "changed")
    assert not any("incomplete" in line for line in study.read_study(folder).findings)
    design = json.loads((folder / "study.json").read_text())["design"]
    design["streams"]["negatives"] = "uniform:5"
    with locked(folder) as store:
        Launch.checked(design, folder, ray=False, address=None, cpus=None).begin(store)
    found = study.read_study(folder)
    runs = len(found.tables["evaluation"])
    assert found.findings[0].startswith(f"This study is incomplete. 0 of {runs} planned rows are stored")


def test_a_report_with_no_rows_says_so_and_removes_its_own_figures(real, tmp_path):
    folder = shutil.copytree(real, tmp_path / "copy [1]")
    (folder / "evaluation.parquet").unlink()
    write_report(Results.read(folder))
    assert "No results yet." in (folder / "report.html").read_text(encoding="utf-8")
    assert not list(folder.glob("[ft]*/[!.]*"))


def test_findings_and_tables_are_read_without_matplotlib(generated, reported):
    code = (
        "import json, sys, study; found = study.read_study(sys.argv[1]); "
        "print(json.dumps([found.findings, {name: len(rows) for name, rows in found.tables.items()}, "
        "sorted({'matplotlib', 'jinja2', 'ray', 'mlflow'} & set(sys.modules))]))"
    )
    findings, rows, loaded = json.loads(subprocess.check_output([sys.executable, "-c", code, generated]))
    assert (findings, loaded) == (reported.findings, [])
    assert {name: count for name, count in rows.items() if count} == {
        path.stem: len(pl.read_parquet(path)) for path in generated.glob("*.parquet")
    }


def test_a_studys_figure_shows_in_a_notebook(generated, reported):
    found = study.read_study(str(generated))
    assert set(found.figures) == figure_names(generated)
    assert found.figure("loss-split")._repr_png_()[0] == (generated / "figures/loss-split.png").read_bytes()
    with pytest.raises(study.StudyError, match="no figure 'split': it has loss-split, "):
        found.figure("split")


def test_a_report_of_streams_speaks_of_no_generator(real):
    page = (real / "report.html").read_text(encoding="utf-8")
    assert not [word for word in ("estimator", "firth", "oracle", "trigger") if word in page]


def test_correlations_can_be_read_as_numbers_and_joined(generated, reported):
    table = pl.read_csv(generated / "tables/correlations.csv")
    assert table["sigma"].to_list() == [None, 1.0, 5.0] * 2
    assert "Correlation of entropy with bound" in (generated / "tables/correlations.md").read_text("utf-8")


def test_names_stay_text_in_every_table_format(real, hostile):
    with (real / "tables/scores.csv").open(encoding="utf-8") as file:
        assert {row["data"] for row in csv.DictReader(file)} == {f"'{hostile}"}
    cells = [["Name", "MRR"], ["[a_b] 5% $\\x$ |\n<i>", "1 ± 2"]]
    assert r"| \[a\_b\] 5% \$\\x\$ \| \<i\> | 1 ± 2 |" in as_markdown("T", "c", cells, 1).decode()
    latex = r"{[}a\_b{]} 5\% \$\textbackslash{}x\$ \textbar{} \textless{}i\textgreater{} & 1 $\pm$ 2 \\"
    assert latex in as_latex("T", "c", cells, 1).decode()


def test_latex_tables_compile_and_fit_an_article(generated, reported, real, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    tables = [
        path.read_bytes() for folder in (generated, real) for path in sorted(folder.glob("tables/*.tex"))
    ]
    assert len(tables) > 15
    names = ["W" * 200, "a\x00b\x1b[2J\x7f\r\x85\u202e^^M", "[x]", "*"]
    cells = [["Name"] * 6 + ["A long heading of words"] * 9]
    cells += [[name] * 6 + [f"{row:,}"] * 9 for row, name in enumerate(names * 4, 10**8)]
    tables.append(as_latex(names[1], names[1], cells, 6))
    assert all(table.isascii() and table.replace(b"\n", b"").decode().isprintable() for table in tables)
    assert all(tables[-1].count(f"{row:,}".encode()) == 9 for row in range(10**8, 10**8 + 16))

    start = rb"\documentclass{article}\usepackage{booktabs}\hfuzz=0pt\begin{document}"
    (tmp_path / "all.tex").write_bytes(b"\n\n".join([start, *tables, rb"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "all.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout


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
    manifest["missing"] = 1
    (folder / "study.json").write_text(json.dumps(manifest))
    write_report(Results.read(folder))
    findings = study.read_study(folder).findings

    page.goto(shutil.copy(folder / "report.html", tmp_path / "alone.html").as_uri())
    assert page.locator("h1").inner_text() == hostile and page.title().startswith("=1+1")
    shown = " ".join(page.locator("#findings").inner_text().split())
    assert all(finding in shown for finding in findings)
    assert "384 of 385 planned rows" in shown and "1 unit failed" in shown
    assert hostile in page.locator("#failures").inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 600)") == [True] * len(
        figure_names(folder)
    )
    assert page.evaluate("document.links.length") == 0
    for names in page.locator(".files").all_inner_texts():
        assert all((folder / name).is_file() for name in names.removeprefix("In the folder: ").split(", "))
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400

    page.emulate_media(media="print")
    clipped = (
        "[...document.querySelectorAll('.scroll')].filter(box => box.scrollHeight > box.clientHeight + 1)"
    )
    assert page.evaluate(f"{clipped}.length") == 0
    assert page.locator("#table-replicates tbody tr").last.is_visible()


def test_sections_can_be_reached_inside_a_sandboxed_frame(real, page, tmp_path):
    """That is how MLflow shows a page."""
    (tmp_path / "host.html").write_text('<iframe sandbox="allow-scripts" width=1000 height=600></iframe>')
    page.goto((tmp_path / "host.html").as_uri())
    blob = "URL.createObjectURL(new Blob([html], {type: 'text/html'}))"
    show = f"html => document.querySelector('iframe').src = {blob}"
    page.evaluate(show, (real / "report.html").read_text(encoding="utf-8"))
    frame = page.frame_locator("iframe")
    frame.get_by_role("button", name="Tables").click()
    assert abs(frame.locator("#tables h2").evaluate("heading => heading.getBoundingClientRect().top")) < 2
