"""How much of the variation in raw MRR is the data, and how much the predictor."""

import numpy as np
import polars as pl

from study.arrays import Floats
from study.report import ranking
from study.results.summaries import per_model
from study.results.tables import Results, distinct, measured_once

FEWEST_MODELS = 5
"""Fewer models than this get no correlation and no split of their variance."""
ENTROPY_SHARE, PREDICTOR_SHARE, EVERY_PREDICTOR = "entropy", "predictor", "all predictors"
_JACKKNIFE_BLOCKS = 20


def rank_correlation(first: str, second: str) -> pl.Expr:
    """Spearman's, with infinities ranked last. Null for too few values, or where one side is constant."""
    correlation = pl.corr(pl.col(first).rank(), pl.col(second).rank()).fill_nan(None)
    return pl.when(pl.len() >= FEWEST_MODELS).then(correlation)


def beyond_chance(correlation: pl.Series, count: pl.Series) -> pl.Series:
    """With no relation, a rank correlation has standard deviation 1 / sqrt(n - 1). This asks for two."""
    return correlation.abs() > 2 / (count - 1).sqrt()


@measured_once
def mrr_variation(results: Results) -> pl.DataFrame:
    """The shares for the entropy of the queries, which is the oracle's."""
    return variation_with(results, ranking.ranked(results), pl.col("entropy"))


@measured_once
def variation_with_pairs(results: Results) -> pl.DataFrame:
    """The shares for the entropy of the destination given the source, by plain frequencies."""
    return variation_with(results, ranking.ranked(results), pl.col("pair_entropy"))


def variation_with(results: Results, rows: pl.DataFrame, entropy: pl.Expr) -> pl.DataFrame:
    """The `share` of MRR's variance that each `source` explains, over all predictors and for each alone.

    It is a two-way analysis of variance over the histories that every predictor ranked, with replicates
    averaged. The histories' part is split again, into a straight line in `entropy` and the rest. Errors are
    from a jackknife over models.
    """
    found, names, keys = [], sorted(results.predictors), ranking.group_keys(results)
    units = distinct(*results.model_keys, *results.grid, *keys)
    rows = rows.with_columns(entropy=entropy).drop_nulls("entropy")
    means = (
        per_model(results, rows, [*units, "predictor"], ["mrr", "entropy"])
        .sort("predictor")
        .group_by(units)
        .agg("mrr", pl.col("entropy").mean(), pl.col("histories").min())
        .filter(pl.col("mrr").list.len() == len(names))
        .sort(units)
    )
    for group, part in means.partition_by(keys, as_dict=True).items():
        model = part.select(pl.struct(results.model_keys).rle_id()).to_series().to_numpy()
        mrr, along = part["mrr"].explode().to_numpy().reshape(len(part), -1), part["entropy"].to_numpy()
        if (models := int(model[-1]) + 1) < FEWEST_MODELS or np.ptp(mrr) == 0:
            continue
        block, blocks = model % _JACKKNIFE_BLOCKS, min(models, _JACKKNIFE_BLOCKS)
        alone = {name: mrr[:, [names.index(name)]] for name in results.predictors}
        for scope, scores in ({EVERY_PREDICTOR: mrr} | alone if len(names) > 1 else alone).items():
            again = [_shares(scores[block != out], along[block != out]) for out in range(blocks)]
            for source, share in _shares(scores, along).items():
                error = float(np.std([shares[source] for shares in again]) * np.sqrt(blocks - 1))
                found.append((*group, scope, source, models, part["histories"].sum(), share, error))
    columns = [*keys, "scope", "source", "models", "histories", "share", "share_se"]
    return pl.DataFrame(found, columns, orient="row")


def _shares(mrr: Floats, entropy: Floats) -> dict[str, float]:
    """`mrr` has a row for each history and a column for each predictor."""
    mrr, entropy = mrr - mrr.mean(), entropy - entropy.mean()
    history, total = mrr.mean(axis=1), mrr.var()
    explained = np.mean(history * entropy) ** 2 / entropy.var() if entropy.var() > 1e-20 else 0.0
    parts = {ENTROPY_SHARE: explained, "rest of the history": history.var() - explained}
    if mrr.shape[1] > 1:
        parts[PREDICTOR_SHARE] = mrr.mean(axis=0).var()
        parts["history with predictor"] = total - sum(parts.values())
    return {source: float(part / total) if total else 0.0 for source, part in parts.items()}
