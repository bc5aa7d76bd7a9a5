"""Findings say what their numbers mean, and no more."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

import study
from jobs.separated_coverage import coverage_by_separation
from study.report import ranking, streams
from study.report.causal import findings as causal
from study.report.causal.losses import FITTED, explained_by_entropies, loss_correlations
from study.report.comparison import verdict
from study.report.contents import conclusions, find, make_plots, make_tables
from study.report.style import styled
from study.results.tables import Results
from study.scoring.optimum import pair_entropy

LATER_COLUMNS = ("best_mrr", "hidden", "avoidable", "chance_avoidable", "pair_entropy")


@pytest.fixture(scope="module")
def results(generated):
    return Results.read(generated)


def without_best(results, where):
    blank = [pl.when(~where).then(name).alias(name) for name in LATER_COLUMNS]
    return replace(results, prediction=results.prediction.with_columns(blank))


def test_the_headline_splits_the_loss_and_takes_the_best_forecast_as_the_ceiling(results):
    means = results.ranked.group_by("predictor").agg(pl.col(pl.Float64).mean())
    least, top = (means.sort(order).row(0, named=True) for order in ("avoidable", -pl.col("mrr")))
    found = conclusions(results)
    expected = {part: least[part] for part in ("entropy", "hidden", "avoidable")}
    assert found.findings[0].startswith(
        f"{100 * least['avoidable'] / sum(expected.values()):.0f}% of the log loss"
    )
    expected |= {"top_predictor_mrr": top["mrr"], "best_forecast_mrr": top["best_mrr"]}
    expected |= {"top_predictor_gap_to_best": top["best_mrr"] - top["mrr"], "oracle_mrr": top["oracle_mrr"]}
    assert {name: found.headline[name] for name in expected} == pytest.approx(expected)
    assert "best_mrr" not in found.headline
    assert f"can expect is {top['best_mrr']:.3f}." in found.findings[1]


def test_without_a_best_forecast_no_predictors_loss_is_called_avoidable(results):
    unknown = without_best(results, pl.lit(True))
    found = conclusions(unknown)
    assert found.findings[0].startswith("How much of the loss was avoidable is unknown.")
    assert not {"avoidable", "hidden", "best_forecast_mrr"} & set(found.headline)
    assert loss_correlations(unknown)["method"].unique().to_list() == [FITTED]
    words = [
        cell for table in make_tables(unknown) if table.name != "loss-correlations" for cell in table.cells[0]
    ]
    sections = make_plots(unknown)
    with styled():
        for plot in [*sections["Prediction"][:4], sections["Across the grid"][0]]:
            words += [text.get_text() for text in plot.draw().findobj(lambda part: hasattr(part, "get_text"))]
    assert "KL: split unknown" in words and not [word for word in words if "avoidable" in word.lower()]


def test_rows_with_and_without_a_best_forecast_are_never_pooled(results):
    mixed = without_best(results, pl.col("model") == 0)
    split = ranking.overall_split(mixed).filter(predictor="edgebank")
    for known, model in ((False, 0), (True, 1)):
        rows = results.ranked.filter(predictor="edgebank", model=model)
        assert split.filter(best_known=known)["entropy_mean"].item() == pytest.approx(rows["entropy"].mean())
    assert "unknown (no best forecast)" in find(mixed)[1].claim
    with styled():
        assert [len(plot.draw().axes) for plot in make_plots(mixed)["Prediction"][:2]] == [2, 4]


@pytest.mark.parametrize("lead", [0.0, 0.004, 0.05])
def test_generated_comparisons_agree_with_a_paired_t_test(results, lead):
    rows = results.ranked.filter(predictor="edgebank", horizon=400.0)
    ours = rows["mrr"].to_numpy()
    noise = np.random.default_rng(0).normal(0, 0.02, len(rows))
    theirs = ours + lead + 1e-6 + noise - noise.mean()
    both = replace(
        results, prediction=pl.concat([rows, rows.with_columns(predictor=pl.lit("other"), mrr=theirs)])
    )
    best, second = ranking.comparison(both).rows(named=True)
    assert (best["predictor"], best["verdict"]) == ("other", "best")
    assert (second["behind"], second["behind_se"]) == pytest.approx((lead + 1e-6, stats.sem(noise)))
    tie = stats.ttest_rel(ours, theirs).pvalue > 0.05
    assert tie == (lead < 0.05) == (second["verdict"] == "tie")
    claim = "other and edgebank tie for the best MRR." if tie else "other ranks best."
    assert claim in [finding.claim for finding in find(both)]


def test_a_lead_over_the_grid_does_not_hide_points_where_it_is_reversed(results):
    rows = results.ranked.filter(predictor="edgebank")
    lead = pl.when(sigma=1.0).then(0.3).otherwise(-0.1) + 0.001 * pl.col("model")
    other = rows.with_columns(
        predictor=pl.lit("other"), mrr=pl.col("mrr") + lead, avoidable=pl.col("avoidable") + 1
    )
    both = replace(results, prediction=pl.concat([rows, other]))
    leaders = ranking.comparison_by_point(both).filter(verdict="best").select("sigma", "predictor").unique()
    assert dict(leaders.rows()) == {1.0: "other", 5.0: "edgebank"}
    assert "At 8 of 16 grid points, other is clearly behind another." in find(both)[2].evidence
    assert "the loss is higher by 1.00 for other" in find(both)[0].evidence


def test_a_few_huge_losses_do_not_make_a_tie(results):
    rows = results.ranked.filter(predictor="edgebank")
    extra = pl.when(pl.int_range(pl.len()) == 0).then(1e6).otherwise(0.01)
    other = rows.with_columns(predictor=pl.lit("other"), avoidable=pl.col("avoidable") + extra)
    worse = ranking.loss_comparison(replace(results, prediction=pl.concat([rows, other]))).row(1, named=True)
    assert worse["behind"] < 2 * worse["behind_se"] and worse["verdict"] == "behind"


def test_a_lead_needs_students_quantile_and_an_error():
    assert [verdict(3, 1, units) for units in (3, 20)] == ["tie", "behind"]
    assert [verdict(3, None, 1), verdict(1e-17, 0, 20)] == ["unknown", "tie"]


def test_real_streams_are_compared_in_pairs_over_blocks_of_time_and_runs(real):
    results = Results.read(real)
    runs = results.evaluation.filter(analysis="scores", schedule="strict")
    blocks = {
        name: np.mean(part["block_mrr"].to_list(), axis=0) for (name,), part in runs.group_by("predictor")
    }
    sizes = runs["block_queries"][0].to_numpy()
    labels = np.repeat(np.arange(len(sizes)), sizes)
    differences = (blocks["counts"] - blocks["edgebank"])[labels]
    api = pytest.importorskip("statsmodels.regression.linear_model")
    fit = api.OLS(differences, np.ones(len(labels))).fit(cov_type="cluster", cov_kwds={"groups": labels})
    row = streams.scores(results).filter(schedule="strict", predictor="edgebank").row(0, named=True)
    by_run = runs.filter(predictor="counts")["mrr"] - runs.filter(predictor="edgebank")["mrr"]
    error = np.hypot(fit.bse[0], stats.sem(by_run))
    assert (row["behind"], row["behind_se"]) == pytest.approx((fit.params[0], error), rel=1e-9)


def test_the_winner_is_the_one_that_leads_the_table(real):
    results = Results.read(real)
    misleading = replace(
        results, evaluation=results.evaluation.with_columns(validation_mrr=1 - pl.col("mrr"))
    )
    finding = find(misleading)[0]
    assert finding.claim.startswith("counts ranks best") and "would have been edgebank" in finding.evidence


def test_rows_of_another_pool_stand_apart_and_own_up_to_their_errors(real):
    results = Results.read(real)
    blank = {name: pl.lit(None, results.evaluation.schema[name]) for name in ("block_mrr", "block_queries")}
    old = results.evaluation.with_columns(pool=pl.lit("destinations"), mrr=pl.col("mrr") / 2, **blank)
    mixed = replace(results, evaluation=pl.concat([results.evaluation, old]))
    assert streams.scores(mixed).filter(pl.col("pool") != "destinations").equals(streams.scores(results))
    about_old = [str(finding) for finding in find(mixed) if "pool: destinations" in finding.claim]
    assert len(about_old) == 2
    assert min(conclusions(mixed).headline.values()) == max(conclusions(mixed).headline.values()) / 2
    assert all("error is unknown" in text and "queries as independent" in text for text in about_old)
    table = make_tables(mixed)[0]
    assert "Pool" in table.cells[0] and "4 of 8 take the queries as independent" in table.note


def test_loss_correlations_allow_for_the_number_of_events(results):
    for row in loss_correlations(results).filter(horizon=400.0).rows(named=True):
        fitted = row["method"] == FITTED
        rows = results.ranked.filter(horizon=400.0, predictor="edgebank" if fitted else row["method"])
        loss, error = rows["fitted_kl" if fitted else "avoidable"], rows["fitted_squared_error"]
        pairs = {
            "avoidable_with_error": (loss, error),
            "summed_with_error": (loss * rows["queries"], error),
            "avoidable_with_entropy": (loss, rows["entropy"]),
        }
        assert {name: row[name] for name in pairs} == pytest.approx(
            {name: stats.spearmanr(*pair).statistic for name, pair in pairs.items()}
        )
    assert len(loss_correlations(results)) == 2 * 3


def test_each_entropy_is_named_beside_the_share_that_it_explains(results):
    rows = results.ranked.filter(predictor="poptrack")
    triggers = results.estimation.filter(estimator="mle", replicate=0)["entropy"]
    entropies = {"pair frequencies": rows["pair_entropy"], "queries": rows["entropy"], "triggers": triggers}
    shares = dict(
        explained_by_entropies(results).filter(scope="poptrack").select("entropy_of", "share").rows()
    )
    assert shares == pytest.approx(
        {name: stats.linregress(entropy, rows["mrr"]).rvalue ** 2 for name, entropy in entropies.items()}
    )


def test_pair_entropy_is_the_loss_of_plain_frequencies():
    src, dst = np.random.default_rng(0).integers(5, size=(2, 200)).tolist()
    pairs, sources = Counter(zip(src, dst, strict=True)), Counter(src)
    expected = -np.mean([np.log(pairs[u, v] / sources[u]) for u, v in zip(src, dst, strict=True)])
    events = study.read_events(pl.DataFrame({"src": src, "dst": dst, "time": range(200)}))
    assert pair_entropy(events) == pytest.approx(expected)


def test_the_tradeoff_reverses_for_finding_links(make_study):
    grid = {"nodes": 4, "p": 0.4, "sigma": [0.1, 3.0], "horizon": 1000.0}
    design = {"models": 8, "grid": grid, "methods": {"estimators": ["firth"], "predictors": []}}
    results = Results.read(make_study(design))
    (finding,) = causal.reversal(results)
    weak, strong = results.estimation.group_by("sigma").agg(pl.col("recall").mean()).sort("sigma")["recall"]
    assert (
        finding.claim.startswith("For finding the links the tradeoff reverses") and weak < 0.2 < 0.6 < strong
    )
    assert f"to {strong:.3f} ±" in finding.evidence
    flat = replace(results, estimation=results.estimation.with_columns(recall=pl.col("model") / 10))
    assert next(causal.reversal(flat)).claim.startswith("These rows do not show")


def test_coverage_by_separation_adds_up_to_the_stored_coverage(make_study):
    grid = {"nodes": 4, "p": 0.6, "sigma": 4.0, "horizon": 2000.0}
    folder = make_study({"models": 6, "grid": grid, "methods": {"estimators": ["firth"], "predictors": []}})
    rows, table = Results.read(folder).estimation, coverage_by_separation(folder)
    assert table.filter("separated")["edges"].item() == rows["separated_edges"].sum()
    assert (6 * table["edges"] * table["coverage"]).sum() == pytest.approx(rows["covered"].sum())
