"""The one loop that ranks: real streams and generated ones, oracles and scores from a file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal

import numpy as np

from study.arrays import Floats, Ints
from study.prediction.protocol import Predictor
from study.prediction.ranking import midranks_from, standings
from study.streams.events import Events
from study.streams.queries import Chunk

Ties = Literal["midrank", "expected"]
"""TGB's rule, under which a tied candidate counts as half above, or the mean over every order of the tie.

A scorer that ties four candidates has an MRR of 0.40 under the first, and 0.52, that of guessing, under the
second.
"""
Columns = dict[str, np.ndarray]
"""One value for each query, by column."""
Measure = Callable[[Chunk, Mapping[str, Floats]], Mapping[str, Columns]]
"""Further columns for some predictors, from a chunk and every predictor's scores for it."""


def walk(
    predictors: Mapping[str, Predictor], events: Events, chunks: Iterable[Chunk]
) -> Iterator[tuple[Chunk, dict[str, Floats]]]:
    """Each chunk with every predictor's scores for it. The predictors go through the stream side by side.

    Where it saves work, a built-in predictor answers the queries of one source and time as one. A user's
    model always does, since its adapter must hide the lists from it.
    """
    for chunk in chunks:
        united = (
            chunk.queries.united(events) if any(own.ignores_lists for own in predictors.values()) else None
        )
        scores = {}
        for name, predictor in predictors.items():
            if united and predictor.ignores_lists:
                scores[name] = predictor.replay(events, united.queries).take(united.places)
            else:
                scores[name] = predictor.replay(events, chunk.queries)
        yield chunk, scores


def score_queries(
    predictors: Mapping[str, Predictor],
    events: Events,
    chunks: Iterable[Chunk],
    *,
    ties: Ties,
    measure: Measure | None = None,
) -> dict[str, Columns]:
    """A row per query for each fitted predictor. Only one chunk's scores are held at a time.

    The columns are `query` (the event's position), `rank` (TGB's midrank), `reciprocal_rank` (under `ties`)
    and those of `measure`.
    """
    pieces: dict[str, dict[str, list]] = {name: defaultdict(list) for name in predictors}
    for chunk, scores in walk(predictors, events, chunks):
        places = {name: standings(chunk, scores[name], own.rules_out) for name, own in predictors.items()}
        further = measure(chunk, scores) if measure else {}
        query = np.arange(chunk.start, chunk.start + len(chunk.queries))
        for name, (above, tied) in places.items():
            rank = midranks_from(above, tied)
            reciprocal = 1 / rank if ties == "midrank" else _expected_reciprocal_ranks(above, tied)
            columns = {"query": query, "rank": rank, "reciprocal_rank": reciprocal, **further.get(name, {})}
            for column, values in columns.items():
                pieces[name][column].append(values)
    return {
        name: {column: np.concatenate(own.pop(column)) for column in list(own)}
        for name, own in pieces.items()
    }


def mean_reciprocal_rank(predictor: Predictor, events: Events, chunks: Iterable[Chunk]) -> float:
    """One fitted predictor's MRR, under TGB's rule for ties."""
    (rows,) = score_queries({"": predictor}, events, chunks, ties="midrank").values()
    return float(rows["reciprocal_rank"].mean())


def _expected_reciprocal_ranks(above: Ints, tied: Ints) -> Floats:
    harmonic = np.concatenate([[0.0], np.cumsum(1 / np.arange(1, (above + tied).max() + 1))])
    return (harmonic[above + tied] - harmonic[above]) / tied
