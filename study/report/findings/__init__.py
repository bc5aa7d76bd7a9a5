"""What a study found, in sentences that say no more than its rows show."""

from study.report.findings import estimation, prediction, streams
from study.report.findings.finding import Finding
from study.results.tables import Results


def find(results: Results) -> list[Finding]:
    finders = [
        *(estimation.FINDERS if len(results.estimation) else ()),
        *(prediction.FINDERS if len(results.ranked) else ()),
        *streams.FINDERS,
    ]
    return [finding for finder in finders for finding in finder(results)]
