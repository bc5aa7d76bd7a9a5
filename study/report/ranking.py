"""What the prediction rows say about each predictor. Node counts stay apart, since chance differs."""

import numpy as np
import polars as pl

from study.arrays import Floats
from study.report.tradeoff import FEWEST_MODELS
from study.results.causal_keys import GRID, HISTORY
from study.results.summaries import MRR_GAP, across_models, per_model
from study.results.tables import MODEL, Results, measured_once

CHANCE, STATE, FITTED, ORACLE = "chance", "state-only oracle", "fitted causal model", "true oracle"
ENTROPY_SHARE, PREDICTOR_SHARE, EVERY_PREDICTOR = "entropy", "predictor", "all predictors"
_JACKKNIFE_BLOCKS = 20


def rung_names(results: Results) -> list[str]:
    """From the bottom up, with the predictors in order of mean MRR."""
    means = results.ranked.group_by("predictor").agg(pl.col("mrr").mean()).sort("mrr", "predictor")
    return [CHANCE, *means["predictor"], STATE, FITTED, ORACLE]


@measured_once
def ranked_histories(results: Results) -> pl.DataFrame:
    """One row per history, for the columns that all of its predictors share."""
    return results.ranked.unique(list(HISTORY), keep="first", maintain_order=True)


def ladder(results: Results, by: list[str]) -> pl.DataFrame:
    """MRR, gap to the oracle's MRR and KL of every `rung`. One overconfident fit can swamp a mean of KL."""
    keys = [*HISTORY, "oracle_mrr"]
    references = {CHANCE: "chance", STATE: "state", FITTED: "fitted"}
    histories = ranked_histories(results)
    rungs = [
        results.ranked.select(*keys, "mrr", "kl", rung="predictor"),
        *(
            histories.select(*keys, mrr=f"{prefix}_mrr", kl=f"{prefix}_kl", rung=pl.lit(name))
            for name, prefix in references.items()
        ),
        histories.select(*keys, mrr="oracle_mrr", kl=0.0, rung=pl.lit(ORACLE)),
    ]
    summary = pl.concat(
        across_models(rung.with_columns(MRR_GAP), [*by, "rung"], ["mrr", "mrr_gap", "kl"], ["kl"])
        for rung in rungs
    )
    return summary.sort(*by, pl.col("rung").cast(pl.Enum(rung_names(results))))


@measured_once
def overall_ladder(results: Results) -> pl.DataFrame:
    return ladder(results, ["nodes"])


@measured_once
def counterfactual_changes(results: Results) -> pl.DataFrame:
    """Each predictor's paired change when trained on another mechanism, or tested on shuffled times."""
    changes = {
        "shifted_mrr_change": pl.col("shifted_mrr") - pl.col("mrr"),
        "shifted_kl_change": pl.col("shifted_kl") - pl.col("kl"),
        # The same ranks summed in another order differ by rounding alone.
        "shuffled_mrr_change": (pl.col("shuffled_mrr") - pl.col("mrr")).round(12),
    }
    rows = results.ranked.drop_nulls("shifted_mrr").with_columns(**changes)
    return across_models(
        rows, ["nodes", "predictor"], ["mrr", "shift_distance", *changes], ["shifted_kl_change"]
    )


@measured_once
def mrr_variation(results: Results) -> pl.DataFrame:
    """The `share` of MRR's variance that each `source` explains, over all predictors and for each alone.

    It is a two-way analysis of variance over the graphs that every predictor ranked. The graphs' part is
    split again, into a straight line in entropy and the rest. Errors are from a jackknife over models.
    """
    rows, names = [], results.predictors
    graphs = per_model(results.ranked, [*GRID, "predictor"], ["mrr", "entropy"]).sort("predictor")
    graphs = (
        graphs.group_by(*GRID, "model")
        .agg("mrr", pl.col("entropy").mean())
        .filter(pl.col("mrr").list.len() == len(names))
        .sort(*MODEL, *(key for key in GRID if key not in MODEL))
    )
    for (nodes,), part in graphs.partition_by("nodes", as_dict=True).items():
        model = part.select(pl.struct(MODEL).rle_id()).to_series().to_numpy()
        mrr, entropy = part["mrr"].explode().to_numpy().reshape(len(part), -1), part["entropy"].to_numpy()
        if model[-1] + 1 < FEWEST_MODELS or np.ptp(mrr) == 0:
            continue
        block, blocks = model % _JACKKNIFE_BLOCKS, min(int(model[-1]) + 1, _JACKKNIFE_BLOCKS)
        alone = {name: mrr[:, [sorted(names).index(name)]] for name in names}
        for scope, scores in ({EVERY_PREDICTOR: mrr} | alone if len(names) > 1 else alone).items():
            again = [_shares(scores[block != out], entropy[block != out]) for out in range(blocks)]
            for source, share in _shares(scores, entropy).items():
                error = float(np.std([shares[source] for shares in again]) * np.sqrt(blocks - 1))
                rows.append((nodes, scope, source, len(part), share, error))
    return pl.DataFrame(rows, ["nodes", "scope", "source", "graphs", "share", "share_se"], orient="row")


def _shares(mrr: Floats, entropy: Floats) -> dict[str, float]:
    """`mrr` has a row for each graph and a column for each predictor."""
    mrr, entropy = mrr - mrr.mean(), entropy - entropy.mean()
    graph, total = mrr.mean(axis=1), mrr.var()
    explained = np.mean(graph * entropy) ** 2 / entropy.var() if entropy.var() > 1e-20 else 0.0
    parts = {ENTROPY_SHARE: explained, "rest of the graph": graph.var() - explained}
    if mrr.shape[1] > 1:
        parts[PREDICTOR_SHARE] = mrr.mean(axis=0).var()
        parts["graph with predictor"] = total - sum(parts.values())
    return {source: float(part / total) if total else 0.0 for source, part in parts.items()}
