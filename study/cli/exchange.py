"""Commands for models that are trained elsewhere."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from study.errors import StudyError

commands = typer.Typer()


@commands.command(epilog="Example: study generate --out graph --nodes 6 --parents 3 --sigma 2")
def generate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    mechanism: Annotated[
        str, typer.Option(metavar="NAME", help="causal, copying, the folder of a twin, or module:name.")
    ] = "causal",
    values: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="One of the mechanism's grid keys. Repeat it for more."
        ),
    ] = None,
    nodes: Annotated[int | None, typer.Option(help="For causal, 5 by default.")] = None,
    objects: Annotated[int | None, typer.Option(help="Edges that share one are linked. Default: 20.")] = None,
    p: Annotated[
        float | None, typer.Option(help="An edge's chance of holding each object. Default: 0.5.")
    ] = None,
    parents: Annotated[float | None, typer.Option(help="Expected parents per edge, in place of --p.")] = None,
    sigma: Annotated[float | None, typer.Option(help="Deviation of the causal weights. Default: 2.")] = None,
    horizon: Annotated[float | None, typer.Option(help="Length of the history. Default: 10,000.")] = None,
    rate: Annotated[
        float | None, typer.Option(help="Triggers per edge and unit of time. Default: 0.5.")
    ] = None,
    noise: Annotated[float | None, typer.Option(help="Share of edges that lose their parents.")] = None,
    negatives: Annotated[str, typer.Option(metavar="all|uniform:N", help="Each query's candidates.")] = "all",
    seed: Annotated[int, typer.Option(min=0, help="Every random draw follows from it.")] = 0,
    format: Annotated[str, typer.Option(metavar="csv|parquet", help="The tables' file format.")] = "csv",
) -> None:
    """Export a generated stream, with its truth kept apart."""
    from study.mechanisms.exchange.generation import generate_export
    from study.resolver import parse_settings

    options = {"nodes": nodes, "objects": objects, "p": p, "parents": parents, "sigma": sigma}
    options |= {"horizon": horizon, "rate": rate, "noise": noise}
    point = {key: value for key, value in options.items() if value is not None}
    point |= parse_settings(", ".join(values or []))
    sizes = generate_export(mechanism, point, out, format=format, negatives=negatives, seed=seed)
    print(f"Events: {', '.join(f'{size:,} {part}' for part, size in sizes.items())}")
    print(f"Train on {out / f'events.{format}'} and score the rows of {out / f'candidates.{format}'}.")
    print(f"Keep {out / 'truth'} from the model. Then: study score {out} PREDICTIONS")


@commands.command(epilog="Example: study score graph predictions.csv --influence influence.csv")
def score(
    graph: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `study generate` wrote.")],
    predictions: Annotated[
        Path | None, typer.Argument(help="Columns query, candidate, and score or probability.")
    ] = None,
    influence: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Columns parent, child and theta, or a square .npy.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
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
