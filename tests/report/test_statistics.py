"""The report's numbers against literal computations with NumPy, SciPy and statsmodels."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import sem, spearmanr

from study.report import ranking, variation
from study.report.attainment import attainment
from study.report.causal.findings import tradeoff
from study.report.causal.tradeoff import correlations, held_out_kl
from study.report.contents import conclusions
from study.report.counts.analyses import analyses
from study.report.replicates import replicate_study
from study.results.folder import read_table
from study.results.summaries import across_models, summarise
from study.results.tables import Results


@pytest.fixture(scope="module")
def results(generated):
    return Results.read(generated)


def model_means(rows, column):
    return np.array(
        [part[column].to_numpy().mean() for part in rows.partition_by("p", "sigma", "noise", "model")]
    )


def test_standard_errors_come_from_each_models_mean(results):
    rows = results.estimation.filter(estimator="firth")
    summary = across_models(results, rows, ["estimator"], ["entropy"]).row(0, named=True)
    means = model_means(rows, "entropy")
    assert summary["entropy_count"] == len(means) == 16
    assert (summary["entropy_mean"], summary["entropy_se"]) == pytest.approx((means.mean(), sem(means)))


@pytest.mark.parametrize("infinite", range(7))
def test_infinities_stay_in_means_and_rank_last_in_quantiles(results, infinite):
    values = np.array([*range(6 - infinite), *[np.inf] * infinite], float)
    rows = results.estimation.head(6).with_columns(model=pl.int_range(6), kl=values)
    summary = across_models(results, rows, ["nodes"], ["kl"], ["kl"]).row(0, named=True)
    expected = np.quantile(np.minimum(values, 1e200), [0.25, 0.5, 0.75])
    assert [summary[f"kl_{name}"] for name in ("q25", "median", "q75")] == list(
        np.where(expected > 9, np.inf, expected)
    )
    assert (summary["kl_mean"], summary["kl_count"]) == (values.mean(), 6)
    assert (summary["kl_se"] is None) == bool(infinite)


def test_rank_correlations_keep_horizons_apart(results):
    table = correlations(results)
    assert len(table) == 2 * 3
    for row in table.iter_rows(named=True):
        rows = results.estimation.filter(estimator="mle", horizon=row["horizon"])
        rows = rows.filter(sigma=row["sigma"]) if row["sigma"] else rows
        expected = spearmanr(model_means(rows, "entropy"), model_means(rows, "cr_bound")).statistic
        assert row["entropy_with_bound"] == pytest.approx(expected)


def test_error_over_bound_and_coverage_appear_for_every_sigma_and_count_what_they_leave_out(results):
    table = attainment(results)
    assert table["excluded"].sum() > 0 and len(table) == 2 * 2 * 2
    for row in table.iter_rows(named=True):
        keys = {key: row[key] for key in ("horizon", "sigma", "estimator")}
        rows = results.estimation.filter(**keys)
        fitted = rows.filter(failed_edges=0)
        used = fitted.filter(pl.col("cr_bound").is_finite())
        ratios = (used["squared_error"] / used["cr_bound"]).to_numpy()
        assert (row["histories"], row["excluded"]) == (len(rows), len(rows) - len(used))
        assert row["error_over_bound"] == pytest.approx(np.median(ratios))
        assert row["mean_error_over_bound"] == pytest.approx(ratios.mean())
        assert row["mean_error_over_bound_se"] >= 0.95 * sem(ratios)
        assert row["coverage"] == pytest.approx(fitted["covered"].sum() / (36 * len(fitted)))
        kl = held_out_kl(results).filter(**keys).row(0, named=True)
        assert kl["summed_kl"] == pytest.approx((used["kl"] * used["held_out_triggers"]).mean())
        assert kl["half_coefficients"] == 6 * 6 / 2


@pytest.mark.parametrize("column", ["cr_bound", "squared_error"])
def test_one_history_does_not_rule_error_over_bound(results, column):
    huge = pl.when(model=0, replicate=0, p=0.2, noise=0.0).then(1e9).otherwise(column).alias(column)
    spoiled = replace(results, estimation=results.estimation.with_columns(huge))
    before, after = (conclusions(rows).headline["error_over_bound"] for rows in (results, spoiled))
    assert after == pytest.approx(before, rel=0.05)


def test_replicate_figures_match_their_definitions(results):
    def squared_bias(errors):
        return (errors.mean(axis=0) ** 2).sum() - errors.var(axis=0, ddof=1).sum() / len(errors)

    stored = results.estimation.join(
        read_table(results.folder, "coefficients"), on=results.layout.keys("estimation"), nulls_equal=True
    )
    fits = stored.partition_by(*results.grid, "model", "estimator", as_dict=True)
    checked = 0
    for row in replicate_study(results).iter_rows(named=True):
        used = fits[tuple(row[key] for key in (*results.grid, "model", "estimator"))]
        used = used.filter(pl.col("failed_edges") == 0, pl.col("cr_bound").is_finite())
        n = len(used)
        assert row["excluded"] == 6 - n
        if n < 3:
            assert row["squared_bias_se"] is None
            continue
        errors = np.array(used["error"].to_list())
        left_out = [squared_bias(np.delete(errors, index, axis=0)) for index in range(n)]
        spread = ((errors - errors.mean(axis=0)) ** 2).sum(axis=1) * n / (n - 1)
        covered = used["covered"].to_numpy() / 36
        expected = {
            "squared_bias": squared_bias(errors),
            "squared_bias_se": np.std(left_out) * np.sqrt(n - 1),
            "variance": errors.var(axis=0, ddof=1).sum(),
            "variance_se": sem(spread),
            "error_over_bound": (used["squared_error"] / used["cr_bound"]).mean(),
            "coverage": covered.mean(),
            "coverage_se": sem(covered),
        }
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-9)
        assert row["squared_bias"] + row["variance"] == pytest.approx(row["mean_squared_error"], rel=1e-5)
        checked += 1
    assert checked > 20


def test_shares_of_mrr_match_least_squares(results):
    rows = results.ranked
    mrr = rows["mrr"].to_numpy()

    def explained(*columns):
        design = np.column_stack([np.ones(len(mrr)), *columns])
        return 1 - (mrr - design @ np.linalg.lstsq(design, mrr)[0]).var() / mrr.var()

    shares = dict(
        variation.mrr_variation(results).filter(scope="all predictors").select("source", "share").rows()
    )
    assert shares["entropy"] == pytest.approx(explained(rows["entropy"]))
    assert shares["predictor"] == pytest.approx(explained(rows["predictor"] == "edgebank"))
    assert sum(shares.values()) == pytest.approx(1)


def test_the_ladder_counts_each_history_once(results):
    rungs = ranking.overall_ladder(results).rows_by_key("rung", named=True, unique=True)
    assert rungs["chance"]["mrr_mean"] == pytest.approx((1 + 1 / 2 + 1 / 3) / 3)
    assert rungs["true oracle"]["mrr_gap_mean"] == rungs["true oracle"]["kl_mean"] == 0
    assert rungs["best forecast"]["gap_to_best_mean"] == rungs["best forecast"]["avoidable_mean"] == 0
    assert rungs["true oracle"]["avoidable_mean"] is None
    assert rungs["poptrack"]["mrr_mean"] == pytest.approx(
        results.ranked.filter(predictor="poptrack")["mrr"].mean()
    )
    assert {rung["models"] for rung in rungs.values()} == {16}


def test_the_tradeoff_is_claimed_only_where_the_rows_show_it(results):
    def claim(entropy):
        return next(
            tradeoff(replace(results, estimation=results.estimation.with_columns(entropy=entropy)))
        ).claim

    assert claim(1 / pl.col("cr_bound")).startswith("The tradeoff holds:")
    assert claim(pl.col("cr_bound").clip(0, 1e9)).startswith("These rows do not establish the tradeoff")
    assert claim(0.5) == "The tradeoff cannot be judged here."


def test_settings_are_chosen_on_validation_and_never_on_test(real):
    results = Results.read(real)
    rows = results.evaluation.with_columns(
        validation_mrr=pl.Series(np.random.default_rng(1).random(len(results.evaluation)))
    )
    means = rows.filter(analysis="features").group_by("variant").agg(pl.col("validation_mrr").mean())
    misleading = replace(results, evaluation=rows.with_columns(mrr=1 - pl.col("validation_mrr")))
    chosen = analyses(misleading).filter("chosen", analysis="features")
    assert chosen["validation_mrr_mean"].to_list() == pytest.approx([means["validation_mrr"].max()])


def test_summaries_hold_keys_and_then_numbers(results, real):
    summaries = summarise(results) | summarise(Results.read(real))
    assert list(summaries) == ["estimation", "prediction", "evaluation"]
    for table, summary in summaries.items():
        keys = [key for key in results.layout.keys(table) if key not in ("model", "replicate", "run")]
        assert summary.columns[: len(keys)] == keys
        assert not summary.select(keys).is_duplicated().any()
        assert all(kind.is_numeric() for kind in summary.drop(keys).dtypes)
    assert (
        summaries["estimation"]["no_estimate"].sum()
        == results.estimation["squared_error"].is_infinite().sum()
    )
