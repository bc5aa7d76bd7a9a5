"""What any study found, in sentences that say no more than its rows show."""

from study.report.findings import estimation, prediction, streams

FINDERS = *prediction.FINDERS, *estimation.FINDERS, *streams.FINDERS
