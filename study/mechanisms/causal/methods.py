"""The estimators by name, and the sizes that each can take."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from study.errors import StudyError
from study.estimation.edges import EdgeFit, check_scale
from study.estimation.likelihood import EdgeData
from study.estimation.problems import SNAPSHOT_BYTES, TABLED_EDGES
from study.mechanisms.causal.own_estimator import fit_own
from study.resolver import Part, PartSource, Role

_KNOWN = ":known"
_FITTERS = {"mle": "mle", "firth": "firth", "ridge": "ridge", "intervals": "flips", "sparse": "firth"}
ESTIMATOR = Role(
    "estimator",
    {
        name + told: f"study.estimation.edges:fit_{own}"
        for told in ("", _KNOWN)
        for name, own in _FITTERS.items()
    },
)

MAX_DENSE_EDGES = 1225
"""50 nodes. Fitting every edge on every state takes time in proportion to edges**4."""
MAX_INTERVAL_EDGES = 435
"""30 nodes. From intervals, every edge's fit has a row for each change of any edge."""
MAX_INTERVAL_CELLS = 4_000_000_000
"""Edges times triggers, which bounds the bytes of one such design."""


@dataclass(frozen=True)
class Method:
    """An estimator with its settings, and whether it is told each edge's parents."""

    part: Part

    @property
    def name(self) -> str:
        return self.part.name

    @property
    def known_support(self) -> bool:
        return not self.part.own and self.name.endswith(_KNOWN)

    @property
    def data(self) -> str:
        """What it sees of a history: "triggers" or "intervals"."""
        return "intervals" if self.name.removesuffix(_KNOWN) == "intervals" else "triggers"

    @property
    def selects(self) -> bool:
        """Whether it chooses each edge's parents before fitting them."""
        return self.name == "sparse"

    @property
    def few_columns(self) -> bool:
        """Whether an edge is fitted on a few parents rather than on every state."""
        return self.known_support or self.selects

    def edge_fitter(self) -> Callable[[EdgeData], EdgeFit]:
        if self.part.own:
            return partial(fit_own, self.part.fresh().bound("states", "trials", "successes"), self.name)
        fitter, settings = self.part.bound("rows"), self.part.settings
        # A bad scale would otherwise be found out only by fitting.
        if "scale" in settings:
            check_scale(settings["scale"])
        return fitter


def parse_method(source: PartSource, /, **settings: Any) -> Method:
    return Method(ESTIMATOR.resolve(source, **settings))


def check_size(method: Method, edges: int, triggers: float) -> None:
    """Refuse a history of `triggers` triggers in all that is past the method's limits."""
    most = MAX_INTERVAL_EDGES if method.data == "intervals" else MAX_DENSE_EDGES
    if edges > most and not method.few_columns:
        raise StudyError(
            f"{method.name} fits at most {most:,} edges, not {edges:,}: use fewer nodes, "
            f"or the estimator 'sparse' or one with ':known'"
        )
    if method.data == "intervals" and edges * triggers > MAX_INTERVAL_CELLS:
        raise StudyError(
            f"{method.name} takes edges times triggers up to {MAX_INTERVAL_CELLS:,}, "
            f"not {edges * triggers:.3g}: use fewer nodes or a shorter horizon"
        )


def memory_bytes(method: Method, edges: int, triggers: float) -> int:
    """A rough peak for one process that reduces, fits and assesses such a history, the history aside."""
    # Theta, its error and its strength, in parts and joined, and the scores' working copies.
    matrices = 64 * edges**2
    if edges <= TABLED_EDGES:
        return matrices + (200 * edges << edges)
    if method.data == "intervals":
        columns = min(edges, 32) if method.known_support else edges
        return int(matrices + triggers * (100 + columns + edges / 8) / 2)
    # Both logs, and one edge's design, which the separation check may copy as floats.
    design = triggers / edges * (100 + 24 * (min(edges, 32) if method.few_columns else edges))
    return int(matrices + 12 * triggers + design + min(2 * SNAPSHOT_BYTES, triggers * (edges / 8 + 8)))
