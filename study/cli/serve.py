"""Commands that keep and use a fitted predictor."""

import typer

commands = typer.Typer()
