"""The copying family's findings."""

from collections.abc import Iterator

import polars as pl

from study.report.copying.measures import correlations, key_effects, leading_key, profile
from study.report.finding import Finding, largest_sample, median
from study.report.text import counted, listed, number, plain, span, with_error
from study.report.variation import FEWEST_MODELS, beyond_chance
from study.results.tables import Results

_MOSTLY = 0.75


def tradeoff(results: Results) -> Iterator[Finding]:
    if results.estimation.is_empty():
        return
    if (found := correlations(results)).is_empty():
        evidence = f"It takes {FEWEST_MODELS} grid points of one size, with the same number of rules on."
        yield Finding("The tradeoff cannot be judged here.", evidence, main=False)
        return
    values = found["correlation"]
    clear = beyond_chance(values, found["points"])
    if (clear & (values < 0)).all():
        claim = "The tradeoff holds here: where weights are easier to estimate, events are harder to predict."
    elif (clear & (values > 0)).all():
        claim = "The tradeoff is reversed here: where weights are easier to estimate, events are easier too."
    else:
        claim = "These rows show no general tradeoff between estimating the weights and predicting events."
    evidence = (
        f"The entropy per event and the bound have rank correlation {span(values)} across "
        f"{span(found['points'], 1)} grid points of one size, from {found['histories'].sum():,} histories."
    )
    if (key := leading_key(results)) and None not in (key["correlation_low"], key["correlation_high"]):
        ends = [f"{number(key[f'correlation_{end}'], 2)} at {plain(key[end])}" for end in ("low", "high")]
        evidence += f" Within one {key['key']}, the key that moves the bound most, it is {listed(ends)}."
    yield Finding(claim, evidence, {"entropy_bound_correlation": median(values)})


def tradeoff_by_key(results: Results) -> Iterator[Finding]:
    if (effects := key_effects(results)).is_empty() or correlations(results).is_empty():
        return
    share = pl.col("tradeoffs") / pl.col("pairs")
    along, against = (
        effects.filter(test)["key"].to_list() for test in (share >= _MOSTLY, share <= 1 - _MOSTLY)
    )
    parts = [
        f"{verb} along {listed(keys)}" for verb, keys in (("holds", along), ("reverses", against)) if keys
    ]
    claim = f"One key at a time, the tradeoff {', and '.join(parts) or 'has no steady direction'}."
    counts = [f"{row['tradeoffs']} of {row['pairs']} for {row['key']}" for row in effects.rows(named=True)]
    evidence = (
        "Among pairs of grid points that differ only in one key, from its lowest value to its highest, "
        f"entropy and bound move opposite ways in {listed(counts)}."
    )
    yield Finding(claim, evidence)


def boundary(results: Results) -> Iterator[Finding]:
    if len(results.estimation) and (count := int(results.estimation["on_boundary"].sum())):
        yield Finding(
            "Where a true weight is 0, the error can lie below the bound.",
            f"No estimate is negative, so it is biased there. That is so in {count:,} of "
            f"{counted(len(results.estimation), 'fit')}.",
            main=False,
        )


def rules_learned(results: Results) -> Iterator[Finding]:
    if (shares := profile(results)).is_empty() or (shares := shares.drop_nulls("share")).is_empty():
        return
    for (name,), own in shares.partition_by("predictor", as_dict=True).items():
        most, least = (own.sort("share").row(end, named=True) for end in (-1, 0))
        figures = [
            f"{with_error(row['share'], row['share_se'], 100)}% under {row['case']}"
            for row in ([most] if most == least else [most, least])
        ]
        claim = f"Of what could be learned, {name} learns {listed(figures)}."
        evidence = (
            f"Those are its highest and lowest shares among {counted(len(own), 'case')} with one rule on, "
            f"over {largest_sample(own)} each."
        )
        yield Finding(claim, evidence)


FINDERS = tradeoff, tradeoff_by_key, boundary, rules_learned
