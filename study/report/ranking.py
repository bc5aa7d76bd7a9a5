"""What the prediction rows say about each predictor.

Histories are pooled only if they have the same nodes, since chance differs, and if the best forecast is
known for all of them or for none.
"""

from collections.abc import Iterator

import polars as pl

from study.report.comparison import BEHIND, BEST, verdict
from study.report.families import family_of, shade_key
from study.results.summaries import BEST_GAP, MRR_GAP, across_models
from study.results.tables import Results, distinct, measured_once

CHANCE, BEST_FORECAST, ORACLE = "chance", "best forecast", "true oracle"


def group_keys(results: Results) -> list[str]:
    return ["nodes", "best_known"] if "nodes" in results.size_keys else ["best_known"]


@measured_once
def ranked(results: Results) -> pl.DataFrame:
    return results.ranked.with_columns(best_known=pl.col("best_mrr").is_not_null())


@measured_once
def ranked_histories(results: Results) -> pl.DataFrame:
    """One row per history, for the columns that all of its predictors share."""
    return ranked(results).unique([*results.history_keys, "best_known"], keep="first", maintain_order=True)


def group_labels(results: Results) -> list[str]:
    """Those of the group's keys that a reader needs to tell the groups apart."""
    groups = ranked(results).select(group_keys(results)).unique()
    sizes = groups["nodes"].n_unique() if "nodes" in groups.columns else 1
    return [key for key, needed in (("nodes", sizes > 1), ("best_known", len(groups) > sizes)) if needed]


def shade_labels(results: Results) -> list[str]:
    """The key that sets a group's rows apart in a figure, if it varies."""
    return [key for key in results.among_varied(shade_key(results)) if key != "nodes"]


def groups(results: Results, numbers: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, str]]:
    """Each group's rows, and its name if there are several. The smallest with a best forecast is first."""
    keys, labels = group_keys(results), group_labels(results)
    for part in numbers.sort(~pl.col("best_known"), *keys, maintain_order=True).partition_by(keys):
        names = [f"{part['nodes'][0]} nodes"] if "nodes" in labels else []
        if "best_known" in labels and not part["best_known"][0]:
            names.append("no best forecast")
        yield part, ", ".join(names)


def rung_names(results: Results) -> list[str]:
    """From the bottom up, with the predictors in order of mean MRR."""
    means = results.ranked.group_by("predictor").agg(pl.col("mrr").mean()).sort("mrr", "predictor")
    return distinct(CHANCE, *means["predictor"], *_references(results))


def _references(results: Results) -> dict[str, dict[str, pl.Expr]]:
    """Each reference's columns. A rung that sees more than past events has no avoidable loss to compare."""
    nothing, zero = pl.lit(None, pl.Float64), pl.lit(0.0)
    columns = {CHANCE: (pl.col("chance_mrr"), pl.col("chance_kl"), pl.col("chance_avoidable"))}
    if results.ranked["best_mrr"].count():
        columns[BEST_FORECAST] = pl.col("best_mrr"), pl.col("hidden"), zero
    for prefix, name in family_of(results).rungs.items():
        columns[name] = pl.col(f"{prefix}_mrr"), pl.col(f"{prefix}_kl"), nothing
    if not results.ranked["hidden"].eq_missing(0).all():
        columns[ORACLE] = pl.col("oracle_mrr"), zero, nothing
    return {name: dict(zip(("mrr", "kl", "avoidable"), own, strict=True)) for name, own in columns.items()}


def ladder(results: Results, by: list[str]) -> pl.DataFrame:
    """MRR, its paired gaps to the best forecast and to the oracle, and the losses of every `rung`."""
    by = distinct(*group_keys(results), *by)
    keys = distinct(*results.history_keys, *by, "oracle_mrr", "best_mrr")
    rungs = pl.concat(
        [
            ranked(results).select(*keys, "mrr", "kl", "avoidable", rung="predictor"),
            *(
                ranked_histories(results).select(*keys, **columns, rung=pl.lit(name))
                for name, columns in _references(results).items()
            ),
        ]
    )
    summary = across_models(
        results,
        rungs.drop_nulls("mrr").with_columns(MRR_GAP, BEST_GAP),
        [*by, "rung"],
        ["mrr", "gap_to_best", "mrr_gap", "avoidable", "kl"],
        ["avoidable", "kl"],
    )
    return summary.sort(*by, pl.col("rung").cast(pl.Enum(rung_names(results))))


@measured_once
def overall_ladder(results: Results) -> pl.DataFrame:
    return ladder(results, [])


def loss_split(results: Results, by: list[str]) -> pl.DataFrame:
    """Each predictor's mean entropy, hidden and avoidable loss, and its KL, which is the last two."""
    parts = ["entropy", "hidden", "avoidable", "kl", "chance_avoidable"]
    return across_models(
        results, ranked(results), [*group_keys(results), *by, "predictor"], parts, ["avoidable", "kl"]
    )


@measured_once
def overall_split(results: Results) -> pl.DataFrame:
    return with_margins(loss_split(results, []), loss_comparison(results), group_keys(results))


def paired(results: Results, by: list[str], measure: str = "mrr") -> pl.DataFrame:
    """Each predictor's mean `measure`, and how far it is `behind` its group's best, with a `verdict`.

    Both are over the histories that every predictor of the group ranked, so the best leads its table.
    """
    predictor, score = pl.col("predictor"), pl.col(measure) if measure == "mrr" else -pl.col(measure)
    rows = ranked(results).drop_nulls(measure)
    history = distinct(*results.history_keys, *by)
    count = predictor.n_unique().over(by) if by else predictor.n_unique()
    rows = rows.filter(count > 1, pl.len().over(history) == count)
    if rows.is_empty():
        return pl.DataFrame()
    means = across_models(results, rows.with_columns(score), [*by, "predictor"], [measure])
    leads = predictor == predictor.get(pl.col(f"{measure}_mean").arg_max()).over(by or pl.lit(0))
    leaders = means.select(*by, "predictor", leads.alias("is best"))
    rows = rows.join(leaders, on=[*by, "predictor"], nulls_equal=True, maintain_order="left")
    rows = rows.with_columns((score.filter("is best").first().over(history) - score).alias("how far"))
    rows = rows.with_columns(pl.col("how far").round(12).sign().alias("which way"))
    summary = across_models(results, rows, [*by, "predictor", "is best"], [measure, "how far", "which way"])
    summary = summary.rename({"how far_mean": "behind", "how far_se": "behind_se"})
    verdicts = [
        BEST if is_best else verdict(*figures)
        for is_best, *figures in summary.select("is best", "behind", "behind_se", "models").rows()
    ]
    summary = summary.with_columns(verdict=pl.Series(verdicts)).sort(
        *by, ~pl.col("is best"), "behind", "predictor"
    )
    if measure != "mrr":
        # A few huge losses widen the interval until it holds zero, so a tie must also pass a sign test.
        mostly_worse = pl.col("which way_mean") * pl.col("models").sqrt() > 2
        summary = summary.with_columns(
            verdict=pl.when(mostly_worse).then(pl.lit(BEHIND)).otherwise("verdict")
        )
    return summary.drop("is best", "how far_count", "^which way.*$")


@measured_once
def comparison(results: Results) -> pl.DataFrame:
    return paired(results, group_keys(results))


@measured_once
def comparison_by_point(results: Results) -> pl.DataFrame:
    return paired(results, results.grid)


@measured_once
def loss_comparison(results: Results) -> pl.DataFrame:
    """On the avoidable loss, where that is known."""
    return paired(results, group_keys(results), "avoidable")


def with_margins(summary: pl.DataFrame, compared: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """A summary by predictor, with the columns of a comparison if there is one."""
    if compared.is_empty():
        return summary
    margins = compared.select(*by, "predictor", "behind", "behind_se", "verdict")
    return summary.join(margins, on=[*by, "predictor"], how="left", nulls_equal=True, maintain_order="left")
