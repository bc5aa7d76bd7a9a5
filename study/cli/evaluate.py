"""Commands that rank links on a stream."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from study.cli.progress import progress_bar

if TYPE_CHECKING:
    from study.scoring.evaluation import Evaluation

commands = typer.Typer()

Data = Annotated[str, typer.Argument(metavar="DATA", help="An edge list, or a benchmark such as tgbl-wiki.")]
Schedule = Annotated[
    str, typer.Option(metavar="strict|event|batch:N", help="When a scored event joins the history.")
]
Negatives = Annotated[
    str | None,
    typer.Option(
        metavar="RULE",
        help="all, uniform:N, historical:N or official. By default a benchmark's official lists, and "
        "historical:1000 for a file.",
    ),
]
Columns = Annotated[
    str | None, typer.Option(metavar="SRC,DST,TIME", help="The columns, by name or 1-based position.")
]
Bipartite = Annotated[
    bool | None,
    typer.Option(
        "--bipartite/--no-bipartite",
        help="Keep equal source and destination ids apart. By default only where the file says so.",
    ),
]
SkipBadRows = Annotated[
    bool, typer.Option("--skip-bad-rows", help="Leave out and count the rows that cannot be read.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="For the negatives and the fit.")]
DataRoot = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder that holds benchmarks.")]
Json = Annotated[bool, typer.Option("--json", help="Print only a JSON list.")]


@commands.command(epilog="Example: study evaluate messages.csv --predictor counts --predictor edgebank")
def evaluate(
    data: Data,
    predictors: Annotated[
        list[str] | None,
        typer.Option(
            "--predictor",
            metavar="NAME",
            help="counts (the default), counts-plus, edgebank, edgebank-window, poptrack, base3, heuristic, "
            "or module:Class. Repeat it to compare several on the same candidates.",
        ),
    ] = None,
    schedule: Schedule = "strict",
    negatives: Negatives = None,
    columns: Columns = None,
    bipartite: Bipartite = None,
    skip_bad_rows: SkipBadRows = False,
    runs: Annotated[int, typer.Option(min=1, metavar="N", help="Runs, with consecutive seeds.")] = 1,
    seed: Seed = 0,
    data_root: DataRoot = None,
    as_json: Json = False,
) -> None:
    """Fit link predictors on a stream and rank its last 15% of events."""
    from study.prediction.registry import make_predictor
    from study.scoring import evaluation
    from study.streams.negatives import check_negatives
    from study.streams.reading.benchmarks import load_stream
    from study.streams.schedules import check_schedule

    names, results = predictors or ["counts"], []
    # What a user's model prints must not end up in the JSON.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        # A mistake in the last option should not cost the reading and the fits before it.
        check_schedule(schedule)
        check_negatives(negatives or "all")
        for name in names:
            make_predictor(name)
        events = load_stream(
            data, columns=columns, bipartite=bipartite, root=data_root, skip_bad_rows=skip_bad_rows
        )
        print(f"Read {events.reading}", flush=True)
        for name in names:
            with progress_bar() as report:
                result = evaluation.evaluate(
                    events,
                    name,
                    schedule=schedule,
                    negatives=negatives,
                    runs=runs,
                    seed=seed,
                    progress=lambda stage, done, total, name=name: report(f"{name}: {stage}", done, total),  # type: ignore[misc]
                )
            results.append(result)
            if not as_json:
                _print_row(result, max(map(len, ["predictor", *names])), first=len(results) == 1)
    if as_json:
        print(json.dumps([result.to_dict() for result in results], indent=2))


def _print_row(result: "Evaluation", width: int, first: bool) -> None:
    """One predictor's scores as soon as they are known, so that a later failure loses none."""
    runs = len(result.runs)
    cells = {
        "test MRR": f"{100 * result.mrr:.2f} ± {100 * result.mrr_se:.2f}",
        "Hits@10": f"{100 * result.hits10:.2f} ± {100 * result.hits10_se:.2f}",
        "validation MRR": f"{100 * result.validation_mrr:.2f}",
    }
    if result.mrr_deviation is not None:
        cells["MRR SD (runs)"] = f"{100 * result.mrr_deviation:.2f}"
    cells["seconds"] = f"{sum(run.fit_seconds + run.test_seconds for run in result.runs):.1f}"
    if first:
        print(f"{result.queries:,} test queries, schedule {result.schedule}, negatives {result.negatives}")
        print(f"Percent ± standard error over queries{f', mean of {runs} runs' if runs > 1 else ''}\n")
        print("predictor".ljust(width), *(title.rjust(15) for title in cells))
    print(result.predictor.ljust(width), *(cell.rjust(15) for cell in cells.values()), flush=True)
