"""A built-in predictor with its fixed parameters and every event so far."""

import unicodedata
from datetime import date
from itertools import pairwise, repeat
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from study.errors import StudyError
from study.prediction.protocol import Predictor
from study.prediction.registry import make_predictor
from study.progress import Progress, silent
from study.serving.choosing import best_places, earlier_destinations, whole_pool_queries
from study.serving.saved import check_built_in, check_target, read_predictor, write_predictor
from study.streams.events import Events
from study.streams.negatives import Sampler, default_negatives
from study.streams.reading.appending import append_events, parse_time
from study.streams.reading.columns import ColumnSpec
from study.streams.reading.events import EventSource, read_events
from study.streams.schedules import check_schedule
from study.streams.splits import split_events
from study.threads import thread_count

Time = float | date | np.datetime64 | str


class FittedPredictor:
    """Fixed parameters, and every event so far. `fit_predictor` and `load_predictor` make one."""

    def __init__(self, name: str, predictor: Predictor, events: Events) -> None:
        self.name, self.events, self._predictor = name, events, predictor

    def __repr__(self) -> str:
        return f"<fitted {self.name}: {len(self.events):,} events, {self.events.nodes:,} nodes>"

    def parameters(self) -> dict[str, Any]:
        return self._predictor.parameters()

    def update(
        self,
        new_events: EventSource,
        *,
        columns: ColumnSpec | None = None,
        skip_bad_rows: bool = False,
        allow_repeats: bool = False,
    ) -> None:
        """Remember later events, from a file or a frame, which may bring new ids. Nothing is refitted.

        Columns, dates and ids are read as those of the first events were, unless `columns` says otherwise.
        A batch that seems to bring known events again is refused, unless `allow_repeats` is set.
        """
        self.events = append_events(
            self.events, new_events, columns=columns, skip_bad_rows=skip_bad_rows, allow_repeats=allow_repeats
        )

    def knows(self, source: str | int) -> bool:
        """Whether the id is a node that can be a source."""
        return self._source_code(source) is not None

    def top(
        self, source: str | int, k: int = 10, time: Time | None = None, *, new_only: bool = False
    ) -> pl.DataFrame:
        """The source's `k` likeliest destinations at `time`, by default that of the last event.

        The columns are `destination`, `score`, and each feature's contribution, which add up to the score.
        Equal scores go by first appearance. The source itself is left out unless the stream has self-loops,
        and with `new_only` so are the destinations that it has had. An unknown source gets the most popular
        destinations, with their share of all events as the one contribution, `popularity`.
        """
        events, elapsed, barred = self.events, self._checked_time(k, time), None
        if (code := self._source_code(source)) is None:
            listed = events.pool
            shares = {"popularity": np.bincount(events.dst, minlength=events.nodes)[listed] / len(events)}
        else:
            sources = np.array([code], np.int32)
            (query,) = whole_pool_queries(events, sources, elapsed)
            listed, shares = query.candidates, self._predictor.contributions(events, query)
            barred = next(earlier_destinations(events, sources)) if new_only else None
        scores = np.sum(list(shares.values()), axis=0)
        best = best_places(scores, k, listed, barred)
        return pl.DataFrame(
            {"destination": events.ids.gather(listed[best]), "score": scores[best]}
            | {feature: share[best] for feature, share in shares.items()}
        )

    def top_all(
        self, k: int = 10, time: Time | None = None, *, new_only: bool = False, progress: Progress = silent
    ) -> pl.DataFrame:
        """`top` for every id that has been a source, as the columns `source`, `destination` and `score`."""
        events, elapsed = self.events, self._checked_time(k, time)
        sources = np.flatnonzero(np.bincount(events.src)).astype(np.int32)
        barred = earlier_destinations(events, sources) if new_only else repeat(None)
        destinations, best_scores = [], []
        for queries in whole_pool_queries(events, sources, elapsed):
            scores = self._predictor.replay(events, queries)
            for start, stop in pairwise(queries.offsets):
                best = start + best_places(
                    scores[start:stop], k, queries.candidates[start:stop], next(barred)
                )
                destinations.append(queries.candidates[best])
                best_scores.append(scores[best])
            progress("ranking sources", len(destinations), len(sources))
        return pl.DataFrame(
            {
                "source": events.ids.gather(np.repeat(sources, list(map(len, destinations)))),
                "destination": events.ids.gather(np.concatenate(destinations)),
                "score": np.concatenate(best_scores),
            }
        )

    def save(self, path: str | Path, *, replace: bool = True) -> None:
        """Write one zip file, atomically. It may replace a saved predictor, but no other file."""
        write_predictor(check_target(path, replace), self.name, self._predictor, self.events)

    def _checked_time(self, k: int, time: Time | None) -> float:
        """The time of a question for `k` destinations, on the scale of `Events.elapsed`."""
        if k < 1:
            raise StudyError(f"k must be 1 or more, not {k}")
        events = self.events
        elapsed = events.elapsed[-1] if time is None else parse_time(events, time)
        if elapsed < events.elapsed[-1]:
            last = events.to_frame()["time"][-1]
            raise StudyError(f"the time {time} is before the last known event: give {last} or later")
        return elapsed

    def _source_code(self, source: str | int) -> int | None:
        ids = self.events.ids
        wanted = pl.Series([unicodedata.normalize("NFC", str(source).strip())]).cast(ids.dtype, strict=False)
        codes = ids.eq_missing(wanted).arg_true().to_numpy()
        if self.events.bipartite:
            codes = np.setdiff1d(codes, self.events.pool)
        return int(codes[0]) if len(codes) else None


def fit_predictor(
    events: EventSource,
    name: str = "counts",
    *,
    schedule: str = "strict",
    negatives: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = silent,
    **settings: object,
) -> FittedPredictor:
    """Fit the built-in predictor that `evaluate` scores under the same arguments, to keep and use it.

    Args:
        events: an `Events`, or a path or frame for `read_events`.
        name: a built-in predictor, such as "counts", "counts-plus" or "edgebank".
        schedule: when an event joins the history while fitting: "strict", "event" or "batch:N".
        negatives: what validation ranks among; by default a benchmark's own lists, or "historical:1000".
        seed: for the negatives and the fit.
        threads: how many cores to use; by default all.
        progress: called with the stage's name, the work done and the work in all.
        **settings: the predictor's own, such as `depth=3`.

    Returns:
        A predictor that has learned on the training events, chosen on validation, and remembers all the
        events. It has `top`, `top_all`, `update` and `save`.

    Raises:
        StudyError: for a predictor that is not built in, a bad setting, or events too few to split.

    Example:
        >>> fitted = fit_predictor("messages.csv", "counts")
        >>> likeliest = fitted.top("ana", k=3)
    """
    from study.scoring.evaluation import training_for

    predictor, events = make_predictor(check_built_in(name), **settings), read_events(events)
    split = split_events(events)
    sampler = Sampler(events, split, negatives or default_negatives(events), seed)
    predictor.fit(
        training_for(events, split, sampler, check_schedule(schedule), seed, thread_count(threads), progress)
    )
    return FittedPredictor(name, predictor, events)


def load_predictor(path: str | Path) -> FittedPredictor:
    """Read a predictor that `save` or `study train` wrote. Nothing in the file is run or imported.

    Args:
        path: the file, from this release or an earlier one.

    Returns:
        The predictor with all its events, which gives the scores that it gave when it was saved.

    Raises:
        StudyError: if the file is damaged, is no saved predictor, or comes from a later release.

    Example:
        >>> fitted = load_predictor("messages.predictor")
        >>> table = fitted.top_all(k=5, new_only=True)
    """
    return FittedPredictor(*read_predictor(path))
