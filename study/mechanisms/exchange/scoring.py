"""Predictions and influence matrices made elsewhere, against an exported graph's truth."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.arrays import Floats
from study.errors import NoRowsError, StudyError
from study.estimation.discovery import discovery_scores
from study.mechanisms.causal.model import Model
from study.mechanisms.exchange.export import EXPORT_VERSION
from study.scoring.losses import calibrate, log_softmax, split_loss, tempered
from study.streams.reading.names import plain
from study.streams.reading.table import open_table


def score_predictions(graph: str | Path, predictions: Any) -> dict[str, float]:
    """MRR beside the oracle's, and log loss as entropy plus KL, on the test queries of an exported graph.

    `predictions` is a file or frame with `query`, `candidate`, and either `probability`, which is taken as
    it is once each query sums to one, or `score`, whose softmax is calibrated on the validation queries.
    Scores that form a distribution in every test query are probabilities under another name.
    """
    export = _Export(Path(graph))
    kind, given = _read_triples(predictions, ("query", "candidate"), ("probability", "score"))
    answers = export.read("events").select("split", query="idx", answer="i")
    truth = export.read("truth/oracle").join(answers, on="query", maintain_order="left")
    _refuse(given.join(truth, on=["query", "candidate"], how="anti"), "not among the graph's candidates")
    rows = truth.join(given, on=["query", "candidate"], how="left", maintain_order="left")
    width = len(rows) // rows["query"].n_unique()

    def matrices(part: str, advice: str = "") -> tuple[pl.DataFrame, Floats, Floats]:
        own = rows.filter(split=part)
        _refuse(own.filter(pl.col("value").is_null()).select("query", "candidate"), f"missing{advice}")
        oracle, values = (own[column].to_numpy().reshape(-1, width) for column in ("probability", "value"))
        return own, oracle, values

    test, oracle, values = matrices("test")
    positive = (test["candidate"] == test["answer"]).to_numpy().reshape(-1, width).argmax(axis=1)
    rounded_distributions = (values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=0.03)
    calibrated = kind == "score" and not rounded_distributions
    with np.errstate(divide="ignore"):
        if not calibrated:
            value = pl.col("value")
            _refuse(
                given.filter(~value.is_between(0, 1)),
                "outside 0 to 1 (name the column `score` if it holds scores)",
            )
            _refuse(given.filter(value.sum().over("query") == 0), "zero, like the rest of the query")
            temperature, forecast = 1.0, log_softmax(np.log(values))
        else:
            _, validation_oracle, validation = matrices(
                "validation", " (scores are calibrated on validation)"
            )
            temperature = calibrate(np.log(validation_oracle), validation)
            forecast = tempered(values, temperature)
        figures = split_loss(np.log(oracle), forecast, values, positive)
    return {**figures, "calibrated": calibrated, "temperature": temperature, **export.manifest["ladder"]}


def score_influence(graph: str | Path, influence: Any) -> dict[str, float | int | None]:
    """How well an influence matrix recovers an exported graph's causal links. Non-zero entries are claims.

    `influence` is a square array `[parent, child]`, a `.npy` file of one, or a file or frame with `parent`,
    `child` and `theta`, in which absent pairs are zero.
    """
    model = _Export(Path(graph)).model()
    if str(influence).endswith(".npy"):
        try:
            influence = np.load(influence, allow_pickle=False)
        except (ValueError, EOFError):
            raise StudyError(f"{influence} is not a NumPy file of numbers") from None
    if not isinstance(influence, np.ndarray):
        influence = _read_links(influence, model.edges)
    if influence.dtype.kind not in "biuf" or not np.isfinite(influence).all():
        raise StudyError("the influence matrix must hold finite numbers only")
    scores = discovery_scores(influence.astype(np.float64), influence != 0, model.support, model.noisy)
    return {**scores, "squared_error": float(((influence - model.theta) ** 2).sum())}


class _Export:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        if not (folder / "truth" / "graph.json").is_file():
            raise StudyError(f"{folder} has no truth/graph.json: name a folder that `study generate` wrote")
        self.manifest = json.loads((folder / "truth" / "graph.json").read_text())
        if self.manifest["format"] != EXPORT_VERSION:
            raise StudyError(f"{folder} is in format {self.manifest['format']}: upgrade temporal-tradeoff")

    def read(self, name: str) -> pl.DataFrame:
        path = self._folder / f"{name}.{self.manifest['files']}"
        return pl.read_csv(path, glob=False) if path.suffix == ".csv" else pl.read_parquet(path, glob=False)

    def model(self) -> Model:
        edges = self.read("truth/edges")
        theta = _matrix(self.read("truth/theta"), "theta", len(edges))
        return Model(edges["v"][-1], theta, edges["rate"].to_numpy(), edges["noisy"].to_numpy())


def _matrix(links: pl.DataFrame, value: str, edges: int) -> Floats:
    matrix = np.zeros((edges, edges))
    if len(links):
        matrix[links["parent"].to_numpy(), links["child"].to_numpy()] = links[value].to_numpy()
    return matrix


def _read_links(source: Any, edges: int) -> Floats:
    try:
        _, links = _read_triples(source, ("parent", "child"), ("theta", "estimate", "weight", "score"))
    except NoRowsError:
        return np.zeros((edges, edges))
    unknown = pl.any_horizontal(~pl.col("parent", "child").is_between(0, edges - 1))
    _refuse(links.filter(unknown), f"not between edges 0 to {edges - 1}")
    return _matrix(links, "value", edges)


def _read_triples(source: Any, keys: tuple[str, str], kinds: tuple[str, ...]) -> tuple[str, pl.DataFrame]:
    """The first of `kinds` that the source has, and its rows as the two whole-number keys and `value`."""
    table = open_table(source)
    header = [plain(name) for name in table.header]
    kind = next((name for name in kinds if name in header), None)
    if kind is None or not set(keys) <= set(header):
        raise StudyError(f"{table.name} needs the columns {keys[0]}, {keys[1]} and {' or '.join(kinds)}")
    blocks = []
    for block in table.blocks([header.index(name) for name in (*keys, kind)]):
        cells = [*block.ids, *block.times]
        rows = pl.DataFrame(dict(zip((*keys, "value"), map(_numbers, cells), strict=True)))
        for name, column, text in zip((*keys, kind), rows, cells, strict=True):
            good = (column.is_finite() & ((column == column.floor()) | (name == kind))).fill_null(False)
            if not good.all():
                bad, wanted = (~good).arg_true()[0], "finite" if name == kind else "whole"
                where = f"{keys[0]} {cells[0][bad]}, {keys[1]} {cells[1][bad]}"
                raise table.error(
                    block.lines[bad], f"{name} {text[bad]!r} is not a {wanted} number ({where})"
                )
        blocks.append(rows.with_columns(pl.col(*keys).clip(-1e15, 1e15).cast(pl.Int64)))
    rows = pl.concat(blocks)
    _refuse(rows.filter(~pl.struct(keys).is_first_distinct()), "repeated")
    return kind, rows


def _numbers(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _refuse(rows: pl.DataFrame, problem: str) -> None:
    """Name the first few of `rows` by their first two columns, if there are any."""
    if len(rows):
        first, second = rows.columns[:2]
        named = "; ".join(f"{first} {row[0]}, {second} {row[1]}" for row in rows.head(3).rows())
        count = "1 row is" if len(rows) == 1 else f"{len(rows):,} rows are"
        raise StudyError(f"{count} {problem}: {named}{'; ...' * (len(rows) > 3)}")
