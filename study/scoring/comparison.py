"""Paired differences between predictors that were scored on the same queries."""

from collections.abc import Iterable

import numpy as np

from study.arrays import Floats
from study.errors import StudyError
from study.paired import paired_error, within_error
from study.scoring.records import Comparison, Evaluation


def compare(results: Iterable[Evaluation]) -> list[Comparison]:
    """Each result's paired difference from the one with the highest test score.

    A burst of queries is easy or hard for all predictors at once, so a difference is usually far more
    certain than either score. The score is the MRR, or under DyGLib's protocol the AP.

    Args:
        results: from `evaluate`, on one stream with the same protocol, schedule, negatives, seed and runs.

    Returns:
        For each result, in the order given: `best`, `is_best`, `difference`, `difference_se`, and `tie`,
        which is true where the data cannot tell it from the best.

    Raises:
        StudyError: if there are no results, or they were not scored on the same queries.

    Example:
        >>> for row in compare(evaluate("messages.csv", name) for name in ("counts", "heuristic")):
        ...     print(row.predictor, row.difference, row.difference_se, row.tie)
    """
    results = list(results)
    if not results:
        raise StudyError("there is nothing to compare: pass the results of evaluate")
    for result in results[1:]:
        expected, found = _conditions(results[0]), _conditions(result)
        if differing := [name for name in expected if found[name] != expected[name]]:
            raise StudyError(
                f"{results[0].predictor} and {result.predictor} differ in {differing[0]}: "
                "evaluate both on the same events, with the same options"
            )
    metric = "mrr" if results[0].ap is None else "ap"
    place = int(np.argmax([getattr(result, metric) for result in results]))
    best = results[place]
    sizes = np.array(best.runs[0].block_batches or best.runs[0].block_queries)
    comparisons = []
    for index, result in enumerate(results):
        difference = getattr(result, metric) - getattr(best, metric)
        error = paired_error(_by_run_and_block(result) - _by_run_and_block(best), sizes)
        tie = index != place and within_error(difference, error, len(sizes))
        comparisons.append(
            Comparison(result.predictor, best.predictor, index == place, metric, difference, error, tie)
        )
    return comparisons


def _conditions(result: Evaluation) -> dict[str, object]:
    return {
        **{name: getattr(result, name) for name in ("events", "protocol", "schedule", "negatives", "pool")},
        "test queries": result.runs[0].block_queries,
        "seeds": [run.seed for run in result.runs],
    }


def _by_run_and_block(result: Evaluation) -> Floats:
    return np.array([run.block_ap or run.block_mrr for run in result.runs])
