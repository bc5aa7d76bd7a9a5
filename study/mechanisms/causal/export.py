"""A causal graph as files, and influence matrices made elsewhere against its truth."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.arrays import Floats
from study.errors import NoRowsError, StudyError
from study.estimation.discovery import discovery_scores
from study.mechanisms.causal.filtering import MAX_FILTER_EDGES, BestForecast
from study.mechanisms.causal.ladder import ranking_task
from study.mechanisms.causal.model import Model
from study.mechanisms.causal.simulation import History
from study.mechanisms.exports import Export, check_destination, in_ticks, ticks_per_unit, write_export
from study.scoring.stored import read_triples, refuse_rows

_NAME = "causal"


def export_graph(
    history: History, out: str | Path, *, format: str = "csv", seed: int = 0, negatives: str = "all"
) -> dict[str, int]:
    """Write a history's events, intervals, splits and candidates, with its truth in a folder apart.

    Args:
        history: from `simulate` or `replay`.
        out: a new or empty folder.
        format: "csv" or "parquet".
        seed: picks which end of each edge is an event's source.
        negatives: "all" other nodes, or "uniform:N".

    Returns:
        The number of events in "train", "validation" and "test".

    Raises:
        StudyError: for a folder that has files, a history too short to split, or over 200 million candidates.

    Example:
        >>> study.export_graph(study.simulate(study.sample_model()), "graph")
    """
    if not isinstance(history, History):
        raise StudyError("export_graph takes a causal History: export other mechanisms with `study generate`")
    check_destination(Path(out), format)
    ticks = ticks_per_unit(len(history), history.horizon)
    time = in_ticks(history.time, ticks)
    history = replace(
        history, time=time, horizon=max(math.ceil(history.horizon * ticks), time.max(initial=0) + 1)
    )
    intervals = history.intervals.select(pl.col("u", "v") + 1, pl.col("start", "end").cast(pl.Int64))
    tables = {"intervals": intervals, **_model_tables(history.model)}
    task = ranking_task(history, seed, negatives, ticks)
    return write_export(task, Path(out), format, {"mechanism": _NAME, "ticks": ticks}, tables)


def is_causal(export: Export) -> bool:
    return export.manifest.get("mechanism", _NAME) == _NAME


def exported_model(export: Export) -> Model:
    if not is_causal(export):
        raise StudyError(f"{export.folder} is no causal graph, so it has no influence matrix")
    edges = export.read("truth/edges")
    theta = _matrix(export.read("truth/theta"), "theta", len(edges))
    return Model(edges["v"][-1], theta, edges["rate"].to_numpy(), edges["noisy"].to_numpy())


def best_forecast(export: Export) -> BestForecast | None:
    if len(export.read("edges")) > MAX_FILTER_EDGES:
        return None
    return BestForecast(exported_model(export), export.manifest["ticks"])


def score_influence(
    graph: str | Path, influence: np.ndarray | str | Path | pl.DataFrame
) -> dict[str, float | int | None]:
    """How well an influence matrix recovers an exported graph's causal links. Non-zero entries are claims.

    Args:
        graph: a folder that `export_graph` or `study generate` wrote.
        influence: a square array `[parent, child]`, a `.npy` file of one, or a file or frame with `parent`,
            `child` and `theta`, in which absent pairs are zero.

    Returns:
        `auroc`, `precision`, `recall`, `false_discovery`, `hamming_distance`, `noise_auroc` and
        `squared_error`. A score that is undefined is None.

    Raises:
        StudyError: for a wrong shape, a value that is not finite, or an export of another mechanism.

    Example:
        >>> study.score_influence("graph", study.estimate(history, "sparse").theta)["auroc"]
    """
    model = exported_model(Export(Path(graph)))
    if isinstance(influence, str | Path) and str(influence).endswith(".npy"):
        try:
            influence = np.load(influence, allow_pickle=False)
        except (ValueError, EOFError):
            raise StudyError(f"{influence} is not a NumPy file of numbers") from None
    if not isinstance(influence, np.ndarray):
        influence = _read_links(influence, model.edges)
    if influence.dtype.kind not in "biuf" or not np.isfinite(influence).all():
        raise StudyError("the influence matrix must hold finite numbers only")
    scores = discovery_scores(influence.astype(np.float64), influence != 0, model)
    return {**scores, "squared_error": float(((influence - model.theta) ** 2).sum())}


def _model_tables(model: Model) -> dict[str, pl.DataFrame]:
    u, v = model.endpoints.T + 1
    parent, child = np.nonzero(model.support)
    edges = pl.DataFrame({"edge": np.arange(model.edges), "u": u, "v": v})
    return {
        "edges": edges,
        "truth/edges": edges.with_columns(rate=model.rate, noisy=model.noisy),
        "truth/theta": pl.DataFrame({"parent": parent, "child": child, "theta": model.theta[parent, child]}),
    }


def _matrix(links: pl.DataFrame, value: str, edges: int) -> Floats:
    matrix = np.zeros((edges, edges))
    if len(links):
        matrix[links["parent"].to_numpy(), links["child"].to_numpy()] = links[value].to_numpy()
    return matrix


def _read_links(source: Any, edges: int) -> Floats:
    try:
        _, links = read_triples(source, ("parent", "child"), ("theta", "estimate", "weight", "score"))
    except NoRowsError:
        return np.zeros((edges, edges))
    unknown = pl.any_horizontal(~pl.col("parent", "child").is_between(0, edges - 1))
    refuse_rows(links.filter(unknown), f"not between edges 0 to {edges - 1}")
    return _matrix(links, "value", edges)
