"""The report's tables. Each has its numbers in full, and the cells that a reader sees."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from study.report import ranking, streams
from study.report.replicates import replicate_study
from study.report.text import THETA, number, plain, pooled, symbol, with_error
from study.report.tradeoff import FEWEST_MODELS, attainment, correlations
from study.results.causal_keys import GRID
from study.results.summaries import DISCOVERY, across_models, estimation_summary, prediction_summary
from study.results.tables import SIZE, Results

MOST_ROWS = 500
"""Nobody reads a longer table. The CSV has every row."""

Cell = Callable[[dict[str, Any]], str]
_MEANS = "Means ± one standard error across models."


@dataclass(frozen=True)
class Table:
    """`labels` are the columns of `numbers` that name a row; `columns` makes each other cell from a row."""

    name: str
    title: str
    note: str
    numbers: pl.DataFrame
    labels: list[str]
    columns: dict[str, Cell]

    @property
    def caption(self) -> str:
        cut = f" These are the first {MOST_ROWS} of {len(self.numbers):,} rows; the CSV has all."
        return self.note + cut * (len(self.numbers) > MOST_ROWS)

    def cells(self) -> list[list[str]]:
        """The header, then the rows."""
        header = [
            symbol(key) if symbol(key) != key or key == "p" else key.capitalize() for key in self.labels
        ]
        return [[*header, *self.columns]] + [
            [*(plain(row[key]) for key in self.labels), *(cell(row) for cell in self.columns.values())]
            for row in self.numbers.head(MOST_ROWS).iter_rows(named=True)
        ]


def make_tables(results: Results) -> list[Table]:
    """Those that have rows."""
    tables = [*_estimation(results), *_prediction(results), *_streams(results)]
    return [table for table in tables if len(table.numbers)]


def _estimation(results: Results) -> Iterator[Table]:
    size, point = results.among_varied(*SIZE), results.varied
    sigma = pl.col("sigma").map_elements(plain, pl.String).fill_null("all").alias("sigma")
    yield Table(
        "correlations",
        "Rank correlations with the bound",
        f"Spearman's, across at least {FEWEST_MODELS} models, for the first estimator. An infinite bound "
        "ranks last against entropy; error is compared only where it and the bound are finite.",
        correlations(results).with_columns(sigma),
        [*size, "sigma"],
        {
            "Models": _plain("models"),
            "Entropy": _number("entropy_with_bound", 2),
            "Finite models": _plain("finite_models"),
            "Error": _number("error_with_bound", 2),
        },
    )
    yield Table(
        "attainment",
        "Error over bound, and held-out KL",
        "Summed error over summed bound, and KL in nats summed over a fresh history, which for a regular "
        "maximum-likelihood fit is about half the number of coefficients. Both leave out the excluded "
        "histories, which have no estimate or an infinite bound. Standard errors are across "
        f"models.{pooled(point, *size, 'sigma')}",
        attainment(results),
        [*size, "sigma", "estimator"],
        {
            "Histories": _plain("histories"),
            "Excluded": _plain("excluded"),
            "Error / bound": _with_error("error_over_bound", "error_over_bound_se"),
            "Summed KL": _with_error("summed_kl", "summed_kl_se"),
            "Coefficients / 2": _number("half_coefficients"),
        },
    )
    yield Table(
        "estimation",
        "Estimation at each grid point",
        "Medians across models, with quartiles in brackets; entropy is a mean ± one standard error. "
        "Entropy and KL are nats per held-out trigger. A model counts as ∞ if even one of its replicates "
        "has no estimate.",
        estimation_summary(results),
        [*point, "estimator"],
        {
            "Density": _number("density_mean", 2),
            "Models": _plain("models"),
            "No estimate": lambda row: f"{row['no_estimate']:,} of {row['histories']:,}",
            "Squared error": _quartiles("squared_error"),
            "Bound": _quartiles("cr_bound"),
            "Entropy": _mean("entropy"),
            "KL": _number("kl_median"),
        },
    )
    yield Table(
        "replicates",
        f"Replicates with {THETA} fixed",
        "Each figure ± its Monte Carlo standard error, over the fits that have an estimate and a finite "
        "bound. Squared bias and variance are summed over the coefficients. Squared bias is corrected for "
        "Monte Carlo noise, so it can be negative.",
        replicate_study(results),
        [*point, "model", "estimator"],
        {
            "Excluded": lambda row: f"{row['excluded']:,} of {row['replicates']:,}",
            "Squared bias": _with_error("squared_bias", "squared_bias_se"),
            "Variance": _with_error("variance", "variance_se"),
            "Error / bound": _with_error("error_over_bound", "error_over_bound_se"),
            "Coverage (%)": _with_error("coverage", "coverage_se", 100),
        },
    )
    yield Table(
        "discovery",
        "Causal discovery",
        f"{_MEANS} Links are selected at a false-discovery rate of 5%, and an edge with no estimate "
        "discovers nothing. A score is left out of a mean where it is undefined; the CSV has each count.",
        across_models(
            results.estimation.drop_nulls("hamming_distance"), [*GRID, "estimator"], list(DISCOVERY)
        ),
        [*point, "estimator"],
        {"Models": _plain("models"), **{label: _mean(column) for column, label in DISCOVERY.items()}},
    )


def _prediction(results: Results) -> Iterator[Table]:
    nodes = results.among_varied("nodes")
    yield Table(
        "ladder",
        "From chance to the oracle",
        f"{_MEANS} The gap is paired: the oracle's MRR minus the rung's. KL is nats per query."
        f"{pooled(results.varied, 'nodes')}",
        ranking.overall_ladder(results),
        [*nodes, "rung"],
        {
            "Models": _plain("models"),
            "MRR": _mean("mrr"),
            "Gap": _mean("mrr_gap"),
            "KL": _mean("kl"),
            "Median KL": _number("kl_median"),
        },
    )
    yield Table(
        "prediction",
        "Prediction at each grid point",
        f"{_MEANS} Entropy and KL are nats per query. Histories with too few events to split are counted, "
        "not scored.",
        prediction_summary(results),
        [*results.varied, "predictor"],
        {
            "Models": _plain("mrr_count"),
            "Too few events": _plain("too_few_events"),
            "MRR": _mean("mrr"),
            "Oracle MRR": _mean("oracle_mrr"),
            "Entropy": _mean("entropy"),
            "KL": _mean("kl"),
            "Median KL": _number("kl_median"),
        },
    )
    yield Table(
        "counterfactuals",
        "Counterfactual checks",
        f"Paired changes when trained on another mechanism, and when test times are shuffled. {_MEANS} "
        f"Distance and KL are nats per query.{pooled(results.varied, 'nodes')}",
        ranking.counterfactual_changes(results),
        [*nodes, "predictor"],
        {
            "Models": _plain("models"),
            "Distance": _mean("shift_distance"),
            "MRR": _mean("mrr"),
            "Other mechanism: MRR": _mean("shifted_mrr_change"),
            "Other mechanism: median KL": _number("shifted_kl_change_median"),
            "Shuffled: MRR": _mean("shuffled_mrr_change"),
        },
    )


def _streams(results: Results) -> Iterator[Table]:
    scores = {
        "Runs": _plain("runs"),
        "Validation MRR": _percent("validation_mrr_mean"),
        "Test MRR": _percent("mrr_mean"),
        "SD": _percent("mrr_sd"),
        "SE": _percent("mrr_se"),
    }
    spread = "In percent. Test MRR has its deviation over runs (SD) and standard error over queries (SE)."
    yield Table(
        "scores",
        "Scores on real streams",
        f"{spread} Each run of counts chooses its backoff on validation.",
        streams.scores(results),
        [*streams.CONDITIONS, "predictor"],
        scores
        | {"Hits@10": _percent("hits10_mean"), "Queries": _plain("queries"), "Backoff": _plain("backoff")},
    )
    variants = streams.analyses(results)
    labels = ["data", "schedule", *["negatives"] * (variants["negatives"].n_unique() > 1), "analysis"]
    labels += [key for key in streams.ANALYSES if variants[key].count()]
    yield Table(
        "choices",
        "Settings chosen on validation",
        f"For each analysis of counts, the variant with the best mean validation MRR. {spread}",
        variants.filter("chosen"),
        labels,
        scores,
    )
    yield Table(
        "analyses",
        "Every variant of counts",
        f"{spread} The choice is made on mean validation MRR.",
        variants,
        labels,
        scores | {"Chosen": lambda row: "yes" * row["chosen"]},
    )


def _plain(column: str) -> Cell:
    return lambda row: plain(row[column])


def _number(column: str, digits: int = 3) -> Cell:
    return lambda row: number(row[column], digits)


def _percent(column: str) -> Cell:
    return lambda row: plain(None) if row[column] is None else f"{100 * row[column]:.2f}"


def _with_error(value: str, error: str, scale: float = 1.0) -> Cell:
    return lambda row: with_error(row[value], row[error], scale)


def _mean(column: str) -> Cell:
    return _with_error(f"{column}_mean", f"{column}_se")


def _quartiles(column: str) -> Cell:
    return lambda row: "{} ({}, {})".format(
        *(number(row[f"{column}_{end}"]) for end in ("median", "q25", "q75"))
    )
