"""A study's findings on its diagnosed streams."""

from collections.abc import Iterator

from study.report.diagnosis import streams
from study.report.diagnosis.wording import describe_model
from study.report.finding import Finding
from study.report.streams import MAIN_STREAMS
from study.report.text import counted, plain
from study.results.tables import Results


def avoidable_losses(results: Results) -> Iterator[Finding]:
    """For each stream, of the model with the highest MRR. The tables have the others."""
    signals = streams.by_page(streams.signals(results))
    for place, (conditions, rows) in enumerate(streams.by_page(streams.scores(results)).items()):
        row = rows.sort("mrr", "predictor").row(-1, named=True)
        found = describe_model(row, signals[conditions].filter(predictor=row["predictor"]))
        yield Finding(
            f"On {plain(row['data'])} under {row['schedule']}, {found.claim[0].lower()}{found.claim[1:]}",
            f"{found.evidence} These are means of {counted(row['runs'], 'run')}. The first run's whole "
            f"diagnosis is in {streams.page_folder(*conditions)}/report.html.",
            main=place < MAIN_STREAMS,
        )


FINDERS = (avoidable_losses,)
