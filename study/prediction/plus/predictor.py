"""`counts-plus`: a linear model screens every candidate, and a small network re-ranks the best."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from study.arrays import Bools, Floats
from study.errors import StudyError
from study.prediction.counts.predictor import time_scales
from study.prediction.plus.features import FEATURES, SCREENED, SCREENING
from study.prediction.plus.listwise import Sample, log_softmax
from study.prediction.plus.memory import Lists, PlusMemory
from study.prediction.plus.network import Network, fit_network, for_raw_features, predict, standardise
from study.prediction.plus.sampling import sample_and_screen
from study.prediction.protocol import Predictor, Training
from study.prediction.ranking import midranks
from study.progress import silent
from study.streams.events import Events
from study.streams.queries import Queries
from study.threads import read_ahead

GROUPS = (*dict.fromkeys(FEATURES.values()), "reranker")
MAX_EVENTS = 40_000_000
"""Their tables take up to about 25 GB."""
_NETWORKS = 2
# The re-ranker's share of the score, of which validation takes one.
_BLENDS = (0.0, 0.4, 0.7, 1.0)


class CountsPlus(Predictor):
    """The count predictor with more features, a listwise loss and a re-ranker, and no settings to tune.

    Args:
        without: parts to leave out, for an ablation; any of GROUPS.
    """

    def __init__(self, without: Sequence[str] = ()) -> None:
        if not isinstance(without, list | tuple) or any(group not in GROUPS for group in without):
            raise StudyError(f"without must be a list out of {', '.join(GROUPS)}, not {without!r}")
        self._without = [group for group in GROUPS if group in without]
        self._fitted: dict[str, Any] = {}
        self._networks: list[Network] = []
        self._memory: PlusMemory | None = None
        self._threaded = False

    def fit(self, training: Training) -> None:
        training.refuse_past(MAX_EVENTS, "counts-plus", "use counts, or a shorter period")
        tau, duration = time_scales(training)
        gaps = np.diff(training.events.elapsed[: training.validation_start])
        tick = max(float(np.quantile(gaps[gaps > 0], 0.1)), 1e-12 * duration)
        self._fitted = {"time_scales": {"tau": tau, "duration": duration, "tick": tick}}
        self._memory = PlusMemory(training.events.nodes, tau, duration, tick)
        self._threaded = training.threads > 1
        used = np.array([group not in self._without for group in FEATURES.values()])
        with _one_blas_thread():
            sample, weights = sample_and_screen(self._memory, training, np.flatnonzero(used[:SCREENED]))
            reranking = "reranker" not in self._without and len(sample.weights) > 0
            self._networks = _fit_networks(sample, used, training) if reranking else []
        del sample
        self._fitted["weights"] = dict(zip(SCREENING, weights.tolist(), strict=True))
        mrr = self._validation_mrr(training)
        best = int(np.argmax(mrr))
        self._fitted |= {"blend": _BLENDS[best], "linear_mrr": mrr[0], "validation_mrr": mrr[best]}
        if best == 0:
            self._networks = []

    def replay(self, events: Events, queries: Queries) -> Floats:
        return self._scores(events, queries, [self._chosen("blend")])[0]

    def contributions(self, events: Events, queries: Queries) -> dict[str, Floats]:
        """The screening features' shares, and as "reranker" the change that the network makes."""
        weights = np.array(list(self._chosen("weights").values()))
        shares = np.zeros((SCREENED + 1, len(queries.candidates)))
        for columns, features, scores, lists, opinion in self._blocks(events, queries):
            shares[:-1, columns] = weights[:, None] * features
            shares[-1, columns][lists.origin] = _change(scores, lists, opinion, self._fitted["blend"])
        return dict(zip([*SCREENING, "reranker"], shares, strict=True))

    def parameters(self) -> dict[str, Any]:
        networks = [[part.tolist() for part in network] for network in self._networks]
        return {"without": self._without, **self._fitted, "networks": networks}

    def restore(self, parameters: dict[str, Any]) -> None:
        CountsPlus.__init__(self, parameters["without"])
        self._networks = [
            [np.array(part, np.float32) for part in network] for network in parameters["networks"]
        ]
        self._fitted = {name: value for name, value in parameters.items() if name != "networks"}
        self._fitted["weights"] = {name: float(parameters["weights"][name]) for name in SCREENING}

    def _chosen(self, name: str) -> Any:
        if name not in self._fitted:
            raise StudyError("the predictor has no weights yet: fit or restore it first")
        return self._fitted[name]

    def _validation_mrr(self, training: Training) -> list[float]:
        """The MRR of each blend."""
        events, start, ranks = training.events, training.validation_start, []
        for chunk in training.validation():
            ranks.append([midranks(chunk, scores) for scores in self._scores(events, chunk.queries, _BLENDS)])
            done = chunk.start + len(chunk.queries)
            training.progress("choosing the blend", done - start, len(events) - start)
        return (1 / np.concatenate(ranks, axis=1)).mean(axis=1).tolist()

    def _scores(self, events: Events, queries: Queries, blends: Sequence[float]) -> Floats:
        """Shape (blends, candidates)."""
        blended = np.empty((len(blends), len(queries.candidates)))
        for columns, _, scores, lists, opinion in self._blocks(events, queries):
            blended[:, columns] = scores
            for row, blend in zip(blended[:, columns], blends, strict=True):
                row[lists.origin] += _change(scores, lists, opinion, blend)
        return blended

    def _blocks(
        self, events: Events, queries: Queries
    ) -> Iterator[tuple[slice, Floats, Floats, Lists, Floats]]:
        """`PlusMemory.shortlists`, and the networks' score of each shortlisted candidate."""
        if self._memory is None or not self._memory.serves(events, queries):
            self._memory = PlusMemory(events.nodes, **self._fitted["time_scales"])
        weights = np.array(list(self._fitted["weights"].values()))
        blocks = self._memory.shortlists(events, queries, weights)
        with _one_blas_thread():
            for columns, features, scores, lists in read_ahead(blocks) if self._threaded else blocks:
                opinion = predict(self._networks, lists.features) if self._networks else scores[lists.origin]
                yield columns, features, scores, lists, opinion


def _change(scores: Floats, lists: Lists, opinion: Floats, blend: float) -> Floats:
    """What blending in the networks' opinion adds to the shortlisted scores.

    A shortlist keeps its total probability, so the scores stay log probabilities up to one constant a query.
    """
    screened = scores[lists.origin]
    blended = screened + blend * (opinion - screened)
    return log_softmax(blended, lists.offsets) - log_softmax(screened, lists.offsets)


def _fit_networks(sample: Sample, used: Bools, training: Training) -> list[Network]:
    scaling = standardise(sample.features, used)

    def fit(number: int) -> Network:
        rng = np.random.default_rng([training.seed, 1 + number])
        return for_raw_features(fit_network(sample, rng, silent if number else training.progress), *scaling)

    if training.threads == 1:
        return [fit(number) for number in range(_NETWORKS)]
    with ThreadPoolExecutor(training.threads - 1) as pool:
        others = pool.map(fit, range(1, _NETWORKS))
        return [fit(0), *others]


def _one_blas_thread() -> Any:
    """The matrices are too small to gain from more, and their sums would depend on the number."""
    return _controller().limit(limits=1, user_api="blas")


_controller = cache(ThreadpoolController)
