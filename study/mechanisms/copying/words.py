"""A twin's weights in plain words."""

import polars as pl

from study.arrays import Floats
from study.mechanisms.copying.fitting import FittedModel
from study.mechanisms.copying.model import Mixture

_ANY_ROLE = {
    "arrived": "any node seen so far, perhaps a recent arrival",
    "new": "a node not seen before",
    "uniform": "any node at all",
}
_MEANINGS = {
    "source": {
        "active": "a node that has been sending",
        "popular": "a node that has been receiving",
        **_ANY_ROLE,
    },
    "destination": {
        "repeat": "one of the source's own destinations",
        "reply": "a node that sent to the source",
        "popular": "a node that has been receiving from anyone",
        "active": "a node that has been sending to anyone",
        "sequence": "what someone chose next after the source's last destination",
        "closure": "a partner of one of the source's recent partners",
        "self": "the source itself",
        **_ANY_ROLE,
    },
}
_WITH_MEMORY = ("repeat", "reply", "popular", "active", "sequence", "arrived")
_LEAST_SHARE = 0.005


def weight_table(fitted: FittedModel) -> pl.DataFrame:
    """A row for each `role` and `rule`, with its `weight` summed over memories, its `meaning` and `reach`."""
    rows = [
        *_rows("source", fitted.model.source, fitted.source_shares),
        *_rows("destination", fitted.model.destination, fitted.destination_shares),
    ]
    return pl.DataFrame(rows, ["role", "rule", "weight", "meaning", "reach"], orient="row")


def in_words(weights: pl.DataFrame) -> str:
    lines = []
    for (role,), rows in weights.partition_by("role", as_dict=True).items():
        lines.append(f"The {role} of an event is")
        for _, rule, weight, meaning, reach in rows.filter(pl.col("weight") >= _LEAST_SHARE).iter_rows():
            lines.append(f"  {weight:4.0%}  {rule:<9} {meaning}" + (f", typically {reach}" if reach else ""))
    return "\n".join(lines)


def _rows(role: str, mixture: Mixture, shares: Floats) -> list[tuple[str, str, float, str, str]]:
    rules = pl.DataFrame(mixture.rules, ["name", "memory", "fresh"], orient="row").with_columns(share=shares)
    share = pl.col("share")
    totals = (
        rules.sort("memory")
        .group_by("name")
        .agg(share.sum(), pl.col("memory").filter(share.cum_sum() >= share.sum() / 2).first())
        .sort("share", "name", descending=True)
    )
    return [
        (role, name, weight, _MEANINGS[role][name], _reach(memory) if name in _WITH_MEMORY else "")
        for name, weight, memory in totals.iter_rows()
    ]


def _reach(memory: float) -> str:
    if memory in (0, 1):
        return "from any time" if memory else "the latest"
    return f"among the last {1 / (1 - memory):,.0f} or so"
