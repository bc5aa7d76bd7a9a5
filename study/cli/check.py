"""The command that tries a user's own part."""

import click


@click.command(epilog="Example: study check 'my_model:Recency(popularity_weight=0.1)'")
@click.argument("name", metavar="MODULE:NAME", help="Your class or function.")
@click.option(
    "--role",
    type=click.Choice(["predictor", "estimator", "mechanism"]),
    help="By default, told from its methods and arguments.",
)
def check(name: str, role: str | None) -> None:
    """Try your own predictor, estimator or mechanism on a small case."""
    from study.mechanisms.checks import check_estimator, check_mechanism, role_of
    from study.scoring.check import check_predictor

    checks = {"predictor": check_predictor, "estimator": check_estimator, "mechanism": check_mechanism}
    noun = role or role_of(name)
    for finding in checks[noun](name):
        print(f"ok: {finding}")
