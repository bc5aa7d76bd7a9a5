"""Measuring a predictor against a stream's oracle while it is being evaluated."""

import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

from study.arrays import Floats
from study.prediction.protocol import Predictor, Reference
from study.prediction.ranking import midranks_from, standings
from study.scoring.blocks import mean_and_error, time_blocks
from study.scoring.losses import Distribution, log_softmax
from study.scoring.optimum import VALIDATION_CANDIDATES, calibrator
from study.scoring.records import Run
from study.streams.events import Events
from study.streams.negatives import Sampler
from study.streams.queries import Chunk, Queries

_NUDGE = 1e-11


class Untied(Reference):
    """An oracle with its ties put in a fixed random order.

    TGB's rule ranks a tie below the mean of its orders, so the oracle as it is could lose to a worse forecast
    that merely has no ties. Without ties, every rule for them gives the same MRR.
    """

    def __init__(self, oracle: Predictor, nodes: int) -> None:
        self._oracle, self._nudges = oracle, _NUDGE * np.random.default_rng(0).random(nodes)

    def replay(self, events: Events, queries: Queries) -> Floats:
        return self._oracle.replay(events, queries) + self._nudges[queries.candidates]


class BesideOracle:
    """Watches a predictor's scores for the sampler's validation and test queries, and notes their losses.

    A second walk through the stream would do as well, but a user's model would have to be trained again.
    """

    def __init__(self, oracle: Predictor, sampler: Sampler) -> None:
        self._sampler, self._oracle, self._temperature = sampler, Untied(oracle, sampler.events.nodes), 1.0
        self._share = VALIDATION_CANDIDATES / sampler.width("validation") / sampler.size("validation")
        self._held: list[tuple[Queries, Floats, Floats]] = []
        self._columns: dict[str, list[Floats]] = defaultdict(list)
        self._seconds = {"validation": 0.0, "test": 0.0}

    def watch(self, chunk: Chunk, scores: Floats) -> None:
        started, testing = time.perf_counter(), chunk.start >= self._sampler.split.test
        if testing:
            self._measure(chunk, scores)
        else:
            self._hold(chunk.queries, scores)
        self._seconds["test" if testing else "validation"] += time.perf_counter() - started

    def _hold(self, queries: Queries, scores: Floats) -> None:
        """An evenly spread share of the validation queries, to choose the temperature on."""
        passed = queries.first - self._sampler.split.validation
        if sum(len(own) for own, _, _ in self._held) <= self._share * passed:
            self._held.append((queries, self._oracle.replay(self._sampler.events, queries), scores))

    def _measure(self, chunk: Chunk, scores: Floats) -> None:
        if self._held:
            asked, oracle, own = zip(*self._held, strict=True)
            self._temperature, self._held = calibrator(asked, oracle)(own), []
        queries, best = chunk.queries, self._oracle.replay(self._sampler.events, chunk.queries)
        law = Distribution(best, queries.offsets)
        forecast = log_softmax(scores, queries.offsets, self._temperature)
        self._columns["best_mrr"].append(1 / midranks_from(*standings(chunk, best, rules_out=True)))
        self._columns["entropy"].append(law.entropy)
        self._columns["avoidable"].append(law.divergence(forecast))
        self._columns["chance_avoidable"].append(law.divergence_to_chance())

    def figures(self) -> dict[str, float]:
        """The means over the test queries, each with its `_se`."""
        blocks, figures = time_blocks(self._sampler.events.time[self._sampler.split.test :]), {}
        for name, pieces in self._columns.items():
            figures[name], figures[f"{name}_se"] = mean_and_error(np.concatenate(pieces), blocks)
        return figures

    def without_own_time(self, run: Run) -> Run:
        fit, test = run.fit_seconds - self._seconds["validation"], run.test_seconds - self._seconds["test"]
        return replace(run, fit_seconds=fit, test_seconds=test)
