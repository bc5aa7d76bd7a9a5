"""What validation picks for `counts`."""

from collections.abc import Iterator

from study.report.counts.analyses import analyses
from study.report.finding import Finding
from study.report.findings.streams import percent_mrr
from study.report.streams import CONDITIONS, error_note, scores
from study.report.text import counted, listed, setting
from study.results.tables import Results


def chosen_settings(results: Results) -> Iterator[Finding]:
    for rows in analyses(results).filter("chosen").partition_by(CONDITIONS):
        choices = {
            row["analysis"]: f'the features "{row["features"]}" with the {row["backoff"]} backoff'
            if row["analysis"] == "features"
            else setting(row, [row["analysis"]])
            for row in rows.iter_rows(named=True)
        }
        lead = rows.sort(rows["analysis"] != "features", "analysis").row(0, named=True)
        claim = f"For counts on {lead['data']}, validation picks {choices.pop(lead['analysis'])}."
        evidence = (
            f"Its test MRR under {lead['schedule']} is {percent_mrr(lead)}, over "
            f"{counted(lead['runs'], 'run')}. {error_note(rows)}"
        )
        if choices:
            evidence += f" Varied alone, it picks {listed(list(choices.values()))}."
        yield Finding(claim, evidence, main=scores(results).is_empty())


FINDERS = (chosen_settings,)
