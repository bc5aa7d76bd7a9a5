"""`counts-plus`: a linear model screens every candidate, and a small network re-ranks the best."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from study.arrays import Bools, Floats
from study.errors import StudyError
from study.prediction.choosing import validation_sample
from study.prediction.counts.predictor import time_scales
from study.prediction.plus.features import FEATURES, SCREENED, SCREENING, TAIL
from study.prediction.plus.listwise import Sample, log_softmax
from study.prediction.plus.memory import PlusMemory
from study.prediction.plus.network import Network, fit_network, predict, standard_scale
from study.prediction.plus.sampling import sample_and_screen
from study.prediction.plus.tail import extend_opinion, fit_tail
from study.prediction.plus.walk import Lists
from study.prediction.protocol import Predictor, Training
from study.prediction.ranking import midranks
from study.progress import silent
from study.streams.events import Events
from study.streams.queries import Queries
from study.threads import one_blas_thread, read_ahead

GROUPS = (*dict.fromkeys(FEATURES.values()), "reranker")
MAX_EVENTS = 40_000_000
"""Their tables take up to about 25 GB."""
_NETWORKS = 2
_VALIDATION_QUERIES = 3000
# A shortlist has one more place for so many further candidates.
_SHORTEST, _CANDIDATES_PER_PLACE, _LONGEST = 20, 64, 128
_SHORTLIST_WITHOUT_TAIL = 32
# The re-ranker's share of the score, of which validation takes one.
_BLENDS = (0.0, 0.4, 0.7, 1.0)


class CountsPlus(Predictor):
    """The count predictor with more features, a listwise loss and a re-ranker, and no settings to tune.

    Args:
        without: parts to leave out, for an ablation; any of GROUPS.
    """

    softmax = ignores_lists = True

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
        self._memory = PlusMemory(tau, duration, tick)
        self._threaded = training.threads > 1
        used = np.array([group not in self._without for group in FEATURES.values()])
        with one_blas_thread:
            sample, weights = sample_and_screen(self._memory, training, np.flatnonzero(used[:SCREENED]))
            self._fitted["weights"], self._networks = dict(zip(SCREENING, weights.tolist(), strict=True)), []
            if "reranker" not in self._without and len(sample.weights) > 0:
                self._networks = _fit_networks(sample, used, training)
                tail = fit_tail(sample, weights, used, partial(predict, self._networks))
                self._fitted["tail"] = dict(zip(TAIL, tail.tolist(), strict=True))
        del sample
        self._memory.bookmark()
        self._fitted["blend"] = self._best_blend(training) if self._networks else 0.0
        if self._fitted["blend"] == 0:
            self._networks = []
            self._fitted.pop("tail", None)

    def replay(self, events: Events, queries: Queries) -> Floats:
        return self._scores(events, queries, [self._fitted.get("blend", 0.0)])[0]

    def contributions(self, events: Events, queries: Queries) -> dict[str, Floats]:
        """The screening features' shares, and as "reranker" the change that the networks make."""
        weights = np.array(list(self._fitted.get("weights", {}).values()))
        shares, blends = np.zeros((SCREENED + 1, len(queries.candidates))), [self._fitted.get("blend", 0.0)]
        for columns, features, _, (change,) in self._blocks(events, queries, blends, explained=True):
            np.multiply(weights[:, None], features[:SCREENED], out=shares[:-1, columns])
            shares[-1, columns] = change
        return dict(zip([*SCREENING, "reranker"], shares, strict=True))

    def memory(self) -> dict[str, np.ndarray]:
        return self._fitted_memory().arrays()

    def remember(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._fitted_memory().load(arrays)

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
        if "tail" in parameters:
            self._fitted["tail"] = {name: float(parameters["tail"][name]) for name in TAIL}
        self._memory = PlusMemory(**parameters["time_scales"])

    def _fitted_memory(self) -> PlusMemory:
        if self._memory is None or "weights" not in self._fitted:
            raise StudyError("the predictor has no weights yet: fit or restore it first")
        return self._memory

    def _best_blend(self, training: Training) -> float:
        """By validation MRR."""
        sums = np.zeros(len(_BLENDS))
        for chunk in validation_sample(training, _VALIDATION_QUERIES, "choosing the blend"):
            sums += [
                (1 / midranks(chunk, row)).sum()
                for row in self._scores(training.events, chunk.queries, _BLENDS)
            ]
        return _BLENDS[int(np.argmax(sums))]

    def _scores(self, events: Events, queries: Queries, blends: Sequence[float]) -> Floats:
        """Shape (blends, candidates)."""
        blended = np.empty((len(blends), len(queries.candidates)))
        for columns, _, screened, changes in self._blocks(events, queries, blends):
            np.add(screened, changes, out=blended[:, columns])
        return blended

    def _blocks(
        self, events: Events, queries: Queries, blends: Sequence[float], explained: bool = False
    ) -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        """For each block: its candidates' positions, features, screening scores and each blend's change."""
        memory = self._fitted_memory()
        weights, tail = (np.array(list(self._fitted.get(name, {}).values())) for name in ("weights", "tail"))
        limits = np.minimum(
            _SHORTEST + np.diff(queries.offsets).astype(np.int64) // _CANDIDATES_PER_PLACE, _LONGEST
        )
        if not len(tail):
            limits[:] = _SHORTLIST_WITHOUT_TAIL if self._networks else 0
        blocks = memory.shortlists(events, queries, weights, tail, limits, explained)
        with one_blas_thread:
            for start, offsets, screening, lists in read_ahead(blocks) if self._threaded else blocks:
                screened = screening.scores
                opinion = (
                    predict(self._networks, lists.features) if self._networks else screened[lists.origin]
                )
                if len(tail):
                    whole = extend_opinion(
                        opinion, lists.origin, lists.offsets, screened, screening.tail_scores, offsets
                    )
                    changes = np.outer(blends, whole - screened)
                else:
                    changes = _changes_within_shortlists(screened, lists, opinion, blends)
                yield slice(start, start + len(screened)), screening.features, screened, changes


def _changes_within_shortlists(
    scores: Floats, lists: Lists, opinion: Floats, blends: Sequence[float]
) -> Floats:
    """For predictors saved by 0.1.0, which have no tail model: a shortlist keeps its total probability."""
    screened, changes = scores[lists.origin], np.zeros((len(blends), len(scores)))
    for change, blend in zip(changes, blends, strict=True):
        blended = screened + blend * (opinion - screened)
        change[lists.origin] = log_softmax(blended, lists.offsets) - log_softmax(screened, lists.offsets)
    return changes


def _fit_networks(sample: Sample, used: Bools, training: Training) -> list[Network]:
    scale = standard_scale(sample.features, used)

    def fit(number: int) -> Network:
        rng = np.random.default_rng([training.seed, 1 + number])
        return fit_network(sample, scale, rng, silent if number else training.progress)

    if training.threads == 1:
        return [fit(number) for number in range(_NETWORKS)]
    with ThreadPoolExecutor(training.threads - 1) as pool:
        others = pool.map(fit, range(1, _NETWORKS))
        return [fit(0), *others]
