"""What the report adds for each family of mechanisms. To add a family, give it an entry in `FAMILIES`.

Its package has three modules, as `study.report` has for the general part:

- `findings`, with `FINDERS`: functions from `Results` to the `Finding`s that its rows support;
- `tables`, with `TABLES`: the same for `ReportTable`s;
- `figures`, with `FIGURES`: the same for `Plot`s, by section. It alone may import Matplotlib.

Each function must cope with an empty table, and yields nothing where it has nothing to say.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from study.report.text import SIGMA, THETA
from study.results.tables import Results


class Curves(NamedTuple):
    """The figure along one key: the name of its files, its title, and the label of its axis."""

    name: str
    title: str
    label: str


@dataclass(frozen=True)
class Family:
    """A family's own part of the report, and the words in which the general part speaks of it.

    Attributes:
        package: where its findings, tables and figures are.
        parameters, observation: what an estimator estimates, and what its entropy and KL are per.
        terms: sentences that explain the family's words, below the findings.
        shade: the key that colours clouds of histories, and by which error over bound is listed.
        rungs: the label of each further forecast with columns `NAME_mrr` and `NAME_kl`, by NAME.
        curves: for keys whose figure is not to be called along-KEY.
    """

    package: str | None = None
    parameters: str = "the parameters"
    observation: str = "event"
    terms: str = ""
    shade: str | None = None
    rungs: Mapping[str, str] = field(default_factory=dict)
    curves: Mapping[str, Curves] = field(default_factory=dict)


_SIZE_CURVES = Curves("size-curves", "As the graph grows", "Nodes")
FAMILIES = {
    "causal": Family(
        "study.report.causal",
        parameters=THETA,
        observation="trigger",
        terms=(
            f"The parameters {THETA} are the weights with which edges drive each other, and {SIGMA} is their "
            "spread where they are drawn. A trigger is a moment at which an edge's state is drawn again. The "
            "oracle, the state-only oracle and the fitted causal model see edges turn off; predictors and "
            "the best forecast do not. The generator and the tradeoff are from Rahman (arXiv 2606.28225)."
        ),
        shade="sigma",
        rungs={"state": "state-only oracle", "fitted": "fitted causal model"},
        curves={
            "horizon": Curves("learning-curves", "Learning curves", "Horizon (time units)"),
            "nodes": _SIZE_CURVES,
        },
    ),
    "copying": Family(
        "study.report.copying",
        parameters="the weights",
        terms=(
            "Each event copies its destination from the past by one rule, chosen by the weights. Nothing is "
            "hidden, so the oracle is the best forecast, and the models of one grid point differ only in "
            "their seeds. The learnable part is what guessing loses against the oracle."
        ),
        curves={"events": Curves("learning-curves", "Learning curves", "Events"), "nodes": _SIZE_CURVES},
    ),
}


def family_of(results: Results) -> Family:
    return FAMILIES.get(results.layout.family, Family())


def shade_key(results: Results) -> str:
    """The family's choice, or else the first varied key that is no size. All rows have `nodes`."""
    if (shade := family_of(results).shade) in results.grid:
        return str(shade)
    return next((key for key in results.varied if key not in results.size_keys), "nodes")


def leading_estimator(results: Results) -> str:
    """The one to speak of where one is enough."""
    return "mle" if "mle" in results.estimators else next(iter(results.estimators), "")
