"""One history's ranking task: each predictor between chance and the true oracle."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from study.arrays import Floats, Ints
from study.errors import StudyError
from study.mechanisms.causal.estimators import estimate
from study.mechanisms.causal.oracles import Activations, activations, other_nodes, shift_mechanism
from study.mechanisms.causal.simulation import simulate
from study.prediction.protocol import Predictor, Training
from study.prediction.registry import make_predictor
from study.scoring.losses import calibrate, divergence, log_softmax, reciprocal_ranks, split_loss, tempered
from study.streams.events import Events, Split
from study.streams.queries import Chunk, Queries
from study.streams.schedules import visible_history
from study.streams.splits import split_events
from study.sweep.costs import rung_estimator

SCHEDULE = "strict"
_CHUNK_CANDIDATES = 1 << 21


@dataclass(frozen=True)
class RankingTask:
    """Rank every other node as the destination of each validation and test activation."""

    stream: Activations
    split: Split

    @classmethod
    def on(cls, stream: Activations) -> "RankingTask":
        return cls(stream, split_events(stream.events))

    @cached_property
    def truth(self) -> list[Floats]:
        """The oracle's log-probabilities for the validation queries and for the test queries."""
        model = self.stream.history.model
        log_truth = log_softmax(self.stream.log_weights(model.theta, model.rate, self.split.validation))
        return np.split(log_truth, [self.split.test - self.split.validation])

    @cached_property
    def positive(self) -> Ints:
        """The column of each test query's true destination."""
        return _columns(self.stream.events, slice(self.split.test, None))

    def forecast(self, theta: Floats, rate: Floats) -> Floats:
        """Log-probabilities for the test queries from an oracle that believes in `theta` and `rate`."""
        return log_softmax(self.stream.log_weights(theta, rate, self.split.test))


def reference_rungs(task: RankingTask) -> dict[str, float]:
    """Chance, the oracle that knows only rates and states, and a model fitted on the training period."""
    history, model = task.stream.history, task.stream.history.model
    training = history.until(float(task.stream.events.time[task.split.validation]))
    fit = estimate(training, rung_estimator(model.edges))
    exists = set(fit.status) == {"ok"}
    # Half a trigger keeps an edge that was never triggered possible.
    rate = (np.bincount(training.edge, minlength=model.edges) + 0.5) / training.horizon

    truth = task.truth[1]
    rungs = {"fitted_squared_error": float(((fit.theta - model.theta) ** 2).sum()) if exists else np.inf}
    for rung, forecast in (
        ("chance", log_softmax(np.zeros_like(truth))),
        ("state", task.forecast(np.zeros_like(model.theta), model.rate)),
        ("fitted", task.forecast(np.nan_to_num(fit.theta, posinf=0, neginf=0), rate)),
    ):
        rungs[f"{rung}_mrr"] = float(reciprocal_ranks(forecast, task.positive).mean())
        rungs[f"{rung}_kl"] = float(divergence(truth, forecast).mean())
    return rungs


def score_predictor(task: RankingTask, name: str, seed: int) -> dict[str, float]:
    """Fit a predictor, calibrate it on validation and split its test loss."""
    return _score(task, task, task.stream.events, name, seed)


def shifted_task(task: RankingTask, share: float, seed: int) -> RankingTask:
    """The same task on a history of another mechanism."""
    history = task.stream.history
    seeds = np.random.SeedSequence(seed).spawn(3)
    other = simulate(shift_mechanism(history.model, share, seeds[0]), history.horizon, seeds[1])
    return RankingTask.on(activations(other, seeds[2]))


def counterfactuals(task: RankingTask, other: RankingTask, name: str, seed: int) -> dict[str, float]:
    """Scores on `task`'s test events after training on `other`, and after shuffling their times."""
    events, test = task.stream.events, slice(task.split.test, None)
    past, other_model = other.stream.events.head(other.split.test), other.stream.history.model
    spliced = Events.from_codes(
        np.concatenate([past.src, events.src[test]]),
        np.concatenate([past.dst, events.dst[test]]),
        np.concatenate([past.time, events.time[test] - events.time[task.split.test - 1] + past.time[-1]]),
        events.nodes,
    )
    shifted = _score(other, task, spliced, name, seed)

    order = np.arange(len(events))
    np.random.default_rng(seed).shuffle(order[test])
    shuffled = replace(events, src=events.src[order], dst=events.dst[order])
    _, scores = _fit_and_score(make_predictor(name), shuffled, task.split, seed)

    distance = divergence(task.truth[1], task.forecast(other_model.theta, other_model.rate))
    return {
        "shift_distance": float(distance.mean()),
        "shifted_mrr": shifted["mrr"],
        "shifted_kl": shifted["kl"],
        "shuffled_mrr": float(reciprocal_ranks(scores, _columns(shuffled, test)).mean()),
    }


def _score(
    trained: RankingTask, tested: RankingTask, events: Events, name: str, seed: int
) -> dict[str, float]:
    validation, test = _fit_and_score(make_predictor(name), events, trained.split, seed)
    temperature = calibrate(trained.truth[0], validation)
    figures = split_loss(tested.truth[1], tempered(test, temperature), test, tested.positive)
    return {**figures, "temperature": temperature}


def _fit_and_score(predictor: Predictor, events: Events, split: Split, seed: int) -> list[Floats]:
    """Scores for the validation queries and for the test queries, each of shape (queries, nodes - 1)."""
    known = events.head(split.test)
    predictor.fit(Training(known, split.validation, lambda: _chunks(known, *split), SCHEDULE, seed))
    chunks = (*_chunks(events, *split), *_chunks(events, split.test, len(events)))
    scores = np.concatenate([predictor.replay(events, chunk.queries) for chunk in chunks])
    if not np.isfinite(scores).all():
        raise StudyError("the predictor gave a score that is not finite")
    return np.split(scores.reshape(-1, events.nodes - 1), [split.test - split.validation])


def _chunks(events: Events, first: int, last: int) -> Iterator[Chunk]:
    width = events.nodes - 1
    for start in range(first, last, _CHUNK_CANDIDATES // width):
        part = slice(start, min(start + _CHUNK_CANDIDATES // width, last))
        src = events.src[part]
        offsets = np.arange(len(src) + 1) * width
        visible = visible_history(events, SCHEDULE, part.start, part.stop, first)
        queries = Queries(src, events.elapsed[part], visible, offsets, other_nodes(src, events.nodes).ravel())
        yield Chunk(start, queries, offsets[:-1] + _columns(events, part))


def _columns(events: Events, part: slice) -> Ints:
    """Where each destination stands among the source's other nodes."""
    return (events.dst[part] - (events.dst[part] > events.src[part])).astype(np.int64)
