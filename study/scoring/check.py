"""A trial of a user's predictor, before it is trusted with a long run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from study.arrays import Floats, Ints
from study.errors import StudyError
from study.prediction.plugins import Adapter, columns_for
from study.prediction.protocol import Training
from study.prediction.ranking import midranks
from study.prediction.registry import PREDICTOR, make_predictor
from study.resolver import PartSource
from study.streams.events import Events
from study.streams.negatives import chunks
from study.streams.queries import Chunk
from study.streams.splits import split_events


def check_predictor(model: PartSource, /, **settings: object) -> list[str]:
    """Try a predictor on a small stream with ties and late nodes.

    Args:
        model: "module:Class", a class or an unfitted instance.
        settings: passed to the constructor.

    Returns:
        What was found to hold, one phrase for each check.

    Raises:
        StudyError: at the first check that fails, with its usual cause.

    Example:
        >>> study.check_predictor("recency:Recency", popularity_weight=0.1)
    """
    part, rng = PREDICTOR.resolve(model, **settings), np.random.default_rng(0)
    src = rng.integers(0, np.linspace(20, 30, 600).astype(int))
    events = Events.from_codes(
        src, src + rng.geometric(0.4, 600).clip(1, 9), np.sort(rng.integers(0, 900, 600)), 40
    )
    if isinstance(names := columns_for([make_predictor(part)]), list):
        # Small whole numbers can stand for weights and for types alike.
        events = replace(events, extra=pl.DataFrame({name: rng.integers(1, 4, 600) for name in names}))
    split = split_events(events)
    draw = partial(chunks, events, split, schedule="strict", negatives="historical:10", seed=0)
    (chunk,) = draw("test")
    queries, validations = chunk.queries, []

    def validation() -> Iterator[Chunk]:
        validations.append(True)
        return draw("validation")

    def scores(order: Ints, validate: bool = False) -> Floats:
        predictor = make_predictor(part)
        predictor.fit(Training(events.head(split.test), split.validation, validation, "strict", 0))
        if validate and isinstance(predictor, Adapter):
            predictor.validation_mrr()
        return predictor.replay(events, replace(queries, candidates=queries.candidates[order]))

    given = np.arange(len(queries.candidates))
    shuffled = np.concatenate([rng.permutation(own) for own in np.split(given, queries.offsets[1:-1])])
    first = scores(given)
    midranks(chunk, first)
    # Single-precision sums differ in their last digits with the order of their terms.
    same = partial(np.allclose, rtol=1e-5, atol=1e-5 * first.std())
    if not same(scores(given), first):
        raise StudyError(
            f"{part.name} gave different scores in two runs with one seed: "
            "draw all randomness from train.seed, and keep no state in the class or module"
        )
    if not same(scores(shuffled), first[shuffled]):
        raise StudyError(
            f"{part.name} gave different scores when the candidates were shuffled: "
            "return them in the order given, and do not use a candidate's position"
        )
    findings = [
        "one score per candidate",
        "all scores finite",
        "the same scores in a second run",
        "the same scores with the candidates shuffled",
    ]
    if not validations:
        return findings
    if not same(scores(given, validate=True), first):
        raise StudyError(
            f"{part.name} gave different scores after one more train.validate, so a copy of it shares its "
            "memory: keep that in attributes, not in closures, the class or the module"
        )
    return [*findings, "the same scores after validating"]
