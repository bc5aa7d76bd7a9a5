"""Commands for models that are trained elsewhere."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from study.errors import StudyError

commands = typer.Typer()


@commands.command(epilog="Example: study generate --out graph --nodes 8 --parents 3 --sigma 2")
def generate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    nodes: Annotated[int, typer.Option(help="Every pair of nodes is an edge.")] = 5,
    objects: Annotated[int, typer.Option(help="Edges that share an object are causally linked.")] = 20,
    p: Annotated[
        float | None, typer.Option(help="An edge's chance of holding each object. Default: 0.5.")
    ] = None,
    parents: Annotated[float | None, typer.Option(help="Expected parents per edge, in place of --p.")] = None,
    sigma: Annotated[float, typer.Option(help="Standard deviation of the causal weights.")] = 2.0,
    horizon: Annotated[float, typer.Option(help="Length of the history.")] = 10_000,
    rate: Annotated[float, typer.Option(help="Triggers per edge and unit of time.")] = 0.5,
    noise: Annotated[float, typer.Option(help="Share of edges that lose their parents.")] = 0.0,
    seed: Annotated[int, typer.Option(min=0, help="Every random draw follows from it.")] = 0,
    format: Annotated[str, typer.Option(metavar="csv|parquet", help="The tables' file format.")] = "csv",
) -> None:
    """Export a generated graph, with its truth kept apart."""
    from study.mechanisms.causal.model import sample_model
    from study.mechanisms.causal.simulation import simulate
    from study.mechanisms.exchange.export import export_graph
    from study.sweep.points import derive_seed

    model = sample_model(nodes, objects, p, sigma, rate, noise, seed, parents=parents)
    history = simulate(model, horizon, derive_seed(seed, "history"))
    sizes = export_graph(history, out, format=format, seed=derive_seed(seed, "sources"))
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
    from study.mechanisms.exchange.scoring import score_influence, score_predictions

    if predictions is None and influence is None:
        raise StudyError("nothing to score: name a predictions file, or give --influence")
    ranking = score_predictions(graph, predictions) if predictions else {}
    recovery = score_influence(graph, influence) if influence else {}
    if as_json:
        print(json.dumps({name: _for_json(value) for name, value in (ranking | recovery).items()}))
        return
    if ranking:
        scores = f"scores, with temperature {ranking['temperature']:.4g} chosen on validation"
        print(f"Read as {scores if ranking['calibrated'] else 'probabilities'}")
        print(f"{ranking['queries']:,} test queries; mean and standard error; losses in nats per query")
        for label, name in (
            ("MRR", "mrr"),
            ("Oracle's MRR", "oracle_mrr"),
            ("Entropy", "entropy"),
            ("KL", "kl"),
        ):
            print(f"{label:<18}{ranking[name]:.4f} ± {ranking[f'{name}_se']:.4f}")
        for label, rung in (("Chance", "chance"), ("State-only oracle", "state"), ("Fitted model", "fitted")):
            print(f"{label:<18}MRR {ranking[f'{rung}_mrr']:.4f}, KL {ranking[f'{rung}_kl']:.4f}")
    for name, value in recovery.items():
        print(f"{name:<18}{'undefined' if value is None else format(value, '.4g')}")


def _for_json(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    return None if value is None or not math.isfinite(value) else value
