"""The copying family's tables."""

from collections.abc import Iterator

from study.report.copying.measures import key_effects, profile
from study.report.table import ReportTable, count_cells, error_cell, number_cell, plain_cell
from study.results.tables import Results


def rules_learned(results: Results) -> Iterator[ReportTable]:
    if len(numbers := profile(results)):
        columns = {
            "Learnable (nats)": number_cell("learnable"),
            "Learned (%)": error_cell("share", "share_se", 100),
        }
        yield ReportTable(
            "rules-learned",
            "What each predictor learns of each rule",
            "The learnable part is what guessing loses against the oracle, and the share learned is one "
            "minus the avoidable loss over it, ± one standard error.",
            numbers,
            ["case", "predictor"],
            columns | count_cells(numbers),
        )


def tradeoff_by_key(results: Results) -> Iterator[ReportTable]:
    if len(numbers := key_effects(results)):
        yield ReportTable(
            "tradeoff-by-key",
            "The tradeoff, one key at a time",
            "Changes from a key's lowest value to its highest, as means ± one standard error over the "
            "pairs of grid points that differ in nothing else. In a tradeoff, the two move opposite ways.",
            numbers,
            ["key", "low", "high"],
            {
                "Entropy (nats)": error_cell("entropy_change_mean", "entropy_change_se"),
                "Bound (%)": error_cell("bound_change_mean", "bound_change_se", 100),
                "Tradeoffs": plain_cell("tradeoffs"),
                "Pairs": plain_cell("pairs"),
                "Correlation at low": number_cell("correlation_low", 2),
                "Correlation at high": number_cell("correlation_high", 2),
            },
        )


TABLES = rules_learned, tradeoff_by_key
