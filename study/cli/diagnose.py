"""Commands that say what a model failed to learn on a stream."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from study.cli import options
from study.cli.progress import progress_bar
from study.errors import StudyError
from study.terminal import printable

_data = click.argument(
    "data", help="An edge list, a benchmark, or a folder from export, diagnose, generate or twin."
)
_seed = options.seed(default=None, help="For the negatives and the fits. Default: 0.")


@click.command(epilog="Example: study diagnose messages.csv --predictor counts --out diagnosis")
@_data
@options.out(help="For report.html, queries.parquet and kept scores.")
@options.predictors(help="As for evaluate; counts if there is no other model. Repeat it to compare several.")
@click.option(
    "--scores",
    multiple=True,
    metavar="[LABEL=]FILE",
    help="Columns query, candidate and score, for the rows of an export. Repeat it for more models.",
)
@options.ranking
@options.reading
@_seed
@options.data_root
@options.as_json
def diagnose(
    data: str,
    out: Path | None,
    predictors: tuple[str, ...],
    scores: tuple[str, ...],
    protocol: str | None,
    schedule: str | None,
    negatives: str | None,
    columns: str | None,
    bipartite: bool | None,
    skip_bad_rows: bool,
    seed: int | None,
    data_root: Path | None,
    as_json: bool,
) -> None:
    """Say how much of a model's loss was avoidable, and what it misses."""
    from study import diagnosing
    from study.prediction.plugins import columns_for
    from study.prediction.registry import make_predictor
    from study.scoring.diagnosis.models import list_models
    from study.scoring.protocols import choose_protocol

    # What a user's model prints must not end up in the JSON.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        choose_protocol(protocol, schedule, negatives)
        files = _labelled_files(scores)
        entries = list_models(predictors, files, diagnosing.task_folder(data))
        if out is not None:
            diagnosing.check_diagnosis_folder(out, entries)
        extra = columns_for([make_predictor(entry.part) for entry in entries.values() if entry.part])
        events = _read(data, columns, bipartite, skip_bad_rows, data_root, extra)
        with progress_bar() as report:
            result = diagnosing.diagnose(
                events,
                predictors,
                scores=files,
                out=out,
                protocol=protocol,
                schedule=schedule,
                negatives=negatives,
                seed=seed,
                progress=lambda stage, done, total: report(printable(stage), done, total),
            )
    if as_json:
        print(json.dumps([model.to_dict() for model in result.models.values()], indent=2))
        return
    from study.report.diagnosis.wording import caveats, describe

    first = next(iter(result.models.values()))
    print(f"{first.queries:,} test queries, schedule {first.schedule}, negatives {first.negatives}")
    print("Losses are in nats a query, ± one standard error over blocks of time")
    for finding in (*caveats(first.queries), *describe(result.tables)):
        print(f"\n{printable(finding.claim)}\n  {printable(finding.evidence)}")
    if out is not None:
        print(f"\nReport: {printable(str(out / 'report.html'))}")


@click.command(epilog="Example: study export messages.csv --negatives uniform:100 --out task")
@_data
@options.out(required=True, help="For the events, nodes and candidates.")
@click.option("--format", default="parquet", metavar="parquet|csv", help="The tables' file format.")
@options.ranking
@options.reading
@click.option("--extra", is_flag=True, help="Keep the file's other columns too.")
@_seed
@options.data_root
def export(
    data: str,
    out: Path,
    format: str,
    protocol: str | None,
    schedule: str | None,
    negatives: str | None,
    columns: str | None,
    bipartite: bool | None,
    skip_bad_rows: bool,
    extra: bool,
    seed: int | None,
    data_root: Path | None,
) -> None:
    """Write a stream's split and candidates, for a model trained elsewhere."""
    from study.diagnosing import export_candidates

    events = _read(data, columns, bipartite, skip_bad_rows, data_root, extra)
    with progress_bar() as report:
        sizes = export_candidates(
            events,
            out,
            protocol=protocol,
            schedule=schedule,
            negatives=negatives,
            seed=seed,
            format=format,
            progress=report,
        )
    print(f"Events: {', '.join(f'{size:,} {part}' for part, size in sizes.items())}")
    shown = Path(printable(str(out)))
    print(f"Train on {shown / f'events.{format}'} and score the rows of {shown / f'candidates.{format}'}.")
    print(f"Then: study diagnose {shown} --scores FILE --out DIR")


def _read(
    data: str, columns: str | None, bipartite: bool | None, skip: bool, root: Path | None, extra: Any
) -> Any:
    """The events, or the folder that holds them."""
    from study.diagnosing import is_data_folder
    from study.streams.reading.benchmarks import load_stream

    if is_data_folder(data):
        if columns is not None or bipartite is not None:
            raise StudyError(f"{data} fixes its own columns and ids: drop --columns and --bipartite")
        return data
    events = load_stream(
        data, columns=columns, bipartite=bipartite, root=root, extra=extra, skip_bad_rows=skip
    )
    print(f"Read {printable(events.reading)}", flush=True)
    return events


def _labelled_files(scores: tuple[str, ...]) -> dict[str, str]:
    files: dict[str, str] = {}
    for option in scores:
        label, equals, file = option.partition("=")
        if not equals or Path(option).is_file():
            label, file = Path(option).stem, option
        if label in files:
            raise StudyError(f"two score files are labelled {label!r}: write --scores LABEL=FILE")
        files[label] = file
    return files
