"""The tables that any study may have."""

from collections.abc import Iterator

from study.report import ranking, streams
from study.report.attainment import attainment, setting_labels
from study.report.comparison import behind_cell
from study.report.families import family_of
from study.report.replicates import replicate_study
from study.report.table import (
    MEANS,
    Cell,
    ReportTable,
    count_cells,
    error_cell,
    mean_cell,
    number_cell,
    percent_cell,
    plain_cell,
    quartiles_cell,
)
from study.report.text import pooled
from study.results.summaries import estimation_summary, prediction_summary
from study.results.tables import Results

_TIES = "A tie is a paired difference whose 95% interval holds zero."
STREAM_SCORES = {
    "Runs": plain_cell("runs"),
    "Validation MRR": percent_cell("validation_mrr_mean"),
    "Test MRR": percent_cell("mrr_mean"),
    "SD": percent_cell("mrr_sd"),
    "SE": percent_cell("mrr_se"),
}
STREAM_NOTE = "In percent. Test MRR has its deviation over runs (SD) and its standard error (SE)."


def prediction(results: Results) -> Iterator[ReportTable]:
    if results.prediction.is_empty():
        return
    groups, pooling = ranking.group_labels(results), pooled(results.varied, "nodes")
    known, unknown = results.ranked["best_mrr"].count(), results.ranked["best_mrr"].null_count()

    def either(best: dict[str, Cell], oracle: dict[str, Cell]) -> dict[str, Cell]:
        return (best if known else {}) | (oracle if unknown or not known else {})

    split, ties = ranking.overall_split(results), f" {_TIES}" if len(results.predictors) > 1 else ""
    signs = f"{ties} Its sign must also vary between models as by chance." if ties else ""
    parts = {"Hidden": mean_cell("hidden"), "Avoidable": mean_cell("avoidable")}
    yield ReportTable(
        "loss-split",
        "Where the log loss comes from",
        f"Nats per query. {MEANS}{signs}{pooling}",
        split,
        [*groups, "predictor"],
        count_cells(split)
        | {"Entropy": mean_cell("entropy")}
        | either(parts | {"Median avoidable": number_cell("avoidable_median")}, {"KL": mean_cell("kl")})
        | ({"Avoidable, above the least": behind_cell()} if "verdict" in split.columns else {}),
    )
    ladder = ranking.overall_ladder(results)
    yield ReportTable(
        "ladder",
        "From chance to the oracle",
        f"{MEANS} A gap is a paired difference in MRR. Losses are nats per query, and KL is from the "
        f"oracle.{pooling}",
        ladder,
        [*groups, "rung"],
        count_cells(ladder)
        | {"MRR": mean_cell("mrr")}
        | either(
            {"Gap to best forecast": mean_cell("gap_to_best"), "Avoidable": mean_cell("avoidable")},
            {"Gap to oracle": mean_cell("mrr_gap")},
        )
        | {"KL": mean_cell("kl"), "Median KL": number_cell("kl_median")},
    )
    if len(compared := ranking.comparison(results)):
        yield ReportTable(
            "comparison",
            "Predictors against each other",
            f"On the histories that all of them ranked. {MEANS} {_TIES}{pooling}",
            compared,
            [*groups, "predictor"],
            count_cells(compared) | {"MRR": mean_cell("mrr"), "Behind the best": behind_cell()},
        )
    summary = ranking.with_margins(
        prediction_summary(results), ranking.comparison_by_point(results), results.grid
    )
    yield ReportTable(
        "prediction",
        "Prediction at each grid point",
        f"{MEANS} Losses are nats per query. Histories with too few events to split are counted, not scored."
        f"{ties}",
        summary,
        [*results.varied, "predictor"],
        count_cells(summary)
        | ({"Too few events": plain_cell("too_few_events")} if summary["too_few_events"].sum() else {})
        | {"MRR": mean_cell("mrr")}
        | ({"Behind the best": behind_cell()} if "verdict" in summary.columns else {})
        | either({"Best forecast's MRR": mean_cell("best_mrr")}, {"Oracle's MRR": mean_cell("oracle_mrr")})
        | {"Entropy": mean_cell("entropy")}
        | either(parts, {"KL": mean_cell("kl")}),
    )


def estimation(results: Results) -> Iterator[ReportTable]:
    if results.estimation.is_empty():
        return
    keys, family, ratios = setting_labels(results), family_of(results), attainment(results)
    yield ReportTable(
        "attainment",
        "Error over bound, and coverage",
        "Each history's squared error over its own bound: the median with its quartiles, and the mean ± one "
        "standard error. Both leave out the excluded histories, which have no estimate or an infinite bound. "
        "Coverage is that of 95% intervals, in the histories with an "
        f"estimate.{pooled(results.varied, *keys)}",
        ratios.with_columns(error_over_bound_median="error_over_bound"),
        [*keys, "estimator"],
        count_cells(ratios)
        | {
            "Excluded": plain_cell("excluded"),
            "Median error / bound": quartiles_cell("error_over_bound"),
            "Mean error / bound": error_cell("mean_error_over_bound", "mean_error_over_bound_se"),
            "Coverage (%)": error_cell("coverage", "coverage_se", 100),
        },
    )
    summary = estimation_summary(results)
    yield ReportTable(
        "estimation",
        "Estimation at each grid point",
        "Medians across models, with quartiles in brackets; entropy is a mean ± one standard error. "
        f"Entropy and KL are nats per held-out {family.observation}. A model counts as ∞ if even one of its "
        "histories has no estimate.",
        summary,
        [*results.varied, "estimator"],
        count_cells(summary)
        | {
            "No estimate": plain_cell("no_estimate"),
            "Squared error": quartiles_cell("squared_error"),
            "Bound": quartiles_cell("cr_bound"),
            "Entropy": mean_cell("entropy"),
            "KL": number_cell("kl_median"),
        },
    )
    yield ReportTable(
        "replicates",
        f"Replicates with {family.parameters} fixed",
        "Each figure ± its Monte Carlo standard error, over the histories that have an estimate and a finite "
        "bound. Squared bias and variance are summed over the coefficients. Squared bias is corrected for "
        "Monte Carlo noise, so it can be negative.",
        replicate_study(results),
        [*results.varied, "model", "estimator"],
        {
            "Excluded": lambda row: f"{row['excluded']:,} of {row['replicates']:,}",
            "Squared bias": error_cell("squared_bias", "squared_bias_se"),
            "Variance": error_cell("variance", "variance_se"),
            "Mean error / bound": error_cell("error_over_bound", "error_over_bound_se"),
            "Coverage (%)": error_cell("coverage", "coverage_se", 100),
        },
    )


def real_streams(results: Results) -> Iterator[ReportTable]:
    if results.evaluation.is_empty():
        return
    scores = streams.scores(results)
    behind = {"Behind the best": behind_cell(100)} if scores["predictor"].n_unique() > 1 else {}
    note = f"{STREAM_NOTE} {streams.error_note(scores)}"
    yield ReportTable(
        "scores",
        "Scores on real streams",
        f"{note} {_TIES}" if behind else note,
        scores,
        [*streams.condition_labels(scores), "predictor"],
        STREAM_SCORES | behind | {"Hits@10": percent_cell("hits10_mean"), "Queries": plain_cell("queries")},
    )


TABLES = prediction, estimation, real_streams
