"""Commands that rank links on a stream."""

import json
import math
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from study.cli import options
from study.cli.progress import progress_bar
from study.terminal import printable

if TYPE_CHECKING:
    from study.scoring.records import Comparison, Evaluation


@click.command(epilog="Example: study evaluate messages.csv --predictor counts --predictor edgebank")
@options.data
@options.predictors(
    help="counts (the default), counts-plus, edgebank, edgebank-window, poptrack, base3, heuristic, or "
    "module:Class, with any settings as in 'counts(depth=3)'. Repeat it to compare several on the same "
    "candidates."
)
@options.ranking
@options.reading
@click.option(
    "--runs", type=click.IntRange(min=1), default=1, metavar="N", help="Runs, with consecutive seeds."
)
@options.seed(help="For the negatives and the fit.")
@options.data_root
@options.as_json
def evaluate(
    data: str,
    predictors: tuple[str, ...],
    protocol: str | None,
    schedule: str | None,
    negatives: str | None,
    columns: str | None,
    bipartite: bool | None,
    skip_bad_rows: bool,
    runs: int,
    seed: int,
    data_root: Path | None,
    as_json: bool,
) -> None:
    """Fit link predictors on a stream and rank its last 15% of events."""
    from study.mechanisms.copying.evaluation import evaluate_with_oracle, load_with_oracle
    from study.prediction.plugins import columns_for
    from study.prediction.registry import PREDICTOR, make_predictor
    from study.scoring.comparison import compare
    from study.scoring.protocols import choose_protocol

    results, optima = [], []
    # What a user's model prints must not end up in the JSON.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        # A mistake in the last option should not cost the reading and the fits before it.
        choose_protocol(protocol, schedule, negatives)
        parts = [PREDICTOR.resolve(name) for name in predictors or ["counts"]]
        extra = columns_for([make_predictor(part) for part in parts])
        events, oracle = load_with_oracle(
            data,
            columns=columns,
            bipartite=bipartite,
            root=data_root,
            extra=extra,
            skip_bad_rows=skip_bad_rows,
        )
        print(f"Read {printable(events.reading)}", flush=True)
        labels = [printable(part.label) for part in parts]
        width = max(map(len, ["predictor", *labels]))
        for part, label in zip(parts, labels, strict=True):
            with progress_bar() as report:
                result, optimum = evaluate_with_oracle(
                    events,
                    oracle,
                    part,
                    protocol=protocol,
                    schedule=schedule,
                    negatives=negatives,
                    runs=runs,
                    seed=seed,
                    progress=lambda stage, done, total, label=label: report(f"{label}: {stage}", done, total),
                )
            results.append(result)
            optima.append(optimum)
            if not as_json:
                _print_row(result, width, first=len(results) == 1)
    rows = [result.to_dict() | optimum for result, optimum in zip(results, optima, strict=True)]
    if oracle and not as_json:
        _print_optima(rows, width)
    if len(results) > 1:
        comparisons = compare(results)
        rows = [row | comparison.to_dict() for row, comparison in zip(rows, comparisons, strict=True)]
        if not as_json:
            _print_comparisons(comparisons, width)
    if as_json:
        print(json.dumps(rows, indent=2))


def _print_row(result: "Evaluation", width: int, first: bool) -> None:
    """One predictor's scores as soon as they are known, so that a later failure loses none."""
    if result.ap is None:
        cells = {
            "test MRR": _percent(result.mrr, result.mrr_se),
            "Hits@10": _percent(result.hits10, result.hits10_se),
            "validation MRR": _percent(result.validation_mrr),
            "MRR SD (runs)": _percent(result.mrr_deviation),
        }
    else:
        cells = {
            "test AP": _percent(result.ap, result.ap_se),
            "AUC": _percent(result.auc, result.auc_se),
            "validation AP": _percent(result.validation_ap),
            "AP SD (runs)": _percent(result.ap_deviation),
        }
    cells = {title: cell for title, cell in cells.items() if cell}
    cells["seconds"] = f"{sum(run.fit_seconds + run.test_seconds for run in result.runs):.1f}"
    if first:
        _print_conditions(result)
        print("predictor".ljust(width), *(title.rjust(15) for title in cells))
    print(printable(result.predictor).ljust(width), *(cell.rjust(15) for cell in cells.values()), flush=True)


def _print_conditions(result: "Evaluation") -> None:
    protocol = f"protocol {result.protocol}, " if result.protocol else ""
    print(
        f"{result.queries:,} test queries, {protocol}schedule {result.schedule}, "
        f"negatives {result.negatives}, pool {result.pool}, ties {result.ties}"
    )
    blocks = len(result.runs[0].block_ap or result.runs[0].block_mrr)
    errors = f" ± standard error over {blocks} blocks of time" if blocks > 1 else ""
    runs = f", mean of {len(result.runs)} runs" if len(result.runs) > 1 else ""
    print(f"Percent{errors}{runs}" + ("\n" if errors else "; one block of time gives no standard error\n"))


def _print_optima(rows: list[dict], width: int) -> None:
    if (best := rows[0]["best_mrr"]) is None:
        print("\nThe optimum is known only for the strict or event schedule, with all or uniform:N negatives")
        return
    print(
        f"\nThe best possible MRR is {_percent(best, rows[0]['best_mrr_se'])}. Avoidable loss, nats per query"
    )
    for row in rows:
        loss = "infinite" if row["avoidable"] is None else f"{row['avoidable']:.4f}"
        error = "" if row["avoidable_se"] is None else f" ± {row['avoidable_se']:.4f}"
        print(printable(row["predictor"]).ljust(width), (loss + error).rjust(15))


def _print_comparisons(comparisons: list["Comparison"], width: int) -> None:
    best = next(own for own in comparisons if own.is_best)
    print(f"\nPaired difference in test {best.metric.upper()} from the highest, {printable(best.predictor)}")
    for own in comparisons:
        if not own.is_best:
            difference = _percent(own.difference, own.difference_se).rjust(15)
            verdict = "a tie: the data cannot tell them apart" if own.tie else "behind"
            print(printable(own.predictor).ljust(width), difference, f" {verdict}")


def _percent(value: float | None, error: float | None = None) -> str:
    if value is None:
        return ""
    return f"{100 * value:.2f}" + ("" if error is None or math.isnan(error) else f" ± {100 * error:.2f}")
