"""A twin of a real stream: fit it, save it, and set it beside its original."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from study.errors import StudyError
from study.mechanisms.copying.beside import Untied
from study.mechanisms.copying.evaluation import TWIN_NEGATIVES
from study.mechanisms.copying.fitting import fit_model
from study.mechanisms.copying.model import CopyingModel
from study.mechanisms.copying.saved import write_twin
from study.mechanisms.copying.shape import measure_shape
from study.mechanisms.copying.twin_folder import check_folder
from study.mechanisms.copying.words import in_words, weight_table
from study.prediction.registry import PREDICTOR, make_predictor
from study.progress import Progress, silent
from study.resolver import PartSource
from study.scoring.blocks import mean_and_error, time_blocks
from study.scoring.evaluation import TIES, evaluate
from study.scoring.scorer import score_queries
from study.streams.events import Events
from study.streams.negatives import Sampler
from study.streams.reading.benchmarks import load_stream
from study.streams.reading.events import EventSource
from study.streams.splits import split_events

BASELINES = ("edgebank", "edgebank-window", "poptrack", "base3", "heuristic", "counts")
_SCHEDULE = "event"
"""Under `strict`, tied times would hide past events on the real side only."""


@dataclass(frozen=True)
class Twin:
    """A law fitted to a real stream. It has that stream's times and number of nodes, and none of its ids.

    Attributes:
        model: `model.simulate(seed)` draws another stream, and `model.oracle()` gives a predictor whose
            scores are the true log-probabilities.
        events: the stream that was drawn.
        weights: a row for each `role` and `rule`, with its mean `weight`, its `meaning` and its `reach`.
        findings: the page's findings as sentences, if a page was written.
    """

    model: CopyingModel
    events: Events
    weights: pl.DataFrame
    findings: Sequence[str] = ()

    def __str__(self) -> str:
        return in_words(self.weights)


def twin(
    data: EventSource,
    out: str | Path | None = None,
    *,
    seed: int = 0,
    predictors: Sequence[PartSource] = BASELINES,
    progress: Progress = silent,
) -> Twin:
    """Fit the copying mechanism to a stream and draw a stream from it, as `study twin` does.

    Args:
        data: events from `read_events` or `load_benchmark`, or a path, a frame or a benchmark's name.
        out: a folder for the law, the drawn `events.csv`, and a page with real beside twin. It can then be a
            design's mechanism. With none, nothing is written and no predictor runs.
        seed: for the drawn stream and the page's negatives. The law does not depend on it.
        predictors: those that the page scores on both streams.
        progress: called with a stage, the work done and the work in all.

    Returns:
        The law, the drawn events and the weights. Printing it gives the weights in words.

    Raises:
        StudyError: if the data cannot be read, is too short or too large, or if `out` holds files of the
            same names that are not an earlier twin's.

    Example:
        >>> made = study.twin("messages.csv")
        >>> study.evaluate(made.events, "counts", negatives="uniform:100").mrr
    """
    if seed < 0:
        raise StudyError(f"the seed must be 0 or more, not {seed}")
    if out is not None:
        check_folder(Path(out), Path(data) if isinstance(data, str | Path) else None)
    parts = [PREDICTOR.resolve(own) for own in ([predictors] if isinstance(predictors, str) else predictors)]
    for part in parts:
        make_predictor(part)
    real = load_stream(data)
    split_events(real)
    progress("fitting", 0, 1)
    fitted = fit_model(real)
    made = Twin(fitted.model, fitted.model.simulate(seed), weight_table(fitted))
    if out is None:
        return made
    write_twin(made.model, made.events, str(made), seed, Path(out))

    from study.report.copying.twin import write_twin_page

    scores = scores_beside(real, made, parts, seed, progress)
    sides = {"real": real, "twin": made.events}
    shapes = {side: measure_shape(events, made.model.setting.times) for side, events in sides.items()}
    tied = pl.DataFrame({"src": real.src, "time": real.time}).is_duplicated().arg_true().len() / len(real)
    findings = write_twin_page(Path(out), len(real), made.weights, shapes, scores, tied)
    return Twin(made.model, made.events, made.weights, findings)


def scores_beside(
    real: Events, made: Twin, predictors: Sequence[PartSource], seed: int = 0, progress: Progress = silent
) -> pl.DataFrame:
    """Each predictor's test MRR, `real` and `twin`, with `_se`; last the oracle's, whose `real` is null."""
    rows: list[tuple] = []
    for done, predictor in enumerate(predictors):
        progress("scoring real and twin", done, len(predictors))
        first, second = (
            evaluate(events, predictor, schedule=_SCHEDULE, negatives=TWIN_NEGATIVES, seed=seed)
            for events in (real, made.events)
        )
        rows.append((first.predictor, first.mrr, first.mrr_se, second.mrr, second.mrr_se))
    if rows:
        oracle = Untied(made.model.oracle(), made.events.nodes)
        tested = Sampler(made.events, split_events(made.events), TWIN_NEGATIVES, seed).chunks(
            "test", _SCHEDULE
        )
        (best,) = score_queries({"": oracle}, made.events, tested, ties=TIES).values()
        mrr = mean_and_error(best["reciprocal_rank"], time_blocks(made.events.time[best["query"]]))
        rows.append(("twin's oracle", None, None, *mrr))
    schema = {"predictor": pl.String} | dict.fromkeys(("real", "real_se", "twin", "twin_se"), pl.Float64)
    return pl.DataFrame(rows, schema, orient="row")
