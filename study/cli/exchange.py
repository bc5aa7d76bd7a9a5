"""Commands for models that are trained elsewhere."""

import json
import math
from pathlib import Path
from typing import Any

import click

from study.cli import options
from study.errors import StudyError


@click.command(epilog="Example: study generate --out graph --nodes 6 --parents 3 --sigma 2")
@options.out(required=True, help="A new folder.")
@click.option(
    "--mechanism",
    default="causal",
    metavar="NAME",
    help="causal, copying, the folder of a twin, or module:name.",
)
@click.option(
    "--set",
    "values",
    multiple=True,
    metavar="KEY=VALUE",
    help="One of the mechanism's grid keys. Repeat it for more.",
)
@click.option("--nodes", type=int, help="For causal, 5 by default.")
@click.option("--objects", type=int, help="Edges that share one are linked. Default: 20.")
@click.option("--p", type=float, help="An edge's chance of holding each object. Default: 0.5.")
@click.option("--parents", type=float, help="Expected parents per edge, in place of --p.")
@click.option("--sigma", type=float, help="Deviation of the causal weights. Default: 2.")
@click.option("--horizon", type=float, help="Length of the history. Default: 10,000.")
@click.option("--rate", type=float, help="Triggers per edge and unit of time. Default: 0.5.")
@click.option("--noise", type=float, help="Share of edges that lose their parents.")
@click.option("--negatives", default="all", metavar="all|uniform:N", help="Each query's candidates.")
@options.seed(help="Every random draw follows from it.")
@click.option("--format", default="csv", metavar="csv|parquet", help="The tables' file format.")
def generate(
    out: Path,
    mechanism: str,
    values: tuple[str, ...],
    negatives: str,
    seed: int,
    format: str,
    **grid: float | None,
) -> None:
    """Export a generated stream, with its truth kept apart."""
    from study.mechanisms.exchange.generation import generate_export
    from study.resolver import parse_settings

    point = {key: value for key, value in grid.items() if value is not None}
    point |= parse_settings(", ".join(values))
    sizes = generate_export(mechanism, point, out, format=format, negatives=negatives, seed=seed)
    print(f"Events: {', '.join(f'{size:,} {part}' for part, size in sizes.items())}")
    print(f"Train on {out / f'events.{format}'} and score the rows of {out / f'candidates.{format}'}.")
    print(f"Keep {out / 'truth'} from the model. Then: study score {out} PREDICTIONS")


@click.command(epilog="Example: study score graph predictions.csv --influence influence.csv")
@click.argument("graph", type=options.PATH, metavar="DIR", help="A folder that `study generate` wrote.")
@click.argument(
    "predictions",
    type=options.PATH,
    required=False,
    help="Columns query, candidate, and score or probability.",
)
@click.option(
    "--influence",
    type=options.PATH,
    metavar="FILE",
    help="Columns parent, child and theta, or a square .npy.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def score(graph: Path, predictions: Path | None, influence: Path | None, as_json: bool) -> None:
    """Score predictions made elsewhere against the true optimum."""
    from study.mechanisms.causal.export import score_influence
    from study.mechanisms.exchange.scoring import score_predictions

    if predictions is None and influence is None:
        raise StudyError("nothing to score: name a predictions file, or give --influence")
    ranking = score_predictions(graph, predictions) if predictions else {}
    recovery = score_influence(graph, influence) if influence else {}
    if as_json:
        print(json.dumps({name: _for_json(value) for name, value in (ranking | recovery).items()}))
        return
    if ranking:
        _print_ranking(ranking)
    for name, value in recovery.items():
        print(f"{name:<21}{'undefined' if value is None else format(value, '.4g')}")


def _print_ranking(ranking: dict[str, Any]) -> None:
    scores = f"scores, with temperature {ranking['temperature']:.4g} chosen on validation"
    print(f"Read as {scores if ranking['calibrated'] else 'probabilities'}")
    print(f"{ranking['queries']:,} test queries; mean and standard error over blocks of time; losses in nats")
    lines = [("MRR", "mrr", ""), ("Best forecast's MRR", "best_mrr", "the ceiling for a predictor")]
    lines += [("Oracle's MRR", "oracle_mrr", ""), ("Entropy", "entropy", "what nobody could have predicted")]
    lines += [("Hidden", "hidden", "what past events do not show")]
    lines += [("Avoidable", "avoidable", "what the model failed to learn")]
    lines += [("KL from the oracle", "kl", "hidden and avoidable together")]
    for label, name, meaning in lines:
        if ranking[name] is not None:
            print(f"{label:<21}{ranking[name]:.4f} ± {ranking[f'{name}_se']:.4f}  {meaning}".rstrip())
    for label, rung in (("Chance", "chance"), ("State-only oracle", "state"), ("Fitted model", "fitted")):
        if f"{rung}_mrr" in ranking:
            print(f"{label:<21}MRR {ranking[f'{rung}_mrr']:.4f}, KL {ranking[f'{rung}_kl']:.4f}")


def _for_json(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
